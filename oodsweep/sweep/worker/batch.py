"""A batch on its worker. One thread computes, so that another can report while a cell runs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import partial
from queue import SimpleQueue

from oodsweep.sweep.experiment import Outcome
from oodsweep.sweep.messages import Cells, Order, Report
from oodsweep.sweep.worker.worksheet import Entry, Worksheet

_PATIENCE = 120.0  # seconds without an order, after which the driver is taken to have gone

Settings = Callable[[Callable[[str], None]], AbstractContextManager[None]]

_Thread = SimpleQueue[Callable[[], None]]  # the calls that it is to make

# Threads are used again, since users' code may keep things that belong to one: a connection, or torch's grad mode.
_idle_threads: list[_Thread] = []


def _take_thread() -> _Thread:
    with suppress(IndexError):
        return _idle_threads.pop()
    calls = _Thread()

    def serve() -> None:
        while True:
            calls.get()()

    threading.Thread(target=serve, name="oodsweep-cells", daemon=True).start()  # an executor's would delay the exit
    return calls


def call_in_cells_thread(function: Callable[[], None]) -> None:
    """Call a `function`, which must not raise, in the thread that the next batch will use; wait for it."""
    thread = _take_thread()
    done = threading.Event()
    thread.put(function)
    thread.put(done.set)
    done.wait()
    _idle_threads.append(thread)


class Batch:
    """Computes tasks one after the other, from the moment that it is made.

    Once in an `interval` it pauses between two outcomes until the driver has its results and has answered. So no
    result waits behind a cell that holds the GIL or crashes, and the driver decides whether a further slow cell starts.

    Parameters
    ----------
    sheets : list of Worksheet
    settings : callable
        Sets the process up for computing, for the length of a `with` block. It gets the function that takes warnings.
    interval : float
        In seconds.
    """

    def __init__(self, sheets: Sequence[Worksheet], settings: Settings, interval: float) -> None:
        self._sheets = sheets
        self._queue = deque(sheets)  # those with open cells
        self._interval = interval
        self._changed = threading.Condition()
        self._settings = ExitStack()
        self._warnings: dict[str, Cells] = {}
        self._last_outcome = time.monotonic()
        self._next_pause = self._last_outcome + interval
        self._paused = False
        self._pause_was_reported = False
        self._stopped = False
        self._error: BaseException | None = None
        self._thread: _Thread | None = _take_thread()
        self._thread.put(partial(self._compute, settings))

    @property
    def is_over(self) -> bool:
        """Whether it will compute no more."""
        return self._stopped

    def _compute(self, settings: Settings) -> None:
        try:
            with self._changed:
                self._settings.enter_context(settings(self._warn))
            while self._queue and not self._stopped:
                self._work_on(self._queue[0])
        except BaseException as error:
            self._error = error
        self.stop()
        self._free_thread()

    def _free_thread(self) -> None:
        with self._changed:
            if self._thread:
                _idle_threads.append(self._thread)
                self._thread = None

    def _work_on(self, sheet: Worksheet) -> None:
        """Compute a task until it ends or raises. An error that escapes is that of the running step alone."""
        try:
            with closing(sheet.outcomes()) as outcomes:
                for positions, outcome in outcomes:
                    self._record(sheet, sheet.entry(positions, outcome, time.monotonic() - self._last_outcome))
                    if self._stopped or not sheet.open_count:
                        return
        except BaseException as error:  # users' code may also raise SystemExit, or asyncio's CancelledError
            with self._changed:
                positions = sheet.running_step().positions.tolist()
            if positions:
                outcome = Outcome(positions, error)
                self._record(sheet, sheet.entry(positions, outcome, time.monotonic() - self._last_outcome))

    def _record(self, sheet: Worksheet, entry: Entry) -> None:
        with self._changed:
            sheet.record(entry)
            if not sheet.open_count:
                self._queue.popleft()
            self._last_outcome = time.monotonic()
            if self._queue and self._last_outcome > self._next_pause:
                self._pause()

    def _pause(self) -> None:
        self._paused = True
        self._changed.notify_all()
        if not self._changed.wait_for(lambda: not self._paused or self._stopped, _PATIENCE):
            self.stop()
        self._last_outcome = time.monotonic()
        self._next_pause = self._last_outcome + self._interval

    def _warn(self, text: str) -> None:
        with self._changed:
            if self._queue and text not in self._warnings:
                self._warnings[text] = self._queue[0].running_step()

    def stop(self) -> None:
        """Start no further cell, and put the process's settings back."""
        with self._changed:
            self._settings.close()
            self._stopped = True
            if self._paused or not self._queue:  # no cell is running, so the next batch can wait for this thread
                self._free_thread()
            self._changed.notify_all()

    def answer(self, order: Order) -> Report:
        """Follow an `order`, and report."""
        with self._changed:
            if self._pause_was_reported:
                self._paused = False
                self._last_outcome = time.monotonic()
                self._changed.notify_all()
            returned = self._give_back() if order.give_back else []
            if not returned:
                self._changed.wait_for(lambda: self._paused or self._stopped, order.wait)
            if not self._queue:  # the thread is about to end; the run must not end before the settings are back
                self.stop()
            if self._error:
                raise self._error
            return self._report(returned)

    def _give_back(self) -> list[Cells]:
        sheets = list(self._queue)
        returned = [sheet.give_back(keep_step=sheet is sheets[0]) for sheet in sheets]
        self._queue = deque(sheets[:1])
        return [cells for cells in returned if len(cells.positions)]

    def _report(self, returned: list[Cells]) -> Report:
        self._pause_was_reported = self._paused
        unfinished = [sheet.open_cells() for sheet in self._queue]
        warnings = [(cells, text) for text, cells in self._warnings.items()]
        self._warnings = {}
        return Report(
            results=[result for sheet in self._sheets for result in sheet.take_results()],
            left=[] if self._stopped else unfinished,
            returned=returned + unfinished if self._stopped else returned,
            seconds=0 if self._paused else time.monotonic() - self._last_outcome,
            paused=self._paused,
            warnings=warnings,
        )

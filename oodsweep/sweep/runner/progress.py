"""Tell how a run is going: a bar on a terminal, a line now and then in a log, and a file for `status`."""

import json
import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self
from weakref import WeakKeyDictionary

from oodsweep._core.atomic import write_whole
from oodsweep._core.durations import duration
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.runner.recorder import Recorder
from oodsweep.sweep.scheduling import Flight, Scheduler

logger = logging.getLogger("oodsweep")

LONG_SECONDS = 10.0  # after which a cell is named; the log names it again whenever its time has doubled
_MOST_RUNNING = 1000  # cells listed for `status`, which has to name each; but at least one of every worker
_DRAW_SECONDS = 0.2
_RECORD_SECONDS = 1.0
_FIRST_LINE_SECONDS = 5.0
_LINE_SECONDS = 30.0


class Progress:
    """Shows a run's progress, for the length of a `with` block.

    It counts cells, but judges the time left by their estimated cost, since the longest go first.

    Parameters
    ----------
    folder : RunFolder
    plan : Plan
    scheduler : Scheduler
    recorder : Recorder
    quiet : bool
        Whether to write only to the folder.
    """

    def __init__(
        self, folder: RunFolder, plan: Plan, scheduler: Scheduler, recorder: Recorder, *, quiet: bool = False
    ) -> None:
        self._folder = folder
        self._maker = plan.timings.maker
        self._scheduler = scheduler
        self._recorder = recorder
        self._quiet = quiet
        self._cells = int(plan.states.missing.sum())
        self._estimate = scheduler.estimate_left()
        self._started = time.monotonic()
        self._next_draw = self._started
        self._next_record = self._started + _RECORD_SECONDS
        self._next_line = self._started + _FIRST_LINE_SECONDS
        self._logged: WeakKeyDictionary[Flight, float] = WeakKeyDictionary()  # when each was last named
        self._longest = ""
        self._bar: Any = None

    def __enter__(self) -> Self:
        if not self._quiet and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            text = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(progress.BarColumn(), text, console=Console(stderr=True), transient=True)
            self._bar.add_task("starting", total=1)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        with suppress(OSError):
            self._folder.progress.unlink()

    def show(self, note: Callable[[], str]) -> None:
        """Show whatever is due, with the `note` on the cluster's state."""
        now = time.monotonic()
        if now < self._next_draw and not self._scheduler.finished:
            return
        self._next_draw = now + _DRAW_SECONDS
        elapsed = now - self._started
        rate = self._recorder.cells / elapsed
        share_done = 1 - self._scheduler.estimate_left() / self._estimate
        seconds_left = max(0, elapsed / share_done - elapsed) if share_done > 1e-9 else None
        if now > self._next_record:
            self._next_record = now + _RECORD_SECONDS
            self._name_long_cells(now)
            record = {"cells_per_second": rate, "seconds_left": seconds_left, "running": self._running(now)}
            with suppress(OSError):  # on a full disk, the memo says so
                write_whole(self._folder.progress, json.dumps(record))
        if self._bar:
            self._bar.update(0, completed=max(0, share_done), description=self._line(rate, seconds_left, note()))
        elif not self._quiet and now > self._next_line:
            self._next_line = now + _LINE_SECONDS
            print(time.strftime("%H:%M:%S"), self._line(rate, seconds_left, note()), file=sys.stderr, flush=True)

    def _line(self, rate: float, seconds_left: float | None, note: str) -> str:
        pieces = [f"{self._recorder.cells:,} of {self._cells:,} cells"]
        if self._recorder.finished_part_count:
            pieces.append(f"{self._recorder.finished_part_count:,} parts done")
        if self._recorder.failed:
            pieces.append(f"{self._recorder.failed:,} failed")
        if self._scheduler.retries.deaths:
            pieces.append(f"{self._scheduler.retries.deaths:,} workers died")
        if seconds_left is not None:
            pieces += [f"{rate:,.1f} a second", f"{duration(seconds_left)} left"]
        return ", ".join(filter(None, [*pieces, self._longest, note]))

    def _running(self, now: float) -> list[dict[str, Any]]:
        """List the cells in flight, those that have run longest first."""
        running = []
        most_each = max(1, _MOST_RUNNING // max(1, len(self._scheduler.flights)))
        for flight in sorted(self._scheduler.flights, key=lambda flight: flight.step_started):
            step = self._maker.first_step(flight.left[0])
            seconds = round(now - flight.step_started, 1)
            shared = {"group": step.group, "part": step.part, "worker": flight.worker, "seconds": seconds}
            running += [shared | {"member": member} for member in step.members[:most_each].tolist()]
        return running

    def _name_long_cells(self, now: float) -> None:
        long = [flight for flight in self._scheduler.flights if now - flight.step_started > LONG_SECONDS]
        long.sort(key=lambda flight: flight.step_started)
        self._longest = f"{duration(now - long[0].step_started)} on {self._name(long[0])}" if long else ""
        for flight in long:
            seconds = now - flight.step_started
            if seconds > 2 * (self._logged.get(flight, flight.step_started) - flight.step_started):
                self._logged[flight] = now
                logger.info("Still running after %s on %s: %s", duration(seconds), flight.worker, self._name(flight))

    def _name(self, flight: Flight) -> str:
        return self._recorder.name(flight.left[0])

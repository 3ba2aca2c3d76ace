"""Tell how a run is going: a bar on a terminal, a line now and then in a log, and a file for `status`."""

import json
import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from oodsweep._core.atomic import write_whole
from oodsweep.results.store.folder import RunFolder

_LINE_SECONDS = 30.0


class Progress:
    """Counts cells, and judges the time left by their estimated cost, since the longest go first."""

    def __init__(self, folder: RunFolder, cells: int, cost: float, *, quiet: bool = False) -> None:
        self._folder, self._cells, self._cost, self._quiet = folder, cells, cost, quiet
        self._cells_done, self._cost_done = 0, 0.0
        self._started = self._last_record = time.monotonic()
        self._next_line = self._started + 5
        self._bar: Any = None

    def __enter__(self) -> Self:
        if not self._quiet and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            text = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(progress.BarColumn(), text, console=Console(stderr=True), transient=True)
            self._bar.add_task("starting", total=self._cost)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        with suppress(OSError):
            self._folder.progress.unlink()

    def advance(self, cells: int, cost: float) -> None:
        self._cells_done += cells
        self._cost_done += cost

    def show(self, note: str) -> None:
        now = time.monotonic()
        rate = self._cells_done / (now - self._started)
        left = (now - self._started) * max(0, self._cost / self._cost_done - 1) if self._cost_done else None
        parts = [f"{self._cells_done:,} of {self._cells:,} cells"]
        if left is not None:
            parts += [f"{rate:,.1f} a second", f"{timedelta(seconds=round(left))} left"]
        line = ", ".join([*parts, note] if note else parts)
        if self._bar:
            self._bar.update(0, completed=self._cost_done, description=line)
        elif not self._quiet and now > self._next_line:
            print(time.strftime("%H:%M:%S"), line, file=sys.stderr, flush=True)
            self._next_line = now + _LINE_SECONDS
        if now - self._last_record > 1:
            self._last_record = now
            with suppress(OSError):  # on a full disk, the memo says so
                write_whole(self._folder.progress, json.dumps({"cells_per_second": rate, "seconds_left": left}))

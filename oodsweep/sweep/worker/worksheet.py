"""A worker's record of one task: which cells are open, and the outcomes that it has not reported yet."""

import itertools
import traceback
from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.errors import UndefinedError
from oodsweep.plugins import files_read
from oodsweep.results.store.blocks import Computed, Files, Status
from oodsweep.results.store.schema import Schema
from oodsweep.sweep.experiment import Arrays, Experiment, Outcome
from oodsweep.sweep.messages import MERGE, WHOLE, Assignment, Cells, Result
from oodsweep.sweep.parts import join_files


class Entry(NamedTuple):
    """An outcome, ready to be stored. `seconds` and `elapsed` are for each cell, and as in a `Result`."""

    positions: Sequence[int]
    status: Status
    rows: Floats
    seconds: float
    elapsed: float
    reason: str | None
    files: Files
    arrays: Arrays | None


class Worksheet:
    """One task of a batch.

    `outcomes` and `entry` are for the thread that computes. The other methods need the batch's lock.

    Parameters
    ----------
    index : int
        Its place in the batch.
    experiment : Experiment
    schema : Schema
        That of its group.
    assignment : Assignment
    """

    def __init__(self, index: int, experiment: Experiment, schema: Schema, assignment: Assignment) -> None:
        self._index = index
        self._experiment = experiment
        self._schema = schema
        self._assignment = assignment
        self._is_part = assignment.part not in (WHOLE, MERGE)
        self._open = np.ones(len(assignment.members), bool)
        self._entries: list[Entry] = []
        self._files: Files = {}
        self.open_count = len(assignment.members)

    def outcomes(self) -> Generator[tuple[list[int], Outcome], None, None]:
        """Compute the open cells, and yield each outcome with the positions of its cells in the task."""
        positions = np.flatnonzero(self._open).tolist()
        group = self._assignment.group
        members = [self._assignment.members[position] for position in positions]
        if self._assignment.parts:
            outcomes = iter([self._experiment.merge(group, members[0], self._assignment.parts.arrays)])
        elif self._is_part:
            outcomes = self._experiment.compute_part(group, self._assignment.part, members)
        else:
            outcomes = self._experiment.compute(group, members)
        for outcome in outcomes:
            yield [positions[at] for at in outcome.positions], outcome
        raise RuntimeError(f"the experiment {self._experiment.name} gave no outcome for this cell")

    def entry(self, positions: Sequence[int], outcome: Outcome, elapsed: float) -> Entry:
        """Make an entry of the `outcome` of the cells at some `positions`, for which so many seconds `elapsed`."""
        count = len(positions)
        seconds = elapsed if outcome.seconds is None else outcome.seconds
        if self._assignment.parts:
            seconds += self._assignment.parts.seconds
        values: Any = outcome.values
        arrays = outcome.scores
        status = Status.DONE
        reason = None
        if isinstance(values, UndefinedError):
            status = Status.UNDEFINED
            reason = str(values)
        elif isinstance(values, BaseException):
            status = Status.FAILED
            reason = "".join(traceback.format_exception(values))
        elif self._is_part:
            arrays = {name: np.asarray(array) for name, array in values.items()}
        rows = self._schema.pack({} if reason is not None or self._is_part else values, count)
        files = self._files_read(positions)
        return Entry(positions, status, rows, seconds / count, elapsed / count, reason, files, arrays)

    def _files_read(self, positions: Sequence[int]) -> Files:
        """Return what some cells depend on: the same object as for the cells before, if it is equal."""
        plugins = self._assignment.group_plugins
        if self._assignment.member_plugins:
            own = (self._assignment.member_plugins.get(position, ()) for position in positions)
            plugins = tuple(dict.fromkeys(itertools.chain(plugins, *own)))
        files: Files = files_read(plugins) if plugins else {}
        if self._assignment.parts:
            files = join_files([files, self._assignment.parts.files])
        if files != self._files:
            self._files = dict(files)
        return self._files

    def record(self, entry: Entry) -> None:
        """Keep an `entry` for the next report, but for any cells that were given back."""
        wanted = [at for at, position in enumerate(entry.positions) if self._open[position]]
        if len(wanted) < len(entry.positions):
            entry = entry._replace(positions=[entry.positions[at] for at in wanted], rows=entry.rows[wanted])
        for position in entry.positions:
            self._open[position] = False
        self.open_count -= len(wanted)
        if wanted:
            self._entries.append(entry)

    def open_cells(self) -> Cells:
        """Return the cells that have no outcome yet."""
        return Cells(self._index, np.flatnonzero(self._open))

    def running_step(self) -> Cells:
        """Return the open cells of the first step that has any."""
        positions = np.flatnonzero(self._open)
        steps = self._assignment.steps[positions]
        return Cells(self._index, positions[steps == steps[:1]])

    def give_back(self, *, keep_step: bool) -> Cells:
        """Close and return the open cells; with `keep_step`, only those behind the running step."""
        kept = len(self.running_step().positions) if keep_step else 0
        positions = np.flatnonzero(self._open)[kept:]
        self._open[positions] = False
        self.open_count = kept
        return Cells(self._index, positions)

    def take_results(self) -> list[Result]:
        """Return what has been recorded since the last call. Cells that read different files stand apart."""
        entries = self._entries
        self._entries = []
        return [self._result(list(run)) for _, run in itertools.groupby(entries, lambda entry: id(entry.files))]

    def _result(self, entries: list[Entry]) -> Result:
        positions = np.fromiter(itertools.chain.from_iterable(entry.positions for entry in entries), np.intp)
        order = np.argsort(positions, kind="stable")
        counts = [len(entry.positions) for entry in entries]

        def column(values: list[Any], dtype: str) -> Any:
            return np.repeat(np.array(values, dtype), counts)[order]

        ascending = positions[order]
        reasons: dict[str, list[int]] = defaultdict(list)
        arrays = {}
        for entry in entries:
            if entry.reason is not None:
                reasons[entry.reason] += ascending.searchsorted(entry.positions).tolist()
            elif entry.arrays is not None:
                arrays[int(ascending.searchsorted(entry.positions[0]))] = entry.arrays
        computed = Computed(
            statuses=column([entry.status for entry in entries], "u1").tobytes(),
            seconds=column([entry.seconds for entry in entries], "<f8").tobytes(),
            numbers=np.concatenate([entry.rows for entry in entries], dtype="<f8")[order].tobytes(),
            reasons=dict(reasons),
            files=entries[0].files,
        )
        elapsed = column([entry.elapsed for entry in entries], "f8")
        return Result(Cells(self._index, ascending), computed, elapsed, arrays)

"""Store what the workers find: results in the memo, row scores and finished parts beside it, and errors in the log."""

import dataclasses
import logging
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from oodsweep.results.store.arrays import ArrayStore, Shelf
from oodsweep.results.store.blocks import Block, Computed, Status, cell_name
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep.experiment import Arrays
from oodsweep.sweep.messages import MERGE, WHOLE, FinishedParts, Result
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.tasks import Task

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo

logger = logging.getLogger("oodsweep")

_MOST_LOGGED = 1000  # distinct errors, and distinct warnings; the memo has every cell's error


class Recorder:
    """Collects results until `commit` stores them, for the length of a `with` block.

    Parameters
    ----------
    plan : Plan
    folder : RunFolder
        The caller holds its lock.
    memo : Memo

    Attributes
    ----------
    cells, failed : int
        How many cells have an outcome, and how many of those have failed.
    finished_part_count : int
        How many parts this run has finished.
    merges : list of Task
        Those whose parts are all here. They can start after the next commit.
    settled : list of Task
        Cells whose further parts are not needed, since one has gone wrong.
    """

    def __init__(self, plan: Plan, folder: RunFolder, memo: "Memo") -> None:
        self._layout = plan.grid.layout
        self._maker = plan.timings.maker
        self._index = plan.parts
        self._folder = folder
        self._memo = memo
        self._stores = ExitStack()
        self._blocks: list[Block] = []
        self._scores: list[tuple[Shelf, Arrays]] = []
        self._parts: list[tuple[Shelf, Arrays]] = []
        self._used_parts: list[Shelf] = []
        self._errors: set[str] = set()
        self._warnings: set[str] = set()
        self.cells = 0
        self.failed = 0
        self.finished_part_count = 0
        self.merges: list[Task] = []
        self.settled: list[Task] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        may_tidy = error is None and self._folder.parts.exists()  # after an error, the folder may be another's
        with self._stores:
            is_empty = may_tidy and next(self._part_store.shelves(), None) is None
        if is_empty:
            self._folder.parts.unlink()

    @cached_property
    def _score_store(self) -> ArrayStore:
        return self._stores.enter_context(ArrayStore(self._folder.scores, write=True))

    @cached_property
    def _part_store(self) -> ArrayStore:
        return self._stores.enter_context(ArrayStore(self._folder.parts, write=True))

    def name(self, task: Task) -> str:
        """Describe the first cell of a `task`."""
        cell = self._layout.name_cell(task.group, int(task.members[0]))
        return cell if task.part == WHOLE else f"{cell}, part {task.part}"

    def add(self, task: Task, result: Result) -> None:
        """Take the `result` of a `task`."""
        if task.part not in (WHOLE, MERGE):
            self._add_parts(task, result)
            return
        self._add_cells(task, result.computed)
        group = self._layout.groups[task.group]
        for place, scores in result.arrays.items():
            member = self._layout.members[task.members[place]]
            self._scores.append((Shelf(cell_name(group, member), "", result.computed.files), scores))

    def _add_parts(self, task: Task, result: Result) -> None:
        computed = result.computed
        seconds = np.frombuffer(computed.seconds, "<f8")
        reasons = {place: reason for reason, places in computed.reasons.items() for place in places}
        for place, member in enumerate(task.members.tolist()):
            cell = (task.group, member)
            alone = task.members[place : place + 1]
            if cell not in self._index:  # another of its parts has gone wrong
                continue
            if place in reasons:
                outcome = _without_numbers(Status(computed.statuses[place]), reasons[place], seconds[place])
                self._add_cells(task._replace(members=alone), dataclasses.replace(outcome, files=computed.files))
                continue
            self._parts.append(self._index.add(cell, task.part, result.arrays[place], seconds[place], computed.files))
            self.finished_part_count += 1
            if self._index.is_complete(cell):
                self.merges.append(self._maker.make(task.group, alone, MERGE))

    def fail(self, task: Task, reason: str) -> None:
        """Fail the one cell of a `task`, for a `reason`."""
        if task.part == WHOLE or (task.group, int(task.members[0])) in self._index:
            self._add_cells(task, _without_numbers(Status.FAILED, reason, 0))

    def _add_cells(self, task: Task, computed: Computed) -> None:
        members = tuple(self._layout.members[member] for member in task.members.tolist())
        schema = self._layout.group_schema(task.group)
        self._blocks.append(Block(self._layout.groups[task.group], members, schema, computed))
        self.cells += len(members)
        self.failed += computed.statuses.count(Status.FAILED)
        for reason, (first, *_) in computed.reasons.items():
            if computed.statuses[first] == Status.FAILED and _is_news(reason, self._errors):
                logger.info("Failed at %s:\n%s", self.name(task._replace(members=task.members[first:])), reason)
        if task.part != WHOLE:
            shelves = self._index.close((task.group, int(task.members[0])))
            if computed.statuses[0] != Status.FAILED:  # else they serve the next attempt
                self._used_parts += shelves
            if task.part != MERGE:
                self.settled.append(task)

    def log_warning(self, task: Task, text: str) -> None:
        """Log the `text` of a warning that a `task` gave, unless it stands in this run's log already."""
        if _is_news(text, self._warnings):
            logger.info("Warning at %s: %s", self.name(task), text)

    def finished_parts(self, merge: Task) -> FinishedParts:
        """Read the parts that a `merge` needs."""
        return self._index.load((merge.group, int(merge.members[0])), self._part_store)

    def commit(self) -> None:
        """Store everything, in such an order that a kill leaves no cell without its scores or its parts."""
        if self._parts:
            self._part_store.put(self._parts)
            self._parts = []
        if self._scores:
            self._score_store.put(self._scores)
            self._scores = []
        if self._blocks:
            self._memo.append(self._blocks)
            self._blocks = []
        if self._used_parts:
            self._part_store.delete(self._used_parts)
            self._used_parts = []


def _without_numbers(status: Status, reason: str, seconds: float) -> Computed:
    return Computed(bytes([status]), np.array(seconds, "<f8").tobytes(), reasons={reason: [0]})


def _is_news(text: str, logged: set[str]) -> bool:
    if text in logged or len(logged) >= _MOST_LOGGED:
        return False
    logged.add(text)
    return True

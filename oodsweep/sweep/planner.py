"""Turn the cells that the memo lacks into tasks that fit the cluster, the longest first."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.filesize import decimal

from oodsweep.cluster.base import Capacity
from oodsweep.results.store.blocks import Status
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.states import CellStates
from oodsweep.sweep.grid import Grid
from oodsweep.sweep.messages import MERGE, Indices
from oodsweep.sweep.parts import PartsIndex
from oodsweep.sweep.tasks import MOST_CELLS, Task, TaskMaker, count_cells
from oodsweep.sweep.timings import Timings

_TIME_MARGIN = 3  # estimates can be out by a factor of two
_LONG_SECONDS = 5.0  # a shorter task is not split to keep cores busy
_WORTH_SPLITTING = 0.55  # the share of a task's time that a half may take; if it takes more, threads do better


@dataclass(frozen=True)
class Plan:
    """The work that a run would do.

    Parameters
    ----------
    grid : Grid
    states : CellStates
    tasks : list of Task
        The longest first.
    capacity : Capacity
    timings : Timings
    parts : PartsIndex
    """

    grid: Grid
    states: CellStates
    tasks: list[Task]
    capacity: Capacity
    timings: Timings
    parts: PartsIndex

    def misfits(self) -> list[str]:
        """Name cells that cannot fit the cluster even alone, and what to raise."""
        capacity = self.capacity
        found = []
        heavy = [task for task in self.tasks if task.cost.bytes > capacity.memory]
        if heavy:
            worst = max(heavy, key=lambda task: task.cost.bytes)
            found.append(
                f"{_count_distinct(heavy):,} cells need more memory than the {decimal(int(capacity.memory))} available,"
                f" up to {decimal(int(worst.cost.bytes))} for {self._name(worst)}; {capacity.more_memory}, or exclude"
                " them"
            )
        # A measured time can clear a cell, but it may be of other code, so it does not refuse one.
        suspected = [task for task in self.tasks if task.cost.seconds > capacity.seconds and len(task.members) == 1]
        slow = [task for task in suspected if self.timings.of([task]) > capacity.seconds]
        if slow:
            found.append(
                f"{_count_distinct(slow):,} cells need more time than the {capacity.seconds:,.0f} s available, up to "
                f"{self.timings.of(slow[:1]):,.0f} s for {self._name(slow[0])}; {capacity.more_time}, or exclude them"
            )
        return found

    def _name(self, task: Task) -> str:
        return self.grid.layout.name_cell(task.group, int(task.members[0]))

    def summary(self) -> dict[str, Any]:
        """Describe the plan in JSON values."""
        counts = self.states.counts()
        why = self.states.reasons(Status.PENDING)
        if counts["failed"]:
            why["failed before"] = counts["failed"]
        return {
            "read": self.grid.experiment.describe(),
            "cells": self.grid.layout.excluded.size,
            "excluded": counts["excluded"],
            "to_compute": counts["pending"] + counts["failed"],
            "distinct": int(self.states.missing.sum()),
            "why": why,
            "tasks": count_cells(self.tasks) if self.timings.maker.divisible else len(self.tasks),
            "cores": self.capacity.cores,
            "core_seconds": round(self.timings.of(self.tasks), 4),
            "peak_bytes": int(max((task.cost.bytes for task in self.tasks), default=0)),
            "cannot_fit": self.misfits(),
        }


def _count_distinct(tasks: list[Task]) -> int:
    """Count each cell once, however many of its parts the tasks hold."""
    members = defaultdict(list)
    for task in tasks:
        members[task.group].append(task.members)
    return sum(len(np.unique(np.concatenate(arrays))) for arrays in members.values())


def make_plan(
    grid: Grid, states: CellStates, capacity: Capacity, *, fuse: bool = True, folder: RunFolder | None = None
) -> Plan:
    """Plan the missing cells of a grid.

    Parameters
    ----------
    grid : Grid
    states : CellStates
    capacity : Capacity
        That of the cluster.
    fuse : bool
        Without it, each cell is a task of its own.
    folder : RunFolder, optional
        Where an earlier run may have left finished parts.
    """
    maker = TaskMaker(grid)
    timings = Timings(maker, states)
    parts = PartsIndex(grid, states, folder)
    missing = states.missing
    failed = missing & (states.status == Status.FAILED)
    tasks = []
    for chosen in (missing & ~failed, failed):  # apart, since the untried cells go first
        for group, members in _members_by_group(chosen, maker):
            tasks += _tasks_of(group, members, maker, parts)
    if not fuse:
        tasks = maker.cells(tasks)
    elif maker.divisible:
        tasks = [piece for task in tasks for piece in _chop(task, timings)]
    else:
        fair_seconds = max(_LONG_SECONDS, timings.of(tasks) / capacity.cores)
        tasks = [piece for task in tasks for piece in _split(task, timings, capacity, fair_seconds)]
    kin_numbers: dict[Hashable, int] = {}

    def place(task: Task) -> tuple[float, int]:
        return -timings.of([task]), kin_numbers.setdefault(grid.groups[task.group].kin, len(kin_numbers))

    return Plan(grid, states, sorted(tasks, key=place), capacity, timings, parts)


def _members_by_group(chosen: NDArray[np.bool_], maker: TaskMaker) -> Iterator[tuple[int, Indices]]:
    """Yield each group's chosen members, step by step. Groups with the same ones share an array."""
    order = maker.member_order()
    by_pattern: dict[bytes, Indices] = {}
    for group in np.flatnonzero(chosen.any(axis=1)).tolist():
        pattern = chosen[group].tobytes()
        if pattern not in by_pattern:
            by_pattern[pattern] = order[chosen[group, order]]
        yield group, by_pattern[pattern]


def _tasks_of(group: int, members: Indices, maker: TaskMaker, parts: PartsIndex) -> list[Task]:
    tasks = []
    for part, needing in parts.due(group, members).items():
        task = maker.make(group, needing, part)
        tasks += maker.cells([task]) if part == MERGE else [task]
    return tasks


def _chop(task: Task, timings: Timings) -> list[Task]:
    """Sort cells that share nothing, the longest first, and cut them into pieces that a batch can hold."""
    members = task.members[np.argsort(-timings.of_cells(task), kind="stable")]
    starts = range(0, len(members), MOST_CELLS)
    return [timings.maker.make(task.group, members[start : start + MOST_CELLS], task.part) for start in starts]


def _split(task: Task, timings: Timings, capacity: Capacity, fair_seconds: float) -> list[Task]:
    """Halve a task until it fits; also while it is above a core's fair share, if that halves its time."""
    count = len(task.members)
    seconds = timings.of([task])
    too_big = task.cost.bytes > capacity.memory or seconds * _TIME_MARGIN > capacity.seconds
    if count == 1 or not (too_big or seconds > fair_seconds):
        return [task]

    def longest(halves: list[list[Task]]) -> float:
        return max(map(timings.of, halves))

    sixteenths = [8] if too_big else range(1, 16)
    cuts = sorted({max(1, count * share // 16) for share in sixteenths})
    halves = min((timings.maker.cut([task], [cut]) for cut in cuts), key=longest)
    if not too_big and longest(halves) > _WORTH_SPLITTING * seconds:
        return [task]
    return [piece for (half,) in halves for piece in _split(half, timings, capacity, fair_seconds)]

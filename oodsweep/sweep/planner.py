"""Turn the cells that the memo lacks into tasks that fit the cluster, the longest first."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from rich.filesize import decimal

from oodsweep.cluster.base import Capacity
from oodsweep.results.store.blocks import Status
from oodsweep.results.store.states import CellStates
from oodsweep.sweep.experiment import Cost
from oodsweep.sweep.grid import Grid

WORKER_BYTES = 220e6  # a worker with its libraries loaded
_TIME_MARGIN = 3  # estimates can be out by a factor of two
_LONG_SECONDS = 5.0  # a shorter task is not split to keep cores busy


class Task(NamedTuple):
    """Cells of one group, to be computed together."""

    group: int
    members: tuple[int, ...]
    cost: Cost
    strikes: int = 0
    """How many workers have died under these cells."""


def _longest(tasks: list[Task]) -> float:
    return max(task.cost.seconds for task in tasks)


class CostModel:
    """Makes tasks, asking the experiment once for each distinct cost."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._costs: dict[tuple[Hashable, tuple[int, ...]], Cost] = {}

    def task(self, group: int, members: tuple[int, ...], strikes: int = 0) -> Task:
        part = self._grid.groups[group]
        if (cost := self._costs.get(key := (part.size, members))) is None:
            seconds, size = self._grid.experiment.cost(part.value, [self._grid.members[i].value for i in members])
            cost = self._costs[key] = Cost(seconds, size + WORKER_BYTES)
        return Task(group, members, cost, strikes)

    def cells(self, task: Task) -> list[Task]:
        return [self.task(task.group, (member,), task.strikes) for member in task.members]

    def split(self, task: Task, capacity: Capacity, fair_seconds: float) -> list[Task]:
        """Halve a task until it fits; also while it is above a core's fair share, if that halves its time."""
        too_big = task.cost.bytes > capacity.memory or task.cost.seconds * _TIME_MARGIN > capacity.seconds
        if len(task.members) == 1 or not (too_big or task.cost.seconds > fair_seconds):
            return [task]
        count = len(task.members)
        cuts = {max(1, count * sixteenths // 16) for sixteenths in ([8] if too_big else range(1, 16))}
        pairs = [[self.task(task.group, part) for part in (task.members[:cut], task.members[cut:])] for cut in cuts]
        halves = min(pairs, key=_longest)
        if not too_big and _longest(halves) > 0.55 * task.cost.seconds:
            return [task]  # threads will do better
        return [piece for half in halves for piece in self.split(half, capacity, fair_seconds)]


@dataclass(frozen=True)
class Plan:
    """The work that a run would do."""

    grid: Grid
    states: CellStates
    tasks: list[Task]
    capacity: Capacity

    def misfits(self) -> list[str]:
        """Name cells that cannot fit the cluster even alone, and what to raise."""
        capacity, found = self.capacity, []
        if heavy := [task for task in self.tasks if task.cost.bytes > capacity.memory]:
            worst = max(heavy, key=lambda task: task.cost.bytes)
            found.append(
                f"{len(heavy):,} cells need more memory than the {decimal(int(capacity.memory))} available, up to "
                f"{decimal(int(worst.cost.bytes))} for {self._name(worst)}; {capacity.more_memory}, or exclude them"
            )
        if slow := [task for task in self.tasks if task.cost.seconds > capacity.seconds]:
            found.append(
                f"{len(slow):,} cells need more time than the {capacity.seconds:,.0f} s available, up to "
                f"{slow[0].cost.seconds:,.0f} s for {self._name(slow[0])}; {capacity.more_time}, or exclude them"
            )
        return found

    def _name(self, task: Task) -> str:
        return self.grid.layout.name_cell(task.group, task.members[0])

    def summary(self) -> dict[str, Any]:
        """Describe the plan in JSON values."""
        counts = self.states.counts()
        why = self.states.reasons(Status.PENDING) | ({"failed before": counts["failed"]} if counts["failed"] else {})
        return {
            "cells": self.grid.layout.excluded.size,
            "excluded": counts["excluded"],
            "to_compute": counts["pending"] + counts["failed"],
            "distinct": sum(len(task.members) for task in self.tasks),
            "why": why,
            "tasks": len(self.tasks),
            "cores": self.capacity.cores,
            "core_seconds": round(sum(task.cost.seconds for task in self.tasks), 4),
            "peak_bytes": int(max((task.cost.bytes for task in self.tasks), default=0)),
            "cannot_fit": self.misfits(),
        }


def make_plan(grid: Grid, states: CellStates, capacity: Capacity, *, fuse: bool = True) -> Plan:
    """Plan the missing cells; without `fuse`, each is a task of its own."""
    costs, missing = CostModel(grid), states.missing
    patterns: dict[bytes, tuple[int, ...]] = {}
    tasks = []
    for group in np.flatnonzero(missing.any(axis=1)).tolist():
        if (pattern := missing[group].tobytes()) not in patterns:
            patterns[pattern] = tuple(np.flatnonzero(missing[group]).tolist())
        tasks.append(costs.task(group, patterns[pattern]))
    fair_seconds = max(_LONG_SECONDS, sum(task.cost.seconds for task in tasks) / capacity.cores)
    tasks = [
        piece for task in tasks for piece in (costs.split(task, capacity, fair_seconds) if fuse else costs.cells(task))
    ]
    tasks.sort(key=lambda task: (-task.cost.seconds, grid.groups[task.group].kin))
    return Plan(grid, states, tasks, capacity)

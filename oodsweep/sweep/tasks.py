"""Tasks, which are cells of one group to be computed together: what they cost, and how they are cut."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep.sweep.experiment import Cost
from oodsweep.sweep.grid import Grid
from oodsweep.sweep.messages import MERGE, WHOLE, Indices

WORKER_BYTES = 220e6  # a worker with its libraries loaded
MOST_CELLS = 20_000  # in a batch, so that no message is large
_MERGE_SECONDS = 0.1


class Task(NamedTuple):
    """Cells of one group, to be computed together.

    Parameters
    ----------
    group : int
    members : ndarray of int
        Those of a step stand side by side.
    part : str
        `WHOLE`, `MERGE`, or the name of the part to compute for each member.
    cost : Cost
        The experiment's estimate. `Timings` may know better.
    """

    group: int
    members: Indices
    part: str
    cost: Cost


def count_cells(tasks: Iterable[Task]) -> int:
    """Count the cells of some `tasks`."""
    return sum(len(task.members) for task in tasks)


class TaskMaker:
    """Makes and cuts the tasks of a grid, asking the experiment once for each distinct cost.

    Parameters
    ----------
    grid : Grid

    Attributes
    ----------
    divisible : bool
        Whether a task can be cut anywhere at no cost.
    step_of : ndarray of int
        The number of each member's step.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.divisible = not grid.experiment.shares_work
        self.step_of = np.arange(len(grid.members), dtype=np.int32)
        self._costs: dict[Hashable, Cost] = {}
        if not self.divisible:
            first_of_kin: dict[Hashable, int] = {}
            for number, member in enumerate(grid.members):
                if member.kin:
                    self.step_of[number] = first_of_kin.setdefault(member.kin, number)

    def member_order(self) -> Indices:
        """List the members step by step, and within a step so that those which share the most are neighbours."""
        if self.divisible:
            return self.step_of
        layout = self.grid.layout
        member_of = layout.member_of
        member_axes = self.grid.experiment.member_axes
        if member_axes and member_axes[-1] in layout.axes:
            member_of = np.moveaxis(member_of, list(layout.axes).index(member_axes[-1]), -1)
        _, first_places = np.unique(member_of, return_index=True)
        return np.lexsort((first_places, self.step_of)).astype(np.int32)

    def make(self, group: int, members: Indices, part: str = WHOLE) -> Task:
        """Return the task of a `part` of these `members` of a `group`."""
        if self.divisible:
            one = self._cost(group, np.zeros(1, np.int32), part)
            return Task(group, members, part, Cost(one.seconds * len(members), one.bytes))
        return Task(group, members, part, self._cost(group, members, part))

    def _cost(self, group: int, members: Indices, part: str) -> Cost:
        key = (self.grid.groups[group].size, part, members.tobytes())
        if key not in self._costs:
            seconds, size = self._estimate(group, members, part)
            self._costs[key] = Cost(max(seconds, 1e-9), size + WORKER_BYTES)
        return self._costs[key]

    def _estimate(self, group: int, members: Indices, part: str) -> Cost:
        experiment = self.grid.experiment
        group_value = self.grid.groups[group].value
        values = [self.grid.members[member].value for member in members.tolist()]
        if part == WHOLE:
            return experiment.cost(group_value, values)
        if part == MERGE:
            first_part = experiment.parts(group_value, values[0])[0]
            return Cost(_MERGE_SECONDS, experiment.part_cost(group_value, first_part, values).bytes)
        return experiment.part_cost(group_value, part, values)

    def select(self, task: Task, positions: NDArray[np.integer | np.bool_] | slice) -> Task:
        """Return the task of the cells at some `positions` of a `task`, which ascend."""
        members = task.members[positions]
        return task if len(members) == len(task.members) else self.make(task.group, members, task.part)

    def first_step(self, task: Task) -> Task:
        """Return the cells of a `task` that start first."""
        steps = self.step_of[task.members]
        return self.select(task, steps == steps[0])

    def step_ends(self, tasks: Sequence[Task]) -> Indices:
        """Count the cells of some `tasks` up to the end of each step."""
        ends = []
        start = 0
        for task in tasks:
            changes = np.flatnonzero(np.diff(self.step_of[task.members], append=-1))
            ends.append(start + changes + 1)
            start += len(task.members)
        return np.concatenate(ends)

    def cut(self, tasks: Sequence[Task], counts: Iterable[int]) -> list[list[Task]]:
        """Cut a row of `tasks` into pieces, after each of the ascending `counts` of cells. No piece is empty."""
        starts = np.cumsum([0, *(len(task.members) for task in tasks)])
        pieces = []
        for start, stop in itertools.pairwise([0, *counts, starts[-1]]):
            if start < stop:
                touched = range(starts.searchsorted(start, "right") - 1, starts.searchsorted(stop))
                spans = {at: slice(max(0, start - starts[at]), stop - starts[at]) for at in touched}
                pieces.append([self.select(tasks[at], span) for at, span in spans.items()])
        return pieces

    def cells(self, tasks: Iterable[Task]) -> list[Task]:
        """Return a task for each cell of some `tasks`."""
        return [self.select(task, slice(at, at + 1)) for task in tasks for at in range(len(task.members))]

    def runs_users_code(self, task: Task) -> bool:
        """Say whether a `task` calls a plug-in."""
        members = (self.grid.members[member] for member in task.members)
        return any(resolved.plugins for resolved in itertools.chain([self.grid.groups[task.group]], members))

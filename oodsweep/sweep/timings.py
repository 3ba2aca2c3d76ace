"""How long tasks will take. The experiment's estimate is a first guess, which measured times replace."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.results.store.blocks import Status
from oodsweep.results.store.states import CellStates
from oodsweep.sweep.messages import MERGE, WHOLE
from oodsweep.sweep.tasks import Task, TaskMaker, count_cells


class Timings:
    """Expects of a cell the first of these that is known.

    1. Its own time in the memo, from before its code or data changed.
    2. The latest time of its member in a group of the same size, in this run or in the memo.
    3. Its share of the estimate, scaled by how far the latest measurement was from its own estimate.

    Parameters
    ----------
    maker : TaskMaker
    states : CellStates
    """

    def __init__(self, maker: TaskMaker, states: CellStates) -> None:
        self.maker = maker
        self._pace = 1.0
        self._typical: dict[Hashable, Floats] = defaultdict(lambda: np.zeros(len(maker.step_of)))  # 0 is unknown
        self._own: dict[int, Floats] = {}
        for group in np.flatnonzero(states.seconds.any(axis=1)).tolist():
            seconds = np.where(states.status[group] == Status.FAILED, 0, states.seconds[group])
            self._remember(group, seconds)

    def _remember(self, group: int, seconds: Floats) -> None:
        self._own[group] = seconds
        if not self.maker.divisible:
            np.copyto(self._typical[self._kind(group, WHOLE)], seconds, where=seconds > 0)
        elif seconds.any():
            one_cell = self.maker.make(group, np.zeros(1, np.int32))
            self._pace = seconds[seconds > 0].mean() / one_cell.cost.seconds

    def _kind(self, group: int, part: str) -> Hashable:
        return self.maker.grid.groups[group].size, part

    def _measured(self, task: Task) -> Floats | None:
        typical = self._typical.get(self._kind(task.group, task.part))
        measured = None if typical is None else typical[task.members]
        if task.part != WHOLE or task.group not in self._own:
            return measured
        own = self._own[task.group][task.members]
        return own if measured is None else np.where(own > 0, own, measured)

    def of_cells(self, task: Task) -> Floats:
        """Return the seconds that each cell of a `task` is expected to take."""
        guess = self._pace * task.cost.seconds / len(task.members)
        measured = self._measured(task)
        return np.full(len(task.members), guess) if measured is None else np.where(measured > 0, measured, guess)

    def of(self, tasks: Iterable[Task]) -> float:
        """Return the seconds that some `tasks` are expected to take together."""
        if not self._typical and not self._own:
            return self._pace * sum(task.cost.seconds for task in tasks)
        return float(sum(self.of_cells(task).sum() for task in tasks))

    def learn(self, finished: Sequence[tuple[Task, Floats]]) -> None:
        """Take in some `finished` tasks, each with the seconds of its cells."""
        measured = 0.0
        estimated = 0.0
        for task, seconds in finished:
            if task.part == MERGE:
                continue
            measured += seconds.sum()
            estimated += task.cost.seconds
            if not self.maker.divisible:
                self._typical[self._kind(task.group, task.part)][task.members] = seconds
        if measured:
            self._pace = measured / estimated

    def learn_running(self, step: Task, seconds: float) -> None:
        """Take in that a `step` has not ended after so many `seconds`."""
        if step.part != MERGE:
            self._pace = max(self._pace, seconds / step.cost.seconds)

    def spread(self, tasks: Sequence[Task], count: int) -> list[list[Task]]:
        """Cut a row of `tasks` into up to `count` pieces of about equal time, and part no step."""
        if len(tasks) >= count and not self.maker.divisible:
            ends = np.cumsum([len(task.members) for task in tasks])
        else:
            ends = self.maker.step_ends(tasks)
        if len(ends) > count:
            elapsed = np.cumsum(np.concatenate([self.of_cells(task) for task in tasks]))[ends - 1]
            targets = elapsed[-1] * np.arange(1, count) / count
            midpoints = (elapsed[:-2] + elapsed[1:-1]) / 2
            ends = np.unique(ends[midpoints.searchsorted(targets)])
        return self.maker.cut(tasks, ends[ends < count_cells(tasks)].tolist())

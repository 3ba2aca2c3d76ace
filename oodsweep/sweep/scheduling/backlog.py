"""The work that waits for a worker, and how much of it a worker takes at once."""

import heapq
import itertools
import random
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from oodsweep.results.store.blocks import Status
from oodsweep.sweep.messages import MERGE
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.tasks import MOST_CELLS, Task, count_cells

_LOOKAHEAD = 64  # bundles passed over in search of one that fits a node
_MOST_BATCHES = 32  # into which a worker's share is cut for the sake of finishing together


class Rank(IntEnum):
    """Which work goes first. The first two ranks travel alone."""

    PROBE = 0
    URGENT = 1
    UNTRIED = 2
    FAILED_BEFORE = 3


class Bundle(NamedTuple):
    """Tasks that go to one worker, in this order.

    Parameters
    ----------
    tasks : list of Task
    rank : Rank
    strikes : int
        How many workers have died, or hung, under these cells.
    needs_whole_job : bool
        Whether a time limit has cut it off, so that only a new job may take it.
    """

    tasks: Sequence[Task]
    rank: Rank
    strikes: int = 0
    needs_whole_job: bool = False

    @property
    def bytes(self) -> float:
        """The most memory that it needs."""
        return max(task.cost.bytes for task in self.tasks)


class _Entry(NamedTuple):
    rank: Rank
    minus_seconds: float
    number: int
    bundle: Bundle


class Backlog:
    """Bundles by rank and then by time, the longest first.

    Parameters
    ----------
    plan : Plan
    fuse : bool
        Without it, a worker takes one task at a time.

    Attributes
    ----------
    cells : int
        How many wait. Each part counts as one.
    estimate : float
        Their seconds, by the experiment's estimate.
    """

    def __init__(self, plan: Plan, *, fuse: bool) -> None:
        self._timings = plan.timings
        self._maker = plan.timings.maker
        self._cores = plan.capacity.cores
        self._fuse = fuse
        self._heap: list[_Entry] = []
        self._numbers = itertools.count()
        self.cells = 0
        self.estimate = 0.0
        self._fill(plan)
        self._least_cells = self.cells / (_MOST_BATCHES * self._cores)

    def _fill(self, plan: Plan) -> None:
        """Bundle the tasks of each kin, and cut up a kin that is more than a core's fair share."""
        kindred: dict[tuple[Rank, Hashable], list[Task]] = {}
        for task in plan.tasks:
            rank = _rank(task, plan)
            kin = plan.grid.groups[task.group].kin
            if kin and self._fuse and rank != Rank.URGENT:
                kindred.setdefault((rank, kin), []).append(task)
            else:
                self.push(Bundle([task], rank))
        fair_seconds = self._timings.of(plan.tasks) / self._cores if kindred else 0
        for (rank, _), tasks in kindred.items():
            count = min(len(tasks), round(self._timings.of(tasks) / fair_seconds))
            for piece in self._timings.spread(tasks, count) if count > 1 else [tasks]:
                self.push(Bundle(piece, rank))

    def __bool__(self) -> bool:
        return bool(self._heap)

    @property
    def demand(self) -> int:
        """How many workers it could keep busy."""
        return self.cells if self._maker.divisible else len(self._heap)

    @property
    def next_bytes(self) -> float:
        """The memory that the first bundle needs."""
        return self._heap[0].bundle.bytes

    def push(self, bundle: Bundle) -> None:
        """Add a `bundle`, unless it is empty."""
        if bundle.tasks:
            self._put(_Entry(bundle.rank, -self._timings.of(bundle.tasks), next(self._numbers), bundle))

    def _put(self, entry: _Entry) -> None:
        heapq.heappush(self._heap, entry)
        self._count(entry.bundle, +1)

    def _pop(self) -> _Entry:
        entry = heapq.heappop(self._heap)
        self._count(entry.bundle, -1)
        return entry

    def _count(self, bundle: Bundle, sign: int) -> None:
        for task in bundle.tasks:
            self.cells += sign * len(task.members)
            self.estimate += sign * task.cost.seconds

    def take(self, fits: Callable[[Bundle], bool], seconds: float) -> Bundle | None:
        """Take a batch: the first bundle that `fits`, made up to about so many `seconds` of work."""
        # Batches shrink towards the end, so that the workers finish together.
        cells = min(MOST_CELLS, max(self.cells / (2 * self._cores), self._least_cells))
        entry = self._pop_fitting(fits)
        if entry is None:
            return None
        first = entry.bundle
        if not self._fuse or first.rank <= Rank.URGENT:
            return first
        if self._maker.divisible:
            head, *rest = self._cut_head(first.tasks, seconds, cells)
            if rest:
                self._put(entry._replace(bundle=first._replace(tasks=rest[0])))
                return first._replace(tasks=head)
        tasks = list(first.tasks)
        seconds -= self._timings.of(tasks)
        cells -= count_cells(tasks)
        while self._heap and self._heap[0].rank == first.rank:
            following = self._heap[0].bundle
            seconds -= self._timings.of(following.tasks)
            cells -= count_cells(following.tasks)
            if seconds < 0 or cells < 0 or not fits(following):
                break
            tasks += self._pop().bundle.tasks
        return first._replace(tasks=tasks)

    def _pop_fitting(self, fits: Callable[[Bundle], bool]) -> _Entry | None:
        passed: list[_Entry] = []
        found = None
        while self._heap and found is None and len(passed) < _LOOKAHEAD:
            entry = self._pop()
            if fits(entry.bundle):
                found = entry
            else:
                passed.append(entry)
        for entry in passed:
            self._put(entry)
        return found

    def _cut_head(self, tasks: Sequence[Task], seconds: float, cells: float) -> list[list[Task]]:
        elapsed = np.cumsum(np.concatenate([self._timings.of_cells(task) for task in tasks]))
        count = min(int(elapsed.searchsorted(seconds)), int(cells))
        return self._maker.cut(tasks, [max(1, count)])

    def discard(self, unwanted: Task, *, every_part: bool = False) -> None:
        """Remove the cells of an `unwanted` task: that part of them, or `every_part`."""

        def is_touched(task: Task) -> bool:
            return task.group == unwanted.group and (every_part or task.part == unwanted.part)

        touched = [entry for entry in self._heap if any(map(is_touched, entry.bundle.tasks))]
        numbers = {entry.number for entry in touched}
        self._heap = [entry for entry in self._heap if entry.number not in numbers]
        heapq.heapify(self._heap)
        for entry in touched:
            self._count(entry.bundle, -1)
            tasks = []
            for task in entry.bundle.tasks:
                kept = ~(is_touched(task) & np.isin(task.members, unwanted.members))
                if kept.any():
                    tasks.append(self._maker.select(task, kept))
            if tasks:
                self._put(entry._replace(bundle=entry.bundle._replace(tasks=tasks)))

    def probe(self, count: int) -> None:
        """Move `count` cells from anywhere to the front, each alone."""
        tasks = [task for entry in self._heap for task in entry.bundle.tasks]
        ends = np.cumsum([len(task.members) for task in tasks])
        for place in random.Random(0).sample(range(self.cells), count):
            at = ends.searchsorted(place, "right")
            cell = self._maker.select(tasks[at], np.array([place - ends[at]]))
            self.discard(cell)
            self.push(Bundle([cell], Rank.PROBE))


def _rank(task: Task, plan: Plan) -> Rank:
    if task.part == MERGE:
        return Rank.URGENT
    failed = plan.states.status[task.group, task.members[0]] == Status.FAILED
    return Rank.FAILED_BEFORE if failed else Rank.UNTRIED

"""Drive the real scheduler with simulated workers on a virtual clock."""

import heapq
import itertools
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from oodsweep.cluster.base import Capacity, Loss, Node
from oodsweep.results.store.blocks import Computed
from oodsweep.results.store.schema import Variable
from oodsweep.results.store.states import read_states
from oodsweep.sweep.axes import number_axis
from oodsweep.sweep.experiment import Cost, Experiment, Resolved
from oodsweep.sweep.grid import expand
from oodsweep.sweep.messages import Cells, Report, Result
from oodsweep.sweep.planner import make_plan
from oodsweep.sweep.scheduling import Scheduler
from oodsweep.sweep.study import Study

LATENCY = 0.02  # of a report and the order that answers it
RESTART = 1.0  # of a worker or a job
CRASH = -1.0  # in place of a cell's seconds


class Blind(Experiment):
    """Groups `g` of members `m`. It guesses the same `guess` for each cell; `g // kin_size` share a draw."""

    name = "blind"
    member_axes = ("m",)
    variables: ClassVar = [Variable("value", "value")]
    coords: ClassVar = {}

    def __init__(self, guess=0.01, kin_size=0, bytes=0):
        self.guess = guess
        self.kin_size = kin_size
        self.bytes = bytes

    def axes(self):
        return {name: number_axis(name, int) for name in "gm"}

    def group(self, point):
        return Resolved(point, {}, point["g"], kin=self.kin_size and 1 + point["g"] // self.kin_size)

    def member(self, point):
        return Resolved(point, {}, point["m"])

    def cost(self, group, members):
        return Cost(self.guess * len(members), self.bytes)

    def compute(self, group, members):
        raise NotImplementedError


class BlindFunction(Blind):
    shares_work = False


def grid_of(experiment, shape):
    tables = {"grid": {"g": range(shape[0]), "m": range(shape[1])}}
    return expand(Study(name="virtual", tables=tables, base=Path(), experiment=experiment, text=None))


@dataclass
class _Batch:
    """What `oodsweep.sweep.worker.batch.Batch` does, without the computing."""

    cells: deque
    step_started: float
    next_pause: float
    paused: bool = False
    done: list = field(default_factory=list)


class Simulation:
    """Runs cells that take `seconds[group, member]`, on jobs of one core that last for `walltime`.

    Afterwards `finished` and `failed` have the cells in order, with the time or the reason; `starts` has the worker of
    each attempt, and `now` is the time that it all took.
    """

    def __init__(self, experiment, seconds, workers, *, walltime=math.inf, timeout=None, prepare=None):
        self.seconds = np.asarray(seconds, float)
        grid = grid_of(experiment, self.seconds.shape)
        states = read_states(grid.layout, None)
        if prepare:
            prepare(states)
        self._margin = walltime / 6 if walltime < math.inf else 0
        capacity = Capacity(workers, seconds=walltime - 2 * self._margin, more_time="raise it", timeout=timeout)
        self.scheduler = Scheduler(make_plan(grid, states, capacity), self._deliver, self._fail)
        self.now = 0.0
        self.finished = {}
        self.failed = {}
        self.starts = []
        self.losses = Counter()
        self._walltime = walltime
        self._numbers = itertools.count()
        self._events = []
        self._ends = {}  # the time limit of each worker's job
        self._batches = {}
        for _ in range(workers):
            self._start_job()
        self._run()

    @property
    def busy_share(self):
        return self.seconds.sum() / (self.now * self.scheduler._capacity.cores)

    def _deliver(self, task, _):
        for member in task.members.tolist():
            assert (task.group, member) not in self.finished
            self.finished[task.group, member] = self.now

    def _fail(self, task, reason):
        (member,) = task.members.tolist()
        self.failed[task.group, member] = reason

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._numbers), action, arguments))

    def _start_job(self):
        self._ends[f"worker {next(self._numbers)}"] = self.now + self._walltime

    def _end_job(self, worker):
        del self._ends[worker]
        self._at(self.now + RESTART, self._start_job)

    def _run(self):
        while not self.scheduler.finished:
            assert self.now < 1e5, "the run has stalled"
            if self.scheduler.backlog and len(self.scheduler.flights) < len(self._ends):
                self._dispatch()
            self.now = max(self.now + LATENCY, self._events[0][0] if self._events else 0)
            while self._events and self._events[0][0] <= self.now:
                *_, action, arguments = heapq.heappop(self._events)
                action(*arguments)

    def _dispatch(self):
        busy = {flight.worker for flight in self.scheduler.flights}
        idle = [worker for worker in self._ends if worker not in busy]
        nodes = [Node(name, 1, math.inf, (name,), self._ends[name] - self._margin - self.now) for name in idle]
        for flight in self.scheduler.assign(nodes, self.now):
            busy.add(flight.worker)
            tasks = flight.bundle.tasks
            cells = deque((index, at) for index, task in enumerate(tasks) for at in range(len(task.members)))
            self._batches[flight] = _Batch(cells, self.now, self.now, paused=True)
            self._follow(flight, flight.order)
        for worker in idle:
            if worker not in busy and self.scheduler.backlog:  # no task fits what is left of its job
                self._end_job(worker)

    def _follow(self, flight, order):
        """Work out what the worker does up to its next report."""
        batch = self._batches[flight]
        start = self.now + LATENCY
        if batch.paused:
            batch.paused = False
            batch.step_started = start
            batch.next_pause = start + self.scheduler.interval
            self._note_start(flight, batch)
        returned = []
        if order.give_back:
            returned = list(batch.cells)[1:]
            batch.cells = deque([batch.cells[0]])
        until = start if returned else start + order.wait
        limit = self._ends[flight.worker]
        while batch.cells and not batch.paused:
            seconds = self.seconds[self._cell(flight, batch.cells[0])]
            end = batch.step_started + seconds
            if seconds == CRASH:
                return self._at(max(start, batch.step_started), self._lose, flight, Loss.DIED)
            if limit < min(end, until):
                return self._at(limit, self._lose, flight, Loss.TIME_LIMIT)
            if end > until:
                break
            batch.done.append((batch.cells.popleft(), seconds))
            batch.step_started = end
            batch.paused = end > batch.next_pause
            if batch.cells and not batch.paused:
                self._note_start(flight, batch)
        if batch.paused or not batch.cells:
            until = max(start, batch.step_started)
        return self._at(until, self._report, flight, returned, until)

    def _cell(self, flight, place):
        task = flight.bundle.tasks[place[0]]
        return task.group, int(task.members[place[1]])

    def _note_start(self, flight, batch):
        self.starts.append((self._cell(flight, batch.cells[0]), flight.worker))

    def _report(self, flight, returned, time):
        batch = self._batches[flight]
        elapsed = dict(batch.done)
        batch.done = []
        results = [
            Result(cells, Computed(b"", b""), np.array([elapsed[cells.task, at] for at in cells.positions]), {})
            for cells in _by_task(elapsed)
        ]
        seconds = 0 if batch.paused else time - batch.step_started
        report = Report(results, _by_task(batch.cells), _by_task(returned), seconds, batch.paused)
        order = self.scheduler.hear(flight, report, self.now)
        if order and self.scheduler.time_out(flight, self.now):
            self._end_job(flight.worker)
        elif order:
            self._follow(flight, order)

    def _lose(self, flight, loss):
        self.losses[loss] += 1
        self.scheduler.lose(flight, loss)
        self._end_job(flight.worker)


def _by_task(places):
    runs = itertools.groupby(places, lambda place: place[0])
    return [Cells(index, np.array([at for _, at in run])) for index, run in runs]

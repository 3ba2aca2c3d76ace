"""The driver's side of a run: hand tasks to workers, and deal with workers that vanish.

Each batch is pinned to an idle worker, so the driver always knows what runs where. That is what lets it share out
cores and memory, and blame a dead worker on the right cell, on any cluster and whatever Dask's retry settings.
"""

import concurrent.futures
import heapq
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import cloudpickle
import numpy as np
from distributed import KilledWorker

from oodsweep._core.digests import own_code
from oodsweep.cluster.base import Node, RunningCluster
from oodsweep.errors import RunError
from oodsweep.results.store.blocks import Computed, Status
from oodsweep.sweep.planner import CostModel, Plan, Task
from oodsweep.sweep.worker import RefusedError, Result, run_batch

logger = logging.getLogger("oodsweep")

MAX_STRIKES = 3
_BATCH_SECONDS = 0.4  # Dask costs some milliseconds a batch; a kill loses the batches in flight
_BATCH_CELLS = 20_000
_LOOKAHEAD = 64  # tasks passed over in search of one that fits a node


@dataclass(frozen=True)
class _Flight:
    tasks: list[Task]
    worker: str
    node: str
    threads: int
    started: float


class Runner:
    """Runs a plan on a cluster."""

    def __init__(
        self, plan: Plan, cluster: RunningCluster, deliver: Callable[[int, Result], None], *, fuse: bool = True
    ) -> None:
        self._deliver = deliver
        self._grid, self._cluster, self._fuse, self._capacity = plan.grid, cluster, fuse, plan.capacity
        self._costs = CostModel(plan.grid)
        experiment = plan.grid.experiment
        self._shared = cloudpickle.dumps((experiment, [m.value for m in plan.grid.members], experiment.environment()))
        self._order = itertools.count()
        self._queue: list[tuple[float, int, Task]] = []
        self._queued_seconds = 0.0
        self._flights: dict[concurrent.futures.Future[list[Result]], _Flight] = {}
        self._missed: list[tuple[_Flight, float]] = []  # and when; until the cluster can tell why
        self._refused: dict[str, str] = {}
        self._pace = 1.0  # measured seconds for each estimated one
        for task in plan.tasks:
            self._push(task)

    def run(self, tick: Callable[[], None]) -> None:
        """Compute every task. `tick` is called often, and when the workers have been fed."""
        try:
            while self._queue or self._flights or self._missed:
                nodes = self._cluster.nodes()
                self._dispatch(nodes)
                unsettled = [*self._flights.values(), *(flight for flight, _ in self._missed)]
                self._cluster.adjust(len(self._queue), {flight.worker for flight in unsettled})
                tick()
                self._gather({worker for node in nodes for worker in node.workers})
        finally:
            for future in self._flights:
                future.cancel()

    def _push(self, task: Task) -> None:
        heapq.heappush(self._queue, (-task.cost.seconds, next(self._order), task))
        self._queued_seconds += task.cost.seconds

    def _pop(self) -> Task:
        task = heapq.heappop(self._queue)[-1]
        self._queued_seconds -= task.cost.seconds
        return task

    def _dispatch(self, nodes: list[Node]) -> None:
        workers = [worker for node in nodes for worker in node.workers]
        if workers and self._refused.keys() >= set(workers):
            raise RunError(f"every worker was refused: {self._refused[workers[0]]}. Give them the driver's environment")
        flying: dict[str, list[_Flight]] = {}
        for flight in self._flights.values():
            flying.setdefault(flight.node, []).append(flight)
        for node in nodes:
            flights = flying.get(node.name, [])
            idle = Counter(w for w in node.workers if w not in self._refused) - Counter(f.worker for f in flights)
            used = sum(max(task.cost.bytes for task in flight.tasks) for flight in flights)
            batches = []
            for worker in idle.elements():
                if tasks := self._take_batch(node.memory - used if used else float("inf"), node.seconds_left):
                    used += max(task.cost.bytes for task in tasks)
                    batches.append((worker, tasks))
            # Cores go to the running tasks when no further task could use them.
            full = not self._queue or used + self._queue[0][-1].cost.bytes > node.memory
            for worker, tasks in batches:
                soon = time.monotonic() + self._seconds(tasks) / 4  # so do the cores of tasks that are about to end
                spare = node.cores - sum(flight.threads for flight in flights if self._due(flight) > soon)
                self._submit(tasks, worker, node, max(1, spare // len(batches)) if full else 1)

    def _take_batch(self, memory: float, seconds_left: float) -> list[Task]:
        """Take the longest task that fits, and if it is short, as many more as make a batch."""
        passed: list[Task] = []
        tasks: list[Task] = []
        while self._queue and not tasks and len(passed) < _LOOKAHEAD:
            task = self._pop()
            fits = task.cost.bytes <= memory and min(task.cost.seconds * 2, self._capacity.seconds / 2) < seconds_left
            (tasks if fits else passed).append(task)
        if tasks and self._fuse and not tasks[0].strikes:
            # Batches shrink towards the end, so that the workers finish together.
            share = max(self._queued_seconds / (2 * self._capacity.cores), self._batch_seconds / self._pace / 8)
            room = min(self._batch_seconds / self._pace, share) - tasks[0].cost.seconds
            cells = len(tasks[0].members)
            while self._queue and cells < _BATCH_CELLS:
                task = self._queue[0][-1]
                if task.cost.seconds > room or task.cost.bytes > memory or task.strikes:
                    break
                tasks.append(self._pop())
                room, cells = room - task.cost.seconds, cells + len(task.members)
        for task in passed:
            self._push(task)
        return tasks

    def _seconds(self, tasks: list[Task]) -> float:
        return self._pace * sum(task.cost.seconds for task in tasks)

    def _due(self, flight: _Flight) -> float:
        return flight.started + self._seconds(flight.tasks) / flight.threads

    @property
    def _batch_seconds(self) -> float:
        return max(_BATCH_SECONDS, self._capacity.cores / 50)  # at most 50 batches a second reach the driver

    def _submit(self, tasks: list[Task], worker: str, node: Node, threads: int) -> None:
        batch = cloudpickle.dumps([(self._grid.groups[task.group].value, task.members) for task in tasks])
        executor = self._cluster.client.get_executor(workers=[worker], pure=False)
        limits = threads, 2.5 * self._batch_seconds, node.seconds_left * 0.7
        future = executor.submit(run_batch, own_code(), self._shared, batch, *limits)
        self._flights[future] = _Flight(tasks, worker, node.name, threads, time.monotonic())

    def _gather(self, alive: set[str]) -> None:
        if self._flights:
            concurrent.futures.wait(self._flights, timeout=0.05, return_when=concurrent.futures.FIRST_COMPLETED)
        else:
            time.sleep(0.01)
        for future, flight in list(self._flights.items()):
            if future.done() or flight.worker not in alive:
                del self._flights[future]
                if future.cancel() or isinstance(error := future.exception(), KilledWorker):
                    self._missed.append((flight, time.monotonic()))
                elif isinstance(error, RefusedError):
                    logger.info("Refused the worker %s: %s", flight.worker, error)
                    self._refused[flight.worker] = str(error)
                    self._landed(flight, [])
                elif error is not None:
                    raise RunError(f"the worker {flight.worker} cannot run this study: {error!r}") from error
                else:
                    self._landed(flight, future.result())
        missed, self._missed = self._missed, []
        for flight, when in missed:
            if (excused := self._cluster.excuses(flight.worker, flight.started, when)) is None:
                self._missed.append((flight, when))
            else:
                self._lost(flight, excused=excused)

    def _landed(self, flight: _Flight, results: list[Result]) -> None:
        estimated = measured = 0.0
        for task, result in itertools.zip_longest(flight.tasks, results):
            if result is None:
                self._push(task)
                continue
            self._deliver(task.group, result)
            estimated, measured = estimated + task.cost.seconds, measured + np.frombuffer(result.computed.seconds).sum()
            if len(result.members) < len(task.members):
                self._push(self._costs.task(task.group, tuple(sorted({*task.members} - {*result.members}))))
        if estimated and measured:
            self._pace = measured * flight.threads / estimated

    def _lost(self, flight: _Flight, *, excused: bool) -> None:
        """Narrow down a dead worker's cause: a batch goes task by task, a task cell by cell, and a cell fails."""
        logger.info("Lost the worker %s of %s%s", flight.worker, flight.node, " with its job" if excused else "")
        for task in flight.tasks:
            if excused:
                self._push(task)
            elif len(flight.tasks) > 1:
                self._push(task._replace(strikes=1))
            elif len(task.members) > 1:
                for cell in self._costs.cells(task._replace(strikes=1)):
                    self._push(cell)
            elif task.strikes + 1 < MAX_STRIKES:
                self._push(task._replace(strikes=task.strikes + 1))
            else:
                reason = f"its worker died {MAX_STRIKES} times: a crash, or more memory or time than the cluster allows"
                self._deliver(
                    task.group, Result(task.members, Computed(bytes([Status.FAILED]), bytes(8), b"", {reason: [0]}))
                )

"""Decide what runs where. Nothing here touches Dask or a clock, so it can be run on a simulated cluster.

Each batch is pinned to an idle worker, so the driver always knows what runs where. That is what lets it share out
cores and memory, move cells that have not started, and hold the right cell to account for a dead worker.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from oodsweep.cluster.base import Loss, Node
from oodsweep.sweep.messages import Cells, Order, Report, Result
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.scheduling.backlog import Backlog, Bundle
from oodsweep.sweep.scheduling.flights import Flight
from oodsweep.sweep.scheduling.retries import Retries
from oodsweep.sweep.tasks import Task, count_cells

_REPORTS_A_SECOND = 500  # that the driver can take
_LONGEST_WAIT = 5.0  # for a report on a lone cell, whose end is reported at once anyway
_WORTH_MOVING = 0.3  # seconds of work; less is done before another worker could start on it
_NEW_JOB_SECONDS = 3.0  # for which a job counts as whole
_TIME_MARGIN = 1.25
_SILENCE_MARGIN = 2.0  # seconds for a report to arrive


class Scheduler:
    """The state of a run's work, and the policy that moves it.

    Parameters
    ----------
    plan : Plan
    deliver : callable
        Gets each task that is finished, with its `Result`.
    fail : callable
        Gets the task of a cell that no worker could finish, with the reason.
    fuse : bool
        Without it, a worker takes one task at a time.

    Attributes
    ----------
    backlog : Backlog
    flights : dict
        The batches that workers have, as its keys.
    retries : Retries
    interval : float
        The seconds for which a worker may hold a result back.
    """

    def __init__(
        self,
        plan: Plan,
        deliver: Callable[[Task, Result], None],
        fail: Callable[[Task, str], None],
        *,
        fuse: bool = True,
    ) -> None:
        self.backlog = Backlog(plan, fuse=fuse)
        self.flights: dict[Flight, None] = {}
        self.retries = Retries(plan, self.backlog, fail)
        self.interval = max(0.8, plan.capacity.cores / _REPORTS_A_SECOND)
        self._capacity = plan.capacity
        self._timeout = plan.capacity.timeout or math.inf
        self._timings = plan.timings
        self._maker = plan.timings.maker
        self._deliver = deliver
        self._cores = plan.capacity.cores
        self._first_seen: dict[str, float] = {}
        self._deadlines: dict[str, float] = {}

    @property
    def finished(self) -> bool:
        """Whether there is nothing more to wait for."""
        return self.retries.hopeless or not (self.backlog or self.flights)

    def assign(self, nodes: Sequence[Node], now: float) -> list[Flight]:
        """Give a batch to each idle worker of these `nodes` that can take one `now`; return the new flights."""
        self._cores = max(self._capacity.cores, sum(node.cores for node in nodes))
        for node in nodes:
            self._first_seen.setdefault(node.name, now)
            self._deadlines[node.name] = now + node.seconds_left
        if not self.backlog:
            return []
        on_node = defaultdict(list)
        for flight in self.flights:
            on_node[flight.node].append(flight)
        with_room = [node for node in nodes if len(on_node[node.name]) < len(node.workers)]
        return [flight for node in with_room for flight in self._fill(node, on_node[node.name], now)]

    def _fill(self, node: Node, running: list[Flight], now: float) -> list[Flight]:
        idle = Counter(node.workers) - Counter(flight.worker for flight in running)
        used = sum(flight.bytes for flight in running)
        batches = []
        for worker in idle.elements():
            memory = node.memory - used if used else math.inf
            bundle = self.backlog.take(partial(self._fits, node.name, memory, now), 0.9 * self.interval)
            if bundle is None:
                break
            used += bundle.bytes
            batches.append((worker, bundle))
        cores_are_spare = not self.backlog or used + self.backlog.next_bytes > node.memory
        flights = []
        for worker, bundle in batches:
            threads = 1
            if cores_are_spare:
                soon = now + self._timings.of(bundle.tasks) / 4  # the cores of a batch about to end are as good as free
                taken = sum(flight.threads for flight in running if flight.due > soon)
                threads = max(1, (node.cores - taken) // len(batches))
            flights.append(self._launch(bundle, worker, node.name, threads, now))
        return flights

    def _fits(self, node: str, memory: float, now: float, bundle: Bundle) -> bool:
        if bundle.bytes > memory:
            return False
        if self._is_new(node, now):
            return True
        return not bundle.needs_whole_job and self._has_time(node, bundle.tasks[0], now)

    def _is_new(self, node: str, now: float) -> bool:
        return now - self._first_seen[node] < _NEW_JOB_SECONDS

    def _has_time(self, node: str, task: Task, now: float) -> bool:
        """Say whether a node will last for the first step of a task, or else about as long as a new one would."""
        seconds_left = self._deadlines[node] - now
        if seconds_left >= self._capacity.seconds:
            return True
        return _TIME_MARGIN * self._timings.of([self._maker.first_step(task)]) < seconds_left

    def _launch(self, bundle: Bundle, worker: str, node: str, threads: int, now: float) -> Flight:
        flight = Flight(
            bundle=bundle,
            worker=worker,
            node=node,
            threads=threads,
            bytes=bundle.bytes,
            left=bundle.tasks,
            order=Order(self._wait(bundle.tasks, 0)),
            ordered=now,
            step_started=now,
            step_seconds=0,
            due=now + self._timings.of(bundle.tasks) / threads,
            has_whole_job=self._is_new(node, now),
        )
        self.flights[flight] = None
        return flight

    def _wait(self, left: Sequence[Task], step_seconds: float) -> float:
        if count_cells(left) == 1:
            wait = max(_LONGEST_WAIT, self.interval)
        elif self.backlog:
            wait = 1.25 * self.interval
        else:  # idle workers may be waiting for a share
            wait = self.interval / 2
        return min(wait, max(0, self._timeout - step_seconds) + 0.05)

    def hear(self, flight: Flight, report: Report, now: float) -> Order | None:
        """Take in the `report` on a `flight`. Return the next order, or None if the flight is over."""
        finished = [(self._task(flight, result.cells), result) for result in report.results]
        self._timings.learn([(task, result.elapsed) for task, result in finished])
        self.retries.any_survived |= bool(finished)
        flight.left = [self._task(flight, cells) for cells in report.left]
        flight.step_seconds = report.seconds
        flight.step_started = now - report.seconds
        flight.has_whole_job &= not finished or self._is_new(flight.node, flight.step_started)
        if flight.left:
            self._timings.learn_running(self._maker.first_step(flight.left[0]), report.seconds)
        if report.returned:
            self._share_out(flight, [self._task(flight, cells) for cells in report.returned])
        goes_on = bool(flight.left) and (not report.paused or self._has_time(flight.node, flight.left[0], now))
        if goes_on:
            flight.order = Order(self._wait(flight.left, report.seconds), self._should_give_back(flight))
            flight.ordered = now
        else:
            del self.flights[flight]
            self.backlog.push(Bundle(flight.left, flight.bundle.rank))
        for task, result in finished:
            self._deliver(task, result)
        return flight.order if goes_on else None

    def _task(self, flight: Flight, cells: Cells) -> Task:
        return self._maker.select(flight.bundle.tasks[cells.task], cells.positions)

    def _should_give_back(self, flight: Flight) -> bool:
        if self.backlog:
            return False
        running = len(self._maker.first_step(flight.left[0]).members)
        unstarted = self._maker.cut(flight.left, [running])[1:]
        if not unstarted or max(self._timings.of(unstarted[0]), flight.step_seconds / 4) < _WORTH_MOVING:
            return False
        return self._free_cores() > 0

    def _free_cores(self) -> int:
        """Count the cores that do nothing. Those lent to users' code as threads are not taken to be used."""
        taken = 0
        for flight in self.flights:
            uses_threads = flight.threads > 1 and not any(map(self._maker.runs_users_code, flight.left))
            taken += flight.threads if uses_threads else 1
        return self._cores - taken

    def _share_out(self, flight: Flight, returned: list[Task]) -> None:
        """Cut cells up for this flight's share of the free cores, and its own. Each piece repeats the shared work."""
        donors = 1 + sum(count_cells(other.left) > 1 for other in self.flights if other is not flight)
        takers = 1 + math.ceil(max(0, self._free_cores()) / donors)
        pieces = self._timings.spread(returned, min(takers, math.ceil(self._timings.of(returned) / _WORTH_MOVING)))
        flight.threads = max(1, flight.threads - len(pieces))
        for piece in pieces:
            self.backlog.push(Bundle(piece, flight.bundle.rank))

    def lose(self, flight: Flight, loss: Loss) -> None:
        """End a `flight` whose worker has gone, for the reason `loss`."""
        del self.flights[flight]
        self.retries.lost(flight, loss)

    def time_out(self, flight: Flight, now: float) -> bool:
        """End a `flight` if a cell of it is past the timeout by `now`, and say whether one is."""
        reported = flight.step_seconds > self._timeout
        silent = now > flight.ordered + flight.order.wait + self._timeout + _SILENCE_MARGIN
        if reported or silent:
            del self.flights[flight]
            self.retries.timed_out(flight, reported=reported)
        return reported or silent

    def estimate_left(self) -> float:
        """Return the seconds of the work that is not finished, by the experiment's estimate."""
        return self.backlog.estimate + sum(task.cost.seconds for flight in self.flights for task in flight.left)

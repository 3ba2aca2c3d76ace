"""The driver's loop: carry the scheduler's decisions to the workers, and their reports back."""

import itertools
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from oodsweep.cluster.base import Loss, RunningCluster
from oodsweep.errors import RunError
from oodsweep.sweep import worker
from oodsweep.sweep.messages import MERGE, Assignment, Report
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.runner.crew import Crew
from oodsweep.sweep.runner.recorder import Recorder
from oodsweep.sweep.scheduling import Flight, Scheduler
from oodsweep.sweep.tasks import Task
from oodsweep.sweep.worker import UnknownRunError

logger = logging.getLogger("oodsweep")

_TICK_SECONDS = 0.05
_IDLE_TICK_SECONDS = 0.01  # while waiting for the first worker


class _Call(NamedTuple):
    """A flight whose report is awaited, and the number by which its worker knows it."""

    flight: Flight
    number: int


class Runner:
    """Runs a plan on a cluster.

    Parameters
    ----------
    plan : Plan
    scheduler : Scheduler
    recorder : Recorder
    cluster : RunningCluster
    """

    def __init__(self, plan: Plan, scheduler: Scheduler, recorder: Recorder, cluster: RunningCluster) -> None:
        self._grid = plan.grid
        self._maker = plan.timings.maker
        self._scheduler = scheduler
        self._recorder = recorder
        self._cluster = cluster
        self._crew = Crew(cluster, plan.grid.experiment, plan.capacity)
        self._numbers = itertools.count()
        self._calls: dict[Future[Report], _Call] = {}
        self._missed: dict[Flight, float] = {}  # and when; until the cluster can tell why

    def run(self, tick: Callable[[], None]) -> None:
        """Compute every task. `tick` is called often, when the workers have been fed, and may add tasks."""
        try:
            self._dispatch()
            while not self._scheduler.finished:
                for answer in self._crew.answers(_TICK_SECONDS if self._calls else _IDLE_TICK_SECONDS):
                    self._hear(answer)
                self._end_overdue()
                self._explain_losses()
                self._dispatch()
                tick()
        finally:
            self._crew.close([(call.flight.worker, call.number) for call in self._calls.values()])

    def _dispatch(self) -> None:
        for flight in self._scheduler.assign(self._crew.nodes(), time.monotonic()):
            number = next(self._numbers)
            parcel = self._crew.pack(flight.worker, [self._assignment(task) for task in flight.bundle.tasks])
            arguments = (self._crew.run, number, parcel, flight.threads, self._scheduler.interval, flight.order)
            self._calls[self._crew.call(flight.worker, worker.start_batch, *arguments)] = _Call(flight, number)
        busy = {flight.worker for flight in self._scheduler.flights}
        joining = self._crew.joining() - busy  # they must not be released as idle, and will each take a batch
        self._cluster.adjust(max(0, self._scheduler.backlog.demand - len(joining)), busy | joining)

    def _assignment(self, task: Task) -> Assignment:
        group = self._grid.groups[task.group]
        members = [self._grid.members[member] for member in task.members.tolist()]
        return Assignment(
            group=group.value,
            members=[member.value for member in members],
            part=task.part,
            steps=self._maker.step_of[task.members],
            group_plugins=group.plugins,
            member_plugins={position: member.plugins for position, member in enumerate(members) if member.plugins},
            parts=self._recorder.finished_parts(task) if task.part == MERGE else None,
        )

    def _hear(self, answer: Future[Report]) -> None:
        call = self._calls.pop(answer, None)
        if call is None:  # it had timed out
            return
        flight = call.flight
        error = ConnectionError() if answer.cancelled() else answer.exception()
        if error is None:
            self._reply(call, answer.result())
            return
        if isinstance(error, ConnectionError):
            self._missed[flight] = time.monotonic()
        elif isinstance(error, UnknownRunError):
            self._scheduler.lose(flight, Loss.TAKEN_AWAY)
        else:
            raise RunError(f"the worker {flight.worker} cannot run this study: {error!r}") from error
        self._crew.doubt(flight.worker)

    def _reply(self, call: _Call, report: Report) -> None:
        flight = call.flight
        order = self._scheduler.hear(flight, report, time.monotonic())
        for cells, text in report.warnings:
            self._recorder.log_warning(self._maker.select(flight.bundle.tasks[cells.task], cells.positions), text)
        if not self._crew.is_alive(flight.worker):
            if order:
                self._missed[flight] = time.monotonic()
        elif order:
            answer = self._crew.call(flight.worker, worker.continue_batch, self._crew.run, call.number, order)
            self._calls[answer] = call
        elif report.left:
            self._crew.stop_batch(flight.worker, call.number)

    def _end_overdue(self) -> None:
        now = time.monotonic()
        for answer, (flight, number) in list(self._calls.items()):
            if not answer.done() and self._scheduler.time_out(flight, now):
                logger.info("Timed out on %s: %s", flight.worker, self._recorder.name(flight.left[0]))
                del self._calls[answer]
                self._crew.end_cell(flight.worker, number)

    def _explain_losses(self) -> None:
        for flight, when in list(self._missed.items()):
            loss = self._cluster.why_lost(flight.worker, when)
            if loss is None:
                continue
            del self._missed[flight]
            self._scheduler.lose(flight, loss)
            is_first_death = loss is Loss.DIED and self._scheduler.retries.deaths == 1
            logger.log(
                logging.WARNING if is_first_death else logging.INFO,
                "The worker %s %s, at or after %s",
                flight.worker,
                loss.value,
                self._recorder.name(flight.left[0]),
            )

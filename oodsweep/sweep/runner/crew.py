"""The driver's dealings with workers: admit them, call them, and have those replaced that stop answering."""

import concurrent.futures
import dataclasses
import itertools
import logging
import queue
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

from oodsweep._core.digests import own_code
from oodsweep.cluster import gpus
from oodsweep.cluster.base import Capacity, Node, RunningCluster
from oodsweep.cluster.dask_internals import DirectCalls, call_beside_tasks, call_on_worker
from oodsweep.cluster.private import kill_worker
from oodsweep.errors import InputError, RunError
from oodsweep.sweep import worker as remote
from oodsweep.sweep.experiment import Experiment
from oodsweep.sweep.worker import Packer, Parcel

logger = logging.getLogger("oodsweep")

SILENCE_SECONDS = 10.0  # after which a worker's nanny is asked whether the process is stopped
NANNY_SECONDS = 60.0  # for the nanny to answer
_DOUBT_SECONDS = 1.0  # in which a dead worker leaves the cluster's list
_MOST_LOST_JOINING = 10


class _State(Enum):
    JOINING = auto()
    READY = auto()
    IN_DOUBT = auto()
    REFUSED = auto()
    DISMISSED = auto()


@dataclass
class _Worker:
    """`calls` has the time at which each unanswered call was made, and `inquiry` is a pending one to its nanny."""

    machine: str
    rank: int
    state: _State = _State.JOINING
    refusal: str = ""
    doubted: float = 0.0
    delivered: set[int] = field(default_factory=set)
    calls: dict[Future[Any], float] = field(default_factory=dict)
    inquiry: Future[bool] | None = None
    inquired: float = 0.0

    def cancel_calls(self) -> None:
        for future in self.calls:
            future.cancel()


class Crew:
    """The workers of a running cluster.

    Parameters
    ----------
    cluster : RunningCluster
    experiment : Experiment
    capacity : Capacity

    Attributes
    ----------
    run : str
        The name by which workers know this run.
    """

    def __init__(self, cluster: RunningCluster, experiment: Experiment, capacity: Capacity) -> None:
        self.run = uuid.uuid4().hex
        self._cluster = cluster
        self._introduction = (experiment, experiment.environment())
        self._devices = gpus.device_names(capacity.gpus)
        self._has_timeout = capacity.timeout is not None
        self._packer = Packer()
        self._direct = DirectCalls(cluster.client) if cluster.owns_workers else None
        self._workers: dict[str, _Worker] = {}
        self._joining: dict[Future[None], str] = {}
        self._answered: queue.SimpleQueue[tuple[_Worker, Future[Any]]] = queue.SimpleQueue()
        self._next_round = 0.0
        self._lost_joining = 0
        self._any_joined = False

    def nodes(self) -> list[Node]:
        """Bring the list of workers up to date, and return the nodes with those that are ready for batches."""
        nodes = self._cluster.nodes()
        live = {address: node.machine or node.name for node in nodes for address in node.workers}
        for address in self._workers.keys() - live.keys():
            self._workers.pop(address).cancel_calls()
            if self._direct:
                self._direct.forget(address)
        for address in sorted(live.keys() - self._workers.keys()):
            ranks = {worker.rank for worker in self._workers.values() if worker.machine == live[address]}
            free_rank = next(rank for rank in itertools.count() if rank not in ranks)
            self._workers[address] = _Worker(live[address], free_rank)
            self._introduce(address)
        for address, worker in self._workers.items():
            if worker.state is _State.IN_DOUBT and time.monotonic() > worker.doubted + _DOUBT_SECONDS:
                self._introduce(address)
        if live and all(worker.state is _State.REFUSED for worker in self._workers.values()):
            refusal = next(iter(self._workers.values())).refusal
            raise RunError(f"every worker was refused: {refusal}. Give them the driver's environment")
        if self._cluster.owns_workers and time.monotonic() > self._next_round:
            self._look_for_frozen()
        ready = {address for address, worker in self._workers.items() if worker.state is _State.READY}
        return [
            dataclasses.replace(node, workers=tuple(filter(ready.__contains__, node.workers)))
            for node in nodes
            if not ready.isdisjoint(node.workers)
        ]

    def joining(self) -> set[str]:
        """Return the workers that are getting ready."""
        return set(self._joining.values())

    def is_alive(self, address: str) -> bool:
        """Say whether an answer can still come from the worker at an `address`."""
        return address in self._workers and self._workers[address].state is not _State.DISMISSED

    def doubt(self, address: str) -> None:
        """Give no batch to the worker at an `address`, whose call has failed, until it has joined the run again."""
        if self.is_alive(address):
            self._workers[address].state = _State.IN_DOUBT
            self._workers[address].doubted = time.monotonic()

    def _introduce(self, address: str) -> None:
        """Tell a worker of the run. It gets no batch until it has answered."""
        worker = self._workers[address]
        worker.state = _State.JOINING
        worker.delivered = set()
        seat = gpus.GpuSeat(self._devices, worker.rank) if self._devices else None
        parcel = self.pack(address, self._introduction)
        joined = self.call(address, remote.join_run, self.run, own_code(), parcel, seat, self._has_timeout)
        self._joining[joined] = address

    def pack(self, address: str, content: Any) -> Parcel:
        """Pack some `content` for the worker at an `address`."""
        return self._packer.pack(content, self._workers[address].delivered)

    def call(self, address: str, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Have the worker at an `address` call a `function` with some `arguments`; `answers` will yield the future."""
        worker = self._workers[address]
        if self._direct:
            future = self._direct.call(address, function, *arguments)
        else:  # as a task, which takes its turn with the others' on that cluster
            future = call_on_worker(self._cluster.client, address, function, *arguments)
        worker.calls[future] = time.monotonic()
        future.add_done_callback(lambda done: self._answered.put((worker, done)))
        return future

    def answers(self, timeout: float) -> Iterator[Future[Any]]:
        """Yield the calls that have ended, waiting up to `timeout` seconds for the first."""
        answered = []
        with suppress(queue.Empty):
            answered.append(self._answered.get(timeout=timeout))
        while not self._answered.empty():
            answered.append(self._answered.get())
        for worker, future in answered:
            del worker.calls[future]
            if future in self._joining:
                self._admit(self._joining.pop(future), worker, future)
            else:
                yield future

    def _admit(self, address: str, worker: _Worker, joined: Future[None]) -> None:
        if worker is not self._workers.get(address) or worker.state is _State.DISMISSED:
            self._count_false_start()
            return
        error = ConnectionError() if joined.cancelled() else joined.exception()
        if error is None:
            worker.state = _State.READY
            self._any_joined = True
        elif isinstance(error, remote.RefusedError):
            logger.info("Refused the worker %s: %s", address, error)
            worker.state = _State.REFUSED
            worker.refusal = str(error)
        elif isinstance(error, ConnectionError):
            self._count_false_start()
            self.doubt(address)
        elif isinstance(error, InputError):
            raise error
        else:
            raise RunError(f"the worker {address} cannot run this study: {error!r}") from error

    def _count_false_start(self) -> None:
        self._lost_joining += 1
        if self._lost_joining > _MOST_LOST_JOINING and not self._any_joined:
            raise RunError(
                f"{self._lost_joining} workers in a row have died while loading the study, or could not be reached;"
                " see the run's logs, and check `interface` in [cluster]"
            )

    def stop_batch(self, address: str, number: int) -> Future[None]:
        """Have the worker at an `address` drop the batch of that `number`."""
        return call_beside_tasks(self._cluster.client, address, remote.stop_batch, self.run, number)

    def end_cell(self, address: str, number: int) -> None:
        """End the running cell of the batch of that `number`, on the worker at an `address`."""
        if self._cluster.owns_workers:
            worker = self._workers[address]
            worker.state = _State.DISMISSED
            self._inquire(address, worker)
        else:  # the worker is not ours to kill, so the cell's thread is left behind
            self.stop_batch(address, number)
            self._introduce(address)

    def _look_for_frozen(self) -> None:
        """Ask after silent workers. Silence alone is no fault, since a cell may hold the GIL for hours."""
        now = time.monotonic()
        self._next_round = now + 1
        for address, worker in self._workers.items():
            if worker.inquiry:
                self._follow_up(address, worker, worker.inquiry, now)
            elif worker.calls and now - max(min(worker.calls.values()), worker.inquired) > SILENCE_SECONDS:
                self._inquire(address, worker)

    def _inquire(self, address: str, worker: _Worker) -> None:
        only_if_stopped = worker.state is not _State.DISMISSED
        worker.inquiry = call_beside_tasks(self._cluster.client, address, kill_worker, only_if_stopped, nanny=True)
        worker.inquired = time.monotonic()
        if only_if_stopped:
            worker.inquiry.add_done_callback(partial(_log_if_killed, address))

    def _follow_up(self, address: str, worker: _Worker, inquiry: Future[bool], now: float) -> None:
        if not inquiry.done() and now - worker.inquired < NANNY_SECONDS:
            return
        worker.inquiry = None
        if not inquiry.cancel() and inquiry.exception() is None:
            return
        if worker.state is _State.DISMISSED or any(made < worker.inquired for made in worker.calls.values()):
            logger.warning("The worker %s does not answer, and is given up", address)
            worker.state = _State.DISMISSED
            worker.cancel_calls()
            self._cluster.abandon(address)

    def close(self, batches: list[tuple[str, int]]) -> None:
        """End all calls. `batches` has the address and the number of each that is unfinished."""
        if not self._cluster.owns_workers and self._cluster.client.status == "running":
            stops = [self.stop_batch(address, number) for address, number in batches]
            for unanswered in concurrent.futures.wait(stops, timeout=2).not_done:
                unanswered.cancel()
        if self._direct:
            self._direct.close()
        for worker in self._workers.values():
            worker.cancel_calls()


def _log_if_killed(address: str, inquiry: Future[bool]) -> None:
    if not inquiry.cancelled() and inquiry.exception() is None and inquiry.result():
        logger.warning("The worker %s had stopped, and is replaced", address)

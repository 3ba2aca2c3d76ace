"""A run's worker jobs, as the runner sees them."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Self

from oodsweep.cluster.base import Loss, Node, OutOfTimeError, RunningCluster
from oodsweep.cluster.batch.options import BatchOptions, margin, whole_minutes
from oodsweep.cluster.batch.queue import Queue
from oodsweep.cluster.batch.scheduler import Endpoint
from oodsweep.cluster.batch.scripts import worker_script
from oodsweep.cluster.batch.supervisor import TAKEN_AWAY, Demand, Supervisor, WorkerJob
from oodsweep.cluster.dask_internals import worker_names

_VERDICT_SECONDS = 30.0  # for the queue to explain a lost worker


class WorkerJobs(RunningCluster):
    """The worker jobs of a run, for the length of a `with` block. A thread keeps them alive.

    Parameters
    ----------
    options : BatchOptions
    folder : Path
        The run folder.
    scheduler : Endpoint
        What the workers connect to.
    until : float
        The monotonic time at which the driver has to stop.
    """

    def __init__(self, options: BatchOptions, folder: Path, scheduler: Endpoint, until: float = math.inf) -> None:
        self.client = scheduler.client
        self._options = options
        self._until = until
        self._memory = options.capacity().memory
        self._margin = margin(options.walltime)
        self._walltime = 60 * whole_minutes(options.walltime)
        self._supervisor = Supervisor(
            options,
            Queue(options.kind, folder),
            lambda name: worker_script(options, folder, name, scheduler.address, scheduler.config),
            until,
        )
        self._homes: dict[str, WorkerJob] = {}  # by a worker's address, also after it is lost
        self._addresses: set[str] = set()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._supervise, name="oodsweep-jobs", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._supervisor.closing.set()
        self._thread.join()
        self._supervisor.close()

    def _supervise(self) -> None:
        try:
            while not self._supervisor.closing.wait(0.1):
                self._supervisor.step()
        except Exception as error:
            self._error = error

    def nodes(self) -> list[Node]:
        """List the jobs that have workers."""
        now = time.monotonic()
        if self._error:
            raise self._error
        if now > self._until:
            raise OutOfTimeError
        nodes = []
        for name, workers in self._workers_by_job(now).items():
            idle_by = min(self._supervisor.jobs[name].ends - self._margin, self._until)
            nodes.append(Node(name, self._options.cores, self._memory, tuple(workers), idle_by - now))
        return nodes

    def _workers_by_job(self, now: float) -> dict[str, list[str]]:
        workers = defaultdict(list)
        for address, worker_name in worker_names(self.client.cluster).items():
            name = worker_name if self._options.cores == 1 else worker_name.rpartition("-")[0]
            job = self._supervisor.jobs.get(name)
            if job and not job.gone:
                self._homes[address] = job
                job.connected = min(job.connected, now)
                job.ends = min(job.ends, now + self._walltime)
                workers[name].append(address)
        addresses = {address for found in workers.values() for address in found}
        if addresses != self._addresses:
            self._addresses = addresses
            self._supervisor.has_workers = bool(addresses)
            self._supervisor.changed = now
        return workers

    def adjust(self, waiting: int, busy: Collection[str]) -> None:
        """Pass on how many more workers the `waiting` work could use, and which ones are `busy`."""
        jobs = [self._homes[worker] for worker in busy]
        for job in jobs:
            self._supervisor.saw_work(job)
        self._supervisor.demand = Demand(waiting, frozenset(job.name for job in jobs))

    def why_lost(self, worker: str, lost: float) -> Loss | None:
        """Say from its job's state why a `worker` went missing at the time `lost`, once the queue has told."""
        home = self._homes[worker]
        if home.job.state == "TIMEOUT" or lost > home.ends - self._margin / 2:
            return Loss.TIME_LIMIT
        unclear = self._supervisor.polled < lost or home.job.state == "COMPLETING"
        if unclear and not home.gone and time.monotonic() - lost < _VERDICT_SECONDS:
            return None
        return Loss.TAKEN_AWAY if home.job.state in TAKEN_AWAY else Loss.DIED

    def abandon(self, worker: str) -> None:
        """Have the job of a frozen `worker` cancelled."""
        self._homes[worker].abandoned = True

    def note(self) -> str:
        """Count the jobs by their state."""
        states: Counter[str] = Counter()
        for worker in self._supervisor.live():
            reason = f" ({worker.job.reason})" if worker.job.reason else ""
            states[worker.job.state.lower() + reason] += 1
        jobs = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        trouble = " ".join(self._supervisor.trouble.split())
        return f"jobs: {jobs or 'none'}" + (f"; {trouble}" if trouble else "")

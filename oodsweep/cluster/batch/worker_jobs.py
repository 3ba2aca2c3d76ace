"""Keep as many worker jobs alive as the remaining work can use.

dask-jobqueue's own scaling replaces neither a killed job nor one cancelled while pending, so a thread reconciles the
jobs with the queue. Only that thread waits for the batch scheduler; the runner reads what it has learnt.
"""

import itertools
import logging
import math
import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from oodsweep.cluster.base import Node, OutOfTimeError, RunningCluster
from oodsweep.cluster.batch.options import BatchOptions, margin, whole_minutes
from oodsweep.cluster.batch.queue import Job, Queue, log_file, log_tail
from oodsweep.cluster.batch.scheduler import Endpoint
from oodsweep.cluster.batch.scripts import worker_script
from oodsweep.errors import RunError

logger = logging.getLogger("oodsweep")

_POLL_SECONDS = 3.0, 30.0  # just after a change, and at rest
_IDLE_SECONDS = 3.0  # before a job is released
_PATIENCE = 600.0  # with a running job that has no worker, and with a scheduler that does not answer
_VERDICT_SECONDS = 30.0  # for the queue to explain a lost worker
_NEVER_STARTS = re.compile("PartitionTimeLimit|PerJob|MaxWall|BadConstraints|Invalid|requeued held")
_TAKEN_AWAY = {"CANCELLED", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "PENDING", "REQUEUED"}


@dataclass
class _WorkerJob:
    """A worker job. Times are monotonic."""

    name: str
    job: Job
    active: float
    """When it last had a task, or was not yet running."""
    ends: float = math.inf
    connected: float = math.inf
    worked: bool = False
    gone: bool = False


class WorkerJobs(RunningCluster):
    """The worker jobs of a run, for the length of a `with` block."""

    def __init__(self, site: BatchOptions, folder: Path, scheduler: Endpoint, until: float = math.inf) -> None:
        self.client = scheduler.client
        self._site, self._scheduler, self._until = site, scheduler, until
        self._queue, self._capacity = Queue(site.kind, folder), site.capacity()
        stamp = time.strftime("%Y%m%d-%H%M%S")
        self._names = (f"worker-{stamp}-{number:03}" for number in itertools.count(1))
        self._members: dict[str, _WorkerJob] = {}
        self._homes: dict[str, _WorkerJob] = {}  # by a worker's address, also after it is lost
        self._addresses: set[str] = set()
        self._demand: tuple[int, set[str]] = 0, set()  # the waiting tasks, and the names of the busy jobs
        self._changed = self._answered = self._polled = time.monotonic()
        self._next_submission = 0.0
        self._false_starts = 0
        self._trouble = ""
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="oodsweep-fleet", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        try:
            self._queue.clear("worker")
        except RunError as error:
            if self._members:
                logger.warning("Jobs may be left; `oodsweep cancel %s` ends them. %s", self._queue.folder, error)

    def nodes(self) -> list[Node]:
        now = time.monotonic()
        if self._error:
            raise self._error
        if now > self._until:
            raise OutOfTimeError
        workers = defaultdict(list)
        for address, worker in self.client.cluster.scheduler.workers.copy().items():
            name = worker.name if self._site.cores == 1 else str(worker.name).rpartition("-")[0]
            if (member := self._members.get(name)) and not member.gone:
                self._homes[address] = member
                member.connected = min(member.connected, now)
                member.ends = min(member.ends, now + 60 * whole_minutes(self._site.walltime))
                workers[name].append(address)
        if (addresses := set(itertools.chain(*workers.values()))) != self._addresses:
            self._addresses, self._changed = addresses, now
        early = margin(self._site.walltime)
        return [
            Node(name, self._site.cores, self._capacity.memory, tuple(found), min(ends - early, self._until) - now)
            for name, found in workers.items()
            for ends in [self._members[name].ends]
        ]

    def adjust(self, waiting: int, busy: Collection[str]) -> None:
        members = [self._homes[worker] for worker in busy]
        for member in members:
            if not member.worked:
                member.worked, self._false_starts = True, 0
            member.active = time.monotonic()
        self._demand = waiting, {member.name for member in members}

    def excuses(self, worker: str, started: float, lost: float) -> bool | None:
        member = self._homes[worker]
        if member.job.state == "TIMEOUT" or lost > member.ends - margin(self._site.walltime):
            return lost - started < self._capacity.seconds / 2  # else a fresh job would hardly do better
        unclear = self._polled < lost or member.job.state == "COMPLETING"
        if unclear and not member.gone and time.monotonic() - lost < _VERDICT_SECONDS:
            return None
        return member.job.state in _TAKEN_AWAY

    def note(self) -> str:
        states = Counter(
            member.job.state.lower() + (f" ({member.job.reason})" if member.job.reason else "")
            for member in self._live()
        )
        jobs = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        return f"jobs: {jobs or 'none'}" + (f"; {' '.join(self._trouble.split())}" if self._trouble else "")

    def _live(self) -> list[_WorkerJob]:
        return [member for member in list(self._members.values()) if not member.gone]

    def _supervise(self) -> None:
        asked = time.monotonic()
        try:
            while not self._closing.wait(0.1):
                now = time.monotonic()
                if now - asked > min(max(_POLL_SECONDS[0], (now - self._changed) / 10), _POLL_SECONDS[1]):
                    self._poll()
                    asked = time.monotonic()
                self._release()
                self._recruit()
        except Exception as error:
            self._error = error

    def _poll(self) -> None:
        asked = time.monotonic()
        try:
            listed = {job.id: job for job in self._queue.jobs()}
        except RunError as error:  # which says nothing about the jobs
            self._bear(error)
            return
        now = self._answered = time.monotonic()
        if now > self._next_submission:
            self._trouble = ""
        for member in self._live():
            job = member.job = listed.get(member.job.id) or Job(member.job.id, "worker", "COMPLETED")
            if job.state == "RUNNING" and job.seconds_left < math.inf:
                member.ends = asked + job.seconds_left
            elif job.state == "PENDING":  # perhaps again, after its node failed
                member.active, member.ends, member.connected = now, math.inf, math.inf
            if job.ended:
                self._drop(member, f"ended as {job.state}", false_start=job.state not in _TAKEN_AWAY)
            elif job.state == "PENDING" and _NEVER_STARTS.search(job.reason):
                self._drop(member, f"cannot start: {job.reason}", false_start=True)
            elif job.state == "RUNNING" and now - member.active > _PATIENCE:
                self._drop(member, f"had no worker for {_PATIENCE:.0f} s", false_start=True)
        self._polled = asked

    def _release(self) -> None:
        """Cancel the jobs that are idle, because the work has run out or no task fits their time, or not needed."""
        now, (waiting, busy) = time.monotonic(), self._demand
        spare = [member for member in self._live() if member.name not in busy]
        coming = [member for member in spare if member.connected == math.inf]
        for member in coming[math.ceil(waiting / self._site.cores) :]:
            self._drop(member, "is not needed")
        for member in spare:
            if now - max(member.active, member.connected) > _IDLE_SECONDS and member.job.state != "COMPLETING":
                self._drop(
                    member, "found no task that it could run", false_start=waiting > 0 and now < self._until - 60
                )

    def _recruit(self) -> None:
        """Submit one job, if the work can use it."""
        (waiting, busy), live = self._demand, self._live()
        wanted = min(self._site.jobs, len(busy) + math.ceil(waiting / self._site.cores))
        if not waiting or len(live) >= wanted or time.monotonic() < self._next_submission:
            return
        name, folder = next(self._names), self._queue.folder
        script = worker_script(self._site, folder, name, self._scheduler.address, self._scheduler.config)
        try:
            job = Job(self._queue.submit("worker", script, log_file(folder, name)), "worker", "SUBMITTED")
        except RunError as error:
            if not self._members:
                raise
            self._next_submission = time.monotonic() + _POLL_SECONDS[1]  # perhaps a limit on the number of jobs
            self._bear(error, fatal=not live and time.monotonic() - self._changed > _PATIENCE)
            return
        self._changed = time.monotonic()
        self._members[name] = _WorkerJob(name, job, self._changed)
        logger.info("Submitted job %s, with the log %s", job.id, log_file(folder, name).name)

    def _bear(self, error: RunError, *, fatal: bool = False) -> None:
        """Put up with a batch scheduler in trouble for as long as there are workers, and a while longer."""
        if fatal or (not self._addresses and time.monotonic() - max(self._answered, self._changed) > _PATIENCE):
            raise error
        if str(error) != self._trouble:
            logger.info("%s", error)
        self._trouble = str(error)

    def _drop(self, member: _WorkerJob, why: str, *, false_start: bool = False) -> None:
        """Give up a job. Stop the run when, with no worker at hand, one job after another comes to nothing."""
        logger.info("Job %s %s", member.job.id, why)
        if not member.job.ended:
            member.job = member.job._replace(state="CANCELLED")
            with suppress(RunError):  # it may just have ended; if not, it goes with the rest
                self._queue.cancel([member.job.id])
        member.gone = True
        if not false_start or member.worked:
            return
        self._false_starts += 1
        if self._false_starts >= self._site.jobs + 2:
            if not any(other.worked for other in self._live()):
                tail = log_tail(log_file(self._queue.folder, member.name))
                raise RunError(f"{self._false_starts} jobs in a row did no work. Job {member.job.id} {why}. {tail}")
            self._next_submission = time.monotonic() + _POLL_SECONDS[1]

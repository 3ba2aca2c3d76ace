"""Keep as many worker jobs in the queue as the remaining work can use."""

import itertools
import logging
import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from oodsweep.cluster.batch.commands import NoAnswerError
from oodsweep.cluster.batch.logs import log_file, log_tail
from oodsweep.cluster.batch.options import BatchOptions
from oodsweep.cluster.batch.queue import Job, Queue
from oodsweep.errors import RunError

logger = logging.getLogger("oodsweep")

TAKEN_AWAY = {"CANCELLED", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "PENDING", "REQUEUED"}
_QUICK_POLL_SECONDS = 3.0  # just after a change
_SLOW_POLL_SECONDS = 30.0
_IDLE_SECONDS = 3.0  # before a job is released
_PATIENCE = 600.0  # with a running job that has no worker, and with a scheduler that does not answer
_NEVER_STARTS = re.compile("PartitionTimeLimit|PerJob|MaxWall|BadConstraints|Invalid|requeued held")


@dataclass
class WorkerJob:
    """What is known of a worker job. Times are monotonic.

    Parameters
    ----------
    name : str
        That of its log and its workers.
    job : Job
        As the queue last listed it.
    active : float
        When it last had a task, or was not yet running.
    ends, connected : float
        When it reaches its time limit, and when its first worker came.
    worked, abandoned, gone : bool
        Whether it has had a task, has stopped answering, and has been given up.
    """

    name: str
    job: Job
    active: float
    ends: float = math.inf
    connected: float = math.inf
    worked: bool = False
    abandoned: bool = False
    gone: bool = False


class Demand(NamedTuple):
    """How many more workers the `waiting` work could use, and the names of the `busy` jobs."""

    waiting: int
    busy: frozenset[str]


class Supervisor:
    """Reconciles a run's worker jobs with the queue. Only its thread waits for the batch scheduler.

    Parameters
    ----------
    options : BatchOptions
    queue : Queue
    script : callable
        Writes the script of the job with a given name.
    until : float
        When the driver's own time is up.
    clock : callable
        Gives the monotonic time.

    Attributes
    ----------
    jobs : dict of WorkerJob
        All that were submitted, by name.
    demand : Demand
    has_workers : bool
    changed : float
        When a job or a worker last came or went. The runner sets these three.
    polled : float
        When the queue was asked for the states that `jobs` shows.
    trouble : str
        The batch scheduler's complaint, while it lasts.
    closing : threading.Event
        Set to end any waiting.
    """

    def __init__(
        self,
        options: BatchOptions,
        queue: Queue,
        script: Callable[[str], str],
        until: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._options = options
        self._queue = queue
        self._script = script
        self._until = until
        self._clock = clock
        stamp = time.strftime("%Y%m%d-%H%M%S")
        self._names = (f"worker-{stamp}-{number:03}" for number in itertools.count(1))
        self._asked = self._answered = self.changed = self.polled = clock()
        self._next_submission = -math.inf
        self._false_starts = 0
        self.jobs: dict[str, WorkerJob] = {}
        self.demand = Demand(0, frozenset())
        self.has_workers = False
        self.trouble = ""
        self.closing = threading.Event()

    def live(self) -> list[WorkerJob]:
        """List the jobs that have not been given up."""
        return [job for job in list(self.jobs.values()) if not job.gone]

    def saw_work(self, job: WorkerJob) -> None:
        """Hear that a `job` has a task."""
        if not job.worked:
            job.worked = True
            self._false_starts = 0
        job.active = self._clock()

    def step(self) -> None:
        """Do what is due; raise `RunError` if no worker is to be had."""
        now = self._clock()
        interval = min(max(_QUICK_POLL_SECONDS, (now - self.changed) / 10), _SLOW_POLL_SECONDS)
        if now - self._asked > interval:
            self._poll()
            self._asked = self._clock()
        self._release()
        self._recruit()

    def close(self) -> None:
        """End all the run's worker jobs."""
        try:
            self._queue.clear("worker")
        except RunError as error:
            with suppress(RunError):  # it may take orders though it lists nothing
                self._queue.cancel([worker.job for worker in self.live()])
            if self.jobs:
                logger.warning("Jobs may be left; `oodsweep cancel %s` ends them. %s", self._queue.folder, error)

    def _is_known(self, job: Job) -> bool:
        return any(job.key == worker.job.key for worker in list(self.jobs.values()))

    def _poll(self) -> None:
        asked = self._clock()
        try:
            listed = {job.key: job for job in self._queue.jobs()}
        except RunError as error:  # which says nothing about the jobs
            self._bear(error)
            return
        self._answered = self._clock()
        if self._answered > self._next_submission:
            self.trouble = ""
        for worker in self.live():
            worker.job = listed.pop(worker.job.key, worker.job._replace(state="COMPLETED", reason=""))
            self._review(worker, asked)
        # A submission that timed out may reach the queue only after it was repeated.
        strays = [job for job in listed.values() if job.role == "worker" and not job.ended and not self._is_known(job)]
        with suppress(RunError):
            self._queue.cancel(strays)
        self.polled = asked

    def _review(self, worker: WorkerJob, asked: float) -> None:
        job = worker.job
        if job.ended:
            self._drop(worker, f"ended as {job.state}", false_start=job.state not in TAKEN_AWAY)
        elif job.state == "RUNNING":
            if job.seconds_left < math.inf:
                worker.ends = asked + job.seconds_left
            if asked - worker.active > _PATIENCE:
                self._drop(worker, f"had no worker for {_PATIENCE:.0f} s", false_start=True)
        elif job.state == "PENDING":  # perhaps again, after its node failed
            worker.active = asked
            worker.ends = worker.connected = math.inf
            if _NEVER_STARTS.search(job.reason):
                self._drop(worker, f"cannot start: {job.reason}", false_start=True)
        elif worker.connected == math.inf:  # a node may be CONFIGURING for many minutes
            worker.active = asked

    def _release(self) -> None:
        """Cancel the jobs that are idle, because the work has run out or no task fits their time, or not needed."""
        now = self._clock()
        demand = self.demand
        for worker in self.live():
            if worker.abandoned:
                self._drop(worker, "does not answer")
        spare = [worker for worker in self.live() if worker.name not in demand.busy]
        coming = [worker for worker in spare if worker.connected == math.inf]
        for worker in coming[self._jobs_for(demand.waiting) :]:
            self._drop(worker, "is not needed")
        could_have_worked = demand.waiting > 0 and now < self._until - 60
        for worker in spare:
            if now - max(worker.active, worker.connected) > _IDLE_SECONDS and worker.job.state != "COMPLETING":
                self._drop(worker, "found no task that it could run", false_start=could_have_worked)

    def _jobs_for(self, workers: int) -> int:
        return math.ceil(workers / self._options.cores)

    def _recruit(self) -> None:
        """Submit one job, if the work can use it."""
        demand = self.demand
        live = self.live()
        wanted = min(self._options.jobs, len(demand.busy) + self._jobs_for(demand.waiting))
        if not demand.waiting or len(live) >= wanted or self._clock() < self._next_submission:
            return
        name = next(self._names)
        log = log_file(self._queue.folder, name)
        try:
            job = self._queue.submit("worker", self._script(name), log, self._is_known, self.closing.wait)
        except RunError as error:
            if not self.jobs and not isinstance(error, NoAnswerError):  # the request itself is refused
                raise
            if not live and self._clock() - self.changed > _PATIENCE:
                raise
            self._next_submission = self._clock() + _SLOW_POLL_SECONDS  # perhaps a limit on the number of jobs
            self._bear(error)
            return
        self.changed = self._clock()
        self.jobs[name] = WorkerJob(name, job, self.changed)
        logger.info("Submitted job %s, with the log %s", job.id, log.name)

    def _bear(self, error: RunError) -> None:
        """Put up with a batch scheduler in trouble for as long as there are workers, and a while longer."""
        if not self.has_workers and self._clock() - max(self._answered, self.changed) > _PATIENCE:
            raise error
        if str(error) != self.trouble:
            logger.info("%s", error)
        self.trouble = str(error)

    def _drop(self, worker: WorkerJob, why: str, *, false_start: bool = False) -> None:
        """Give up a job. Stop the run when, with no worker at hand, one job after another comes to nothing."""
        logger.info("Job %s %s", worker.job.id, why)
        if not worker.job.ended:
            worker.job = worker.job._replace(state="CANCELLED")
            with suppress(RunError):  # it may just have ended; if not, it goes with the rest
                self._queue.cancel([worker.job])
        worker.gone = True
        if not false_start or worker.worked:
            return
        self._false_starts += 1
        if self._false_starts < self._options.jobs + 2:
            return
        if not any(other.worked for other in self.live()):
            tail = log_tail(log_file(self._queue.folder, worker.name))
            raise RunError(f"{self._false_starts} jobs in a row did no work. Job {worker.job.id} {why}. {tail}")
        self._next_submission = self._clock() + _SLOW_POLL_SECONDS

"""A run whose driver is a batch job: it works in rounds, each of which queues the next just before its time limit."""

import contextlib
import dataclasses
import json
import os
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from oodsweep._core.atomic import write_whole
from oodsweep._core.parsing import build
from oodsweep.cluster.base import Capacity, OutOfTimeError, RunningCluster, Site
from oodsweep.cluster.batch.logs import DRIVER_LOG, log_file
from oodsweep.cluster.batch.options import margin, whole_minutes
from oodsweep.cluster.batch.queue import Job, Queue
from oodsweep.cluster.batch.scripts import driver_script
from oodsweep.cluster.batch.site import Batch
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.arrays import ArrayStore
from oodsweep.results.store.folder import RunFolder, read_record
from oodsweep.results.store.publishing import publish
from oodsweep.results.store.states import CellStates
from oodsweep.sweep.driver import plan_study, prepare, run_study
from oodsweep.sweep.grid import expand
from oodsweep.sweep.holding import holding
from oodsweep.sweep.jobs import refuse_queued_driver
from oodsweep.sweep.study import Study, StudyLike

# In which each scheduler tells a job its id.
_JOB_ID_VARIABLES = {"slurm": "SLURM_JOB_ID", "pbs": "PBS_JOBID", "sge": "JOB_ID", "lsf": "LSB_JOBID"}


@dataclasses.dataclass(frozen=True)
class _Round(Site):
    """A batch site, for as long as the driver's own job lasts."""

    site: Batch
    started: float = 0.0

    @property
    def _walltime(self) -> str:
        return self.site.driver_walltime or self.site.walltime

    def capacity(self) -> Capacity:
        workers = self.site.capacity()
        driver = dataclasses.replace(self.site, walltime=self._walltime).capacity()
        if driver.seconds < workers.seconds:
            return dataclasses.replace(workers, seconds=driver.seconds, more_time="raise driver_walltime in [cluster]")
        return workers

    def start(self, folder: Path, tasks: int) -> contextlib.AbstractContextManager[RunningCluster]:
        end = self.started + 60 * whole_minutes(self._walltime)
        with contextlib.suppress(RunError):  # the queue also knows how long the set-up lines took
            jobs = Queue(self.site.kind, folder).live("driver")
            if jobs:
                end = min(end, time.monotonic() + max(job.seconds_left for job in jobs))
        return self.site.start(folder, tasks, until=end - margin(self._walltime))


class _WorkLeft(NamedTuple):
    """Compares as less after any progress."""

    pending: int
    failed: int
    minus_finished_parts: int


def submit_study(study: Study, base: Path, folder: RunFolder, site: Site, *, fuse: bool = True) -> str | None:
    """Queue a driver job, and return its id, or None if there is nothing to do.

    Parameters
    ----------
    study : Study
    base : Path
        The folder of the study's file.
    folder : RunFolder
    site : Site
        It has to be a batch scheduler.
    fuse : bool
        Whether cells that share work travel together.
    """
    if not isinstance(site, Batch):
        raise InputError('submit needs a batch scheduler: set kind = "slurm" in [cluster], or give --cluster FILE')
    grid = expand(study)
    refuse_queued_driver(folder)
    with holding(folder) as (_, memo):
        refuse_queued_driver(folder)  # another submit may have held the lock just before
        states, plan = prepare(grid, study, folder, memo, _Round(site), fuse=fuse)
        if plan is None:
            publish(folder, memo, states)
            return None
        order = {
            "study": study.text,  # not the path: the file may be edited while the job waits
            "base": str(base.absolute()),
            "cluster": dataclasses.asdict(site),
            "fuse": fuse,
            "script": driver_script(site, folder.path.resolve()),
        }
        write_whole(folder.order, json.dumps(order))
        return _queue_round(folder, is_known=lambda job: False)


def run_round(folder: RunFolder, load_study: Callable[[StudyLike, Path], Study]) -> tuple[CellStates, int] | str:
    """Be the driver job of a `folder`, whose study `load_study` reads.

    Returns
    -------
    tuple or str
        What `run_study` does or, if time runs out, the id of the job that carries on.
    """
    started = time.monotonic() - (time.time() - psutil.Process().create_time())
    order = read_record(folder.order)
    if not order:
        raise InputError(f"nothing was submitted in {folder.path}")
    study = load_study(tomllib.loads(order["study"]), Path(order["base"]))
    study = dataclasses.replace(study, text=order["study"])
    batch = build(Batch, order["cluster"], "[cluster]")
    site = _Round(batch, started)
    is_this_job = _this_job(Queue(batch.kind, folder.path))
    before = _work_left(study, folder, site)
    try:
        return run_study(study, folder, site, fuse=order["fuse"], submitted=True)
    except OutOfTimeError:
        if _work_left(study, folder, site) < before:
            return _queue_round(folder, is_known=is_this_job)
    with holding(folder) as (_, memo):
        publish(folder, memo)
    raise RunError(
        "no cell was finished in a whole round of the driver, so no other is queued. If the workers waited in the"
        " queue, or a cell takes longer than a round, raise driver_walltime or walltime in [cluster]"
    )


def _work_left(study: Study, folder: RunFolder, site: Site) -> _WorkLeft:
    counts = plan_study(study, folder, site).states.counts()
    finished_parts = 0
    if folder.parts.exists():
        with ArrayStore(folder.parts) as parts:
            finished_parts = len(list(parts.shelves()))
    return _WorkLeft(counts["pending"], counts["failed"], -finished_parts)


def _this_job(queue: Queue) -> Callable[[Job], bool]:
    """Return a test for the driver jobs that there are now: this one, and perhaps its predecessor."""
    ids = {os.environ.get(_JOB_ID_VARIABLES.get(queue.kind, ""), "").partition(".")[0]}
    with contextlib.suppress(RunError):
        ids |= {job.id for job in queue.live("driver")}
    return lambda job: job.id in ids


def _queue_round(folder: RunFolder, is_known: Callable[[Job], bool]) -> str:
    order = read_record(folder.order)
    path = folder.path.resolve()
    queue = Queue(order["cluster"]["kind"], path)
    return queue.submit("driver", order["script"], log_file(path, DRIVER_LOG), is_known).id

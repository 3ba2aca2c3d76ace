"""A run whose driver is a batch job: it works in rounds, each of which queues the next just before its time limit."""

import contextlib
import dataclasses
import json
import time
import tomllib
from collections.abc import Callable
from pathlib import Path

import psutil

from oodsweep._core.atomic import write_whole
from oodsweep._core.parsing import build
from oodsweep.cluster.base import Capacity, OutOfTimeError, RunningCluster, Site
from oodsweep.cluster.batch.options import margin, whole_minutes
from oodsweep.cluster.batch.queue import DRIVER_LOG, Queue, log_file
from oodsweep.cluster.batch.site import Batch
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import RunFolder, read_record
from oodsweep.results.store.publishing import publish
from oodsweep.results.store.states import CellStates
from oodsweep.sweep.driver import plan_study, prepare, run_study
from oodsweep.sweep.grid import expand
from oodsweep.sweep.holding import holding
from oodsweep.sweep.jobs import refuse_queued_driver
from oodsweep.sweep.study import Study, StudyLike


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
        ends = [self.started + 60 * whole_minutes(self._walltime)]
        with contextlib.suppress(RunError):  # the queue also knows how long the set-up lines took
            jobs = Queue(self.site.kind, folder).live("driver")
            ends += [time.monotonic() + max(job.seconds_left for job in jobs)] if jobs else []
        return self.site.start(folder, tasks, until=min(ends) - margin(self._walltime))


def submit_study(study: Study, base: Path, folder: RunFolder, site: Site, *, fuse: bool = True) -> str | None:
    """Queue a driver for a study whose file is in `base`; return the job's id, or None if there is nothing to do."""
    if not isinstance(site, Batch):
        raise InputError('submit needs a batch scheduler: set kind = "slurm" in [cluster], or give --cluster FILE')
    from oodsweep.cluster.batch.scripts import driver_script

    grid = expand(study)
    refuse_queued_driver(folder)
    with holding(folder) as (_, memo):
        refuse_queued_driver(folder)  # another submit may have held the lock just before
        if prepare(grid, study, folder, memo, _Round(site), fuse=fuse)[1] is None:
            publish(folder, memo)
            return None
        # The text, not the path: the file may be edited while the job waits.
        order = {"study": study.text, "base": str(base.absolute()), "cluster": dataclasses.asdict(site), "fuse": fuse}
        write_whole(folder.order, json.dumps(order | {"script": driver_script(site, folder.path.resolve())}))
        return _queue_round(folder)


def run_round(folder: RunFolder, load_study: Callable[[StudyLike], Study]) -> tuple[CellStates, int] | str:
    """Be the driver job. Return what `run_study` does or, if time runs out, the id of the job that carries on."""
    started = time.monotonic() - (time.time() - psutil.Process().create_time())
    if not (order := read_record(folder.order)):
        raise InputError(f"nothing was submitted in {folder.path}")
    with contextlib.chdir(order["base"]):
        study = dataclasses.replace(load_study(tomllib.loads(order["study"])), text=order["study"])
    site = _Round(build(Batch, order["cluster"], "[cluster]"), started)

    def work_left() -> tuple[int, int]:
        counts = plan_study(study, folder, site).states.counts()
        return counts["pending"], counts["failed"]

    before = work_left()
    try:
        return run_study(study, folder, site, fuse=order["fuse"], submitted=True)
    except OutOfTimeError:
        if work_left() < before:
            return _queue_round(folder)
    with holding(folder) as (_, memo):
        publish(folder, memo)
    raise RunError(
        "no cell was finished in a whole round of the driver, so no other is queued. If the workers waited in the"
        " queue, or a cell takes longer than a round, raise driver_walltime or walltime in [cluster]"
    )


def _queue_round(folder: RunFolder) -> str:
    order, path = read_record(folder.order), folder.path.resolve()
    return Queue(order["cluster"]["kind"], path).submit("driver", order["script"], log_file(path, DRIVER_LOG))

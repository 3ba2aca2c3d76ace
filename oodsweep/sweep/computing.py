"""Compute a plan, and store the results as they arrive."""

import importlib
import logging
import sys
import time
from typing import TYPE_CHECKING

from oodsweep.cluster.base import Site
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.lock import RunLock
from oodsweep.sweep.planner import Plan
from oodsweep.sweep.scheduling import Bundle, Rank, Scheduler

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo  # SQLAlchemy is loaded once the workers are on their way

logger = logging.getLogger("oodsweep")

_COMMIT_SECONDS = 0.7


def compute_plan(
    plan: Plan, site: Site, folder: RunFolder, memo: "Memo", lock: RunLock, *, fuse: bool, quiet: bool
) -> None:
    """Compute the tasks of a plan, and store the results. If every cell kills its worker, most are left pending.

    Parameters
    ----------
    plan : Plan
    site : Site
        Where to compute.
    folder : RunFolder
    memo : Memo
    lock : RunLock
        The folder's, which the caller holds.
    fuse : bool
        Without it, a worker takes one task at a time.
    quiet : bool
        Whether to show no progress.
    """
    from oodsweep.sweep.runner import Progress, Recorder, Runner

    for line in plan.grid.experiment.describe():
        logger.info("%s", line)
        if not quiet:
            print(line, file=sys.stderr)
    cells = int(plan.states.missing.sum())
    logger.info("Computing %d cells in %d tasks", cells, len(plan.tasks))
    recorder = Recorder(plan, folder, memo)
    scheduler = Scheduler(plan, recorder.add, recorder.fail, fuse=fuse)
    next_commit = time.monotonic() + _COMMIT_SECONDS

    def commit() -> None:
        nonlocal next_commit
        lock.check()
        recorder.commit()
        while recorder.merges:
            scheduler.backlog.push(Bundle([recorder.merges.pop()], Rank.URGENT))
        next_commit = time.monotonic() + _COMMIT_SECONDS

    def tick() -> None:
        while recorder.settled:
            scheduler.backlog.discard(recorder.settled.pop(), every_part=True)
        workers_wait_for_merges = recorder.merges and not scheduler.backlog
        if workers_wait_for_merges or time.monotonic() > next_commit:
            commit()
            lock.heed_dismissal()
        progress.show(cluster.note)

    with (
        recorder,
        Progress(folder, plan, scheduler, recorder, quiet=quiet) as progress,
        site.start(folder.path, scheduler.backlog.demand) as cluster,
    ):
        importlib.import_module("oodsweep.results.store.dataset")  # Zarr loads while the workers start
        try:
            Runner(plan, scheduler, recorder, cluster).run(tick)
        finally:
            commit()
    if scheduler.retries.hopeless:
        logger.warning(
            "Stopped, since nothing succeeds: %d workers have died, under cells from all over the grid",
            scheduler.retries.deaths,
        )

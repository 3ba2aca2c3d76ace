"""A run from end to end: lock the folder, compute what the memo lacks, publish the dataset."""

import dataclasses
import importlib.metadata
import json
import logging
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import oodsweep
from oodsweep._core.atomic import write_whole
from oodsweep.cluster.base import Site
from oodsweep.cluster.batch.queue import slurm_job_is_over
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.layout import Layout, Status
from oodsweep.results.store.lock import RunLock
from oodsweep.results.store.states import CellStates, read_states
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.jobs import clear_leftovers, refuse_queued_driver
from oodsweep.sweep.planner import CostModel, Plan, make_plan
from oodsweep.sweep.progress import Progress
from oodsweep.sweep.study import Study
from oodsweep.sweep.worker import Result

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo  # SQLAlchemy is loaded once the workers are on their way

logger = logging.getLogger("oodsweep")

_COMMIT_SECONDS = 0.8
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "dask", "distributed", "xarray", "zarr")


def plan_study(study: Study, folder: RunFolder, site: Site) -> Plan:
    """Plan a run, changing nothing."""
    grid = expand(study)
    folder.refuse_foreign()
    with folder.open_memo() if folder.memo.exists() else nullcontext() as memo:
        return make_plan(grid, read_states(grid.layout, memo), site.capacity())


def run_study(
    study: Study, folder: RunFolder, site: Site, *, fuse: bool = True, quiet: bool = False, submitted: bool = False
) -> tuple[CellStates, int]:
    """Bring a folder up to date with a study; return the state of its cells, and how many were computed.

    `submitted` says that this process is the folder's driver job.
    """
    grid = expand(study)
    if not folder.memo.exists():
        site.warm_up(_modules(grid))
    if not submitted:
        refuse_queued_driver(folder)
    with locked(folder) as (lock, memo):
        if not submitted:
            folder.order.unlink(missing_ok=True)
        states, plan = prepare(grid, study, folder, memo, site, fuse=fuse)
        if plan:
            _compute(plan, site, folder, memo, lock, fuse=fuse, quiet=quiet)
        lock.check()
        folder.publish(memo)
        return read_states(grid.layout, memo) if plan else states, int(states.missing.sum())


def prepare(
    grid: Grid, study: Study, folder: RunFolder, memo: "Memo", site: Site, *, fuse: bool
) -> tuple[CellStates, Plan | None]:
    """Plan the missing cells, if any, and make the grid the folder's own unless some cannot fit the site."""
    states, plan = read_states(grid.layout, memo), None
    if states.missing.any():
        site.warm_up(_modules(grid))
        plan = make_plan(grid, states, site.capacity(), fuse=fuse)
        if misfits := plan.misfits():
            raise InputError("\n".join(misfits))
    memo.set_layout(_stamped(grid.layout))
    copy = folder.path / f"study-copy.{'toml' if study.text else 'json'}"
    write_whole(copy, study.text or grid.layout.attrs["study"])
    return states, plan


def _modules(grid: Grid) -> list[str]:
    return ["oodsweep.sweep.worker", type(grid.experiment).__module__, *grid.experiment.preload]


def _stamped(layout: Layout) -> Layout:
    versions = {"oodsweep": oodsweep.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return dataclasses.replace(layout, attrs=layout.attrs | {"versions": json.dumps(versions)})


@contextmanager
def locked(folder: RunFolder) -> Iterator[tuple[RunLock, "Memo"]]:
    """Hold a folder, with its memo checked, its log open, and nothing left of a killed driver."""
    folder.refuse_foreign()
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        with (
            RunLock(folder.lock, slurm_job_is_over) as lock,
            folder.open_memo(create=True) as memo,
        ):
            memo.verify()
            folder.sweep_drafts()
            folder.logs.mkdir(exist_ok=True)
            with _logging_to(folder.logs / "driver.log"):
                clear_leftovers(folder)
                yield lock, memo
    except OSError as error:
        raise RunError(f"the run in {folder.path} stopped: {error}. Finished cells are kept") from error


@contextmanager
def _logging_to(file: Path) -> Iterator[None]:
    """Keep a log, and show warnings as well."""
    log, screen = logging.FileHandler(file, encoding="utf-8", delay=True), logging.StreamHandler()
    log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    screen.setLevel(logging.WARNING)
    logger.setLevel(logging.INFO)
    with closing(log), ExitStack() as stack:
        for handler in (log, screen):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield


def _compute(
    plan: Plan, site: Site, folder: RunFolder, memo: "Memo", lock: RunLock, *, fuse: bool, quiet: bool
) -> None:
    from oodsweep.results.store.memo import Block
    from oodsweep.sweep.runner import Runner

    layout, summary, costs = plan.grid.layout, plan.summary(), CostModel(plan.grid)
    logger.info("Computing %d cells in %d tasks", summary["distinct"], summary["tasks"])
    blocks: list[Block] = []
    committed = time.monotonic()
    logged: set[str] = set()

    def deliver(group: int, result: Result) -> None:
        blocks.append(Block(layout.groups[group], tuple(layout.members[i] for i in result.members), *result[1:]))
        progress.advance(len(result.members), costs.task(group, result.members).cost.seconds)
        for reason, (first, *_) in result.reasons.items():
            if result.statuses[first] == Status.FAILED and reason not in logged:
                logged.add(reason)
                logger.info("Failed at %s:\n%s", layout.name_cell(group, result.members[first]), reason)

    def commit() -> None:
        nonlocal committed
        lock.check()
        memo.append(blocks)
        blocks.clear()
        committed = time.monotonic()

    def tick() -> None:
        if time.monotonic() - committed > _COMMIT_SECONDS:
            commit()
            lock.heed_dismissal()
        progress.show(cluster.note())

    cost = sum(task.cost.seconds for task in plan.tasks)
    with (
        Progress(folder, summary["distinct"], cost, quiet=quiet) as progress,
        site.start(folder.path, len(plan.tasks)) as cluster,
    ):
        importlib.import_module("oodsweep.results.store.dataset")  # Zarr loads while the workers start
        try:
            Runner(plan, cluster, deliver, fuse=fuse).run(tick)
        finally:
            commit()

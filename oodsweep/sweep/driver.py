"""A run from end to end: lock the folder, compute what the memo lacks, publish the dataset."""

import dataclasses
import importlib.metadata
import json
import logging
import platform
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
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.lock import RunLock
from oodsweep.results.store.states import CellStates, read_states
from oodsweep.sweep.computing import compute_plan
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.jobs import clear_leftovers, refuse_queued_driver
from oodsweep.sweep.planner import Plan, make_plan
from oodsweep.sweep.study import Study

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo  # SQLAlchemy is loaded once the workers are on their way

logger = logging.getLogger("oodsweep")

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
            compute_plan(plan, site, folder, memo, lock, fuse=fuse, quiet=quiet)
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
            folder.open_memo(write=True) as memo,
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

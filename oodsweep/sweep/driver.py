"""A run from end to end: claim the folder, compute what the memo lacks, publish the dataset."""

import dataclasses
import importlib.metadata
import json
import logging
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import oodsweep
from oodsweep.atomic import write_whole
from oodsweep.cluster.pool import Site
from oodsweep.errors import InputError, RunError
from oodsweep.results.claim import Claim
from oodsweep.results.folder import RunFolder
from oodsweep.results.layout import Layout, Status
from oodsweep.results.ledger import Ledger, survey
from oodsweep.results.memo import Block, Memo
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.planner import Estimator, Plan, make_plan
from oodsweep.sweep.progress import Progress
from oodsweep.sweep.study import Study
from oodsweep.sweep.worker import Result

logger = logging.getLogger("oodsweep")

_COMMIT_SECONDS = 0.8
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "dask", "distributed", "xarray", "zarr")


def run_folder(study: Study, out: str | os.PathLike[str] | None) -> RunFolder:
    """Return a study's run folder, by default `runs/<study name>`."""
    return RunFolder(Path("runs", study.name) if out is None else Path(out))


def plan_study(study: Study, folder: RunFolder, site: Site) -> Plan:
    """Plan a run, changing nothing."""
    grid = expand(study)
    folder.refuse_foreign()
    with folder.open_memo() if folder.memo.exists() else nullcontext() as memo:
        return make_plan(grid, survey(grid.layout, memo), site.capacity())


def run_study(
    study: Study, folder: RunFolder, site: Site, *, fuse: bool = True, quiet: bool = False
) -> tuple[Ledger, int]:
    """Bring a folder up to date with a study; return the state of its cells, and how many were computed."""
    grid = expand(study)
    if not folder.memo.exists():
        site.warm_up(_modules(grid))
    folder.refuse_foreign()
    with _claimed(folder) as (claim, memo):
        ledger = survey(grid.layout, memo)
        plan = None
        if ledger.missing.any():
            site.warm_up(_modules(grid))
            plan = make_plan(grid, ledger, site.capacity(), fuse=fuse)
            if misfits := plan.misfits():
                raise InputError("\n".join(misfits))
        memo.set_layout(_stamped(grid.layout))
        write_whole(
            folder.path / f"study-copy.{'toml' if study.text else 'json'}", study.text or grid.layout.attrs["study"]
        )
        if plan:
            _compute(plan, site, folder, memo, claim, fuse=fuse, quiet=quiet)
        claim.check()
        folder.publish(memo)
        return survey(grid.layout, memo) if plan else ledger, int(ledger.missing.sum())


def _modules(grid: Grid) -> list[str]:
    return ["oodsweep.sweep.worker", type(grid.experiment).__module__, *grid.experiment.preload]


def _stamped(layout: Layout) -> Layout:
    versions = {"oodsweep": oodsweep.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return dataclasses.replace(layout, attrs=layout.attrs | {"versions": json.dumps(versions)})


@contextmanager
def _claimed(folder: RunFolder) -> Iterator[tuple[Claim, Memo]]:
    """Hold a folder, with its memo checked and its log open."""
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        with (
            Claim(folder.claim) as claim,
            Memo(folder.memo) if folder.memo.exists() else Memo.create(folder.memo) as memo,
        ):
            memo.verify()
            folder.sweep_drafts()
            folder.logs.mkdir(exist_ok=True)
            handler = logging.FileHandler(folder.logs / "driver.log", encoding="utf-8", delay=True)
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
            try:
                yield claim, memo
            finally:
                logger.removeHandler(handler)
                handler.close()
    except OSError as error:
        raise RunError(f"the run in {folder.path} stopped: {error}. Finished cells are kept") from error


def _compute(plan: Plan, site: Site, folder: RunFolder, memo: Memo, claim: Claim, *, fuse: bool, quiet: bool) -> None:
    from oodsweep.sweep.runner import Runner

    layout, summary, estimator = plan.grid.layout, plan.summary(), Estimator(plan.grid)
    logger.info("Computing %d cells in %d tasks", summary["distinct"], summary["tasks"])
    blocks: list[Block] = []
    committed = time.monotonic()
    logged: set[str] = set()

    def deliver(group: int, result: Result) -> None:
        blocks.append(Block(layout.groups[group], tuple(layout.members[i] for i in result.members), *result[1:]))
        progress.advance(len(result.members), estimator.task(group, result.members).cost.seconds)
        for reason, (first, *_) in result.reasons.items():
            if result.statuses[first] == Status.FAILED and reason not in logged:
                logged.add(reason)
                logger.info("Failed at %s:\n%s", layout.name_cell(group, result.members[first]), reason)

    def commit() -> None:
        nonlocal committed
        claim.check()
        memo.append(blocks)
        blocks.clear()
        committed = time.monotonic()

    def tick() -> None:
        if time.monotonic() - committed > _COMMIT_SECONDS:
            commit()
        progress.show(pool.note())

    cost = sum(task.cost.seconds for task in plan.tasks)
    with (
        Progress(folder, summary["distinct"], cost, quiet=quiet) as progress,
        site.start(folder.path, len(plan.tasks)) as pool,
    ):
        try:
            Runner(plan, pool, deliver, fuse=fuse).run(tick)
        finally:
            commit()

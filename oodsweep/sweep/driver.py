"""A run from end to end: lock the folder, compute what the memo lacks, publish the dataset."""

import dataclasses
import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep.cluster.base import Site
from oodsweep.errors import InputError
from oodsweep.plugins import current_digests
from oodsweep.results.store.blocks import Status
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.publishing import publish
from oodsweep.results.store.states import CellStates, read_states
from oodsweep.sweep.computing import compute_plan
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.holding import holding
from oodsweep.sweep.jobs import refuse_queued_driver
from oodsweep.sweep.planner import Plan, make_plan
from oodsweep.sweep.provenance import keep_provenance
from oodsweep.sweep.settling import settle
from oodsweep.sweep.study import Study

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo  # SQLAlchemy is loaded once the workers are on their way


def current_states(layout: Layout, memo: "Memo | None", base: Path) -> CellStates:
    """Look up the cells of a `layout` in a `memo`, holding them to the files as they are now under `base`."""
    return read_states(layout, memo, lambda name: [current_digests([name], base)[name]])


def plan_study(study: Study, folder: RunFolder, site: Site) -> Plan:
    """Plan the run of a `study` in a `folder` on a `site`, changing nothing."""
    grid = expand(study)
    folder.refuse_foreign()
    with folder.open_memo() if folder.memo.exists() else nullcontext() as memo:
        return make_plan(grid, current_states(grid.layout, memo, study.base), site.capacity(), folder=folder)


def run_study(
    study: Study, folder: RunFolder, site: Site, *, fuse: bool = True, quiet: bool = False, submitted: bool = False
) -> tuple[CellStates, int]:
    """Bring a folder up to date with a study.

    Parameters
    ----------
    study : Study
    folder : RunFolder
    site : Site
        Where to compute.
    fuse : bool
        Whether cells that share work travel together.
    quiet : bool
        Whether to show no progress.
    submitted : bool
        Whether this process is the folder's driver job.

    Returns
    -------
    states : CellStates
    computed : int
        The number of distinct cells that the run has got to.
    """
    grid = expand(study)
    if not folder.memo.exists():
        site.warm_up(_modules(grid))
    if not submitted:
        refuse_queued_driver(folder)
    with holding(folder) as (lock, memo):
        if not submitted:
            folder.order.unlink(missing_ok=True)
        states, plan = prepare(grid, study, folder, memo, site, fuse=fuse)
        missing = states.missing

        def compute(plan: Plan) -> None:
            compute_plan(plan, site, folder, memo, lock, fuse=fuse, quiet=quiet)
            lock.check()

        def compute_again(outdated: CellStates) -> None:
            compute(make_plan(grid, outdated, site.capacity(), fuse=fuse, folder=folder))

        if plan:
            compute(plan)
            states = settle(states.layout, memo, study.base, compute_again)
        publish(folder, memo, states)
        return states, int((missing & (states.status != Status.PENDING)).sum())


def prepare(
    grid: Grid, study: Study, folder: RunFolder, memo: "Memo", site: Site, *, fuse: bool
) -> tuple[CellStates, Plan | None]:
    """Plan the missing cells, if any, and make the grid the folder's own unless some cannot fit the site.

    The parameters are those of `run_study`, with the study's `grid` and the held folder's `memo`.
    """
    states = current_states(grid.layout, memo, study.base)
    plan = None
    if states.missing.any():
        site.warm_up(_modules(grid))
        plan = make_plan(grid, states, site.capacity(), fuse=fuse, folder=folder)
        misfits = plan.misfits()
        if misfits:
            raise InputError("\n".join(misfits))
    attrs = grid.layout.attrs | keep_provenance(folder, study, grid)
    if plan is None and memo.has_layout():  # the date is that of the last run that computed something
        attrs["date"] = memo.layout().attrs.get("date", attrs["date"])
    base_from_folder = os.path.relpath(study.base.resolve(), folder.path.resolve())
    states.layout = dataclasses.replace(grid.layout, attrs=attrs, files=states.files, base_from_folder=base_from_folder)
    memo.set_layout(states.layout)
    return states, plan


def _modules(grid: Grid) -> list[str]:
    return ["oodsweep.sweep.worker", type(grid.experiment).__module__, *grid.experiment.preload]

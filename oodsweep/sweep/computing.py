"""Compute a plan, and store the results as they arrive."""

import importlib.metadata
import logging
import time
from typing import TYPE_CHECKING

from oodsweep.cluster.base import Site
from oodsweep.results.store.blocks import Block, Status
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.lock import RunLock
from oodsweep.sweep.planner import CostModel, Plan
from oodsweep.sweep.progress import Progress
from oodsweep.sweep.worker import Result

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo  # SQLAlchemy is loaded once the workers are on their way

logger = logging.getLogger("oodsweep")

_COMMIT_SECONDS = 0.8


def compute_plan(
    plan: Plan, site: Site, folder: RunFolder, memo: "Memo", lock: RunLock, *, fuse: bool, quiet: bool
) -> None:
    """Compute the tasks of a plan on a site, and store the results."""
    from oodsweep.sweep.runner import Runner

    layout, summary, costs = plan.grid.layout, plan.summary(), CostModel(plan.grid)
    logger.info("Computing %d cells in %d tasks", summary["distinct"], summary["tasks"])
    blocks: list[Block] = []
    committed = time.monotonic()
    logged: set[str] = set()

    def deliver(group: int, result: Result) -> None:
        blocks.append(
            Block(
                layout.groups[group],
                tuple(layout.members[i] for i in result.members),
                layout.group_schema(group),
                result.computed,
            )
        )
        progress.advance(len(result.members), costs.task(group, result.members).cost.seconds)
        for reason, (first, *_) in result.computed.reasons.items():
            if result.computed.statuses[first] == Status.FAILED and reason not in logged:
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

"""A batch scheduler as a place to run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oodsweep.cluster.base import RunningCluster, Site
from oodsweep.cluster.batch.options import BatchOptions


@dataclass(frozen=True)
class Batch(BatchOptions, Site):
    """Worker jobs in a batch scheduler's queue."""

    def job_script(self, folder: Path) -> str:
        from oodsweep.cluster.batch.scripts import worker_script

        folder = folder.resolve()
        return worker_script(self, folder, "worker-TAG", "tls://HOST:PORT", folder / ".keys-TAG" / "dask.json")

    @contextmanager
    def start(self, folder: Path, tasks: int, until: float = math.inf) -> Iterator[RunningCluster]:
        """Start a pool; at the monotonic time `until`, it raises `OutOfTimeError`."""
        from oodsweep.cluster.batch.scheduler import private_scheduler
        from oodsweep.cluster.batch.worker_jobs import WorkerJobs

        folder = folder.resolve()
        with (
            private_scheduler(folder, self.scheduler_interface or self.interface) as scheduler,
            WorkerJobs(self, folder, scheduler, until) as jobs,
        ):
            yield jobs

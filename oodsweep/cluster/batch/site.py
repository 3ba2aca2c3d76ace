"""A batch scheduler as a place to run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from oodsweep.cluster.base import RunningCluster, Site
from oodsweep.cluster.batch.options import BatchOptions
from oodsweep.cluster.batch.scripts import worker_script


@dataclass(frozen=True)
class Batch(BatchOptions, Site):
    """Worker jobs in a batch scheduler's queue. The parameters are those of `BatchOptions`."""

    def job_script(self, folder: Path) -> str:
        """Show the script of a worker job for the run in `folder`."""
        folder = folder.resolve()
        return worker_script(self, folder, "worker-TAG", "tls://HOST:PORT", folder / ".keys-TAG" / "dask.json")

    @contextmanager
    def start(self, folder: Path, tasks: int, until: float = math.inf) -> Iterator[RunningCluster]:
        """Keep jobs for the `tasks` of the run in `folder`; at the monotonic time `until`, raise `OutOfTimeError`."""
        from oodsweep.cluster.batch.scheduler import private_scheduler  # Dask is slow to import, and `plan` needs none
        from oodsweep.cluster.batch.worker_jobs import WorkerJobs

        folder = folder.resolve()
        with (
            private_scheduler(folder, self.scheduler_interface or self.interface) as scheduler,
            WorkerJobs(self, folder, scheduler, until) as jobs,
        ):
            yield jobs

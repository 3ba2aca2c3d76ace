"""Settings shared by every cluster that we start: closed to strangers, and leaving retries and memory to the runner."""

from typing import Any

from distributed import Scheduler, Worker, WorkerPlugin

DASK_CONFIG: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A call that holds the GIL for minutes is not a dead worker.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # Pausing or spilling cannot free NumPy's memory; the runner never starts more than fits.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


def close_http(server: Scheduler | Worker) -> None:
    """Close the HTTP port that Dask opens even when there is no dashboard."""
    server.http_server.stop()
    server.services.pop("dashboard", None)


dask_setup = close_http  # what `dask worker --preload` calls


class CloseHttp(WorkerPlugin):
    """Closes each worker's HTTP port."""

    name = "oodsweep-close-http"

    def setup(self, worker: Worker) -> None:
        close_http(worker)

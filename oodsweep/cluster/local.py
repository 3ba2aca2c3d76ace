"""A Dask cluster of processes on this machine, behind mutual TLS on loopback."""

import logging
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver, resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from oodsweep.cluster.base import Capacity, Node, RunningCluster, Site
from oodsweep.errors import RunError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

_START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
_PATIENCE = 120.0  # seconds without any worker


@dataclass(frozen=True)
class Local(Site):
    """This machine: `workers` cores of it, or every core that this process may use."""

    workers: Annotated[int, Interval(ge=1, le=1024)] | None = None

    def capacity(self) -> Capacity:
        from dask.system import CPU_COUNT  # both heed affinity, cgroups and resource limits
        from distributed.system import MEMORY_LIMIT

        return Capacity(self.workers or CPU_COUNT, MEMORY_LIMIT)

    def warm_up(self, modules: Sequence[str]) -> None:
        """Start the fork server, which imports everything once for all workers while the driver plans."""
        if _START_METHOD != "forkserver":
            return
        forkserver.set_forkserver_preload(["oodsweep.cluster.quickstart", "oodsweep.cluster.private", *modules])
        resource_tracker.ensure_running()
        # Ctrl-C goes to the whole process group, but is the driver's to handle. Children inherit the mask.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    @contextmanager
    def start(self, folder: Path, tasks: int) -> Iterator[RunningCluster]:
        import dask
        import distributed.utils
        from distributed import Client, LocalCluster

        from oodsweep.cluster.private import DASK_CONFIG, CloseHttp, close_http

        distributed.utils._forkserver_preload_set = True  # else Dask imports pandas, to replace `warm_up`'s modules
        capacity = self.capacity()
        with ExitStack() as stack:
            stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))  # the runner reports
            stack.enter_context(_main_hidden())
            stack.enter_context(_environment_kept())
            stack.enter_context(
                dask.config.set(DASK_CONFIG | {"distributed.worker.multiprocessing-method": _START_METHOD})
            )
            cluster = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                processes=True,
                security=True,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=capacity.memory,  # a task may have it all; the runner shares it out
                silence_logs=logging.CRITICAL + 1,
                local_directory=stack.enter_context(tempfile.TemporaryDirectory(prefix="oodsweep-")),
                env=dict(os.environ),  # the fork server's is that of an earlier run
                plugins=[CloseHttp()],
            )
            stack.enter_context(cluster)
            close_http(cluster.scheduler)
            client = stack.enter_context(Client(cluster, set_as_default=False))
            cluster.scale(min(capacity.cores, tasks))  # after the client, which would wait for all the workers
            stack.callback(_kill_workers, cluster)
            yield _RunningLocal(cluster, client, capacity)


class _RunningLocal(RunningCluster):
    def __init__(self, cluster: "LocalCluster", client: "Client", capacity: Capacity) -> None:
        self.cluster, self.client, self.capacity = cluster, client, capacity
        self.last_seen = time.monotonic()

    def nodes(self) -> list[Node]:
        workers = tuple(self.cluster.scheduler.workers.copy())
        if workers:
            self.last_seen = time.monotonic()
        elif time.monotonic() - self.last_seen > _PATIENCE:
            raise RunError(f"no local worker has started in {_PATIENCE:.0f} s")
        return [Node("local", self.capacity.cores, self.capacity.memory, workers)]


def _kill_workers(cluster: "LocalCluster") -> None:
    """End the workers at once: they hold nothing, and a polite close would wait for their running tasks."""
    from distributed.core import Status

    for nanny in list(cluster.workers.values()):
        if nanny.status == Status.running and nanny.pid:
            nanny.close_gracefully(reason="oodsweep")  # tells it not to restart the worker
            with suppress(ProcessLookupError):
                os.kill(nanny.pid, signal.SIGKILL)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep new processes from running the user's script again, so that it needs no `__main__` guard."""
    main = sys.modules["__main__"]
    before = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)  # multiprocessing does not import a module of this name
    try:
        yield
    finally:
        main.__spec__ = before


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Undo the thread limits that Dask's nannies write into the environment of the process that starts them."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)

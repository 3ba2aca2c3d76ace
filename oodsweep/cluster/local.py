"""A Dask cluster of processes on this machine, behind mutual TLS on loopback."""

import logging
import os
import signal
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver, resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from oodsweep.cluster import dask_internals, limits
from oodsweep.cluster.base import Capacity, Gpus, Node, RunningCluster, Site, Timeout
from oodsweep.errors import RunError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

_START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
_PATIENCE = 120.0  # seconds without any worker


@dataclass(frozen=True)
class Local(Site):
    """This machine.

    Parameters
    ----------
    workers : int, optional
        How many cores to use. By default, every one that this process may use.
    timeout : float, optional
    gpus : int
        As in a `Capacity`.
    """

    workers: Annotated[int, Interval(ge=1, le=1024)] | None = None
    timeout: Timeout | None = None
    gpus: Gpus = 0

    def capacity(self) -> Capacity:
        from dask.system import CPU_COUNT  # heeds affinity and cgroups

        return Capacity(self.workers or CPU_COUNT, limits.memory_limit(), timeout=self.timeout, gpus=self.gpus)

    def warm_up(self, modules: Sequence[str]) -> None:
        """Start the fork server, which imports the `modules` once for all workers while the driver plans."""
        if _START_METHOD != "forkserver":
            return
        limits.keep_socket_paths_short()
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
        from distributed import Client, LocalCluster

        from oodsweep.cluster import private

        dask_internals.keep_forkserver_preload()
        limits.raise_open_file_limit()
        capacity = self.capacity()
        with ExitStack() as stack:
            stack.enter_context(dask_internals.silenced())  # the runner reports
            stack.enter_context(_main_hidden())
            stack.enter_context(_environment_kept())
            stack.enter_context(
                dask.config.set(private.DASK_CONFIG | {"distributed.worker.multiprocessing-method": _START_METHOD})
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
                preload=[private.__name__],
            )
            stack.enter_context(cluster)
            dask_internals.close_http(cluster.scheduler)
            client = stack.enter_context(Client(cluster, set_as_default=False))
            stack.callback(_kill_workers, cluster)
            running = _RunningLocal(cluster, client, capacity)
            running.adjust(tasks, ())  # after the client, which would wait for all the workers
            yield running


class _RunningLocal(RunningCluster):
    def __init__(self, cluster: "LocalCluster", client: "Client", capacity: Capacity) -> None:
        self.client = client
        self._cluster = cluster
        self._capacity = capacity
        self._size = 0
        self._last_seen = time.monotonic()

    def nodes(self) -> list[Node]:
        dask_internals.replace_closed_nannies(self._cluster)
        workers = tuple(dask_internals.worker_names(self._cluster))
        if workers:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > _PATIENCE:
            raise RunError(f"no local worker has started in {_PATIENCE:.0f} s")
        return [Node("local", self._capacity.cores, self._capacity.memory, workers)]

    def adjust(self, waiting: int, busy: Collection[str]) -> None:
        wanted = min(self._capacity.cores, len(busy) + waiting)
        if wanted > self._size:
            self._size = wanted
            self._cluster.scale(wanted)


def _kill_workers(cluster: "LocalCluster") -> None:
    """End the workers at once: they hold nothing, and a polite close would wait for their running tasks."""
    for pid in dask_internals.retire_nannies(cluster):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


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

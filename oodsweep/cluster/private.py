"""How every cluster that we start is set up: closed to strangers, and leaving retries and memory to the runner."""

import multiprocessing
import os
import pickle
import signal
import subprocess
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

import cloudpickle
import psutil
from distributed import Nanny, Worker

from oodsweep.cluster.dask_internals import accept_direct_calls, close_http, worker_pid
from oodsweep.cluster.limits import keep_socket_paths_short, raise_open_file_limit
from oodsweep.plugins.fingerprints import is_importable

DASK_CONFIG: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A call that holds the GIL for minutes is not a dead worker.
    "distributed.scheduler.worker-ttl": None,
    # Dask would close a nanny that, so long after one worker's death, happens to be replacing another.
    "distributed.deploy.lost-worker-timeout": "1000 days",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    # Pausing or spilling cannot free NumPy's memory; the runner never starts more than fits.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.daemon": False,  # a daemon can have no children through multiprocessing
    "distributed.nanny.preload": [__name__],
}

_watchdogs: list[subprocess.Popen[bytes]] = []


def dask_setup(server: Nanny | Worker) -> None:
    """Set up the process of a `server`. Dask calls this for a module that it preloads."""
    if isinstance(server, Nanny):
        keep_socket_paths_short()
        raise_open_file_limit()
        return
    close_http(server)
    accept_direct_calls(server)
    _lead_process_group()
    # Cells get multiprocessing as a script does: the platform's way to start, and any of their own functions.
    multiprocessing.set_start_method(None, force=True)
    ForkingPickler.reducer_override = _reduce_by_value  # type: ignore[method-assign, assignment]


def _reduce_by_value(_: ForkingPickler, value: Any) -> Any:
    """Pickle a function or a class that came from the driver's script or notebook, and so has no module here."""
    if isinstance(value, FunctionType | type) and not is_importable(value):
        return pickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented


def _lead_process_group() -> None:
    """See to it that whatever this worker starts ends with it, however it ends.

    A shell in its process group waits for the end of a pipe that only the worker holds, and then kills the group.
    """
    os.setpgid(0, 0)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)  # reading the terminal would stop a background group
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # and so may writing to it
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"], stdin=subprocess.PIPE, bufsize=0
    )
    assert watchdog.stdin
    os.register_at_fork(after_in_child=watchdog.stdin.close)
    _watchdogs.append(watchdog)


def kill_worker(only_if_stopped: bool, dask_worker: Nanny) -> bool:
    """Kill a worker from its nanny, which then starts another. Say whether it was killed.

    Parameters
    ----------
    only_if_stopped : bool
        Whether to spare a process that is running, or waits for something.
    dask_worker : Nanny
    """
    pid = worker_pid(dask_worker)
    with suppress(psutil.NoSuchProcess):
        if pid and (not only_if_stopped or psutil.Process(pid).status() == psutil.STATUS_STOPPED):
            psutil.Process(pid).kill()
            return True
    return False

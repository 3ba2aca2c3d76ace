"""The limits that the operating system sets for this process."""

import math
import resource
import tempfile
from contextlib import suppress
from multiprocessing import util
from pathlib import Path, PurePosixPath

_LONGEST_SOCKET_FOLDER = 70  # a socket's path has about 104 bytes, and multiprocessing adds 32


def memory_limit() -> float:
    """Return the bytes that this process and its children may use."""
    from distributed.system import MEMORY_LIMIT

    return min(MEMORY_LIMIT, cgroup_memory_limit())


def cgroup_memory_limit(root: Path = Path("/")) -> float:
    """Return the lowest limit of this process's control groups, which in a batch job is the job's memory.

    Parameters
    ----------
    root : Path
        Where `proc` and `sys` are.
    """
    memberships = root / "proc/self/cgroup"
    limits = [math.inf]
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount = root / "sys/fs/cgroup"
            name = "memory.max"
        elif "memory" in controllers.split(","):  # version 1
            mount = root / "sys/fs/cgroup/memory"
            name = "memory.limit_in_bytes"
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # the file is absent, or says "max"
                limits.append(int((mount / group / name).read_text()))
    return min(limits)


def raise_open_file_limit() -> None:
    """Allow as many open files as the system does: the driver holds about a dozen for each worker."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS reports a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def keep_socket_paths_short() -> None:
    """Have multiprocessing make its private folder in /tmp, if a socket's path in TMPDIR would be too long."""
    chosen = tempfile.gettempdir()
    if len(tempfile.gettempdirb()) > _LONGEST_SOCKET_FOLDER:
        tempfile.tempdir = "/tmp"
        try:
            util.get_temp_dir()  # type: ignore[attr-defined]  # made once, and kept
        finally:
            tempfile.tempdir = chosen

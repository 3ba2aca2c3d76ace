"""One writer at a time: an exclusively created file with a heartbeat, since `flock` may not cross nodes."""

import json
import operator
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import read_record

BEAT_SECONDS = 2.0
STALE_SECONDS = 75.0  # above NFS's attribute cache of 60 s


def _machine() -> str:
    """Name the space in which this process's id means something; containers may share a host name."""
    with suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


def _born(pid: int) -> float | None:
    """Tell a process from a later one with the same id; None if it is dead."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time() - psutil.boot_time()
    return None


def _last_beat(path: Path) -> float:
    with suppress(FileNotFoundError), path.open("rb") as file:  # opening makes NFS refresh the attributes
        return os.fstat(file.fileno()).st_mtime
    return 0.0


def _place(path: Path) -> list[Any]:
    """Identify a lock's folder in two ways: the first survives a move, and the second differing mounts of a disk."""
    return [path.parent.stat().st_ino, str(path.parent.resolve())]


def _is_copy(record: dict[str, Any], path: Path) -> bool:
    """Say whether a lock came along with a copy of the folder that its holder has locked."""
    return "place" in record and all(map(operator.ne, record["place"], _place(path)))


def _is_local(record: dict[str, Any]) -> bool:
    """Say whether a lock's process id can be used from here."""
    return record.get("machine") == _machine()


def holder(path: Path) -> dict[str, Any] | None:
    """Return the host, pid and job of whoever holds the lock at `path`, unless it is known to be dead."""
    record = read_record(path)
    if _is_copy(record, path):
        return None
    if _is_local(record):
        born = _born(record["pid"])
        return record if born is not None and abs(born - record["born"]) < 1 else None
    # An empty lock is one whose driver is just writing it, or died doing so.
    patience = STALE_SECONDS if record else BEAT_SECONDS
    return record if time.time() - _last_beat(path) < patience else None


def dismiss(path: Path) -> dict[str, Any] | None:
    """Stop the driver that holds the lock at `path`, wait until it has let go, and return its record."""
    record = holder(path)
    if not record:
        return None
    request = path.with_suffix(".stop")
    asked = time.monotonic()
    try:
        request.write_text(record["token"])  # for a driver that no signal reaches, or that ignores it
        if _is_local(record):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(record["pid"], signal.SIGINT)  # SIGTERM would take a notebook's kernel with it
        while holder(path) == record:
            if time.monotonic() - asked > 2 * STALE_SECONDS:
                raise RunError(f"the driver, process {record['pid']} on {record['host']}, does not stop; kill it")
            time.sleep(0.1)
    finally:
        request.unlink(missing_ok=True)
    return record


class RunLock:
    """Holds a run folder, or its dataset, for the length of a `with` block.

    Parameters
    ----------
    path : Path
        The lock's file.
    job_is_over : callable
        Says whether a batch job has ended, which spares waiting for its heartbeat to go stale.
    patient : bool
        Whether to wait for a live holder, and not refuse.
    """

    def __init__(
        self, path: Path, job_is_over: Callable[[str], bool] = lambda job: False, *, patient: bool = False
    ) -> None:
        self._path = path
        self._job_is_over = job_is_over
        self._patient = patient
        self._record = {
            "host": socket.gethostname(),
            "machine": _machine(),
            "pid": os.getpid(),
            "born": _born(os.getpid()),
            "job": os.environ.get("SLURM_JOB_ID"),
            "place": _place(path),
            "token": uuid.uuid4().hex,
        }
        self._released = threading.Event()

    def __enter__(self) -> Self:
        while not self._create():
            self._wait_for_vacancy()
        threading.Thread(target=self._beat, name="oodsweep-heartbeat", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        if self._is_ours():
            with suppress(OSError):
                self._path.unlink()

    def check(self) -> None:
        """Stop a driver that was frozen for so long that another has taken over."""
        if not self._is_ours():
            raise RunError(f"another driver has taken over {self._path.parent}")

    def heed_dismissal(self) -> None:
        """Stop a driver that `dismiss` has asked to."""
        with suppress(OSError):
            if self._path.with_suffix(".stop").read_text() == self._record["token"]:
                raise RunError("the run was cancelled. Finished cells are kept")

    def _is_ours(self) -> bool:
        return read_record(self._path) == self._record

    def _create(self) -> bool:
        try:
            file = self._path.open("x")
        except FileExistsError:
            return False
        try:
            with file:
                json.dump(self._record, file)
        except OSError:
            self._path.unlink()
            raise
        return True

    def _wait_for_vacancy(self) -> None:
        """Refuse a live driver's folder, or clear a dead one's lock. On another host, only its heartbeat tells."""
        seen = read_record(self._path)
        first_beat = _last_beat(self._path)
        # A missed beat as well, since the job may be that of another cluster on the same disk.
        next_question = first_beat + 2 * BEAT_SECONDS
        while True:
            record = holder(self._path)
            if record is None:
                break
            if self._patient:
                if time.time() - _last_beat(self._path) > STALE_SECONDS:  # suspended, and `check` will tell it
                    break
            elif record and (_is_local(record) or _last_beat(self._path) != first_beat):
                raise self._refusal(record)
            if record.get("job") and time.time() > next_question:
                if self._job_is_over(record["job"]):
                    break
                next_question = time.time() + 2 * BEAT_SECONDS
            time.sleep(0.1)
        if read_record(self._path) == seen:  # should two drivers still race here, `check` stops the loser
            self._path.unlink(missing_ok=True)

    def _refusal(self, record: dict[str, Any]) -> InputError:
        job = f", job {record['job']}" if record["job"] else ""
        return InputError(
            f"{self._path.parent} is in use by another driver (process {record['pid']} on {record['host']}{job});"
            f" wait for it, or stop it with `oodsweep cancel {self._path.parent}`"
        )

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            if self._is_ours():
                with suppress(OSError):
                    os.utime(self._path)

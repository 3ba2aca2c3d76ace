"""Where batch jobs write their output."""

from collections import deque
from contextlib import suppress
from pathlib import Path

DRIVER_LOG = "driver-job"


def log_file(folder: Path, name: str) -> Path:
    """Return the log of the job with this `name` in a run `folder`."""
    return folder / "logs" / f"{name}.log"


def log_tail(log: Path) -> str:
    """Quote the end of a job's `log`, if it has one."""
    with suppress(OSError), log.open(errors="replace") as file:
        lines = deque(file, maxlen=15)
        if lines:
            return f"The end of {log}:\n" + "".join(f"    {line}" for line in lines).rstrip()
    return ""

"""How a process that a plug-in forks, such as one of a `multiprocessing.Pool`, tells its parent what it read."""

import fcntl
import json
import os
import tempfile
import threading
import weakref
from typing import NamedTuple


class Use(NamedTuple):
    """A child's use of one absolute `path`: the `digests` of what it read there, or that it `is_written`."""

    path: str
    digests: dict[str, str]
    is_written: bool


class ForkReports:
    """A nameless file to which children append, and from which the parent reads what is new."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._parent = os.getpid()
        self._offset = 0
        self._lock = threading.Lock()

    @property
    def is_in_child(self) -> bool:
        """Whether this process has a parent to tell."""
        return self._descriptor is not None and os.getpid() != self._parent

    def prepare(self) -> None:
        """Make the file, before a fork."""
        if self._descriptor is None:
            with tempfile.TemporaryFile("a+b") as file:
                descriptor = os.dup(file.fileno())
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
            weakref.finalize(self, os.close, descriptor)
            self._descriptor = descriptor

    def tell(self, use: Use) -> None:
        """Report a `use` from a child."""
        if self._descriptor is not None:
            os.write(self._descriptor, json.dumps(use).encode() + b"\n")

    def collect(self) -> list[Use]:
        """Return what children have reported since the last time."""
        if self._descriptor is None or self.is_in_child:
            return []
        with self._lock:
            added = os.pread(self._descriptor, os.fstat(self._descriptor).st_size - self._offset, self._offset)
            whole_lines = added[: added.rfind(b"\n") + 1]
            self._offset += len(whole_lines)
        return [Use(*json.loads(line)) for line in whole_lines.splitlines()]

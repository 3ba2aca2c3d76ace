"""How the processes that a plug-in starts through `multiprocessing` or joblib tell their parent what they read."""

import fcntl
import json
import os
import sys
import tempfile
import threading
from typing import NamedTuple


class Use(NamedTuple):
    """A child's use of one absolute `path`: the `digests` of what it read there, or that it `is_written`."""

    path: str
    digests: dict[str, str]
    is_written: bool


class Reports:
    """A nameless file to which children append, and from which the parent reads what is new."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._parent: int | None = None
        self._offset = 0
        self._lock = threading.Lock()

    @property
    def is_in_child(self) -> bool:
        """Whether this process has a parent to tell."""
        return self._descriptor is not None and os.getpid() != self._parent

    @property
    def has_children(self) -> bool:
        """Whether a plug-in has started any from this process."""
        return self._descriptor is not None and os.getpid() == self._parent

    def open(self) -> int:
        """Return the file's descriptor. The first call makes the file, and has to come before a child starts."""
        if self._descriptor is not None:
            return self._descriptor  # without the lock, which a fork may have copied while it was held
        with self._lock:
            if self._descriptor is None:
                with tempfile.TemporaryFile() as file:
                    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
                    self._parent = os.getpid()
                    self._descriptor = os.dup(file.fileno())
            return self._descriptor

    def join(self, descriptor: int) -> None:
        """Report to the parent's `descriptor`, from a child that was spawned and so has inherited nothing."""
        self._descriptor = descriptor

    def tell(self, use: Use) -> None:
        """Report a `use` from a child."""
        os.write(self.open(), json.dumps(use).encode() + b"\n")

    def collect(self) -> list[Use]:
        """Return what children have reported since the last time."""
        descriptor = self.open()
        with self._lock:
            added = os.pread(descriptor, os.fstat(descriptor).st_size - self._offset, self._offset)
            whole_lines = added[: added.rfind(b"\n") + 1]
            self._offset += len(whole_lines)
        return [Use(*json.loads(line)) for line in whole_lines.splitlines()]

    def retire_pool(self) -> None:
        """End the pool that joblib keeps between calls, whose processes hold the modules of an earlier run."""
        loky = sys.modules.get("joblib.externals.loky")
        if loky is not None and self.has_children:
            loky.get_reusable_executor(reuse=True).shutdown()


reports = Reports()

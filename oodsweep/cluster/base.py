"""What the runner needs to know of any cluster."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Capacity:
    """What a cluster offers, known before it starts."""

    cores: int
    """In all."""
    memory: float = math.inf
    """The bytes that one task can have at most."""
    seconds: float = math.inf
    """The time that one task can have at most."""
    more_memory: str = "use a machine with more memory"
    more_time: str = ""


@dataclass(frozen=True)
class Node:
    """Workers that share cores and memory: a machine, or a batch job."""

    name: str
    cores: int
    memory: float
    workers: tuple[str, ...]
    """An address for each task that can run at once."""
    seconds_left: float = math.inf


class OutOfTimeError(Exception):
    """The driver is about to reach its own time limit."""


class RunningCluster(ABC):
    """A running cluster. The runner calls its methods from one thread, many times a second."""

    client: "Client"

    @abstractmethod
    def nodes(self) -> list[Node]:
        """List the live workers; a task on any other is taken as lost. Raise `RunError` if none can be had."""

    def adjust(self, waiting: int, busy: Collection[str]) -> None:  # noqa: B027  (only batch jobs come and go)
        """Hear how many tasks wait for a worker, and which workers have one."""

    def excuses(self, worker: str, started: float, lost: float) -> bool | None:
        """Say whether a worker is known to have gone through no fault of its task, or None to be asked again later.

        The times are monotonic: when the task was sent, and when the worker was missed.
        """
        return False

    def note(self) -> str:
        """Describe the cluster's state for the progress line, if there is something to say."""
        return ""


class Site(ABC):
    """A place to run."""

    @abstractmethod
    def capacity(self) -> Capacity:
        """Say what it offers, without starting anything."""

    def warm_up(self, modules: Sequence[str]) -> None:  # noqa: B027  (only local workers gain from it)
        """Hear that `start` will follow, and which modules the workers are going to import."""

    def job_script(self, folder: Path) -> str | None:
        """Show the script of a worker's batch job, if there will be any."""
        return None

    @abstractmethod
    def start(self, folder: Path, tasks: int) -> AbstractContextManager[RunningCluster]:
        """Start a pool for this many tasks of the run in `folder`, and stop what was started on leaving."""

"""What the runner needs to know of any cluster."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from annotated_types import Gt, Interval

if TYPE_CHECKING:
    from distributed import Client

Timeout = Annotated[float, Gt(0)]
Gpus = Annotated[int, Interval(ge=0, le=64)]


@dataclass(frozen=True)
class Capacity:
    """What a cluster offers, known before it starts.

    Parameters
    ----------
    cores : int
        In all.
    memory, seconds : float
        The bytes and the time that one task can have at most.
    more_memory, more_time : str
        What a user can do to get more.
    timeout : float, optional
        The seconds after which a cell fails.
    gpus : int
        For each machine or job.
    """

    cores: int
    memory: float = math.inf
    seconds: float = math.inf
    more_memory: str = "use a machine with more memory"
    more_time: str = ""
    timeout: float | None = None
    gpus: int = 0


@dataclass(frozen=True)
class Node:
    """Workers that share cores and memory: a machine, or a batch job.

    Parameters
    ----------
    name : str
    cores : int
    memory : float
        In bytes.
    workers : tuple of str
        An address for each task that can run at once.
    seconds_left : float
        Until it should be idle, since its time limit is near.
    machine : str, optional
        Names the GPUs that it sees, if other nodes see the same ones.
    """

    name: str
    cores: int
    memory: float
    workers: tuple[str, ...]
    seconds_left: float = math.inf
    machine: str | None = None


class Loss(Enum):
    """Why a worker has gone."""

    DIED = "died"
    TIME_LIMIT = "reached its job's time limit"
    TAKEN_AWAY = "was taken away with its job"


class OutOfTimeError(Exception):
    """The driver is about to reach its own time limit."""


class RunningCluster(ABC):
    """A running cluster. The runner calls its methods from one thread, many times a second.

    Attributes
    ----------
    client : Client
    owns_workers : bool
        Whether the run started the workers, each under a nanny and with `oodsweep.cluster.private` preloaded. Only then
        may it call them directly, and kill one to have it replaced.
    """

    client: "Client"
    owns_workers: ClassVar[bool] = True

    @abstractmethod
    def nodes(self) -> list[Node]:
        """List the live workers; a task on any other is taken as lost. Raise `RunError` if none can be had."""

    def adjust(self, waiting: int, busy: Collection[str]) -> None:  # noqa: B027  (an attached cluster stays as it is)
        """Hear how many more workers the `waiting` work could use, and which ones are `busy`."""

    def why_lost(self, worker: str, lost: float) -> Loss | None:
        """Say why a `worker` went missing at the monotonic time `lost`, or None to be asked again later."""
        return Loss.DIED

    def abandon(self, worker: str) -> None:  # noqa: B027  (only a batch job can be given up)
        """Hear that neither a `worker` nor its nanny answers. The runner will not use it again."""

    def note(self) -> str:
        """Describe the cluster's state for the progress line, if there is something to say."""
        return ""


class Site(ABC):
    """A place to run."""

    @abstractmethod
    def capacity(self) -> Capacity:
        """Say what it offers, without starting anything."""

    def warm_up(self, modules: Sequence[str]) -> None:  # noqa: B027  (only local workers gain from it)
        """Hear that `start` will follow, and which `modules` the workers are going to import."""

    def job_script(self, folder: Path) -> str | None:
        """Show the script of a worker's batch job for the run in `folder`, if there will be any."""
        return None

    @abstractmethod
    def start(self, folder: Path, tasks: int) -> AbstractContextManager[RunningCluster]:
        """Start workers for this many `tasks` of the run in `folder`, and stop what was started on leaving."""

"""A `[cluster]` table that names a batch scheduler."""

import math
import sys
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval
from dask.utils import parse_bytes
from pydantic import AfterValidator, BeforeValidator

from oodsweep.cluster.base import Capacity, Gpus, Timeout
from oodsweep.cluster.batch.queue import parse_time
from oodsweep.errors import InputError


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("should be one line of text")
    return text


def _memory(text: str) -> str:
    if not 1e8 <= parse_bytes(text) < 1e18:
        raise ValueError('should be 100 MB or more, with its unit, such as "4GB"')
    return text


def _walltime(text: str) -> str:
    if not parse_time(text):
        raise ValueError('should be a duration such as "01:30:00" or "2-00:00:00"')
    return text


_Line = Annotated[str, AfterValidator(_one_line)]
_Memory = Annotated[str, BeforeValidator(str), AfterValidator(_memory)]
_Walltime = Annotated[str, BeforeValidator(str), AfterValidator(_walltime)]  # unquoted, TOML makes a time of it


def whole_minutes(walltime: str) -> int:
    """Round a `walltime` up, as Slurm does."""
    return math.ceil((parse_time(walltime) or 0) / 60)


def margin(walltime: str) -> float:
    """Return the seconds that a job of this `walltime` is allowed for starting, and again for stopping."""
    return min(120, whole_minutes(walltime) * 10)


@dataclass(frozen=True)
class BatchOptions:
    """A `[cluster]` table for a batch scheduler.

    Parameters
    ----------
    kind : str
    queue, account : str, optional
    jobs : int
        The most worker jobs at a time.
    cores, gpus, memory, walltime
        Those of each. Every core has a single-threaded worker process.
    timeout : float, optional
        The seconds after which a cell fails.
    interface, scheduler_interface : str, optional
        The network interface of the workers, and that of the driver if it differs.
    directives, setup : tuple of str
        Further lines for a script's header, and shell lines to run first.
    python : str
        The interpreter for jobs.
    driver_memory, driver_walltime : str
        Those of a submitted driver.
    """

    kind: str
    queue: _Line | None = None
    account: _Line | None = None
    jobs: Annotated[int, Interval(ge=1, le=10_000)] = 1
    cores: Annotated[int, Interval(ge=1, le=1024)] = 1
    gpus: Gpus = 0
    memory: _Memory = "4GB"
    walltime: _Walltime = "01:00:00"
    timeout: Timeout | None = None
    interface: _Line | None = None
    scheduler_interface: _Line | None = None
    directives: tuple[_Line, ...] = ()
    setup: tuple[str, ...] = ()
    python: _Line = sys.executable
    driver_memory: _Memory = "4GB"
    driver_walltime: _Walltime | None = None

    def __post_init__(self) -> None:
        if self.kind == "htcondor" and (self.queue or not all("=" in line for line in self.directives)):
            raise InputError('[cluster]: HTCondor has no queue, and its directives have the form "name = value"')

    def capacity(self) -> Capacity:
        """Say what the jobs offer."""
        return Capacity(
            self.jobs * self.cores,
            parse_bytes(self.memory),
            whole_minutes(self.walltime) * 60 - 2 * margin(self.walltime),
            more_memory="raise memory in [cluster]",
            more_time="raise walltime in [cluster]",
            timeout=self.timeout,
            gpus=self.gpus,
        )

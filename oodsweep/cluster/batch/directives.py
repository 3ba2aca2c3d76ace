"""What a job asks for, in the words of each batch scheduler."""

import math
import os
from collections.abc import Callable
from shlex import quote
from typing import NamedTuple

from oodsweep.cluster.batch.options import BatchOptions
from oodsweep.cluster.batch.queue import CONDOR_PREFIX

# Sites set these to say where a user's jobs belong. sbatch never sees them, so the script has to say it.
_SLURM_SITE_DEFAULTS = ("clusters", "partition", "account", "qos", "reservation", "constraint", "wckey")


class Request(NamedTuple):
    """The resources of one job.

    Parameters
    ----------
    name : str
    cores, gpus : int
    memory : int
        In bytes.
    minutes : int
    """

    name: str
    cores: int
    gpus: int
    memory: int
    minutes: int

    @property
    def mebibytes(self) -> int:
        """The memory, rounded up."""
        return math.ceil(self.memory / 2**20)

    @property
    def clock(self) -> str:
        """The time limit, as HH:MM."""
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}"


def header(options: BatchOptions, request: Request) -> list[str]:
    """Return the lines that ask for a `request`, and then the user's own directives among the `options`."""
    prefix, write = _DIALECTS[options.kind]
    return [prefix + line for line in (*write(options, request), *options.directives) if line]


def site_defaults() -> dict[str, str]:
    """Return the environment's variables that say where this user's Slurm jobs belong."""
    names = [f"SBATCH_{option.upper()}" for option in _SLURM_SITE_DEFAULTS]
    return {name: os.environ[name] for name in names if os.environ.get(name) and os.environ[name].isprintable()}


def _given(template: str, value: str | int | None) -> str:
    """Fill a template in, or return "" if there is no value."""
    return template.format(value) if value else ""


def _quoted(value: str | None) -> str | None:
    return value and quote(value)


def _slurm(options: BatchOptions, request: Request) -> list[str]:
    defaults = {name.removeprefix("SBATCH_").lower(): value for name, value in site_defaults().items()}
    if options.queue:
        defaults.pop("partition", None)
    if options.account:
        defaults.pop("account", None)
    memory = f"{math.ceil(request.mebibytes / 1024)}G" if request.mebibytes >= 1024 else f"{request.mebibytes}M"
    return [
        f"-J {request.name}",
        *(f"--{name}={quote(value)}" for name, value in defaults.items()),
        _given("-p {}", _quoted(options.queue)),
        _given("-A {}", _quoted(options.account)),
        "-n 1",
        f"--cpus-per-task={request.cores}",
        _given("--gres=gpu:{}", request.gpus),
        f"--mem={memory}",
        f"-t {request.clock}:00",
    ]


def _pbs(options: BatchOptions, request: Request) -> list[str]:
    return [
        f"-N {request.name}",
        "-S /bin/bash",
        _given("-q {}", _quoted(options.queue)),
        _given("-A {}", _quoted(options.account)),
        f"-l select=1:ncpus={request.cores}:mem={request.mebibytes}MB" + _given(":ngpus={}", request.gpus),
        f"-l walltime={request.clock}:00",
    ]


def _sge(options: BatchOptions, request: Request) -> list[str]:
    return [
        f"-N {request.name}",
        "-S /bin/bash",  # it ignores the shebang
        _given("-q {}", _quoted(options.queue)),
        _given("-P {}", _quoted(options.account)),
        f"-l h_rt={request.clock}:00",
        _given("-l gpu={}", request.gpus),
        "-cwd",
        "-j y",
    ]


def _lsf(options: BatchOptions, request: Request) -> list[str]:
    return [
        f"-J {request.name}",
        _given("-q {}", _quoted(options.queue)),
        _given('-P "{}"', options.account),
        f"-n {request.cores}",
        '-R "span[hosts=1]"',
        _given('-gpu "num={}"', request.gpus),
        f"-M {request.mebibytes}MB",
        f"-W {request.clock}",
    ]


def _htcondor(options: BatchOptions, request: Request) -> list[str]:
    return [
        f"batch_name = {request.name}",
        _given("accounting_group = {}", options.account),
        f"request_cpus = {request.cores}",
        _given("request_gpus = {}", request.gpus),
        f"request_memory = {request.mebibytes}MB",
        "request_disk = 1GB",
    ]


_DIALECTS: dict[str, tuple[str, Callable[[BatchOptions, Request], list[str]]]] = {
    "slurm": ("#SBATCH ", _slurm),
    "pbs": ("#PBS ", _pbs),
    "sge": ("#$ ", _sge),
    "lsf": ("#BSUB ", _lsf),
    "htcondor": (CONDOR_PREFIX, _htcondor),
}

"""One run's jobs in a batch scheduler's queue: submit, list and cancel them.

Jobs are found by a name that follows from the run folder's path. So no list of ids can be lost with a killed driver,
or outlive its meaning, and a copy of the folder has no power over the original's jobs.
"""

import hashlib
import math
import os
import re
import shutil
import subprocess
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from oodsweep.errors import RunError

Role = Literal["driver", "worker"]
ROLES: tuple[Role, ...] = ("driver", "worker")
KEYS_PREFIX = ".keys-"
DRIVER_LOG = "driver-job"


class _Commands(NamedTuple):
    submit: str
    show: str
    cancel: str


KINDS = {
    "slurm": _Commands("sbatch --parsable", "squeue --noheader --all --states=all --format=%i|%j|%T|%L|%r", "scancel"),
    "pbs": _Commands("qsub", "qstat", "qdel"),
    "sge": _Commands("qsub -terse", "qstat", "qdel"),
    "lsf": _Commands("bsub", "bjobs -w", "bkill"),
    "htcondor": _Commands("condor_submit -terse", "condor_q -af:j JobBatchName", "condor_rm"),
}
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
# A job's own resources would leak into the jobs that it submits, and a user's filters would hide ours.
_NOT_INHERITED = ("SLURM_MEM_PER_", "SLURM_CPU_BIND", "SLURM_CPUS_PER_", "SLURM_TRES_PER_", "SQUEUE_", "SCANCEL_")
_NAME_SHOWN = 10  # characters, by SGE's qstat
_ANSWER_SECONDS = 120


class Job(NamedTuple):
    """A job as the queue lists it. Only Slurm is asked for more than its id."""

    id: str
    role: Role
    state: str = "LISTED"
    seconds_left: float = math.inf
    reason: str = ""

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


def parse_time(text: str) -> float | None:
    """Read a duration in any of Slurm's forms, as seconds.

    >>> [parse_time(text) for text in ("5", "5:30", "01:00:00", "1-12", "1-00:01", "UNLIMITED")]
    [300, 330, 3600, 129600, 86460, None]
    """
    if not (shape := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())):
        return None
    parts = [int(part) for part in shape[2].split(":")]
    units = (3600, 60, 1) if shape[1] or len(parts) == 3 else (60, 1)
    return int(shape[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def log_file(folder: Path, name: str) -> Path:
    return folder / "logs" / f"{name}.log"


def log_tail(log: Path) -> str:
    """Quote the end of a job's log, if it has one."""
    with suppress(OSError), log.open(errors="replace") as file:
        if lines := deque(file, maxlen=15):
            return f"The end of {log}:\n" + "".join(f"    {line}" for line in lines).rstrip()
    return ""


def _call(command: list[str], *, script: str = "", cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            input=script,
            cwd=cwd,
            env={name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
            start_new_session=True,  # Ctrl-C is the driver's to handle
        )
    except FileNotFoundError:
        raise RunError(f"there is no {command[0]} here; use a login node of the cluster, or run with --local") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s") from None
    if done.returncode:
        raise RunError(f"{command[0]} failed:\n{(done.stderr or done.stdout).strip()}")
    return done.stdout


def slurm_job_is_over(job: str) -> bool:
    """Say whether Slurm knows a job to have ended, or has forgotten it. If Slurm cannot be asked, it has not."""
    try:
        return set(_call(["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}"]).split()) <= _ENDED
    except RunError as error:
        return "Invalid job id" in str(error)


@dataclass(frozen=True)
class Queue:
    """The jobs of the run in `folder`. Every method raises `RunError` if the scheduler does not answer."""

    kind: str
    folder: Path

    @classmethod
    def used_by(cls, folder: Path) -> Self | None:
        """Return the queue that a run may still have jobs in."""
        return next((queue for kind in KINDS if (queue := cls(kind, folder))._marker.exists()), None)

    @property
    def _marker(self) -> Path:
        return self.folder / f".{self.kind}-{self.name('worker')[:_NAME_SHOWN]}"

    def name(self, role: Role) -> str:
        return f"ood{hashlib.sha256(bytes(self.folder.resolve() / role)).hexdigest()[:7]}-{role}"

    def submit(self, role: Role, script: str, log: Path) -> str:
        """Submit a script, and return the job's id."""
        command = KINDS[self.kind].submit.split()
        if self.kind == "slurm":
            # Here these outrank directives and SBATCH_* variables. A backslash turns off Slurm's % patterns.
            special = "\\" if "\\" in str(log) else "%"
            output = str(log).replace(special, 2 * special)
            command += [f"--job-name={self.name(role)}", f"--output={output}", "--open-mode=append"]
        if shutil.which(command[0]):
            self._marker.touch()
        answer = _call(command, script=script, cwd=log.parent)
        if not (ids := re.findall(r"^\D*(\d+)", answer, re.MULTILINE)):
            raise RunError(f"{command[0]} named no job: {answer.strip()}")
        return ids[-1]

    def jobs(self) -> list[Job]:
        """List the run's jobs; Slurm also remembers for a while those that have ended."""
        command, roles = KINDS[self.kind].show.split(), {self.name(role): role for role in ROLES}
        if self.kind != "slurm":
            rows = re.findall(r"^\s*(\d+)(.*)", _call(command), re.MULTILINE)
            return [Job(id, role) for id, rest in rows for name, role in roles.items() if name[:_NAME_SHOWN] in rest]
        lines = _call([*command, f"--user={os.getuid()}", f"--name={','.join(roles)}"]).splitlines()
        return [
            Job(id, roles[name], state, math.inf if (s := parse_time(left)) is None else s, reason.removeprefix("None"))
            for id, name, state, left, reason in (line.split("|", 4) for line in lines if line.count("|") >= 4)
        ]

    def live(self, *roles: Role) -> list[Job]:
        return [job for job in self.jobs() if job.role in roles and not job.ended]

    def cancel(self, ids: Collection[str]) -> None:
        if ids:
            _call([KINDS[self.kind].cancel, *ids])

    def clear(self, role: Role) -> set[str]:
        """Cancel all jobs of a role, give them a while to go, and return their ids."""
        cancelled: set[str] = set()
        for pause in (0.5, 0.5, 1, 1, 2, 2, 4, 4, 8, 8, 0):
            left = [job for job in self.jobs() if not job.ended]
            if not left:
                self._marker.unlink(missing_ok=True)
            if not (ids := {job.id for job in left if job.role == role}):
                break
            try:
                self.cancel(ids - cancelled)  # each time, since a driver may just have submitted its successor
                cancelled |= ids
            except RunError:  # a job may have ended meanwhile
                if not pause:
                    raise
            time.sleep(pause)
        return cancelled

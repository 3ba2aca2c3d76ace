"""One run's jobs in a batch scheduler's queue: submit, list and cancel them.

Jobs are found by a name that follows from the run folder's path. So no list of ids can be lost with a killed driver,
or outlive its meaning, and a copy of the folder has no power over the original's jobs.
"""

import hashlib
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

from oodsweep._core.atomic import write_whole
from oodsweep.cluster.batch.commands import KINDS, NoAnswerError, call
from oodsweep.errors import RunError

Role = Literal["driver", "worker"]
ROLES: tuple[Role, ...] = ("driver", "worker")
KEYS_PREFIX = ".keys-"
CONDOR_PREFIX = "#CONDOR "
"""Marks the lines of a script that make up its submit description, since HTCondor has no directives of its own."""

_ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY"}
_ENDED |= {"BOOT_FAIL", "NODE_FAIL", "PREEMPTED"}
_NAME_ENDINGS = {"driver": "main", "worker": "work"}  # Torque lists 16 characters of a name
_NAME_SHOWN = 10  # characters, by SGE's qstat
_CLUSTERS_DIRECTIVE = re.compile(r"^#SBATCH\s(?:.*\s)?(?:--clusters?[=\s]|-M)\s*([\w,.-]+)", re.MULTILINE)
_SUBMIT_PAUSES = (1, 2, 4, 8, 15, 30, 60, 60)
_CLEAR_PAUSES = (0.5, 0.5, 1, 1, 2, 2, 4, 4, 8, 8, 0)


class Job(NamedTuple):
    """A job as the queue lists it. Only Slurm is asked for more than its id.

    Parameters
    ----------
    id : str
    role : {"driver", "worker"}
    state, reason : str
        In Slurm's words.
    seconds_left : float
    cluster : str
        The Slurm cluster that has it, unless that is this machine's own.
    """

    id: str
    role: Role
    state: str = "LISTED"
    seconds_left: float = math.inf
    reason: str = ""
    cluster: str = ""

    @property
    def ended(self) -> bool:
        """Whether it has ended, in whatever way."""
        return self.state in _ENDED

    @property
    def key(self) -> tuple[str, str]:
        """What tells it from all other jobs."""
        return self.cluster, self.id


def parse_time(text: str) -> float | None:
    """Read a `text` in any of Slurm's forms of a duration, as seconds.

    Examples
    --------
    >>> [parse_time(text) for text in ("5", "5:30", "01:00:00", "1-12", "1-00:01", "UNLIMITED")]
    [300, 330, 3600, 129600, 86460, None]
    """
    shape = re.fullmatch(r"(?:(?P<days>\d+)-)?(?P<clock>\d+(?::\d+){0,2})", text.strip())
    if not shape:
        return None
    parts = [int(part) for part in shape["clock"].split(":")]
    units = (3600, 60, 1) if shape["days"] or len(parts) == 3 else (60, 1)
    return int(shape["days"] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


def slurm_job_is_over(job: str) -> bool:
    """Say whether Slurm knows a `job` to have ended, or has forgotten it. If Slurm cannot be asked, it has not."""
    try:
        return set(call(["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}"]).split()) <= _ENDED
    except RunError as error:
        return "Invalid job id" in str(error)


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


@dataclass(frozen=True)
class Queue:
    """The jobs of one run. Every method raises `RunError` if the scheduler does not answer.

    Parameters
    ----------
    kind : str
        One of `KINDS`.
    folder : Path
        The run folder.
    """

    kind: str
    folder: Path

    @classmethod
    def used_by(cls, folder: Path) -> Self | None:
        """Return the queue that the run in `folder` may still have jobs in."""
        queues = (cls(kind, folder) for kind in KINDS)
        return next((queue for queue in queues if queue._marker.exists()), None)

    @property
    def _marker(self) -> Path:
        """A file that exists while there may be jobs, with a line for each other Slurm cluster that may have some."""
        return self.folder / f".{self.kind}-{self.name('worker')[:_NAME_SHOWN]}"

    def _clusters(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self._marker.read_text().split()
        return []

    def _mark(self, clusters: Collection[str]) -> None:
        known = self._clusters()
        with self._marker.open("a") as marker:
            marker.writelines(f"{cluster}\n" for cluster in clusters if cluster not in (*known, "", "all"))

    def name(self, role: Role) -> str:
        """Return the name of the run's jobs in this `role`."""
        digest = hashlib.sha256(bytes(self.folder.resolve() / role)).hexdigest()
        return f"ood{digest[:7]}-{_NAME_ENDINGS[role]}"

    def submit(
        self,
        role: Role,
        script: str,
        log: Path,
        is_known: Callable[[Job], bool],
        wait: Callable[[float], bool | None] = lambda seconds: time.sleep(seconds),
    ) -> Job:
        """Submit a script once, however often the scheduler fails to answer.

        Parameters
        ----------
        role : {"driver", "worker"}
        script : str
        log : Path
            Where its output goes.
        is_known : callable
            Says whether a job was there before. Any other is this one, queued by a call that timed out.
        wait : callable
            Waits some seconds between tries, and answers True to give up.
        """
        try:
            return self._submit_once(role, script, log)
        except NoAnswerError as error:
            last_error = error
        for pause in _SUBMIT_PAUSES:
            if wait(pause):
                break
            try:
                queued = [job for job in self.live(role) if not is_known(job)]
                return queued[0] if queued else self._submit_once(role, script, log)
            except NoAnswerError as error:
                last_error = error
        raise last_error

    def _submit_once(self, role: Role, script: str, log: Path) -> Job:
        command = KINDS[self.kind].submit.split()
        if self.kind == "slurm":
            special = "\\" if "\\" in str(log) else "%"  # a backslash turns off Slurm's % patterns
            output = str(log).replace(special, 2 * special)
            command += [f"--job-name={self.name(role)}", f"--output={output}", "--open-mode=append"]
        if shutil.which(command[0]):
            self._mark(",".join(_CLUSTERS_DIRECTIVE.findall(script)).split(","))
        if self.kind == "htcondor":
            script = _condor_description(script, log.with_suffix(".sh"))
        answer = call(command, script=script, cwd=log.parent)
        named = re.findall(r"^\D*(\d+)(?:;(\S+))?", answer, re.MULTILINE)
        if not named:
            raise RunError(f"{command[0]} named no job: {answer.strip()}")
        job_id, cluster = named[-1]
        self._mark([cluster])
        return Job(job_id, role, "SUBMITTED", cluster=cluster)

    def jobs(self) -> list[Job]:
        """List the run's jobs; Slurm also remembers for a while those that have ended."""
        if self.kind == "slurm":
            return [job for cluster in self._clusters() or [""] for job in self._slurm_jobs(cluster)]
        rows = re.findall(r"^\s*(\d+)(.*)", call(KINDS[self.kind].show.split()), re.MULTILINE)
        return [Job(job_id, role) for job_id, rest in rows for role in ROLES if self.name(role)[:_NAME_SHOWN] in rest]

    def _slurm_jobs(self, cluster: str) -> list[Job]:
        roles = {self.name(role): role for role in ROLES}
        filters = [f"--user={os.getuid()}", f"--name={','.join(roles)}", *_on(cluster)]
        jobs = []
        for line in call([*KINDS["slurm"].show.split(), *filters]).splitlines():
            if line.count("|") < 4:  # such as "CLUSTER: name"
                continue
            job_id, name, state, time_left, reason = line.split("|", 4)
            seconds = parse_time(time_left)
            seconds_left = math.inf if seconds is None else seconds
            jobs.append(Job(job_id, roles[name], state, seconds_left, reason.removeprefix("None"), cluster))
        return jobs

    def live(self, *roles: Role) -> list[Job]:
        """List the jobs in these `roles` that have not ended."""
        return [job for job in self.jobs() if job.role in roles and not job.ended]

    def cancel(self, jobs: Collection[Job]) -> None:
        """Ask the scheduler to end these `jobs`."""
        for cluster in {job.cluster for job in jobs}:
            call([KINDS[self.kind].cancel, *_on(cluster), *(job.id for job in jobs if job.cluster == cluster)])

    def clear(self, role: Role) -> set[str]:
        """Cancel all jobs of a `role`, give them a while to go, and return their ids."""
        cancelled: dict[tuple[str, str], Job] = {}
        for pause in _CLEAR_PAUSES:
            left = self.live(*ROLES)
            if not left:
                self._marker.unlink(missing_ok=True)
            if not any(job.role == role for job in left):
                break
            # Each time, since a driver may just have submitted its successor.
            new = {job.key: job for job in left if job.role == role and job.key not in cancelled}
            try:
                self.cancel(new.values())
                cancelled |= new
            except RunError:  # a job may have ended meanwhile
                if not pause:
                    raise
            time.sleep(pause)
        return {job.id for job in cancelled.values()}


def _condor_description(script: str, file: Path) -> str:
    """Save a script as a file, and return the description that submits it from that file's folder."""
    write_whole(file, script)
    file.chmod(0o700)
    lines = [line.removeprefix(CONDOR_PREFIX) for line in script.splitlines() if line.startswith(CONDOR_PREFIX)]
    return "\n".join([*lines, f"executable = {file.name}", "queue\n"])

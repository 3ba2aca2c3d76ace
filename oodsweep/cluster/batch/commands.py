"""Call a batch scheduler's commands."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from oodsweep.errors import RunError


class Commands(NamedTuple):
    """A scheduler's command lines, to `submit` a script, to `show` the queue and to `cancel` jobs."""

    submit: str
    show: str
    cancel: str


KINDS = {
    "slurm": Commands("sbatch --parsable", "squeue --noheader --all --states=all --format=%i|%j|%T|%L|%r", "scancel"),
    "pbs": Commands("qsub", "qstat", "qdel"),
    "sge": Commands("qsub -terse", "qstat", "qdel"),
    "lsf": Commands("bsub", "bjobs -w", "bkill"),
    "htcondor": Commands("condor_submit -terse", "condor_q -af:j JobBatchName", "condor_rm"),
}

# A job's own resources would leak into the jobs that it submits, SBATCH_* would outrank the script that `plan` has
# shown, and a user's filters would hide our jobs.
_NOT_INHERITED = (
    *("SLURM_MEM_PER_", "SLURM_CPU_BIND", "SLURM_CPUS_PER_", "SLURM_TRES_PER_"),
    *("SBATCH_", "SQUEUE_", "SCANCEL_"),
)
_ANSWER_SECONDS = 120
_PASSING = re.compile(
    "timed out|time-?out|unable to contact|cannot connect|failed to connect|connection (refused|reset)|not responding"
    "|temporar|try again|zero bytes were transmitted",
    re.IGNORECASE,
)


class NoAnswerError(RunError):
    """The scheduler is busy or out of reach. It may have carried the command out all the same."""


def call(command: list[str], *, script: str = "", cwd: Path | None = None) -> str:
    """Run a `command` in `cwd`, with a `script` as its input; return what it prints, or raise `RunError`."""
    program = command[0]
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
        raise RunError(f"there is no {program} here; use a login node of the cluster, or run with --local") from None
    except subprocess.TimeoutExpired:
        raise NoAnswerError(f"{program} gave no answer in {_ANSWER_SECONDS} s") from None
    if done.returncode:
        complaint = (done.stderr or done.stdout).strip()
        kind = NoAnswerError if _PASSING.search(complaint) else RunError
        raise kind(f"{program} failed:\n{complaint}")
    return done.stdout

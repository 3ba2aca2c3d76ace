"""Job scripts, in each scheduler's dialect. dask-jobqueue writes them, but quotes nothing."""

import re
from pathlib import Path
from shlex import quote
from typing import Any
from unittest import mock

from dask.utils import parse_bytes

from oodsweep.cluster.batch.options import BatchOptions, whole_minutes
from oodsweep.cluster.batch.queue import DRIVER_LOG, Queue, Role, log_file

with mock.patch("signal.signal"):  # its import would make Ctrl-C exit with 0, and fail outside the main thread
    import dask_jobqueue

_CLUSTERS: dict[str, Any] = {
    "slurm": dask_jobqueue.SLURMCluster,
    "pbs": dask_jobqueue.PBSCluster,
    "sge": dask_jobqueue.SGECluster,
    "lsf": dask_jobqueue.LSFCluster,
    "htcondor": dask_jobqueue.HTCondorCluster,
}


def worker_script(site: BatchOptions, folder: Path, name: str, address: str, config: Path) -> str:
    """Write the script of a job whose workers are called `name-0`, `name-1` and so on."""
    arguments = ["--preload", "oodsweep.cluster.private", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    # A task may have all the memory, which the runner shares out; this overrides dask-jobqueue's equal shares.
    arguments += ["--memory-limit", str(parse_bytes(site.memory))]
    if address.startswith("tls://127.0.0.1:") and not site.interface:  # else a worker listens on every interface
        arguments += ["--host", "127.0.0.1"]
    return _script(
        site,
        folder,
        "worker",
        name,
        site.walltime,
        [f"export DASK_CONFIG={quote(str(config))}"],
        scheduler=quote(address),
        worker_command="distributed.cli.dask_worker",
        worker_extra_args=arguments,
        interface=site.interface and quote(site.interface),
        cores=site.cores,
        processes=site.cores,
        memory=site.memory,
    )


def driver_script(site: BatchOptions, folder: Path) -> str:
    """Write the script of a job that runs one round of a submitted study."""
    return _script(
        site,
        folder,
        "driver",
        DRIVER_LOG,
        site.driver_walltime or site.walltime,
        [],
        scheduler=quote(str(folder)),  # the first argument of the command
        worker_command="oodsweep drive",
        cores=1,
        processes=1,
        memory=site.driver_memory,
    )


def _script(
    site: BatchOptions, folder: Path, role: Role, name: str, walltime: str, last: list[str], **options: Any
) -> str:
    job_name = Queue(site.kind, folder).name(role)
    first = [f"exec >>{quote(str(log_file(folder, name)))} 2>&1", "set -e", f"cd {quote(str(Path.cwd()))}"]
    job = _CLUSTERS[site.kind].job_cls(
        name=name,
        job_name=job_name,
        job_script_prologue=[*first, *site.setup, *last],
        python=f"exec {quote(site.python)} -P",  # -P: a user's random.py must not shadow Python's
        **_dialect(site, job_name, whole_minutes(walltime)),
        **options,
    )
    if site.kind == "htcondor":  # to which $(...) is a macro
        return re.sub(r"(?m)^Arguments = .*", lambda line: line[0].replace("$(", "$(DOLLAR)("), job.job_script())
    return job.job_script()


def _dialect(site: BatchOptions, job_name: str, minutes: int) -> dict[str, Any]:
    clock = f"{minutes // 60:02}:{minutes % 60:02}"
    common = {"queue": site.queue, "walltime": f"{clock}:00", "job_extra_directives": list(site.directives)}
    match site.kind:
        case "slurm" | "pbs":
            return common | {"queue": site.queue and quote(site.queue), "account": site.account and quote(site.account)}
        case "sge":
            return common | {"project": site.account}
        case "lsf":
            return common | {"project": site.account, "walltime": clock}
    directives = {"getenv": "True"} | ({"accounting_group": site.account} if site.account else {})
    directives |= {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in site.directives)}
    return {"disk": "1GB", "job_extra_directives": directives | {"batch_name": job_name}}

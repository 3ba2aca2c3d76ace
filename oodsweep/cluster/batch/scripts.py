"""Job scripts. They follow from the `[cluster]` table alone, so what `plan` prints is what is asked for."""

import shlex
from pathlib import Path

from dask.utils import parse_bytes

from oodsweep.cluster.batch.directives import Request, header, site_defaults
from oodsweep.cluster.batch.logs import DRIVER_LOG, log_file
from oodsweep.cluster.batch.options import BatchOptions, whole_minutes
from oodsweep.cluster.batch.queue import Queue


def worker_script(options: BatchOptions, folder: Path, name: str, address: str, config: Path) -> str:
    """Write the script of a worker job.

    Parameters
    ----------
    options : BatchOptions
    folder : Path
        The run folder.
    name : str
        That of its log. Its workers are called so too, with `-0`, `-1` and so on if there are several.
    address : str
        The Dask scheduler's.
    config : Path
        The Dask configuration that admits a worker.
    """
    memory = parse_bytes(options.memory)
    arguments = ["distributed.cli.dask_worker", address, "--name", name]
    arguments += ["--nthreads", "1", "--nworkers", str(options.cores), "--nanny", "--death-timeout", "60"]
    arguments += ["--memory-limit", str(memory)]  # a task may have it all; the runner shares it out
    arguments += ["--preload", "oodsweep.cluster.private", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if options.interface:
        arguments += ["--interface", options.interface]
    elif address.startswith("tls://127.0.0.1:"):  # else a worker listens on every interface
        arguments += ["--host", "127.0.0.1"]
    job_name = Queue(options.kind, folder).name("worker")
    request = Request(job_name, options.cores, options.gpus, memory, whole_minutes(options.walltime))
    lines = [f"export DASK_CONFIG={shlex.quote(str(config))}", _python(options, arguments)]
    return _script(options, request, log_file(folder, name), lines)


def driver_script(options: BatchOptions, folder: Path) -> str:
    """Write the script of a job that runs one round of the study that was submitted in `folder`, with `options`."""
    request = Request(
        name=Queue(options.kind, folder).name("driver"),
        cores=1,
        gpus=0,
        memory=parse_bytes(options.driver_memory),
        minutes=whole_minutes(options.driver_walltime or options.walltime),
    )
    lines = [f"export {name}={shlex.quote(value)}" for name, value in site_defaults().items()]  # for its workers
    lines.append(_python(options, ["oodsweep", "drive", str(folder)]))
    return _script(options, request, log_file(folder, DRIVER_LOG), lines)


def _python(options: BatchOptions, arguments: list[str]) -> str:
    # exec, so that signals reach Python; -P, so that a user's random.py does not shadow Python's.
    return shlex.join(["exec", options.python, "-P", "-m", *arguments])


def _script(options: BatchOptions, request: Request, log: Path, last_lines: list[str]) -> str:
    first_lines = [f"exec >>{shlex.quote(str(log))} 2>&1", "set -e", shlex.join(["cd", str(Path.cwd())])]
    return "\n".join(
        ["#!/usr/bin/env bash", *header(options, request), "", *first_lines, *options.setup, *last_lines, ""]
    )

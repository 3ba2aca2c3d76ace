"""The commands that start, plan and inspect runs."""

import json
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodsweep._core.durations import duration
from oodsweep.cli import views
from oodsweep.errors import InputError, last_line, unknown_name
from oodsweep.studies import shipped

if TYPE_CHECKING:
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.results.store.states import CellStates

app = typer.Typer()

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file (TOML), or a shipped study by name.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder.  [default: runs/<study name>]")]
ClusterFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A [cluster] table to use instead of the study's.")
]
NoFuse = Annotated[bool, typer.Option("--no-fuse", help="Submit every cell as a task of its own.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_MOST_LISTED = 8


@app.command()
def init(
    name: Annotated[str, typer.Argument(help="Which of the shipped studies.")] = "demo",
    list_: Annotated[bool, typer.Option("--list", help="Name the shipped studies.")] = False,
) -> None:
    """Write a commented study to NAME.toml."""
    studies = {stem: file.read_text(encoding="utf-8") for stem, file in shipped().items()}
    if list_:
        for stem, text in studies.items():
            print(f"{stem:<14}{text.splitlines()[0].removeprefix('# ')}")
        return
    stem = name.strip().lower().removesuffix(".toml")
    if stem not in studies:
        raise unknown_name("study", name, studies)
    target = Path(f"{stem}.toml")
    if target.exists():
        raise InputError(f"{target} exists already; move it away first")
    target.write_text(studies[stem], encoding="utf-8")
    print(f"Wrote {target}. Next: oodsweep run {target}")


@app.command()
def plan(study: StudyPath, out: Out = None, cluster: ClusterFile = None, as_json: AsJson = False) -> None:
    """Say what a run would compute, why, and at what cost."""
    from rich.filesize import decimal

    from oodsweep import api

    found = api.plan(study, out, cluster=cluster)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    for line in found["read"]:
        print(line)
    print(f"{found['cells']:,} cells, {found['excluded']:,} excluded, {found['to_compute']:,} to compute")
    for reason, count in found["why"].items():
        print(f"{count:>12,}  {reason}")
    if found["tasks"]:
        print(f"{found['distinct']:,} distinct cells in {found['tasks']:,} tasks")
        wall = duration(found["core_seconds"] / found["cores"])
        print(f"About {found['core_seconds']:,.1f} core-seconds ({wall} on {found['cores']} cores, after start-up)")
        print(f"About {decimal(found['peak_bytes'])} for the worker with the largest task")
    for misfit in found["cannot_fit"]:
        print(f"Cannot run: {misfit}")
    if found["job_script"]:
        print(f"\nEach worker job runs:\n\n{found['job_script']}")


@app.command()
def run(
    study: StudyPath,
    out: Out = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Use N cores of this machine.")] = None,
    local: Annotated[bool, typer.Option("--local", help="Ignore the study's [cluster].")] = False,
    cluster: ClusterFile = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use a running Dask cluster: its address or scheduler file.")
    ] = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Fail a cell that takes longer.")] = None,
    gpus: Annotated[
        int | None, typer.Option(metavar="N", help="Search for neighbours on N GPUs of each machine or job.")
    ] = None,
    no_fuse: NoFuse = False,
    plot: Annotated[bool, typer.Option("--plot", help="Then print a table and draw DIR/plot.png.")] = False,
) -> None:
    """Compute the cells that the memo lacks, and write the dataset."""
    from oodsweep.api import open_run
    from oodsweep.sweep.driver import run_study

    started = time.monotonic()
    choice = {"client": scheduler, "workers": workers, "local": local, "timeout": timeout, "gpus": gpus}
    loaded, folder, site = open_run(study, out, cluster, **choice)
    states, computed = run_study(loaded, folder, site, fuse=not no_fuse)
    print_outcome(folder, states, computed, time.monotonic() - started)
    if plot:
        print()
        views.show(folder.path)
        views.plot(folder.path)
    else:
        print(f"Next: oodsweep show {folder.path}")


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Count a run's cells by status, with reasons, time left, running cells and batch jobs. Safe during a run."""
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.results.store.status import run_status
    from oodsweep.sweep.jobs import describe_jobs

    found = run_status(folder) | describe_jobs(RunFolder(folder))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    _print_cells(found)
    for job in found["jobs"] or ():
        print(f"Job {job['id']}: {job['role']}, {job['state'].lower()}", *filter(None, [job["reason"]]), sep=", ")
    if found["queue_error"]:
        print(f"The jobs are unknown: {found['queue_error']}")
    if found["driver"]:
        _print_driver(found)
    elif any(job["role"] == "driver" for job in found["jobs"] or ()):
        print("The driver job is waiting, starting or ending.")
    elif (found["pending"] or found["failed"]) and not found["queue_error"]:
        print("No driver is running; run the study again to compute the rest.")
        if found["driver_log"]:
            print(found["driver_log"])


@app.command()
def collect(folder: Folder) -> None:
    """Rebuild the dataset from the memo, with pending cells as NaN."""
    from oodsweep.results.store import publishing
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.results.store.status import run_status

    paths = RunFolder(folder)
    publishing.collect(paths)
    _print_cells(run_status(folder))
    print(f"Dataset: {paths.store}")


@app.command()
def detectors() -> None:
    """List the built-in detectors and their parameters."""
    from oodsweep.detectors.registry import catalogue

    for signature, summary in catalogue():
        print(f"{signature}\n    {summary}")
    print(
        "\nEach also takes normalize=True, which scales rows to unit length first, and per_class=False, which fits all"
        " classes as one. Those from msp on need a classifier's head."
    )


def _print_driver(found: dict[str, Any]) -> None:
    print(f"Running as process {found['driver']['pid']} on {found['driver']['host']}")
    if found["seconds_left"] is not None:
        print(f"{found['cells_per_second']:,.1f} cells a second, {duration(found['seconds_left'])} left")
    running = found["running"]
    for cell in running[:_MOST_LISTED]:
        part = f", part {cell['part']}" if cell["part"] else ""
        print(f"{duration(cell['seconds']):>10} on {cell['worker']}: {cell['cell']}{part}")
    if len(running) > _MOST_LISTED:
        print(f"{'':>10} and {len(running) - _MOST_LISTED:,} more cells that are running")


def _print_cells(found: dict[str, Any]) -> None:
    from oodsweep.results.store.blocks import STATUS_NAMES

    print(f"{found['cells']:,} cells: " + ", ".join(f"{found[name]:,} {name}" for name in STATUS_NAMES))
    for name, reasons in found["reasons"].items():
        causes: Counter[str] = Counter()
        for reason, count in reasons.items():
            causes[last_line(reason)] += count
        for cause, count in causes.most_common(_MOST_LISTED):
            print(f"{count:>10,} {name}: {cause}")
        if len(causes) > _MOST_LISTED:
            print(f"{'':>10} and {len(causes) - _MOST_LISTED:,} more reasons")
    if found["failed"]:
        print("The tracebacks are in logs/driver.log, and in `oodsweep status --json`.")


def print_outcome(folder: "RunFolder", states: "CellStates", computed: int, seconds: float) -> None:
    """Sum up the `states` in a `folder` after a run that `computed` cells in `seconds`; exit with 1 unless complete."""
    from oodsweep.results.store.status import describe

    found = describe(states)
    _print_cells(found)
    print(f"Computed {computed:,} distinct cells in {seconds:.1f} s. Dataset: {folder.store}")
    if found["failed"] or found["pending"]:
        raise typer.Exit(1)

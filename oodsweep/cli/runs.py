"""The commands that start, plan and inspect runs."""

import json
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from oodsweep.errors import InputError, unknown_name

app = typer.Typer()

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="A study file (TOML).")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder.  [default: runs/<study name>]")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_STUDIES = Path(__file__).parent.parent / "studies"
_MOST_REASONS = 8


@app.command()
def init(
    name: Annotated[str, typer.Argument(help="Which of the shipped studies.")] = "demo",
    list_: Annotated[bool, typer.Option("--list", help="Name the shipped studies.")] = False,
) -> None:
    """Write a commented study to NAME.toml."""
    studies = {file.stem: file.read_text(encoding="utf-8") for file in sorted(_STUDIES.glob("*.toml"))}
    if list_:
        for stem, text in studies.items():
            print(f"{stem:<14}{text.splitlines()[0].removeprefix('# ')}")
        return
    if (stem := name.strip().lower().removesuffix(".toml")) not in studies:
        raise unknown_name("study", name, studies)
    if (target := Path(f"{stem}.toml")).exists():
        raise InputError(f"{target} exists already; move it away first")
    target.write_text(studies[stem], encoding="utf-8")
    print(f"Wrote {target}. Next: oodsweep run {target}")


@app.command()
def plan(study: StudyPath, out: Out = None, as_json: AsJson = False) -> None:
    """Say what a run would compute, why, and at what cost."""
    from rich.filesize import decimal

    from oodsweep.cluster.sites import choose_site
    from oodsweep.sweep.driver import plan_study, run_folder
    from oodsweep.sweep.study import load_study

    loaded = load_study(study)
    site = choose_site(loaded.tables.get("cluster", {}))
    found = plan_study(loaded, run_folder(loaded, out), site).summary()
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f"{found['cells']:,} cells, {found['excluded']:,} excluded, {found['to_compute']:,} to compute")
    for reason, count in found["why"].items():
        print(f"{count:>12,}  {reason}")
    if found["tasks"]:
        print(f"{found['distinct']:,} distinct cells in {found['tasks']:,} tasks")
        wall = _duration(found["core_seconds"] / found["cores"])
        print(f"About {found['core_seconds']:,.1f} core-seconds ({wall} on {found['cores']} cores, after start-up)")
        print(f"About {decimal(found['peak_bytes'])} for the worker with the largest task")
    for misfit in found["cannot_fit"]:
        print(f"Cannot run: {misfit}")


@app.command()
def run(
    study: StudyPath,
    out: Out = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Use N cores of this machine.")] = None,
    local: Annotated[bool, typer.Option("--local", help="Ignore the study's [cluster].")] = False,
    no_fuse: Annotated[bool, typer.Option("--no-fuse", help="Submit every cell as a task of its own.")] = False,
) -> None:
    """Compute the cells that the memo lacks, and write the dataset."""
    from oodsweep.cluster.sites import choose_site
    from oodsweep.sweep.driver import run_folder, run_study
    from oodsweep.sweep.study import load_study

    started = time.monotonic()
    loaded = load_study(study)
    folder = run_folder(loaded, out)
    site = choose_site(loaded.tables.get("cluster", {}), workers=workers, local=local)
    ledger, computed = run_study(loaded, folder, site, fuse=not no_fuse)

    from oodsweep.results.status import describe

    found = describe(ledger)
    _print_cells(found)
    print(f"Computed {computed:,} distinct cells in {time.monotonic() - started:.1f} s. Dataset: {folder.store}")
    print(f"Next: oodsweep show {folder.path}")
    _exit_unless_complete(found)


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Count a run's cells by status, with reasons, rate and time left. Safe during a run."""
    from oodsweep.results.status import run_status

    found = run_status(folder)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    _print_cells(found)
    if driver := found["driver"]:
        print(f"Running as process {driver['pid']} on {driver['host']}")
        if found["seconds_left"] is not None:
            print(f"{found['cells_per_second']:,.1f} cells a second, {_duration(found['seconds_left'])} left")
    elif found["pending"] or found["failed"]:
        print("No driver is running; run the study again to compute the rest.")


@app.command()
def collect(folder: Folder) -> None:
    """Rebuild the dataset from the memo, with pending cells as NaN."""
    from oodsweep.results.folder import RunFolder
    from oodsweep.results.status import run_status

    paths = RunFolder(folder)
    paths.refuse_foreign()
    with paths.open_memo() as memo:
        paths.publish(memo)
    _print_cells(run_status(folder))
    print(f"Dataset: {paths.store}")


@app.command()
def detectors() -> None:
    """List the built-in detectors and their parameters."""
    from oodsweep.detectors.registry import catalogue

    for signature, summary in catalogue():
        print(f"{signature}\n    {summary}")
    print("\nEach also takes normalize=True, which scales rows to unit length first.")


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))) if seconds < 1e10 else "centuries"


def _print_cells(found: dict[str, Any]) -> None:
    from oodsweep.results.layout import STATUS_NAMES

    print(f"{found['cells']:,} cells: " + ", ".join(f"{found[name]:,} {name}" for name in STATUS_NAMES))
    for name, reasons in found["reasons"].items():
        for reason, count in list(reasons.items())[:_MOST_REASONS]:
            print(f"{count:>10,} {name}: {reason.strip().splitlines()[-1]}")
        if len(reasons) > _MOST_REASONS:
            print(f"{'':>10} and {len(reasons) - _MOST_REASONS:,} more reasons")
    if found["failed"]:
        print("The tracebacks are in logs/driver.log, and in `oodsweep status --json`.")


def _exit_unless_complete(found: dict[str, Any]) -> None:
    if found["failed"] or found["pending"]:
        raise typer.Exit(1)

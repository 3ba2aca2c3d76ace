"""The commands that hand a run to a batch scheduler, and stop it."""

import time

import typer

from oodsweep.cli.runs import ClusterFile, Folder, NoFuse, Out, StudyPath, print_outcome
from oodsweep.errors import RunError

app = typer.Typer()


@app.command()
def submit(study: StudyPath, out: Out = None, cluster: ClusterFile = None, no_fuse: NoFuse = False) -> None:
    """Run a study with the driver as a batch job, so that you can log out."""
    from oodsweep.api import open_run
    from oodsweep.sweep.submission import submit_study

    loaded, folder, site = open_run(study, out, cluster)
    job = submit_study(loaded, study.parent, folder, site, fuse=not no_fuse)
    if job:
        print(f"Submitted the driver as job {job}. Next: oodsweep status {folder.path}")
    else:
        print(f"Nothing to compute, so no job was submitted. Dataset: {folder.store}")


@app.command()
def cancel(folder: Folder) -> None:
    """Stop a run's driver and its jobs, and no others. Finished cells are kept."""
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.sweep.jobs import cancel_run

    driver, jobs, queue_error = cancel_run(RunFolder(folder))
    if driver:
        print(f"Stopped the driver, process {driver['pid']} on {driver['host']}.")
    if jobs:
        print(f"Cancelled jobs: {', '.join(sorted(jobs, key=int))}.")
    if queue_error:
        raise RunError(f"batch jobs may be left; give this command again when the queue answers. {queue_error}")
    if not driver and not jobs:
        print("Nothing was running.")


@app.command(hidden=True)
def drive(folder: Folder) -> None:
    """Run one round of a submitted study; this is what the driver job calls."""
    from oodsweep.experiments import load_study
    from oodsweep.results.store.folder import RunFolder
    from oodsweep.sweep.submission import run_round

    started = time.monotonic()
    paths = RunFolder(folder)
    outcome = run_round(paths, load_study)
    if isinstance(outcome, str):
        print(f"Near the time limit; job {outcome} carries on.")
    else:
        print_outcome(paths, *outcome, time.monotonic() - started)

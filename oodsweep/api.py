"""The Python interface to runs."""

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oodsweep._core.parsing import table
from oodsweep.cluster.base import Site
from oodsweep.cluster.sites import choose_site
from oodsweep.errors import last_line
from oodsweep.experiments import load_study
from oodsweep.results.store.blocks import Status
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep.driver import plan_study, run_study
from oodsweep.sweep.study import Study, StudyLike, read_toml

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

__all__ = ["open_run", "plan", "run"]


def run(
    study: StudyLike,
    out: str | PathLike[str] | None = None,
    client: "Client | str | None" = None,
    *,
    cluster: StudyLike | None = None,
    workers: int | None = None,
    local: bool = False,
    fuse: bool = True,
    quiet: bool = False,
    timeout: float | None = None,
    gpus: int | None = None,
) -> "xr.Dataset":
    """Compute the cells of a study that the memo lacks, and return the dataset.

    Parameters
    ----------
    study : path or dict
        A TOML file, the name of a shipped study, or a dict of the same shape, in which detectors, generators and the
        experiment may be Python objects.
    out : path, optional
        The run folder. By default it is `runs/<study name>`.
    client : distributed.Client or str, optional
        A running cluster to work on: its client, address or scheduler file.
    cluster : path or dict, optional
        A `[cluster]` table to use instead of the study's.
    workers : int, optional
        Work on so many cores of this machine.
    local : bool
        Work on this machine, whatever the `[cluster]`.
    fuse : bool
        Without it, every cell is a task of its own. The results are the same.
    quiet : bool
        Whether to show no progress.
    timeout : float, optional
        Fail a cell that takes more than so many seconds.
    gpus : int, optional
        How many GPUs of each machine or job to search for neighbours on. The results are the same.

    Returns
    -------
    xarray.Dataset
        A dimension for each axis. Its `status` marks the cells that have failed or are left pending, of which a
        warning tells as well.

    Raises
    ------
    InputError
        If the study, a file or an argument is wrong.
    RunError
        If the cluster or the disk stops the run. Finished cells are kept.
    """
    choice = {"client": client, "workers": workers, "local": local, "timeout": timeout, "gpus": gpus}
    loaded, folder, site = open_run(study, out, cluster, **choice)
    states, _ = run_study(loaded, folder, site, fuse=fuse, quiet=quiet)

    from oodsweep.results.store.reading import open_results

    shortfalls = []
    failed = states.reasons(Status.FAILED)
    if failed:
        shortfalls.append(f"{sum(failed.values()):,} cells failed ({last_line(next(iter(failed)))})")
    pending = states.counts()["pending"]
    if pending:
        shortfalls.append(f"{pending:,} cells are still pending")
    if shortfalls:
        warnings.warn(f"{', and '.join(shortfalls)}; see `oodsweep status {folder.path}`", stacklevel=2)
    return open_results(folder.path)


def plan(
    study: StudyLike, out: str | PathLike[str] | None = None, *, cluster: StudyLike | None = None
) -> dict[str, Any]:
    """Say what `run` would compute, why, at what cost, and with which job script. Nothing is changed.

    Parameters
    ----------
    study, out, cluster
        As for `run`.

    Returns
    -------
    dict
        What `oodsweep plan --json` prints.
    """
    loaded, folder, site = open_run(study, out, cluster)
    return plan_study(loaded, folder, site).summary() | {"job_script": site.job_script(folder.path)}


def open_run(
    source: StudyLike, out: str | PathLike[str] | None, cluster: StudyLike | None = None, **choice: Any
) -> tuple[Study, RunFolder, Site]:
    """Read a study, and find its folder and its site.

    Parameters
    ----------
    source, out, cluster
        As `study`, `out` and `cluster` are for `run`.
    **choice
        The options of `choose_site`.
    """
    study = load_study(source)
    if cluster is None:
        options = study.tables.get("cluster", {})
    else:
        given = read_toml(Path(cluster))[0] if isinstance(cluster, str | PathLike) else cluster
        options = table(given, "the cluster").get("cluster", given)
    folder = RunFolder(Path("runs", study.name) if out is None else Path(out))
    return study, folder, choose_site(options, **choice)

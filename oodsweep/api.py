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
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep.driver import plan_study, run_study
from oodsweep.sweep.study import Study, StudyLike, read_toml

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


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
) -> "xr.Dataset":
    """Compute the cells of a study that the memo in `out` lacks, and return the dataset.

    `study` is the path of a TOML file, or a dict of the same shape in which detectors, generators and the experiment
    may be Python objects. `out` defaults to `runs/<study name>`. The work goes to `client` (or the address or
    scheduler file of a running cluster) if one is given, else to `cluster` (a `[cluster]` table, as a file or a dict),
    else to the study's `[cluster]`; `local` or a number of `workers` keeps it on this machine. Cells that fail are
    marked so in the dataset's `status`, with a warning.
    """
    loaded, folder, site = open_run(study, out, cluster, client=client, workers=workers, local=local)
    states, _ = run_study(loaded, folder, site, fuse=fuse, quiet=quiet)

    from oodsweep.results.store.blocks import Status
    from oodsweep.results.store.reading import open_results

    if failed := states.reasons(Status.FAILED):
        cause = last_line(next(iter(failed)))
        warnings.warn(
            f"{sum(failed.values()):,} cells failed ({cause}); see `oodsweep status {folder.path}`", stacklevel=2
        )
    return open_results(folder.path)


def plan(
    study: StudyLike, out: str | PathLike[str] | None = None, *, cluster: StudyLike | None = None
) -> dict[str, Any]:
    """Say what `run` would compute, why, at what cost, and with which job script."""
    loaded, folder, site = open_run(study, out, cluster)
    return plan_study(loaded, folder, site).summary() | {"job_script": site.job_script(folder.path)}


def open_run(
    source: StudyLike, out: str | PathLike[str] | None, cluster: StudyLike | None = None, **choice: Any
) -> tuple[Study, RunFolder, Site]:
    """Read a study, and find its folder and its site. `cluster`, a file or a dict, replaces the study's table."""
    study = load_study(source)
    if cluster is None:
        options = study.tables.get("cluster", {})
    else:
        given = read_toml(Path(cluster))[0] if isinstance(cluster, str | PathLike) else cluster
        options = table(given, "the cluster").get("cluster", given)
    return study, RunFolder(Path("runs", study.name) if out is None else Path(out)), choose_site(options, **choice)

"""The Python interface to runs."""

import warnings
from os import PathLike
from typing import TYPE_CHECKING, Any

from oodsweep.cluster.sites import choose_site
from oodsweep.sweep.driver import plan_study, run_folder, run_study
from oodsweep.sweep.study import StudyLike, load_study

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


def run(
    study: StudyLike,
    out: str | PathLike[str] | None = None,
    client: "Client | None" = None,
    *,
    workers: int | None = None,
    local: bool = False,
    fuse: bool = True,
    quiet: bool = False,
) -> "xr.Dataset":
    """Compute the cells of a study that the memo in `out` lacks, and return the dataset.

    `study` is the path of a TOML file, or a dict of the same shape in which detectors, generators and the experiment
    may be Python objects. `out` defaults to `runs/<study name>`. The work goes to `client` if one is given, else to
    the study's `[cluster]`; `local` or a number of `workers` keeps it on this machine. Cells that fail are marked so
    in the dataset's `status`, with a warning.
    """
    loaded = load_study(study)
    folder = run_folder(loaded, out)
    site = choose_site(loaded.tables.get("cluster", {}), client=client, workers=workers, local=local)
    ledger, _ = run_study(loaded, folder, site, fuse=fuse, quiet=quiet)

    from oodsweep.results.layout import Status
    from oodsweep.results.reading import open_results

    if failed := ledger.reasons(Status.FAILED):
        cause = next(iter(failed)).strip().splitlines()[-1]
        warnings.warn(
            f"{sum(failed.values()):,} cells failed ({cause}); see `oodsweep status {folder.path}`", stacklevel=2
        )
    return open_results(folder.path)


def plan(study: StudyLike, out: str | PathLike[str] | None = None) -> dict[str, Any]:
    """Say what `run` would compute, why, and at what cost."""
    loaded = load_study(study)
    return plan_study(loaded, run_folder(loaded, out), choose_site(loaded.tables.get("cluster", {}))).summary()

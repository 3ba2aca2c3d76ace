"""The last step of a summary: means with their errors, over seeds or else over test rows."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Literal

import numpy as np
import xarray as xr

from oodsweep.results._slices.terms import BASELINE, SOURCE, VALUE

Error = Literal["sd", "se", "ci95"]
ERROR_NAMES: dict[Error, str] = {"sd": "sd", "se": "se", "ci95": "95% interval"}
NO_REPLICATES = "A value without an error is the same for every seed."


@dataclass
class Estimate:
    """Means, their errors and the number of values in each; `spread` and `remarks` say what they are."""

    mean: xr.DataArray
    error: xr.DataArray
    count: xr.DataArray
    spread: str = ""
    remarks: list[str] = field(default_factory=list)


def without_error(values: xr.DataArray, *remarks: str) -> Estimate:
    """Take single values as they are."""
    return Estimate(values, xr.full_like(values, np.nan), values.notnull().astype(int), remarks=list(remarks))


def over_seeds(values: xr.DataArray, kind: Error, *, may_draw_nothing: bool) -> Estimate:
    """Average the seeds that are present. If they `may_draw_nothing`, those that all agree count as no replicates."""
    seeds = values.sizes["seed"]
    count = values.count("seed")
    with np.errstate(invalid="ignore", over="ignore"):  # log10_iou is -inf for disjoint boxes
        mean = values.sum("seed") / count.where(count > 0)
        # hypot, because the square of an iou of 1e-200 is 0
        root_of_squares = (values - mean).fillna(0).reduce(np.hypot.reduce, "seed")
        freedom = (count - 1).where((count > 1) & np.isfinite(mean))
    agree = same_for_all_seeds(values) & freedom.notnull()
    deviation = (root_of_squares / freedom**0.5).where(~agree, np.nan if may_draw_nothing else 0)
    error = deviation * error_factors(kind, seeds)[count.values]
    remarks = [NO_REPLICATES] if may_draw_nothing and agree.any() else []
    return Estimate(mean, error, count, f"mean ± {ERROR_NAMES[kind]} over {seeds} seeds", remarks)


def same_for_all_seeds(values: xr.DataArray) -> xr.DataArray:
    """Tell where the seed makes no difference at all."""
    first = values.isel(seed=0, drop=True)
    return ((values == first) | (values.isnull() & first.isnull())).all("seed")


def error_factors(kind: Error, seeds: int) -> np.ndarray:
    """Return what turns a deviation into this kind of error, for each count from 0 to `seeds`."""
    counts = np.arange(seeds + 1).clip(min=2)
    if kind == "sd":
        return np.ones(len(counts))
    if kind == "se":
        return counts**-0.5

    from scipy.special import stdtrit

    return stdtrit(counts - 1, 0.975) * counts**-0.5


def over_rows(
    means: xr.DataArray, kind: Error, terms: xr.Dataset, averaged: list[str], as_read: xr.DataArray, ds: xr.Dataset
) -> Estimate:
    """Give DeLong's error to the `means` over some axes of `terms`, which were made from AUROCs `as_read` from `ds`."""
    if BASELINE not in terms and not averaged and "overall_auroc_se" in ds:
        stored = ds["overall_auroc_se"].variable.set_dims(as_read.sizes).values.ravel()
        error = terms[VALUE].copy(data=stored[terms[SOURCE].values]).where(means.notnull())
    else:
        from oodsweep.results._slices.row_errors import NoScoresError, RowErrors  # imports the slow SQLAlchemy

        folder = Path(ds.encoding["source"]).parent if "source" in ds.encoding else None
        try:
            error = RowErrors(as_read, folder).of_means(terms, averaged)
        except NoScoresError:
            return without_error(means, "There are no errors, since these cells' row scores are not in a run folder.")

    estimate = without_error(means)
    estimate.error = error * NormalDist().inv_cdf(0.975) if kind == "ci95" else error
    estimate.spread = f"± {ERROR_NAMES['ci95' if kind == 'ci95' else 'se']} over test rows (DeLong)"
    if BASELINE in terms:
        estimate.remarks.append("Differences are paired by test row.")
    if (error.isnull() & means.notnull()).any():
        estimate.remarks.append("An entry has no error if its cells differ in their test rows, or have only one.")
    return estimate

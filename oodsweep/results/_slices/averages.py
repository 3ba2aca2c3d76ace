"""Means of terms, and their errors over seeds."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from oodsweep.results._slices.comparisons import each_once
from oodsweep.results._slices.terms import CHOICE, GAP, VALUE, Gap, choices

Error = Literal["sd", "se", "ci95"]
ERROR_NAMES: dict[Error, str] = {"sd": "sd", "se": "se", "ci95": "95% interval"}


def counted(terms: xr.Dataset, axes: Sequence[str]) -> xr.DataArray:
    """Tell which terms belong in a mean over `axes`.

    A class or a cell that is not there does not, nor a point that the study excludes for every detector.
    """
    gaps = terms[GAP]
    excluded = gaps == Gap.EXCLUDED
    if "detector" in gaps.dims and "detector" not in axes:
        excluded = excluded.all("detector")
    return ~(gaps.isin([Gap.ABSENT, Gap.UNTESTED, Gap.OFF_THE_GRID]) | excluded)


def average(terms: xr.Dataset, axes: Sequence[str]) -> xr.Dataset:
    """Average within each seed. A mean that lacks a term would not compare with the others, so it has no value."""
    if not axes:
        return terms
    wanted = counted(terms, axes)
    count = wanted.sum(axes)
    with np.errstate(invalid="ignore", over="ignore"):
        means = terms[VALUE].where(wanted, 0).sum(axes, skipna=False) / count.where(count > 0)
    gaps = terms[GAP].where(wanted, np.int8(Gap.NONE)).max(axes).where(count > 0, terms[GAP].min(axes))
    gaps = gaps.where((gaps != Gap.NONE) | means.notnull(), np.int8(Gap.UNDEFINED))
    averaged = xr.Dataset({VALUE: means, GAP: gaps})
    for axis, chosen in choices(terms).items():
        averaged[CHOICE + axis] = xr.apply_ufunc(
            each_once, chosen.where(wanted, ""), input_core_dims=[axes], vectorize=True, output_dtypes=[object]
        )
    return averaged


class Estimate(NamedTuple):
    """Means, their errors, and the number of values in each."""

    mean: xr.DataArray
    error: xr.DataArray
    seeds: xr.DataArray


def over_seeds(values: xr.DataArray, kind: Error) -> Estimate:
    """Return the mean of the seeds that are present, and their deviation, its error or half its 95% interval."""
    count = values.count("seed")
    with np.errstate(invalid="ignore", over="ignore"):  # log10_iou is -inf for disjoint boxes
        mean = values.sum("seed") / count.where(count > 0)
        # hypot, because the square of an iou of 1e-200 is 0
        root_of_squares = (values - mean).fillna(0).reduce(np.hypot.reduce, "seed")
        deviation = root_of_squares / (count - 1).where((count > 1) & np.isfinite(mean)) ** 0.5
    return Estimate(mean, deviation * error_factors(kind, values.sizes["seed"])[count.values], count)


def error_factors(kind: Error, seeds: int) -> np.ndarray:
    """Return what turns a deviation into this kind of error, for each count from 0 to `seeds`."""
    counts = np.arange(seeds + 1).clip(min=2)
    if kind == "sd":
        return np.ones(len(counts))
    if kind == "se":
        return counts**-0.5

    from scipy.special import stdtrit

    return stdtrit(counts - 1, 0.975) * counts**-0.5


def same_for_all_seeds(values: xr.DataArray) -> xr.DataArray:
    """Tell where the seed makes no difference at all."""
    first = values.isel(seed=0, drop=True)
    return ((values == first) | (values.isnull() & first.isnull())).all("seed")

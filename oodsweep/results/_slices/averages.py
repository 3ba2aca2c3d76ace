"""Means over the axes that a user asks to have averaged."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from oodsweep.results._slices.comparisons import each_once
from oodsweep.results._slices.terms import CHOICE, GAP, VALUE, Gap, choices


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

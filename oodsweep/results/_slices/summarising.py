"""Compute the summaries of a request: read, untie, tune, rank, subtract, average, and then take the error."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._slices import comparisons
from oodsweep.results._slices.averages import ERROR_NAMES, Estimate, average, over_seeds, same_for_all_seeds
from oodsweep.results._slices.conditions import conditions
from oodsweep.results._slices.labels import label, labels, spell
from oodsweep.results._slices.metrics import is_features_run, long_name
from oodsweep.results._slices.pinning import pin
from oodsweep.results._slices.request import Request
from oodsweep.results._slices.selection import distinct
from oodsweep.results._slices.summary import Summary
from oodsweep.results._slices.terms import GAP, SOURCE, VALIDATION, VALUE, Gap, choices, read_terms, spread, untie


def summarise(request: Request, *shown: str | None, metrics: Sequence[str] = ()) -> list[Summary]:
    """Summarise the request's metrics, or these, over the shown axes and at the same values of all others."""
    pins: dict[str, int] = {}
    axes = [axis for axis in shown if axis]
    return [_Summariser(request, metric, axes, pins).summary() for metric in metrics or request.metrics]


class _Summariser:
    """The steps from one metric to its summary. `pins` holds the positions that earlier metrics chose."""

    def __init__(self, request: Request, metric: str, shown: list[str], pins: dict[str, int]) -> None:
        self.request = request
        self.statistics = request.statistics
        self.metric = metric
        self.shown = shown
        self.pins = pins
        self.averaged = [axis for axis in request.averaged if axis != "seed"]
        self.has_seeds = "seed" not in shown and request.ds[metric].sizes.get("seed", 1) > 1
        self.fixed: dict[str, str] = {}
        self.pinned: dict[str, str] = {}
        self.remarks: list[str] = []

    def summary(self) -> Summary:
        ds, terms = self._read()
        as_read = terms[VALUE]
        if self._by_rows():
            terms[SOURCE] = as_read.copy(data=np.arange(as_read.size).reshape(as_read.shape))
        terms = self._compare(terms)
        means = average(terms, self.averaged)
        if self.has_seeds:
            estimate, spread_text = self._over_seeds(means[VALUE])
        else:
            estimate, spread_text = self._without_seeds(ds, as_read, terms, means[VALUE])
        self._remark_on_means(terms)

        per_entry = means.isel(seed=0, drop=True) if self.has_seeds else means
        gap = means[GAP].max("seed") if self.has_seeds else means[GAP]
        reasons = np.bincount(means[GAP].values.ravel(), minlength=len(Gap))
        lacking = [reason for reason in Gap if reasons[reason] and reason not in (Gap.NONE, Gap.OFF_THE_GRID)]
        return Summary(
            metric=self.metric,
            long_name=long_name(ds[self.metric]),
            mean=estimate.mean.transpose(*self.shown).rename(self.metric),
            error=estimate.error.transpose(*self.shown),
            count=estimate.seeds.transpose(*self.shown),
            gap=gap.where(estimate.mean.isnull(), np.int8(Gap.NONE)).transpose(*self.shown),
            choices={axis: chosen.transpose(*self.shown) for axis, chosen in choices(per_entry).items()},
            seeds=means.sizes["seed"] if self.has_seeds else 1,
            spread=spread_text,
            remarks=self.remarks,
            fixed=self.fixed | _constants(terms, self.fixed) | conditions(ds, as_read),
            pinned=self.pinned,
            missing=Counter({reason.text: int(reasons[reason]) for reason in lacking}),
            is_rank=self.statistics.rank,
            baseline=self.request.baseline,
        )

    def _read(self) -> tuple[xr.Dataset, xr.Dataset]:
        """Pin the axes that no later step needs, and read what is left."""
        request = self.request
        needed = [
            *self.shown,
            *self.averaged,
            *request.tuned,
            *request.baseline,
            *filter(None, request.untied.values()),
        ]
        if self.statistics.rank:
            needed.append("detector")
        if self.has_seeds:
            needed.append("seed")
        dims = [axis for axis in dict.fromkeys(needed) if axis not in request.untied]
        ds = self._pin(request.ds, request.ds[self.metric], dims)
        terms = read_terms(ds, self.metric, dims)
        if request.tuned:
            validation = ds["validation_auroc"].compute()
            if validation.isnull().all() and terms[VALUE].notnull().any():
                raise InputError(
                    "tuning needs validation_auroc; give `validation` and `validation_unknown` in [data.*]"
                )
            terms[VALIDATION] = spread(validation, terms, dims)
        if self.has_seeds and is_features_run(ds) and same_for_all_seeds(terms[VALUE]).all():
            self.has_seeds = False
            self.remarks.append("Every seed gives the same values.")
            ds = ds.isel(seed=0)
            terms = terms.isel(seed=0)
        return ds, terms

    def _pin(self, data: xr.Dataset, values: xr.DataArray, kept: Sequence[str]) -> xr.Dataset:
        earlier = {axis: at for axis, at in self.pins.items() if axis in values.dims and axis not in kept}
        chosen = earlier | pin(values.isel(earlier), kept)
        self.pins |= chosen
        for axis in map(str, values.dims):
            if axis in chosen:
                self.fixed[axis] = label(values[axis].values.item(chosen[axis]))
            if axis in chosen and values.sizes[axis] > 1:
                self.pinned[axis] = self.fixed[axis]
        return data.isel(chosen)

    def _compare(self, terms: xr.Dataset) -> xr.Dataset:
        request = self.request
        for name, replaced in request.untied.items():
            if name in terms.coords:
                terms = untie(terms, distinct(request.ds, name), replaced)
        if request.tuned:
            if terms[GAP].isin([Gap.PENDING, Gap.FAILED]).any():
                self.remarks.append("Some of the values to tune among are pending or failed.")
            terms = comparisons.tune(terms, request.tuned)
            self.remarks.append(f"Each at its best {' and '.join(request.tuned)} by validation_auroc.")
        if self.statistics.rank:
            terms = comparisons.rank(terms, self.metric)
            self.remarks.append(f"Rank 1 is the best of {terms.sizes['detector']} detectors, or of those with a value.")
        for axis, baseline in request.baseline.items():
            if baseline not in labels(terms[axis]):
                raise InputError(f"no cell at {spell(self.fixed)} has {axis}={baseline}")
            base = terms.isel({axis: labels(terms[axis]).index(baseline)})
            tuned = comparisons.spell_choices(choices(base))
            if tuned:
                self.remarks.append(f"The baseline has {tuned}.")
            terms = comparisons.subtract(terms, axis, baseline)
        seed = ["seed"] if self.has_seeds else []
        return self._pin(terms, terms[VALUE], [*self.shown, *self.averaged, *seed])

    def _over_seeds(self, values: xr.DataArray) -> tuple[Estimate, str]:
        estimate = over_seeds(values, self.statistics.error)
        if is_features_run(self.request.ds):
            # There, seeds that draw nothing are one cell, and no replicates.
            estimate = estimate._replace(error=estimate.error.where(~same_for_all_seeds(values)))
        if self.request.baseline:
            self.remarks.append("Differences are paired by seed.")
        return estimate, f"mean ± {ERROR_NAMES[self.statistics.error]} over {values.sizes['seed']} seeds"

    def _by_rows(self) -> bool:
        """Tell whether the error is to come from the test rows."""
        asked = bool(self.request.baseline) or self.statistics.error != "sd"
        possible = self.metric == "overall_auroc" and is_features_run(self.request.ds) and not self.statistics.rank
        return asked and possible and not self.has_seeds

    def _without_seeds(
        self, ds: xr.Dataset, as_read: xr.DataArray, terms: xr.Dataset, values: xr.DataArray
    ) -> tuple[Estimate, str]:
        count = values.notnull().astype(int)
        error = self._row_errors(ds, as_read, terms) if self._by_rows() else None
        if error is None:
            if self.statistics.error != "sd" and not self._by_rows():
                self.remarks.append(f"Without seeds, {self.metric} has no error.")
            return Estimate(values, xr.full_like(values, np.nan), count), ""
        if (error.isnull() & values.notnull()).any():
            self.remarks.append("An entry has no error if its cells differ in their test rows, or have only one.")
        if self.request.baseline:
            self.remarks.append("Differences are paired by test row.")
        if self.statistics.error == "ci95":
            return Estimate(
                values, error * NormalDist().inv_cdf(0.975), count
            ), "± 95% interval over test rows (DeLong)"
        return Estimate(values, error, count), "± se over test rows (DeLong)"

    def _row_errors(self, ds: xr.Dataset, as_read: xr.DataArray, terms: xr.Dataset) -> xr.DataArray | None:
        if not self.request.baseline and not self.averaged and "overall_auroc_se" in ds:
            stored = ds["overall_auroc_se"].variable.set_dims(as_read.sizes).values.ravel()
            return terms[VALUE].copy(data=stored[terms[SOURCE].values]).where(terms[VALUE].notnull())

        from oodsweep.results._slices.row_errors import NoScoresError, RowErrors

        if "source" in ds.encoding:
            with contextlib.suppress(NoScoresError):
                return RowErrors(as_read, Path(ds.encoding["source"]).parent).of_means(terms, self.averaged)
        self.remarks.append("There are no errors, since the row scores of these cells are not in a run folder.")
        return None

    def _remark_on_means(self, terms: xr.Dataset) -> None:
        for axis in self.averaged:
            if axis == "unknown_set" and "unknown_group" in self.request.untied:
                self.remarks.append("A group is the mean over its unknown sets.")
            else:
                values = labels(terms[axis])
                named = ", ".join(values) if len(values) <= 6 and axis != "label" else "all its values"
                self.remarks.append(f"Averaged over {axis} ({named}).")


def _constants(terms: xr.Dataset, fixed: dict[str, str]) -> dict[str, str]:
    """Spell the tied axes that have one value here."""
    scalars = {str(name): label(axis.item()) for name, axis in terms.coords.items() if not axis.dims}
    return {name: value for name, value in scalars.items() if value and name != "seed" and name not in fixed}

"""Compute the summaries of a request: read, untie, tune, rank, subtract, average, and then take the error."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._slices import comparisons, estimates
from oodsweep.results._slices.averages import average
from oodsweep.results._slices.conditions import conditions, formulas
from oodsweep.results._slices.labels import brief_labels, label, labels, spell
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
        """Take every step, in order."""
        ds, terms = self._read()
        as_read = terms[VALUE]
        if self._by_rows():
            terms[SOURCE] = as_read.copy(data=np.arange(as_read.size).reshape(as_read.shape))
        terms = self._compare(terms)
        means = average(terms, self.averaged)
        self._remark_on_means(terms)

        kind = self.statistics.error
        if self.has_seeds:
            estimate = estimates.over_seeds(means[VALUE], kind, may_draw_nothing=is_features_run(ds))
        elif self._by_rows():
            estimate = estimates.over_rows(means[VALUE], kind, terms, self.averaged, as_read, ds)
        else:
            estimate = estimates.without_error(means[VALUE])
            if kind != "sd":
                self.remarks.append(_why_no_error(ds))
        self.fixed |= _constants(terms) | formulas(ds, as_read) | conditions(ds, as_read)
        return self._assemble(estimate, means)

    def _assemble(self, estimate: estimates.Estimate, means: xr.Dataset) -> Summary:
        per_entry = means.isel(seed=0, drop=True) if self.has_seeds else means
        gap = means[GAP].max("seed") if self.has_seeds else means[GAP]
        reasons = np.bincount(means[GAP].values.ravel(), minlength=len(Gap))
        lacking = [reason for reason in Gap if reasons[reason] and reason not in (Gap.NONE, Gap.OFF_THE_GRID)]
        return Summary(
            metric=self.metric,
            long_name=long_name(self.request.ds[self.metric]),
            mean=estimate.mean.transpose(*self.shown).rename(self.metric),
            error=estimate.error.transpose(*self.shown),
            count=estimate.count.transpose(*self.shown),
            gap=gap.where(estimate.mean.isnull(), np.int8(Gap.NONE)).transpose(*self.shown),
            choices={axis: chosen.transpose(*self.shown) for axis, chosen in choices(per_entry).items()},
            seeds=means.sizes["seed"] if self.has_seeds else 1,
            spread=estimate.spread,
            remarks=self.remarks + estimate.remarks,
            fixed=self.fixed,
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
        if self.has_seeds and is_features_run(ds) and _seeds_draw_nothing(terms[VALUE]):
            self.has_seeds = False
            self.remarks.append(estimates.NO_REPLICATES)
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
        """Untie, tune, rank and subtract; then pin the axes that only those steps needed."""
        request = self.request
        for name, replaced in request.untied.items():
            if name in terms.coords:
                terms = untie(terms, distinct(request.ds, name), replaced)
        if request.tuned:
            terms = self._tune(terms)
        if self.statistics.rank:
            terms = comparisons.rank(terms, self.metric)
            self.remarks.append(f"Rank 1 is the best of {terms.sizes['detector']} detectors, or of those with a value.")
        for axis, baseline in request.baseline.items():
            terms = self._subtract(terms, axis, baseline)
        seed = ["seed"] if self.has_seeds else []
        return self._pin(terms, terms[VALUE], [*self.shown, *self.averaged, *seed])

    def _tune(self, terms: xr.Dataset) -> xr.Dataset:
        self.remarks.append(f"Each at its best {' and '.join(self.request.tuned)} by validation_auroc.")
        if terms[GAP].isin([Gap.PENDING, Gap.FAILED]).any():
            self.remarks.append("Some of the values to tune among are pending or failed.")
        return comparisons.tune(terms, self.request.tuned, self.request.in_labels)

    def _subtract(self, terms: xr.Dataset, axis: str, baseline: str) -> xr.Dataset:
        if baseline not in labels(terms[axis]):
            raise InputError(f"no cell at {spell(self.fixed)} has {axis}={baseline}")
        position = labels(terms[axis]).index(baseline)
        tuned = comparisons.spell_choices(choices(terms.isel({axis: position})))
        if tuned:
            self.remarks.append(f"The baseline has {tuned}.")
        if self.has_seeds:
            self.remarks.append("Differences are paired by seed.")
        return comparisons.subtract(terms, axis, position)

    def _by_rows(self) -> bool:
        """Tell whether the error is to come from the test rows."""
        asked = bool(self.request.baseline) or self.statistics.error != "sd"
        possible = self.metric == "overall_auroc" and is_features_run(self.request.ds) and not self.statistics.rank
        return asked and possible and not self.has_seeds

    def _remark_on_means(self, terms: xr.Dataset) -> None:
        for axis in self.averaged:
            if axis == "unknown_set" and "unknown_group" in self.request.untied:
                self.remarks.append("A group is the mean over its unknown sets.")
            else:
                values = brief_labels(terms[axis])
                named = ", ".join(values) if len(values) <= 6 and axis != "label" else "all its values"
                self.remarks.append(f"Averaged over {axis} ({named}).")


def _why_no_error(ds: xr.Dataset) -> str:
    if is_features_run(ds):
        return "Without seeds that draw something, only values of overall_auroc have an error."
    return "An error needs several seeds."


def _seeds_draw_nothing(values: xr.DataArray) -> bool:
    return bool(values.notnull().any() and estimates.same_for_all_seeds(values).all())


def _constants(terms: xr.Dataset) -> dict[str, str]:
    """Spell the axes that have one value here, which tied ones come to have when their sources are pinned."""
    scalars = {str(name): label(axis.item()) for name, axis in terms.coords.items() if not axis.dims}
    return {name: value for name, value in scalars.items() if value and name != "seed"}

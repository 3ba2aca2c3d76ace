"""Which axes a view has to work with, once the user has given some of them roles."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import xarray as xr

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results._slices.labels import find_name, is_numeric, labels
from oodsweep.results._slices.metrics import default_metric, find_metrics, is_features_run, overall
from oodsweep.results._slices.references import in_play
from oodsweep.results._slices.selection import SELECTED, Selection, distinct, find_axis, resolve, select, tied_axes
from oodsweep.results._slices.summary import Names, Statistics, Versus

_MAX_LINES = 12


class Request:
    """A user's metrics, selection, statistics and roles, checked against a dataset and spelt as it spells them.

    Attributes
    ----------
    ds : the selected cells, and those of the baseline
    metrics : the named metrics, or the default one
    axes : the values of each axis that can be shown
    untied : for each tied axis that acts as a dimension, the dimension that it replaces, if any
    averaged, tuned : axes that are not shown, since they are averaged over or tuned
    in_labels : the axes that some label of the run refers to
    baseline : the axis and the value of `versus`, if there is one
    """

    def __init__(
        self,
        ds: xr.Dataset,
        metric: Names | None,
        sel: Selection | None,
        statistics: Statistics,
        roles: Iterable[str | None],
    ) -> None:
        self.statistics = statistics
        self.baseline = _baseline(ds, statistics.versus)
        selection = resolve(ds, sel)
        for axis in selection.keys() & self.baseline:
            selection[axis].append(self.baseline[axis])
        self.ds = select(ds, selection)

        with_roles = [*filter(None, roles), *listed(statistics.mean), *listed(statistics.tune)]
        self.metrics = _metrics(ds, metric, [*with_roles, *selection, *self.baseline])
        self._dims = list(dict.fromkeys(str(dim) for name in self.metrics for dim in ds[name].dims))
        self._tied = [name for name in tied_axes(ds[self.metrics]) if ds[name].dims]
        self.in_labels = [name for name in [*self._dims, *self._tied] if in_play(ds, name).any()]
        taken = [self.find(name) for name in with_roles]
        _check_roles(taken)
        self.averaged = [self.find(name) for name in listed(statistics.mean)]
        self.tuned = [self.find(name) for name in listed(statistics.tune)]
        self._check_statistics()

        taken += [self.find(name) for name in self.baseline]
        # Selected cells that fill no box line up only along the tied axes that selected them.
        scattered = list(selection) if SELECTED in self.ds.coords else []
        self.untied: dict[str, str | None] = {}
        for name in self._tied:
            if name in taken or name in scattered:
                self.untied[name] = self._replaced_by(name, [*taken, *self.untied.values()])
        self.axes = self._showable()

    def find(self, name: str) -> str:
        """Spell an axis of the metrics as the dataset does."""
        return find_name("axis", name, [*self._dims, *self._tied])

    def role(self, name: str | None) -> str | None:
        """Spell an axis that the user may have named."""
        return self.find(name) if name else None

    def varies_along(self, metric: str, axis: str) -> bool:
        """Tell whether a metric has an axis, or is only repeated along it."""
        return axis in self.ds[metric].coords

    def varying_axes(self, *taken: str | None) -> list[str]:
        """List the axes that have several values and no role yet."""
        return [name for name, axis in self.axes.items() if axis.size > 1 and name not in ("seed", *taken)]

    def open_axes(self, *taken: str | None) -> list[str]:
        """List the varying axes that are worth a role, best first: the grid's numbers by length, then the rest."""

        def order(name: str) -> tuple[bool, bool, int]:
            return name in ("calibration", "tpr"), not is_numeric(self.axes[name]), -self.axes[name].size

        return sorted((name for name in self.varying_axes(*taken) if not self._is_idle(name)), key=order)

    def trend_axes(self, x: str | None, lines: str | None, *taken: str | None) -> tuple[str, str | None]:
        """Fill in a trend's x axis and the axis of its lines, which is the detector wherever that can be."""
        free = sorted(self.open_axes(x, lines, *taken), key=lambda name: name == "detector")
        if x is None:
            unused = [name for name in self.axes if name not in (lines, *taken)]
            if not unused:
                raise InputError("no axis is left for x")
            x = free.pop(0) if free else _last_resort(unused)
        if lines is None and "detector" in free:
            return x, "detector"
        few = (name for name in free if self.axes[name].size <= _MAX_LINES)
        return x, lines or next(few, None)

    def _is_idle(self, axis: str) -> bool:
        """Tell whether an axis acts through labels, of which none is selected."""
        has_ties = any(axis in self.ds[name].dims for name in self._tied)
        return axis in self.in_labels and not has_ties and not in_play(self.ds, axis).any()

    def _check_statistics(self) -> None:
        if self.statistics.rank:
            if "detector" not in self._dims:
                raise InputError("ranks are among detectors, and these results have no axis called detector")
            if "detector" in (*self.averaged, *self.tuned):
                raise InputError("the detectors cannot be ranked, and also averaged over or tuned")
        for axis in self.baseline:
            if axis == "seed":
                raise InputError("differences are paired by seed, so the seed cannot be their axis")
            if axis in self.tuned:
                raise InputError(f"the axis {axis} is given two roles")
        if "seed" in self.tuned:
            raise InputError("the seed cannot be tuned: that would pick the luckiest draw")
        if "unknown_group" in self.averaged:
            raise InputError("a group is already a mean over its sets; average over unknown_set")
        if self.tuned and "validation_auroc" not in self.ds:
            raise InputError("tuning goes by validation_auroc, which only a run of the features experiment has")
        for axis in self.tuned:
            if axis not in self.ds["validation_auroc"].coords:
                raise InputError(f"{axis} cannot be tuned, since validation_auroc does not depend on it")

    def _replaced_by(self, name: str, taken: Collection[str | None]) -> str | None:
        """Choose the dimension that a tied axis stands in for, among those that vary and have no role."""
        coordinate = self.ds[name]
        free = [str(dim) for dim in coordinate.dims if dim not in taken]
        if name == "unknown_group" and is_features_run(self.ds):
            self.averaged += free
            return None
        varying = [dim for dim in free if coordinate.sizes[dim] > 1]
        return next((dim for dim in [*stand_ins(coordinate), *varying] if dim in varying), None)

    def _showable(self) -> dict[str, xr.DataArray]:
        hidden = [*self.averaged, *self.tuned, *self.untied.values()]
        axes = {name: self.ds[name] for name in self._dims}
        axes |= {name: distinct(self.ds, name) for name in self.untied}
        for name, baseline in self.baseline.items():
            others = np.array(labels(axes[name])) != baseline
            if others.all():
                raise InputError(f"no selected cell has {name}={baseline}")
            if not others.any():
                raise InputError(f"there is nothing to compare with {name}={baseline}")
            axes[name] = axes[name][others]
        return {name: axis for name, axis in axes.items() if name not in hidden}


def _metrics(ds: xr.Dataset, metric: Names | None, mentioned: Iterable[str]) -> list[str]:
    """Find the metrics. Unless the class is among the mentioned axes, one class would stand for all."""
    names = find_metrics(ds, metric) or [default_metric(ds)]
    if "label" in [find_axis(ds, axis) for axis in mentioned]:
        return names
    return list(dict.fromkeys(overall(ds, name) for name in names))


def _baseline(ds: xr.Dataset, versus: Versus | None) -> dict[str, str]:
    if versus is None:
        return {}
    if isinstance(versus, str):
        axis, equals, value = versus.partition("=")
        versus = {axis: value} if equals else {}
    if not isinstance(versus, Mapping) or len(versus) != 1:
        raise InputError("versus takes one AXIS=VALUE, as in --versus detector=md")
    ((axis, values),) = resolve(ds, versus).items()
    if len(values) > 1:
        raise InputError(f"versus takes one value of {axis}; choose from {', '.join(values)}")
    return {axis: values[0]}


def _check_roles(axes: list[str]) -> None:
    for axis in axes:
        if axes.count(axis) > 1:
            raise InputError(f"the axis {axis} is given two roles")


def _last_resort(unused: list[str]) -> str:
    """Choose x when only the seed varies, or nothing does."""
    return "detector" if "detector" in unused else unused[-1]


def stand_ins(coordinate: xr.DataArray) -> list[str]:
    """List the dimensions that a tied axis can stand in for, since it tells their values apart; the longest first."""

    def tells_apart(dim: str) -> bool:
        ascending = np.sort(coordinate.transpose(..., dim).values)
        return bool((ascending[..., 1:] != ascending[..., :-1]).all())

    return sorted(filter(tells_apart, map(str, coordinate.dims)), key=lambda dim: -coordinate.sizes[dim])

"""What may be done to the terms before they are averaged: tuning, ranking and subtracting a baseline."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._slices.labels import labels, spell
from oodsweep.results._slices.metrics import direction
from oodsweep.results._slices.references import in_play
from oodsweep.results._slices.terms import BASELINE, CHOICE, GAP, SOURCE, VALIDATION, VALUE, Gap, leave_out


def tune(terms: xr.Dataset, axes: Sequence[str], in_labels: Collection[str]) -> xr.Dataset:
    """Keep the values of `axes` whose validation AUROC is best, at each point of the other axes but the seed.

    The choice reads nothing else, so test rows have no say in it. Of equals, the first is kept. An axis that
    acts `in_labels` has no choice to name at a label that does not refer to it.
    """
    merit = _merit(terms[VALIDATION], axes).reset_coords(drop=True)
    positions = merit.fillna(-np.inf).argmax(list(axes))
    assert isinstance(positions, dict)
    best = {axis: positions[axis].variable for axis in axes}
    tunable = merit.notnull().any(axes).variable

    settled = [name for name, coordinate in terms.coords.items() if set(coordinate.dims) & set(axes)]
    chosen = terms.drop_vars([VALIDATION, *settled]).isel(best)
    for axis in axes:
        others = {other: best[other] for other in axes if other != axis}
        along = merit.isel(others)
        used = in_play(terms, axis).isel(others, missing_dims="ignore") | (axis not in in_labels)
        matters = used | (along.max(axis) > along.min(axis)).variable
        names = xr.Variable(axis, np.array(labels(terms[axis]), object))
        choice = names.isel({axis: best[axis]}).where(matters & tunable, "")
        chosen[CHOICE + axis] = choice.set_dims(chosen[VALUE].sizes)
    return leave_out(chosen, ~tunable & (chosen[GAP].variable == Gap.NONE), Gap.WITHOUT_VALIDATION)


def _merit(validation: xr.DataArray, axes: Sequence[str]) -> xr.DataArray:
    """Average over seeds. A candidate that lacks a seed which another has would be judged on other draws."""
    if "seed" not in validation.dims:
        return validation
    present = validation.notnull()
    complete = (present == present.any(axes)).all("seed")
    total = validation.sum("seed", min_count=1)
    return (total / present.sum("seed").clip(min=1)).where(complete)


def rank(terms: xr.Dataset, metric: str) -> xr.Dataset:
    """Replace each value by its rank among the detectors that have one: 1 is best, and equals share their ranks."""
    from scipy.stats import rankdata

    if not direction(metric):
        raise InputError(
            f"detectors cannot be ranked by {metric}, of which neither more nor less is known to be better"
        )
    values = terms[VALUE]
    ranks = rankdata(-direction(metric) * values.values, axis=values.get_axis_num("detector"), nan_policy="omit")
    return terms.assign({VALUE: values.copy(data=ranks)})


def subtract(terms: xr.Dataset, axis: str, position: int) -> xr.Dataset:
    """Subtract the term at one position on an axis from those at the others, all else (the seed too) being equal."""
    base = terms.isel({axis: position}).reset_coords(drop=True)
    others = terms.isel({axis: np.delete(np.arange(terms.sizes[axis]), position)})
    with np.errstate(invalid="ignore"):  # -inf minus -inf
        others[VALUE] = others[VALUE] - base[VALUE]
    gaps = others[GAP].where(others[GAP] >= base[GAP], base[GAP])
    others[GAP] = gaps.where((gaps != Gap.NONE) | others[VALUE].notnull(), np.int8(Gap.UNDEFINED))
    if (others[GAP] == Gap.OFF_THE_GRID).all():
        raise InputError(f"no cell differs from one at {axis}={labels(terms[axis])[position]} in {axis} alone")
    if SOURCE in terms:
        others[BASELINE] = base[SOURCE].variable.set_dims(others[SOURCE].sizes)
    return others


def each_once(chosen: np.ndarray) -> str:
    """Name the values that were chosen for several terms.

    >>> each_once(np.array(["5", "", "1", "5"], object))
    '5/1'
    """
    return "/".join(filter(None, dict.fromkeys(np.ravel(chosen).tolist())))


def spell_choices(choices: Mapping[str, xr.DataArray]) -> str:
    """Spell the values that were chosen for each tuned axis."""
    values = {axis: each_once(chosen.values) for axis, chosen in choices.items()}
    return spell({axis: value for axis, value in values.items() if value})

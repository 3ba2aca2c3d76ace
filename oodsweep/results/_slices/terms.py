"""The terms of a summary: a metric's single values, each with the reason why it may be missing.

They are the variables of one dataset, so that choosing among them moves all together. Their names are no Python
names, and so cannot be those of a user's axes.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._slices.metrics import has_classes
from oodsweep.results._slices.selection import SELECTED, positions_on, selected

VALUE = "(value)"
GAP = "(gap)"
VALIDATION = "(validation)"  # what tuning goes by
CHOICE = "(choice) "  # followed by a tuned axis: the label of its chosen value
SOURCE = "(source)"  # the term's flat position when it was read, which leads back to its cell
BASELINE = "(baseline)"  # the SOURCE of the term that was subtracted


class Gap(IntEnum):
    """Why there is no value. Of several reasons, the last here is given."""

    NONE = 0
    ABSENT = 1
    UNTESTED = 2
    EXCLUDED = 3
    PENDING = 4
    WITHOUT_VALIDATION = 5
    WITH_UNDEFINED_CLASSES = 6
    UNDEFINED = 7
    FAILED = 8
    OFF_THE_GRID = 9
    """No selected cell has this combination of a tied axis and its sources."""

    @property
    def text(self) -> str:
        """The reason in words."""
        return self.name.lower().replace("_", " ")


def read_terms(ds: xr.Dataset, metric: str, axes: Sequence[str]) -> xr.Dataset:
    """Read a metric from a dataset that is pinned but for `axes`, repeating it along those that it lacks."""
    values = ds[metric].compute()
    dims = {*axes, *values.dims}
    terms = xr.Dataset(coords={name: axis for name, axis in ds.coords.items() if set(axis.dims) <= dims})
    terms[VALUE] = spread(values.astype(float), terms, axes)
    terms[GAP] = spread(_gaps(ds, values), terms, axes)
    return leave_out(terms, ~selected(terms), Gap.OFF_THE_GRID).drop_vars(SELECTED, errors="ignore")


def spread(values: xr.DataArray, terms: xr.Dataset, axes: Sequence[str]) -> xr.Variable:
    """Repeat values along the axes that they lack."""
    return values.variable.set_dims({axis: terms.sizes[axis] for axis in axes})


def choices(terms: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the chosen values of each tuned axis."""
    names = [str(name) for name in terms.data_vars]
    return {name.removeprefix(CHOICE): terms[name] for name in names if name.startswith(CHOICE)}


def leave_out(terms: xr.Dataset, where: xr.DataArray | xr.Variable, gap: Gap) -> xr.Dataset:
    """Blank some terms, for a reason."""
    return terms.assign({VALUE: terms[VALUE].where(~where), GAP: terms[GAP].where(~where, np.int8(gap))})


def _gaps(ds: xr.Dataset, values: xr.DataArray) -> xr.DataArray:
    """Say why each value is missing. Text is slow to read, so a full slice reads none."""
    missing = values.isnull()
    if not missing.any():
        return xr.zeros_like(values, np.int8)
    reason = xr.full_like(values, Gap.UNDEFINED, np.int8)
    if has_classes(ds, str(values.name)):
        reason = _overrule(reason, ds["class_status"])
    elif "undefined_classes" in ds:
        reason = reason.where(~(ds["undefined_classes"] > 0), np.int8(Gap.WITH_UNDEFINED_CLASSES))
    return _overrule(reason, ds["status"]).where(missing, np.int8(Gap.NONE))


def _overrule(reason: xr.DataArray, status: xr.DataArray) -> xr.DataArray:
    status = status.compute()
    for gap in (Gap.ABSENT, Gap.UNTESTED, Gap.EXCLUDED, Gap.PENDING, Gap.UNDEFINED, Gap.FAILED):
        reason = reason.where(status != gap.text, np.int8(gap))
    return reason


def untie(terms: xr.Dataset, axis: xr.DataArray, replaced: str | None) -> xr.Dataset:
    """Make a tied axis a dimension, in place of a dimension that it follows from, or else beside them all."""
    name = str(axis.name)
    positions = positions_on(axis, terms[name])
    terms = terms.drop_vars(name)
    if replaced is None:
        terms = terms.expand_dims({name: axis.values})
        elsewhere = positions != xr.Variable(name, np.arange(axis.size))
    else:
        on_grid = terms[GAP].variable != Gap.OFF_THE_GRID
        on_grid = on_grid.any([dim for dim in on_grid.dims if dim not in positions.dims])
        sources = _invert(positions.where(on_grid, -1), replaced, axis)
        terms = terms.isel({replaced: sources.clip(min=0)}).assign_coords({name: axis.values})
        elsewhere = sources < 0
    terms = leave_out(terms, elsewhere, Gap.OFF_THE_GRID)
    reached = (terms[GAP] != Gap.OFF_THE_GRID).any([dim for dim in terms[GAP].dims if dim != name])
    if not reached.any():
        raise InputError(f"none of these cells has a value of {name}")
    return terms.isel({name: reached.values})


def _invert(positions: xr.Variable, replaced: str, axis: xr.DataArray) -> xr.Variable:
    """From the tied axis's position for each of the replaced one's, find the reverse; -1 stands for none."""
    positions = positions.transpose(..., replaced)
    found = np.nonzero(positions.values >= 0)
    sources = np.full((*positions.shape[:-1], axis.size), -1)
    sources[*found[:-1], positions.values[found]] = found[-1]
    if (sources >= 0).sum() < len(found[-1]):
        raise InputError(f"several values of {replaced} give one {axis.name}; show {replaced} too, or average over it")
    return xr.Variable((*positions.dims[:-1], axis.name), sources)

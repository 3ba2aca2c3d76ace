"""Narrow a dataset to the values that a user names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results._slices.labels import find_name, find_values, is_numeric, labels

Selection = Mapping[str, Any]
"""For each axis a value, a list of values, or their text with commas between."""

SELECTED = "(selected)"
"""A boolean coordinate, present if the selected cells fill no box, as when n = 200 and n is tied to two axes."""


def tied_axes(data: xr.Dataset | xr.DataArray) -> list[str]:
    """List the coordinates that follow from the dimensions: tied axes, and `unknown_group`."""
    return [str(name) for name in data.coords if name not in data.dims and name != SELECTED]


def find_axis(data: xr.Dataset | xr.DataArray, name: str) -> str:
    """Return the dimension or the tied axis of that name."""
    return find_name("axis", name, [*map(str, data.dims), *tied_axes(data)])


def selected(data: xr.Dataset | xr.DataArray) -> xr.Variable:
    """Tell which cells of a narrowed dataset were selected."""
    return data[SELECTED].variable if SELECTED in data.coords else xr.Variable((), True)


def distinct(data: xr.Dataset | xr.DataArray, name: str) -> xr.DataArray:
    """Return a tied axis as if it were a dimension: numbers ascend, and names come as they first appear."""
    coordinate, chosen = xr.broadcast(data[name], xr.DataArray(selected(data)))
    values = coordinate.values[chosen.values]
    if is_numeric(coordinate):
        return xr.DataArray(np.unique(values), dims=name, name=name)
    names = [value for value in dict.fromkeys(values.tolist()) if value != ""]
    return xr.DataArray(np.array(names, object), dims=name, name=name)


def positions_on(axis: xr.DataArray, coordinate: xr.DataArray) -> xr.Variable:
    """Find each cell's value of a tied axis among its `distinct` values; -1 stands for none."""
    place = {value: position for position, value in enumerate(labels(axis))}
    positions = [place.get(value, -1) for value in labels(coordinate)]
    return xr.Variable(coordinate.dims, np.reshape(positions, coordinate.shape))


def select(ds: xr.Dataset, sel: Selection | None) -> xr.Dataset:
    """Narrow the dataset without reading it. Every axis stays a dimension.

    >>> ds = xr.Dataset(coords={"detector": ["ed", "md", "irwd(n_proj=9, seed=1)"]})
    >>> labels(select(ds, {"Detector": "IRWD(seed=1,n_proj=9), ed"})["detector"])
    ['irwd(n_proj=9, seed=1)', 'ed']
    """
    narrowed = select_or_none(ds, sel)
    if narrowed is None:
        raise InputError("no cell has all the selected values")
    return narrowed


def select_or_none(ds: xr.Dataset, sel: Selection | None) -> xr.Dataset | None:
    """Narrow the dataset, unless the values of its tied axes rule each other out."""
    positions = {}
    chosen = selected(ds)
    for axis, wanted in resolve(ds, sel).items():
        if axis in ds.dims:
            place = {name: position for position, name in enumerate(labels(ds[axis]))}
            found = [place[name] for name in wanted]
            positions[axis] = sorted(found) if is_numeric(ds[axis]) else found
        else:
            matches = np.isin(labels(ds[axis]), wanted).reshape(ds[axis].shape)
            chosen = chosen & xr.Variable(ds[axis].dims, matches)
    narrowed = ds.assign_coords({SELECTED: chosen}).isel(positions)
    return _shrink(narrowed) if selected(narrowed).any() else None


def resolve(ds: xr.Dataset, sel: Selection | None) -> dict[str, list[str]]:
    """Spell a selection's axes and values as the dataset does."""
    resolved: dict[str, list[str]] = {}
    for name, wanted in (sel or {}).items():
        axis = find_axis(ds, name)
        known = labels(ds[axis] if axis in ds.dims else distinct(ds, axis))
        found = [match for value in listed(wanted) for match in find_values(axis, str(value), known)]
        if not found:
            raise InputError(f"no value of {axis} is selected")
        resolved[axis] = list(dict.fromkeys(resolved.get(axis, []) + found))
    return resolved


def _shrink(ds: xr.Dataset) -> xr.Dataset:
    """Keep the smallest box that holds the selected cells."""
    chosen = selected(ds)
    used = {axis: chosen.any([other for other in chosen.dims if other != axis]).values for axis in chosen.dims}
    box = ds.isel(used)
    return box.drop_vars(SELECTED) if selected(box).all() else box

"""Where an axis is in play through a label, as k is at `knn(k=$k)` and not at `md`."""

from collections.abc import Collection, Hashable

import numpy as np
import xarray as xr

from oodsweep._core.expressions import REFERENCE
from oodsweep.results._slices.labels import is_numeric, labels


def refers_to(coordinate: xr.DataArray, axes: Collection[Hashable]) -> np.ndarray:
    """Tell which values of a coordinate hold a `$name` of one of these axes."""
    if is_numeric(coordinate):
        return np.zeros(coordinate.shape, bool)
    found = [any(name in axes for name in REFERENCE.findall(text)) for text in labels(coordinate)]
    return np.reshape(found, coordinate.shape)


def in_play(data: xr.Dataset, axis: str) -> xr.Variable:
    """Tell where a label refers to an axis, or to one that is tied to it."""
    names = {axis, *(name for name, coordinate in data.coords.items() if axis in coordinate.dims)}
    found = xr.Variable((), False)
    for coordinate in data.coords.values():
        refers = refers_to(coordinate, names)
        if refers.any() and axis not in coordinate.dims:
            found = found | xr.Variable(coordinate.dims, refers)
    return found

"""Choose a value for each axis that a user left open, and say which."""

import shlex
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from oodsweep.results._slices.labels import is_numeric, label
from oodsweep.results._slices.references import refers_to
from oodsweep.results._slices.selection import selected


def pin(values: xr.DataArray, kept: Collection[Hashable]) -> dict[str, int]:
    """Choose a position on every axis not kept: the middle number or the first name, unless that is mostly empty."""
    usual = {str(axis): _usual(values[axis], kept) for axis in values.dims if axis not in kept}
    if not usual or _present(values.isel(usual)).mean() > 0.5:
        return usual
    # argmax takes the first of equals, so put the usual choice first.
    order = {axis: np.argsort(abs(np.arange(values.sizes[axis]) - at), kind="stable") for axis, at in usual.items()}
    filled = _present(values).sum([axis for axis in values.dims if axis in kept]).isel(order)
    best = np.unravel_index(filled.values.argmax(), filled.shape)
    return {axis: int(order[axis][at]) for axis, at in zip(order, best, strict=True)}


def _usual(axis: xr.DataArray, kept: Collection[Hashable]) -> int:
    if is_numeric(axis) and axis.name != "seed":
        return (axis.size - 1) // 2
    # Over k, `knn(k=$k)` has something to show and `md` has not.
    return int(refers_to(axis, kept).argmax())


def _present(values: xr.DataArray) -> xr.DataArray:
    return values.notnull() & selected(values)


def one_cell(ds: xr.Dataset) -> tuple[dict[str, Any], str]:
    """Choose one cell, a finished one if there is any; also say which axes were left open."""
    status = ds["status"]
    candidates = (status == "done") & selected(status)
    if not candidates.any():
        candidates = xr.ones_like(candidates) & selected(status)
    at = pin(candidates.where(candidates), ())
    cell = {axis: status[axis].values.item(position) for axis, position in at.items()}
    return cell, left_to_fix({axis: label(value) for axis, value in cell.items() if status.sizes[axis] > 1})


def left_to_fix(pinned: Mapping[str, str]) -> str:
    """Name the axes that were pinned for the user, in the words that would choose other values.

    >>> left_to_fix({"h": "8", "detector": "knn(k=5)"})
    "Axes left to fix: h, detector. Shown at --sel h=8 --sel 'detector=knn(k=5)'"
    """
    options = " ".join(f"--sel {shlex.quote(f'{axis}={value}')}" for axis, value in pinned.items())
    return f"Axes left to fix: {', '.join(pinned)}. Shown at {options}" if pinned else ""

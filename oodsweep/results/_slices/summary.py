"""Cut one metric down to the axes that a table or a figure shows. Only seeds are ever averaged."""

import shlex
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._slices.selection import find_axis, is_numeric, labels


@dataclass(frozen=True)
class Slice:
    """A metric over the shown axes, and all that a reader must be told about the others."""

    mean: xr.DataArray
    sd: xr.DataArray
    partial: xr.DataArray  # means that lack some of their seeds
    gaps: xr.DataArray  # why a value is missing; "" where none is
    seeds: int
    fixed: dict[str, str]  # every axis held at one value
    pinned: dict[str, str]  # those among them that the user left open
    missing: Counter[str]

    @property
    def missing_note(self) -> str:
        if not self.missing:
            return ""
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.missing.most_common())
        partial = int(self.partial.sum())
        short = f" Means over fewer than {self.seeds} seeds: {partial:,}." if partial else ""
        return f"Missing values: {reasons}.{short}"


def has_classes(ds: xr.Dataset, metric: str) -> bool:
    """Tell a per-class metric from one over a user's axis that happens to be called `label`."""
    return "class_status" in ds and "label" in ds[metric].dims


def long_name(values: xr.DataArray) -> str:
    return str(values.attrs.get("long_name", values.name))


def open_axes(values: xr.DataArray, *taken: str | None) -> list[str]:
    """List the varying axes that have no role yet, best first: the grid's numbers by length, then the rest."""

    def rank(axis: str) -> tuple[bool, bool, int]:
        return axis in ("calibration", "tpr"), not is_numeric(values[axis]), -values.sizes[axis]

    varying = [str(axis) for axis, size in values.sizes.items() if size > 1 and axis not in ("seed", *taken)]
    return sorted(varying, key=rank)


def find_roles(values: xr.DataArray, *names: str | None) -> list[str | None]:
    """Resolve the axes that a user gave roles to; None stays None."""
    axes = [None if name is None else find_axis(values, name) for name in names]
    for axis in axes:
        if axis is not None and axes.count(axis) > 1:
            raise InputError(f"the axis {axis} is given two roles")
    return axes


def trend_axes(values: xr.DataArray, x: str | None, lines: str | None, *taken: str | None) -> tuple[str, str | None]:
    """Fill in a trend's x axis and the axis of its lines, which is the detector wherever that can be."""
    free = sorted(open_axes(values, x, lines, *taken), key=lambda axis: axis == "detector")
    if x is None:
        unused = [str(axis) for axis in values.dims if axis not in (lines, *taken)]
        if not unused:
            raise InputError("no axis is left for x")
        x = free.pop(0) if free else unused[-1]
    few = [axis for axis in free if values.sizes[axis] <= 12]
    return x, lines or ("detector" if "detector" in free else next(iter(few), None))


def take(ds: xr.Dataset, metric: str, *shown: str | None) -> Slice:
    """Read a metric over the shown axes, in that order, averaged over seeds and with every other axis pinned."""
    axes = [axis for axis in shown if axis is not None]
    seeds = ds[metric].sizes.get("seed", 1) if "seed" not in axes else 1
    kept = [*axes, "seed"] if seeds > 1 else axes
    at = pin(ds[metric], [axis for axis in kept if axis in ds[metric].dims])
    fixed = {axis: labels(ds[axis])[position] for axis, position in at.items()}
    pinned = {axis: value for axis, value in fixed.items() if ds.sizes[axis] > 1}

    ds = ds.isel(at, drop=True)
    lacking = {axis: ds[axis].values for axis in axes if axis not in ds[metric].dims}
    values = ds[metric].compute().expand_dims(lacking).transpose(*kept)
    gaps = _gaps(ds, values)
    missing = Counter(gaps.values[gaps.values != ""].tolist())
    if seeds > 1:
        return Slice(*average(values), gaps.isel(seed=0, drop=True), seeds, fixed, pinned, missing)
    sd, partial = xr.full_like(values, np.nan, float), xr.full_like(values, False, bool)
    return Slice(values.astype(float), sd, partial, gaps, seeds, fixed, pinned, missing)


def average(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """Return the mean and the deviation (ddof 1) over the seeds present, and where only some are."""
    count = values.count("seed")
    with np.errstate(invalid="ignore", over="ignore"):  # log10_iou is -inf for disjoint boxes
        mean = values.sum("seed") / count.where(count > 0)
        # hypot, because the square of an iou of 1e-200 is 0
        spread = (values - mean).fillna(0).reduce(np.hypot.reduce, "seed")
        sd = spread / (count - 1).where((count > 1) & np.isfinite(mean)) ** 0.5
    return mean.rename(values.name).assign_attrs(values.attrs), sd, (count > 0) & (count < values.sizes["seed"])


def pin(values: xr.DataArray, kept: Collection[Hashable]) -> dict[str, int]:
    """Choose a position on every axis not kept: the middle number or the first name, unless that is mostly empty."""
    usual = {
        str(axis): (size - 1) // 2 if is_numeric(values[axis]) and axis != "seed" else 0
        for axis, size in values.sizes.items()
        if axis not in kept
    }
    if not usual or values.isel(usual).notnull().mean() > 0.5:
        return usual
    # argmax takes the first of equals, so put the usual choice first.
    order = {axis: np.argsort(abs(np.arange(values.sizes[axis]) - at), kind="stable") for axis, at in usual.items()}
    filled = values.notnull().sum(list(kept)).isel(order)
    best = np.unravel_index(filled.values.argmax(), filled.shape)
    return {axis: int(order[axis][at]) for axis, at in zip(order, best, strict=True)}


def one_cell(ds: xr.Dataset) -> tuple[dict[str, Any], str]:
    """Choose one cell, a finished one if there is any; also say which axes were left open."""
    status = ds["status"]
    at = pin(xr.where(status == "done", 1, np.nan), ())
    cell = {axis: status[axis].values.tolist()[position] for axis, position in at.items()}
    return cell, left_to_fix({axis: labels(status[axis])[at[axis]] for axis in at if status.sizes[axis] > 1})


def spell(values: Mapping[Any, Any]) -> str:
    return ", ".join(f"{axis}={value}" for axis, value in values.items())


def left_to_fix(pinned: dict[str, str]) -> str:
    """Name the axes that were pinned for the user, in the words that would choose other values.

    >>> left_to_fix({"h": "8", "detector": "knn(k=5)"})
    "Axes left to fix: h, detector. Shown at --sel h=8 --sel 'detector=knn(k=5)'"
    """
    options = " ".join(f"--sel {shlex.quote(f'{axis}={value}')}" for axis, value in pinned.items())
    return f"Axes left to fix: {', '.join(pinned)}. Shown at {options}" if pinned else ""


def _gaps(ds: xr.Dataset, values: xr.DataArray) -> xr.DataArray:
    """Say why each value is missing. Text is slow to read, so a full slice reads none."""
    if not values.isnull().any():
        return xr.full_like(values, "", dtype=object)
    reason: Any = "undefined"
    if has_classes(ds, str(values.name)):
        reason = ds["class_status"].astype(object)
        reason = reason.where(reason != "done", "undefined")
    elif "undefined_classes" in ds:
        reason = xr.where(ds["undefined_classes"] > 0, "with undefined classes", "undefined").astype(object)
    status = ds["status"].astype(object)
    return xr.where(values.isnull(), xr.where(status == "done", reason, status), "").transpose(*values.dims)

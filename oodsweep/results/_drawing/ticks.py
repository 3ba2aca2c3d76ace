"""Where the values of an axis stand, and how they are marked."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from oodsweep.errors import InputError
from oodsweep.results._drawing.page import clipped
from oodsweep.results._slices import Request, Summary
from oodsweep.results._slices.labels import brief_labels, labels
from oodsweep.results._slices.metrics import is_features_run

MAX_NAMES = 30


def require_positive(values: xr.DataArray) -> None:
    """Refuse a logarithmic scale that would drop values."""
    if (values <= 0).any() or not np.isfinite(values).any():
        raise InputError(f"a logarithmic scale needs positive values of {values.name}")


def number_ticks(ax: Axes, axis: xr.DataArray, log: bool) -> None:
    """Mark the horizontal scale, at the axis's own values if they are few and well apart."""
    ax.update_datalim([(axis.values.min(), 1), (axis.values.max(), 1)], updatey=False)  # also where values are missing
    if log:
        require_positive(axis)
        ax.set_xscale("log")
    steps = np.log(axis.values) if log else axis.values
    if len(steps) == 1 or (len(steps) <= 8 and np.diff(steps).min() > 0.1 * np.ptp(steps)):
        ax.set_xticks(axis.values, _names(axis))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif log and axis.values.min() >= 1e-3 and axis.values.max() < 1e5:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3) if np.ptp(steps) < np.log(500) else (1,)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def name_ticks(side: Axis, axis: xr.DataArray, limit: int = 40) -> None:
    """Mark evenly spaced places with an axis's values, slanted if they would collide."""
    step = math.ceil(len(axis) / limit)
    names = _names(axis)[::step]
    crowded = side is side.axes.xaxis and len(names) * max(map(len, names)) > 32
    style: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    if len(names) > 12:
        style["fontsize"] = 7.5
    if len(names) > 12 and crowded:
        style |= {"rotation": 90, "va": "center"}
    side.set_ticks(range(0, len(axis), step), names, **style)
    side.grid(False)


def _names(axis: xr.DataArray) -> list[str]:
    return [clipped(name, 28) for name in brief_labels(axis)]


def dodge(index: int, count: int, span: float) -> float:
    """Spread `count` places evenly over a span around zero."""
    return span * ((index + 0.5) / count - 0.5)


def weakest_first(request: Request, summaries: list[Summary], limit: int) -> tuple[list[Summary], str]:
    """If classes are shown, sort them by the first metric and keep at most `limit`; also say so."""
    first = summaries[0]
    if not is_features_run(request.ds) or "label" not in first.mean.dims:
        return summaries, ""
    merit = first.mean.mean([axis for axis in first.mean.dims if axis != "label"]).values
    count = int((~np.isnan(merit)).sum()) or len(merit)
    order = np.argsort(merit * (first.direction or -1), kind="stable")[: min(count, limit)]
    kept = [summary.isel({"label": order}) for summary in summaries]
    # Classes that are called by numbers lie on no scale.
    names = np.array(labels(kept[0].mean["label"]), object)
    kept = [replace(summary, mean=summary.mean.assign_coords(label=names)) for summary in kept]
    which = "weakest" if first.direction else "highest"
    if count > limit:
        return kept, f"The {limit} {which} of {count:,} classes, by their mean {first.metric} here."
    return kept, f"Classes are sorted by their mean {first.metric} here, the {which} first."

"""What the report's scripts are given: each metric's summary over all its axes, with colours and scales."""

import base64
import zlib
from typing import Any

import numpy as np
import xarray as xr

from oodsweep.results._drawing.styles import DASHES, MARKERS, is_ladder, styles
from oodsweep.results._slices import Gap, Request, Statistics, summarise
from oodsweep.results._slices.estimates import ERROR_NAMES, error_factors
from oodsweep.results._slices.labels import brief_labels, is_numeric, is_scale, labels
from oodsweep.results._slices.metrics import has_classes, is_features_run, is_sensitivity, is_share
from oodsweep.results._slices.pinning import pin
from oodsweep.results._slices.request import stand_ins
from oodsweep.results._slices.selection import distinct, positions_on, tied_axes


def payload(whole: xr.Dataset, ds: xr.Dataset, names: list[str]) -> dict[str, Any]:
    """Describe these metrics of `ds`, which is a selection from `whole`. The page opens on the first."""
    seeds = ds.sizes.get("seed", 1)
    averaged = ["seed"] if seeds > 1 and ds[names[0]].ndim > 1 else []  # a lone axis is x, even if it is the seed
    errors = [
        {"name": kind, "text": text, "factors": error_factors(kind, seeds).tolist()}
        for kind, text in ERROR_NAMES.items()
    ]
    return {
        "axes": [_dimension(whole, ds, str(name)) for name in ds.dims],
        "tied": [_tied_axis(ds, name) for name in tied_axes(ds) if ds[name].dims],
        "metrics": [_metric(ds, name, averaged) for name in names],
        "errors": errors,
        "reasons": {gap: gap.text for gap in Gap if gap},
        "offTheGrid": Gap.OFF_THE_GRID,
        "start": _start(ds, names[0], averaged),
    }


def _axis(axis: xr.DataArray) -> dict[str, Any]:
    return {
        "name": axis.name,
        "labels": brief_labels(axis),
        "numbers": axis.values.tolist() if is_scale(axis) else None,
        "ordered": is_numeric(axis),
        "log": is_scale(axis) and is_ladder(axis),
    }


def _dimension(whole: xr.Dataset, ds: xr.Dataset, name: str) -> dict[str, Any]:
    # Classes that are called by numbers lie on no scale.
    axis = ds[name].astype(str) if name == "label" and is_features_run(ds) else ds[name]
    return _axis(axis) | {"styles": _styles(whole[name], axis)}


def _styles(whole: xr.DataArray, axis: xr.DataArray) -> list[dict[str, str]]:
    by_name = styles(whole)
    looks = [by_name[name] for name in labels(axis)]
    return [{"color": look.color, "dash": DASHES[look.linestyle], "symbol": MARKERS[look.marker]} for look in looks]


def _tied_axis(ds: xr.Dataset, name: str) -> dict[str, Any]:
    axis = distinct(ds, name)
    return _axis(axis) | {
        "over": ds[name].dims,
        "positions": positions_on(axis, ds[name]).values.ravel().tolist(),
        "replaces": [] if name == "unknown_group" else stand_ins(ds[name]),
    }


def _metric(ds: xr.Dataset, name: str, averaged: list[str]) -> dict[str, Any]:
    axes = [str(axis) for axis in ds[name].dims if axis not in averaged]
    (summary,) = summarise(Request(ds, name, None, Statistics(), axes), *axes)
    arrays = {"mean": summary.mean, "sd": summary.error, "count": summary.count, "gap": summary.gap}
    return {
        "name": name,
        "title": summary.title(),
        "axes": axes,
        "seeds": summary.seeds,
        "fixed": list(summary.fixed.items()),
        "remarks": summary.remarks,
        "perClass": has_classes(ds, name),
        "share": is_share(name),
        "aimsAtTpr": is_sensitivity(name) and "tpr" in axes,
        "log": summary.spans_decades,
        "packed": {key: _pack(array.values) for key, array in arrays.items()},
    }


def _start(ds: xr.Dataset, metric: str, averaged: list[str]) -> dict[str, Any]:
    """Open on the slice that `plot` would draw."""
    lines: str | None
    if has_classes(ds, metric):
        x = "representation"
        lines = "detector"
        kept = [x, lines, "label"]
    else:
        x, lines = Request(ds, metric, None, Statistics(), ()).trend_axes(None, None, *averaged)
        kept = [x, lines or x]
    return {"x": x, "lines": lines or "", "at": list(pin(ds[metric], [*kept, *averaged]).items())}


def _pack(values: np.ndarray) -> dict[str, Any]:
    """Encode as float32 where that keeps the range, with like bytes together so that they deflate well."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(float))
    width = 4 if ((sizes > 1e-37) & (sizes < 1e38)).all() else 8
    planes = values.astype(f"<f{width}").ravel().view(np.uint8).reshape(-1, width).T
    return {"width": width, "bytes": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}

"""One HTML file that holds the results and the means to chart them, and fetches nothing."""

import base64
import json
import zlib
from collections import Counter
from importlib import resources
from os import PathLike
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from plotly.offline import get_plotlyjs

from oodsweep._core.atomic import replacing
from oodsweep.results._drawing.styles import DASHES, MARKERS, is_ladder, styles
from oodsweep.results._output import destination
from oodsweep.results._slices import Request, Selection, Statistics, select, summarise
from oodsweep.results._slices.labels import is_numeric, labels
from oodsweep.results._slices.metrics import default_metric, has_classes, metrics
from oodsweep.results._slices.pinning import pin
from oodsweep.results.store.blocks import STATUS_NAMES

_MAX_VALUES = 4_000_000


def report(
    ds: xr.Dataset, path: str | PathLike[str], *, title: str = "oodsweep", sel: Selection | None = None
) -> list[str]:
    """Write the report, and return the metrics that were too large to embed."""
    path, _ = destination(path, ("html", "htm"))
    chosen = select(ds, sel)
    first = chosen[default_metric(ds)]
    left_out = [name for name in metrics(ds) if chosen[name].size > max(_MAX_VALUES, first.size)]
    seeds = chosen.sizes.get("seed", 1) if first.ndim > 1 else 1  # a lone axis is x, even if it is the seed
    data = {
        "seeds": seeds,
        "axes": [_axis(ds[axis], chosen[axis]) for axis in ds.dims],
        "metrics": [_metric(chosen, name, seeds) for name in metrics(ds) if name not in left_out],
        "start": _start(chosen, first, seeds),
    }
    counts = Counter(chosen["status"].values.ravel().tolist())
    assets = resources.files(__package__)
    page = jinja2.Template(assets.joinpath("report.html").read_text("utf-8"), autoescape=True).stream(
        title=title,
        experiment=ds.attrs.get("experiment", ""),
        counts={status: counts[status] for status in STATUS_NAMES},
        grid={axis: labels(chosen[axis]) for axis in ds["status"].dims},
        study=json.dumps(json.loads(ds.attrs.get("study", "{}")), indent=2, ensure_ascii=False),
        left_out=left_out,
        data=data,
        plotly=get_plotlyjs(),
        script=assets.joinpath("report.js").read_text("utf-8"),
    )
    with replacing(path) as temporary:
        page.dump(str(temporary), encoding="utf-8")
    return left_out


def _axis(whole: xr.DataArray, axis: xr.DataArray) -> dict[str, Any]:
    looks = styles(whole)
    numeric = is_numeric(axis) and bool(np.isfinite(axis).all())
    return {
        "name": axis.name,
        "labels": labels(axis),
        "numbers": axis.values.tolist() if numeric else None,
        "log": numeric and is_ladder(axis),
        "styles": [
            (look.color, DASHES[look.linestyle], MARKERS[look.marker]) for look in map(looks.__getitem__, labels(axis))
        ],
    }


def _metric(ds: xr.Dataset, name: str, seeds: int) -> dict[str, Any]:
    axes = [str(axis) for axis in ds[name].dims if axis != "seed" or seeds == 1]
    (summary,) = summarise(Request(ds, name, None, Statistics(), axes), *axes)
    arrays = (summary.mean, summary.error, summary.partial) if seeds > 1 else (summary.mean,)
    return {
        "name": name,
        "title": summary.title(),
        "axes": arrays[0].dims,
        "perClass": has_classes(ds, name),
        "log": summary.spans_decades,
        "arrays": [_pack(array.values) for array in arrays],
    }


def _start(ds: xr.Dataset, values: xr.DataArray, seeds: int) -> dict[str, Any]:
    """Open on the slice that `plot` would draw."""
    averaged = ["seed"] if seeds > 1 else []
    if has_classes(ds, str(values.name)):
        x, lines, spread = "representation", "detector", ["label"]
    else:
        (x, chosen), spread = Request(ds, None, None, Statistics(), ()).trend_axes(None, None, *averaged), []
        lines = chosen or ""
    return {"x": x, "lines": lines, "at": pin(values, [axis for axis in (x, lines, *spread, *averaged) if axis])}


def _pack(values: np.ndarray) -> dict[str, Any]:
    """Encode as float32 where that keeps the range, with like bytes together so that they deflate well."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(float))
    width = 4 if ((sizes > 1e-37) & (sizes < 1e38)).all() else 8
    planes = values.astype(f"<f{width}").ravel().view(np.uint8).reshape(-1, width).T
    return {"width": width, "bytes": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}

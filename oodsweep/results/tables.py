"""A slice as a table of text."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._drawing.styles import digits
from oodsweep.results._slices.selection import (
    Selection,
    find_metric,
    find_metrics,
    labels,
    listed,
    metrics,
    select,
    widest_metric,
)
from oodsweep.results._slices.summary import (
    Slice,
    find_roles,
    has_classes,
    left_to_fix,
    long_name,
    open_axes,
    spell,
    take,
)

Columns = list[list[str]]
"""Each is its heading, then its entries."""

_MAX_COLUMNS = 6
_OVERALL = ("overall_auroc", "overall_aupr_in", "overall_aupr_out", "overall_fpr95_in")


def show(
    ds: xr.Dataset,
    metric: str | Sequence[str] = (),
    *,
    rows: str | Sequence[str] = (),
    columns: str | None = None,
    sel: Selection | None = None,
    max_rows: int = 40,
) -> str:
    """Tabulate a metric over `rows` and `columns`, or several metrics side by side, as mean ± sd over seeds.

    Axes that are not named are chosen to fit `max_rows`, and the table says which it pinned or thinned.
    """
    ds = select(ds, sel)
    names = find_metrics(ds, metric)
    first = names[0] if names else find_metric(ds, None)
    if _has_overall(ds, first) and len(names) < 2 and not rows and not columns:
        overall = [f"overall_{first}"] if names else [name for name in _OVERALL if name in ds]
        return _classes(ds, first, overall, max_rows)
    return _table(ds, names, listed(rows), columns, max_rows)


def _has_overall(ds: xr.Dataset, metric: str) -> bool:
    return has_classes(ds, metric) and f"overall_{metric}" in ds


def _table(ds: xr.Dataset, names: list[str], given: Sequence[str], column: str | None, max_rows: int) -> str:
    if column and len(names) > 1:
        raise InputError("several metrics take up the columns; list that axis among the rows")
    values = widest_metric(ds, names)
    column, *named = find_roles(values, column, *given)
    rows = [axis for axis in named if axis]
    free = open_axes(values, column, *rows)
    free.sort(key=lambda axis: axis not in ("detector", "label"))
    limits = {}
    if not rows and free:
        rows = [free.pop(0)]
        limits[rows[0]] = max_rows
    if not column and free and len(names) < 2:
        column = free.pop(0)
        limits[column] = _MAX_COLUMNS
    ds, thinned = _thin(ds, limits)
    if not given:
        rows = _fit(ds, rows, free, max_rows)
    if not names:
        alike = [name for name in metrics(ds) if ds[name].dims == values.dims]
        names = alike[: 1 if column else _MAX_COLUMNS]

    parts = _take_all(ds, names, [*rows, *([column] if column else [])])
    headings = [f"{column}={label}" for label in labels(ds[column])] if column else names
    entries = np.hstack([_entries(part).reshape(math.prod(ds.sizes[axis] for axis in rows), -1) for part in parts])
    body = [[heading, *entry] for heading, entry in zip(headings, entries.T, strict=True)]
    title = long_name(values) if len(names) == 1 else "Metrics"
    return _page(title, parts, _stub(ds, rows) + body, thinned)


def _classes(ds: xr.Dataset, metric: str, overall: list[str], max_rows: int) -> str:
    """The overall figures, and the classes that they hide."""
    ds, thinned = _thin(ds, {"detector": max_rows})
    free = sorted(open_axes(ds[metric], "detector", "label"), key=lambda axis: axis != "representation")
    rows = _fit(ds, ["detector"], free, max_rows)
    classes = take(ds, metric, *rows, "label")
    parts = _take_all(select(ds, classes.pinned), overall, rows)
    figures = [[name, *_entries(part).ravel()] for name, part in zip(overall, parts, strict=True)]

    names = labels(ds["label"])
    means, partial = (array.values.reshape(-1, len(names)) for array in (classes.mean, classes.partial))
    order = np.argsort(-means if metric.startswith(("fpr", "detection_error")) else means, kind="stable")
    ranks = [
        [heading]
        + [
            "" if np.isnan(mean[at]) else f"{names[at]}: {digits(metric, mean[at])}{'*' * int(short[at])}"
            for mean, short, at in zip(means, partial, positions, strict=True)
        ]
        for heading, positions in zip([f"weakest class by {metric}", "second", "third"], order.T, strict=False)
    ]
    stub = _stub(ds, rows)
    ranking = ["", *_lines(stub + ranks), ""]
    return _page("Overall", [classes, *parts], stub + figures, ranking + thinned + _undefined(ds, classes))


def _undefined(ds: xr.Dataset, classes: Slice) -> list[str]:
    status = select(ds, classes.pinned)["class_status"]
    found = (status == "undefined").any([axis for axis in status.dims if axis != "label"])
    names = labels(ds["label"][found.values])
    some = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    return [f"An overall figure needs every class, and a detector is undefined on: {some}."] if names else []


def _thin(ds: xr.Dataset, limits: dict[str, int]) -> tuple[xr.Dataset, list[str]]:
    """Keep evenly spread values of the axes that are too long, and say so."""
    long = {axis: limit for axis, limit in limits.items() if ds.sizes[axis] > limit}
    kept = {axis: np.linspace(0, ds.sizes[axis] - 1, limit).round().astype(int) for axis, limit in long.items()}
    counts = " and ".join(f"{limit} of the {ds.sizes[axis]:,} values of {axis}" for axis, limit in long.items())
    return ds.isel(kept), [f"Showing {counts}; `show --rows AXIS` lists all of one."] if long else []


def _fit(ds: xr.Dataset, rows: list[str], free: list[str], max_rows: int) -> list[str]:
    """Nest the rows under as many of the free axes as there is room for."""
    for axis in free:
        if math.prod(ds.sizes[name] for name in (axis, *rows)) <= max_rows:
            rows = [axis, *rows]
    return rows


def _take_all(ds: xr.Dataset, names: list[str], axes: list[str]) -> list[Slice]:
    """Slice each metric at the same pinned values, repeating it along the axes that it lacks."""
    parts = []
    for name in names:
        parts.append(take(ds, name, *axes))
        ds = select(ds, parts[-1].pinned)
    return parts


def _entries(part: Slice) -> np.ndarray:
    def entry(mean: float, sd: float, partial: bool, gap: str) -> str:
        return gap if np.isnan(mean) else digits(str(part.mean.name), mean, sd) + "*" * int(partial)

    with np.errstate(invalid="ignore"):
        return np.vectorize(entry, [object])(part.mean.values, part.sd.values, part.partial.values, part.gaps.values)


def _stub(ds: xr.Dataset, rows: list[str]) -> Columns:
    return [list(column) for column in zip(rows, *itertools.product(*(labels(ds[axis]) for axis in rows)), strict=True)]


def _lines(columns: Columns) -> list[str]:
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def _page(title: str, parts: list[Slice], columns: Columns, notes: list[str]) -> str:
    seeds = parts[0].seeds
    fixed = {axis: value for part in parts for axis, value in part.fixed.items()}
    lines = [f"{title}: mean ± sd over {seeds} seeds" if seeds > 1 else title]
    lines += [f"at {spell(fixed)}"] if fixed else []
    lines += _lines(columns) + notes
    if any(part.partial.any() for part in parts):
        lines.append(f"* mean over fewer than {seeds} seeds")
    lines.append(left_to_fix({axis: value for part in parts for axis, value in part.pinned.items()}))
    return "\n".join(lines).rstrip()

"""Results as a table: for the terminal, for a paper, or for another program."""

import math
from typing import Literal

import numpy as np
import xarray as xr

from oodsweep._core.parsing import listed
from oodsweep.errors import unknown_name
from oodsweep.results._slices import Names, Request, Selection, Statistics, Summary, Versus, select, summarise
from oodsweep.results._slices.estimates import Error
from oodsweep.results._slices.metrics import default_metric, find_metrics, metrics, overall
from oodsweep.results._tables import formats
from oodsweep.results._tables.layout import lay_out
from oodsweep.results._tables.long_form import long_form
from oodsweep.results._tables.weakest import undefined_classes, weakest_classes

__all__ = ["show"]

_MAX_COLUMNS = 6
_OVERALL = ("overall_auroc", "overall_aupr_in", "overall_aupr_out", "overall_fpr95_in")
_WRITERS = {"text": formats.text, "markdown": formats.markdown, "latex": formats.latex}


def show(
    ds: xr.Dataset,
    metric: Names = (),
    *,
    rows: Names = (),
    columns: str | None = None,
    sel: Selection | None = None,
    error: Error = "sd",
    versus: Versus | None = None,
    mean: Names = (),
    rank: bool = False,
    tune: Names = (),
    format: Literal["text", "markdown", "latex", "csv"] = "text",
    max_rows: int = 40,
) -> str:
    """Tabulate metrics as their mean and error over seeds.

    Axes that have no role are chosen to fit `max_rows`, and the table says which it pinned or thinned.

    Parameters
    ----------
    ds : xarray.Dataset
        A run's results.
    metric : str or list of str, optional
        The variables to show. A per-class metric stands for its overall figure unless `label` has a role.
    rows : str or list of str, optional
        The axes that get a row for each value, the outermost first. A tied axis will do.
    columns : str, optional
        The axis that gets a column for each value and metric.
    sel : dict, optional
        For each axis, the value or values to keep.
    error : {"sd", "se", "ci95"}, default "sd"
        The seeds' standard deviation, the standard error of their mean, or half its 95% interval by Student's t.
    versus : str or dict, optional
        Show differences from one value of an axis, as in `"detector=md"`. They are paired by seed; without seeds,
        those of `overall_auroc` are paired by test row.
    mean : str or list of str, optional
        Axes to average over, within each seed.
    rank : bool, default False
        Replace each value by its rank among the detectors, before any averaging. The best has rank 1.
    tune : str or list of str, optional
        Axes of which each detector gets the value with the best `validation_auroc`.
    format : {"text", "markdown", "latex", "csv"}, default "text"
        LaTeX needs booktabs, and has the best in bold. CSV has the axes, then `metric, mean, error, count`.
    max_rows : int, default 40
        The most rows that a table gets unasked. CSV has every axis in full.

    Returns
    -------
    str
    """
    if format not in (*_WRITERS, "csv"):
        raise unknown_name("format", format, [*_WRITERS, "csv"])
    statistics = Statistics(error, versus, mean, rank, tune)
    request = Request(ds, metric, sel, statistics, [*listed(rows), columns])
    row_axes = [request.find(axis) for axis in listed(rows)]
    column = request.role(columns)
    if format == "csv":
        return long_form(request, [*row_axes, column] if column else row_axes)

    asked = find_metrics(ds, metric)
    per_class = asked[0] if asked else default_metric(ds)
    compares = bool(versus or mean or rank or tune)
    is_plain = not (rows or columns or compares) and len(asked) < 2
    if is_plain and format == "text" and overall(ds, per_class) != per_class:
        names = [overall(ds, per_class)] if asked else [name for name in _OVERALL if name in ds]
        return _with_classes(Request(ds, names, sel, statistics, ()), per_class, max_rows)

    row_axes, column, limits = _arrange(request, row_axes, column, max_rows)
    has_room = not (asked or column or compares)
    names = _alike(ds, request.metrics[0]) if has_room else request.metrics
    summaries = summarise(request, *row_axes, column, metrics=names)
    summaries, thinned = _thin(summaries, limits)
    repeated = [name for name in names if column and not request.varies_along(name, column)]
    has_names = column is not None and request.axes[column].dtype.kind in "OTU"
    table = lay_out(summaries, row_axes, column, repeated=repeated, bare=has_names and format == "latex")
    table.below[:0] = thinned
    return _WRITERS[format](table)


def _arrange(
    request: Request, rows: list[str], column: str | None, max_rows: int
) -> tuple[list[str], str | None, dict[str, int]]:
    """Fill in the rows and the column, and give the most values to show of each axis that the user did not name."""
    free = sorted(request.open_axes(column, *rows), key=lambda axis: axis not in ("detector", "label"))
    limits = {}
    has_named_rows = bool(rows)
    if not rows and free:
        rows = [free.pop(0)]
        limits[rows[0]] = max_rows
    if not column and free and len(request.metrics) < 2:
        column = free.pop(0)
        limits[column] = _MAX_COLUMNS
    return rows if has_named_rows else _nest(request, rows, free, max_rows), column, limits


def _nest(request: Request, rows: list[str], free: list[str], max_rows: int) -> list[str]:
    """Nest the rows under as many of the free axes as there is room for."""
    for axis in free:
        if math.prod(request.axes[name].size for name in (axis, *rows)) <= max_rows:
            rows = [axis, *rows]
    return rows


def _alike(ds: xr.Dataset, metric: str) -> list[str]:
    """List a metric and others over the same axes, to fill a table that has no other columns."""
    names = [name for name in metrics(ds) if ds[name].dims == ds[metric].dims and name != "overall_auroc_se"]
    return names[:_MAX_COLUMNS]


def _thin(summaries: list[Summary], limits: dict[str, int]) -> tuple[list[Summary], list[str]]:
    """Keep evenly spread values of the axes that are too long, and say so."""
    sizes = summaries[0].mean.sizes
    long = {axis: limit for axis, limit in limits.items() if sizes[axis] > limit}
    if not long:
        return summaries, []
    kept = {axis: np.linspace(0, sizes[axis] - 1, limit).round().astype(int) for axis, limit in long.items()}
    counts = " and ".join(f"{limit} of the {sizes[axis]:,} values of {axis}" for axis, limit in long.items())
    return [summary.isel(kept) for summary in summaries], [f"Showing {counts}; `show --rows AXIS` lists all of one."]


def _with_classes(request: Request, per_class: str, max_rows: int) -> str:
    """Write the overall figures, and the classes that they hide."""
    free = sorted(request.open_axes("detector"), key=lambda axis: axis not in ("representation", "transform"))
    rows = _nest(request, ["detector"], free, max_rows)
    figures = summarise(request, *rows)
    same_cells = select(request.ds, figures[0].pinned)
    (classes,) = summarise(Request(same_cells, per_class, None, Statistics(), [*rows, "label"]), *rows, "label")
    (classes, *figures), thinned = _thin([classes, *figures], {"detector": max_rows})

    table = lay_out(figures, rows, None)
    table.above[0] = ": ".join(filter(None, ["Overall", figures[0].spread]))
    table.below[:0] = ["", *weakest_classes(classes, rows), "", *thinned, *undefined_classes(classes, rows)]
    return formats.text(table).rstrip()

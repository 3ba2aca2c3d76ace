"""Figures of results: trends, heat maps, the spread over classes, and the energy of classes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results._drawing.classes import box_look, draw_classes
from oodsweep.results._drawing.energy import draw_energy
from oodsweep.results._drawing.heatmap import draw_heatmaps
from oodsweep.results._drawing.page import Page, Size, paper_style
from oodsweep.results._drawing.panels import finish, make_panels, panel_axes, sentence
from oodsweep.results._drawing.styles import styles
from oodsweep.results._drawing.ticks import MAX_NAMES, require_positive, weakest_first
from oodsweep.results._drawing.trend import Trend, reference_level
from oodsweep.results._slices import Names, Request, Selection, Statistics, Summary, Versus, summarise
from oodsweep.results._slices.estimates import Error
from oodsweep.results._slices.labels import is_numeric
from oodsweep.results._slices.metrics import default_metric, find_metrics, has_classes
from oodsweep.results.figures import Plot

__all__ = ["classes", "energy", "heatmap", "trend"]

_MAX_LINES = 10


@paper_style
def trend(
    ds: xr.Dataset,
    metric: Names | None = None,
    *,
    x: str | None = None,
    lines: str | None = None,
    panels: Names | None = None,
    sel: Selection | None = None,
    log_x: bool | None = None,
    log_y: bool | None = None,
    error: Error = "sd",
    versus: Versus | None = None,
    mean: Names = (),
    rank: bool = False,
    tune: Names = (),
    size: Size | None = None,
    caption: bool = True,
) -> Plot:
    """Draw metrics over an axis, as their mean and error over seeds.

    Parameters
    ----------
    ds : xarray.Dataset
        A run's results.
    metric : str or list of str, optional
        The variables to draw, each in its own panels.
    x : str, optional
        The horizontal axis, which may be a tied one. By default, the longest numeric axis.
    lines : str, optional
        The axis that gets a line for each value. By default, the detector.
    panels : str or list of str, optional
        The axes that get a panel for each value. None chooses them, and `()` asks for none.
    sel : dict, optional
        For each axis, the value or values to keep. Axes that are left without a role are pinned.
    log_x, log_y : bool, optional
        Whether a scale is logarithmic. By default, its values decide.
    error, versus, mean, rank, tune
        As for `oodsweep.results.tables.show`.
    size : (float, float), optional
        The figure's width and height in inches.
    caption : bool, default True
        Whether to write the caption under the figure, or among its notes.

    Returns
    -------
    Plot
    """
    page = Page(size, caption)
    named = listed(panels or ())
    request = Request(ds, metric, sel, Statistics(error, versus, mean, rank, tune), [x, lines, *named])
    x, lines = request.trend_axes(request.role(x), request.role(lines), *map(request.find, named))
    across = panel_axes(request, panels, x, lines)
    summaries = summarise(request, *across, lines, x)
    weakest = ""
    if "label" in (x, lines):
        summaries, weakest = weakest_first(request, summaries, MAX_NAMES if x == "label" else _MAX_LINES)

    first = summaries[0]
    colored = lines or "detector"
    # The whole axis, so that a selection leaves each value its colour.
    palette = ds.coords.get(colored) if colored in ds.dims and colored != "label" else first.mean.coords.get(colored)
    drawing = Trend(x, lines, {} if palette is None else styles(palette), log_x)
    width = 0 if is_numeric(first.mean[x]) else 0.22 * min(first.mean.sizes[x], 40)
    for summary, group in zip(summaries, make_panels(page, summaries, across, x, width=width), strict=True):
        for panel in group:
            drawing.draw(panel)
        if summary.spans_decades if log_y is None else log_y:
            require_positive(summary.mean)
            group[0].ax.set_yscale("log")
    if lines:
        page.legend(lines, drawing.handles(first))
    return finish(page, summaries, *_trend_remarks(summaries, drawing), weakest)


def _trend_remarks(summaries: list[Summary], drawing: Trend) -> list[str]:
    remarks = [sentence(summary.spread) for summary in summaries]
    if any(map(drawing.shifts, summaries)):
        remarks.append("Lines are shifted a little to keep their bars apart.")
    if any(reference_level(summary, {}) for summary in summaries):
        remarks.append("The dashed level is the target.")
    if any(summary.partial.any() for summary in summaries):
        remarks.append("Hollow markers lack some seeds.")
    infinite = sum(int(np.isinf(summary.mean).sum()) for summary in summaries)
    if infinite:
        remarks.append(f"Infinite values, not drawn: {infinite:,}.")
    return remarks


@paper_style
def heatmap(
    ds: xr.Dataset,
    metric: Names | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    panels: Names | None = None,
    sel: Selection | None = None,
    error: Error | None = None,
    versus: Versus | None = None,
    mean: Names = (),
    rank: bool = False,
    tune: Names = (),
    size: Size | None = None,
    caption: bool = True,
) -> Plot:
    """Draw metrics' means over seeds across two axes, each metric on one colour scale for all its panels.

    Parameters
    ----------
    ds : xarray.Dataset
        A run's results.
    x, y : str, optional
        The horizontal and the vertical axis. By default, the longest numeric axes.
    error : {"sd", "se", "ci95"}, optional
        An error to write under each number, if the cells have room for numbers.
    metric, panels, sel, versus, mean, rank, tune, size, caption
        As for `trend`.

    Returns
    -------
    Plot
    """
    page = Page(size, caption)
    named = listed(panels or ())
    request = Request(ds, metric, sel, Statistics(error or "sd", versus, mean, rank, tune), [x, y, *named])
    x = request.role(x)
    y = request.role(y)
    free = iter(request.open_axes(x, y, *map(request.find, named)))
    x = x or next(free, None)
    y = y or next(free, None)
    if x is None or y is None:
        raise InputError("a heat map needs two axes that vary; name them as x and y, or draw a trend")
    across = panel_axes(request, panels, x, y)
    summaries = summarise(request, *across, y, x)
    weakest = ""
    if "label" in (x, y):
        summaries, weakest = weakest_first(request, summaries, MAX_NAMES if x == "label" else 20)

    first = summaries[0]
    width = 0 if is_numeric(first.mean[x]) else 0.17 * min(first.mean.sizes[x], MAX_NAMES)
    groups = list(make_panels(page, summaries, across, x, y, width=width))
    for summary, group in zip(summaries, groups, strict=True):
        draw_heatmaps(page, summary, group, with_errors=error is not None)
    page.grow(width=0.8 if across else 0.8 * min(len(summaries), 3))
    remarks = [sentence(first.spread) if error else _over_seeds(first, "Mean over {} seeds."), weakest]
    if any(summary.partial.any() for summary in summaries):
        remarks.append("* lacks some seeds.")
    if not all(np.isfinite(summary.mean).all() for summary in summaries):
        remarks.append("Grey has no finite value.")
    return finish(page, summaries, *remarks)


def _over_seeds(summary: Summary, template: str) -> str:
    return template.format(summary.seeds) if summary.seeds > 1 else ""


@paper_style
def classes(
    ds: xr.Dataset,
    metric: Names | None = None,
    *,
    x: str | None = None,
    panels: Names | None = None,
    sel: Selection | None = None,
    versus: Versus | None = None,
    mean: Names = (),
    rank: bool = False,
    tune: Names = (),
    size: Size | None = None,
    caption: bool = True,
) -> Plot:
    """Draw per-class metrics as a box, and a point for each class, for each detector.

    Parameters
    ----------
    ds : xarray.Dataset
        The results of a features run.
    x : str, default "representation"
        The axis along which the boxes are grouped.
    metric, panels, sel, versus, mean, rank, tune, size, caption
        As for `trend`.

    Returns
    -------
    Plot
    """
    page = Page(size, caption)
    for name in find_metrics(ds, metric) or [default_metric(ds)]:
        if not has_classes(ds, name):
            raise InputError(f"{name} has no value for each class; draw a trend or a heat map")
    x = x or "representation"
    statistics = Statistics(versus=versus, mean=mean, rank=rank, tune=tune)
    request = Request(ds, metric, sel, statistics, [x, "detector", "label", *listed(panels or ())])
    x = request.find(x)
    across = panel_axes(request, panels, x, "detector", "label")
    summaries = summarise(request, *across, x, "detector", "label")

    first = summaries[0].mean
    looks = styles(ds["detector"])
    width = min(0.2 * first.sizes[x] * first.sizes["detector"], 12)
    summaries = [replace(summary, long_name=f"{summary.long_name}, per class") for summary in summaries]
    for group in make_panels(page, summaries, across, x, width=width):
        for panel in group:
            draw_classes(panel, looks)
    page.legend("detector", {name: Patch(**box_look(looks[name])) for name in first["detector"].values})
    point = f"A point is a class{_over_seeds(summaries[0], ', its mean over {} seeds')}."
    return finish(
        page, summaries, point, "Boxes give the quartiles, whiskers the central 95%, and white dots the mean."
    )


@paper_style
def energy(
    features: Mapping[str, Mapping[str, ArrayLike]], *, count: int = 100, size: Size | None = None, caption: bool = True
) -> Plot:
    """Draw the share of a class's energy along each of its singular vectors, as the mean over classes.

    Parameters
    ----------
    features : dict
        For each name in the legend, what `oodsweep.generators.energy.energy_shares` returns.
    count : int, default 100
        The number of singular vectors to draw.
    size, caption
        As for `trend`.

    Returns
    -------
    Plot

    References
    ----------
    A. Zaeemzadeh et al., "Out-of-Distribution Detection Using Union of 1-Dimensional Subspaces", CVPR 2021,
    Figure 1 of the supplement.
    """
    page = Page(size, caption)
    page.suggest_size(4.8, 3.1)
    page.legend("features", draw_energy(page.figure.add_subplot(), features, count))
    return page.finish(["Mean over classes. The legend gives the share of the first singular vector."])

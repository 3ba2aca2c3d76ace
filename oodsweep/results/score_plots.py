"""Figures of raw scores: of one cell, or of several side by side."""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results._drawing import scores as drawing
from oodsweep.results._drawing.page import Page, Size, paper_style, plain
from oodsweep.results._slices import Names, Selection, one_cell, select
from oodsweep.results._slices.conditions import default_shape
from oodsweep.results._slices.labels import label, labels, spell
from oodsweep.results._slices.pinning import left_to_fix
from oodsweep.results._slices.selection import distinct, find_axis, resolve, select_or_none, tied_axes
from oodsweep.results.figures import Plot

__all__ = ["score_panels", "score_plot"]

Scores = Callable[..., xr.Dataset]
"""Returns a cell's scores, given a value for each axis."""

_MAX_PANELS = 24
_REMARK = "The curves take known as the positive class. The best threshold is the one nearest to the ROC's corner."


class _Panel(NamedTuple):
    at: dict[str, str]
    scores: xr.Dataset | str
    """Or the status of a cell that has none."""


@paper_style
def score_plot(
    scores: xr.Dataset, *, sel: Selection | None = None, size: Size | None = None, caption: bool = True
) -> Plot:
    """Draw histograms and boxes of a cell's scores with its thresholds, and its ROC and precision-recall curves.

    Parameters
    ----------
    scores : xarray.Dataset
        What `oodsweep.scores` returns.
    sel : dict, optional
        Chooses the thresholds' `calibration` and `tpr`. Of several TPRs, the first is drawn.
    size : (float, float), optional
        The figure's width and height in inches.
    caption : bool, default True
        Whether to write the caption under the figure, or among its notes.

    Returns
    -------
    Plot
    """
    cell = drawing.CellScores.read(select(scores, sel), drawing.unknown_sets(scores))
    page = Page(size, caption)
    page.suggest_size(7.2, 4.2)
    halves = page.figure.add_gridspec(1, 2, width_ratios=[2.3, 1], wspace=0.03)
    left = halves[0].subgridspec(2, 1, height_ratios=[11, len(cell.splits())])
    right = halves[1].subgridspec(2, 1)
    histogram = page.figure.add_subplot(left[0])
    boxes = page.figure.add_subplot(left[1], sharex=histogram)
    roc = page.figure.add_subplot(right[0])
    precision_recall = page.figure.add_subplot(right[1])
    drawing.draw_distributions(histogram, boxes, cell)
    drawing.draw_roc(roc, histogram, cell)
    drawing.draw_precision_recall(precision_recall, cell)
    page.legend("", cell.handles(), above=True)
    return page.finish([spell(_describe([scores])), _REMARK])


@paper_style
def score_panels(
    ds: xr.Dataset,
    scores: Scores,
    *,
    panels: Names = (),
    sel: Selection | None = None,
    size: Size | None = None,
    caption: bool = True,
) -> Plot:
    """Draw the scores of a run's cells: histograms, boxes and the ROC curve for each value of `panels`.

    Parameters
    ----------
    ds : xarray.Dataset
        The results of a detection or features run.
    scores : callable
        `functools.partial(oodsweep.scores, run=folder)`.
    panels : str or list of str, optional
        The axes that get a panel for each value. Without any, the figure is that of `score_plot`.
    sel : dict, optional
        For each axis, the value or values to keep. Axes that are left open are pinned.
    size, caption
        As for `score_plot`.

    Returns
    -------
    Plot
    """
    page = Page(size, caption)
    axes = list(dict.fromkeys(find_axis(ds, name) for name in listed(panels)))
    for axis in [*axes, *resolve(ds, sel)]:
        if not set(ds[axis].dims) <= {*ds["status"].dims, "unknown_set", "calibration", "tpr"}:
            raise InputError(f"a cell's scores are drawn whole, and cannot be chosen by {axis}")
    ds = select(ds, sel)
    sources = {dim for axis in axes for dim in ds[axis].dims}
    cell, _ = one_cell(ds)
    pinned = {axis: label(value) for axis, value in cell.items() if axis not in sources and ds.sizes[axis] > 1}
    ds = select(ds, pinned)
    if not axes:
        figure = score_plot(_read(ds, scores), size=size, caption=caption)
        figure.notes = list(filter(None, [left_to_fix(pinned), *figure.notes]))
        return figure

    values = [labels(ds[axis] if axis in ds.dims else distinct(ds, axis)) for axis in axes]
    count = math.prod(map(len, values))
    if count > _MAX_PANELS:
        raise InputError(f"{count:,} panels of scores are too many; select some values of {' or '.join(axes)}")
    found = [_panel(ds, scores, dict(zip(axes, names, strict=True))) for names in itertools.product(*values)]
    wanted = [panel for panel in found if not isinstance(panel.scores, str) or panel.scores != "excluded"]
    read = [panel.scores for panel in wanted if not isinstance(panel.scores, str)]
    if not read:
        raise InputError("none of these cells is done, so there are no scores to draw")
    is_grid = len(axes) > 1 and len(wanted) == count and len(values[-1]) > 1
    _draw_panels(page, wanted, read, len(values[-1]) if is_grid else min(len(wanted), 2))
    return page.finish([spell(_describe(read)), _REMARK], [left_to_fix(pinned)])


def _panel(ds: xr.Dataset, scores: Scores, at: dict[str, str]) -> _Panel:
    part = select_or_none(ds, at)
    if part is None:
        return _Panel(at, "excluded")
    cell, _ = one_cell(part)
    status = part["status"].sel(cell).item()
    if status != "done":
        return _Panel(at, status)
    return _Panel(at, _read(part, scores))


def _read(ds: xr.Dataset, scores: Scores) -> xr.Dataset:
    """Get one cell's scores, for the selected unknown sets and thresholds."""
    cell, _ = one_cell(ds)
    found = select(scores(**cell), {axis: labels(ds[axis]) for axis in ("calibration", "tpr")})
    status = ds["status"].sel(cell)
    found = found.assign_attrs({axis: status[axis].item() for axis in tied_axes(status) if axis not in cell})
    if "set" not in found.coords:
        return found
    found = found.isel(row=found["set"].isin(["known", *labels(ds["unknown_set"])]).values)
    if not drawing.unknown_sets(found):
        raise InputError(f"the cell {spell(cell)} has none of the selected unknown sets")
    return found


def _draw_panels(page: Page, panels: list[_Panel], read: list[xr.Dataset], columns: int) -> None:
    rows = math.ceil(len(panels) / columns)
    page.suggest_size(4.9 * columns, 2.1 * rows)
    # For each panel: the histogram, the ROC curve and a gap across, and the histogram and the boxes down.
    splits = max(
        len(drawing.CellScores.read(scores, []).inliers) + len(drawing.unknown_sets(scores)) for scores in read
    )
    widths = ([1.6, 1, 0.02] * columns)[:-1]
    grid = page.figure.add_gridspec(2 * rows, len(widths), width_ratios=widths, height_ratios=[7, splits] * rows)
    all_sets = list(dict.fromkeys(name for scores in read for name in drawing.unknown_sets(scores)))
    common = _describe(read)
    handles: dict[str, Artist] = {}
    for (row, column), panel in zip(np.ndindex(rows, columns), panels, strict=False):
        top = 2 * row
        left = 3 * column
        title = _title(panel, common)
        if isinstance(panel.scores, str):
            ax = page.figure.add_subplot(grid[top, left], title=title)
            ax.text(0.5, 0.5, panel.scores, ha="center", va="center", color="0.4")
            ax.set_axis_off()
            continue
        cell = drawing.CellScores.read(panel.scores, all_sets)
        histogram = page.figure.add_subplot(grid[top, left], title=title)
        boxes = page.figure.add_subplot(grid[top + 1, left], sharex=histogram)
        roc = page.figure.add_subplot(grid[top : top + 2, left + 1])
        drawing.draw_distributions(histogram, boxes, cell)
        drawing.draw_roc(roc, histogram, cell)
        for ax in (histogram, boxes, roc):
            ax.tick_params(labelsize=7.5)
        handles |= cell.handles()
    page.legend("", handles, above=True)


def _title(panel: _Panel, common: dict[str, str]) -> str:
    """Name the panel's own values, and whatever else sets its cell apart, such as a tied axis."""
    facts = {} if isinstance(panel.scores, str) else _describe([panel.scores])
    own = panel.at | {name: value for name, value in facts.items() if name not in common}
    names = [value if name == "detector" else spell({name: value}) for name, value in own.items()]
    return plain(textwrap.fill(", ".join(names), 30))


def _describe(cells: Iterable[xr.Dataset]) -> dict[str, str]:
    """Spell what the cells have in common."""
    described = []
    for scores in cells:
        facts = {name: value for name, value in scores.attrs.items() if name != "experiment"}
        if "known" in scores:
            facts |= default_shape(scores.attrs) | {"n_test": scores["known"].size}
        described.append({name: label(value) for name, value in facts.items()})
    every = {name: value for facts in described for name, value in facts.items()}
    return {name: value for name, value in every.items() if all(facts.get(name, value) == value for facts in described)}

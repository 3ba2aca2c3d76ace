"""Figures of raw scores: of one cell, or of several side by side."""

import itertools
import math
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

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
from oodsweep.results._slices.row_errors import Scores
from oodsweep.results._slices.selection import distinct, find_axis, select_or_none
from oodsweep.results.figures import Plot

__all__ = ["score_panels", "score_plot"]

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
    left, right = page.figure.add_gridspec(1, 2, width_ratios=[2.3, 1], wspace=0.03)
    histogram, boxes = left.subgridspec(2, 1, height_ratios=[11, len(cell.splits())]).subplots(sharex=True)
    roc, precision_recall = right.subgridspec(2, 1).subplots()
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
    ds = select(ds, sel)
    axes = list(dict.fromkeys(find_axis(ds, name) for name in listed(panels)))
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
    own = {axis: label(value) for axis, value in cell.items() if part.sizes[axis] > 1}
    return _Panel(at | own, _read(part, scores))


def _read(ds: xr.Dataset, scores: Scores) -> xr.Dataset:
    """Get one cell's scores, for the selected unknown sets and thresholds."""
    cell, _ = one_cell(ds)
    found = select(scores(**cell), {axis: labels(ds[axis]) for axis in ("calibration", "tpr")})
    if "set" not in found.coords:
        return found
    found = found.isel(row=found["set"].isin(["known", *labels(ds["unknown_set"])]).values)
    if not drawing.unknown_sets(found):
        raise InputError(f"the cell {spell(cell)} has none of the selected unknown sets")
    return found


def _draw_panels(page: Page, panels: list[_Panel], read: list[xr.Dataset], columns: int) -> None:
    rows = math.ceil(len(panels) / columns)
    page.suggest_size(4.4 * columns, 2.15 * rows)
    grid = page.figure.add_gridspec(rows, columns, wspace=0.06, hspace=0.04)
    all_sets = list(dict.fromkeys(name for scores in read for name in drawing.unknown_sets(scores)))
    handles: dict[str, Artist] = {}
    for place, panel in zip(grid, panels, strict=False):
        title = plain(textwrap.fill(spell(panel.at), 40))
        if isinstance(panel.scores, str):
            ax = page.figure.add_subplot(place, title=title)
            ax.text(0.5, 0.5, panel.scores, ha="center", va="center", color="0.4")
            ax.set_axis_off()
            continue
        cell = drawing.CellScores.read(panel.scores, all_sets)
        parts = place.subgridspec(2, 2, width_ratios=[2, 1], height_ratios=[7, len(cell.splits())])
        histogram = page.figure.add_subplot(parts[0, 0], title=title)
        boxes = page.figure.add_subplot(parts[1, 0], sharex=histogram)
        roc = page.figure.add_subplot(parts[:, 1], box_aspect=1, anchor="N")
        drawing.draw_distributions(histogram, boxes, cell)
        drawing.draw_roc(roc, histogram, cell)
        boxes.tick_params(axis="y", labelsize=7.5)
        handles |= cell.handles()
    page.legend("", handles, above=True)


def _describe(cells: Iterable[xr.Dataset]) -> dict[str, str]:
    """Spell what the cells have in common."""
    described = []
    for scores in cells:
        facts = {name: value for name, value in scores.attrs.items() if name != "experiment"}
        if "known" in scores:
            facts |= default_shape(scores.attrs) | {"n_test": scores["known"].size}
        described.append({name: label(value) for name, value in facts.items()})
    first = {name: value for facts in described for name, value in facts.items()}
    return {name: value for name, value in first.items() if all(facts.get(name, value) == value for facts in described)}

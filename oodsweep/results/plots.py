"""Figures of a slice: trends, heat maps, and the distribution over classes."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oodsweep.errors import InputError
from oodsweep.results._drawing.styles import Style, digits, is_ladder, spans_decades, styles
from oodsweep.results._slices.selection import Selection, find_metric, is_numeric, labels, listed, select
from oodsweep.results._slices.summary import (
    Slice,
    find_roles,
    has_classes,
    left_to_fix,
    long_name,
    open_axes,
    spell,
    take,
    trend_axes,
)
from oodsweep.results.figures import Plot, clipped, paper_style, plain

Panels = str | Sequence[str] | None
"""The axes that get a panel for each value: None chooses them, and () asks for one panel."""

_USUAL_PANELS, _MAX_PANELS = 9, 100


@paper_style
def trend(
    ds: xr.Dataset,
    metric: str | None = None,
    *,
    x: str | None = None,
    lines: str | None = None,
    panels: Panels = None,
    sel: Selection | None = None,
    log_x: bool | None = None,
    log_y: bool | None = None,
) -> Plot:
    """Draw a metric over `x`, a line for each value of `lines`, as mean and deviation over seeds."""
    chosen = select(ds, sel)
    values = chosen[find_metric(ds, metric)]
    x, lines, *named = find_roles(values, x, lines, *listed(panels))
    x, lines = trend_axes(values, x, lines, *named)
    across = _panel_axes(values, panels, named, x, lines)
    part = take(chosen, str(values.name), *across, lines, x)

    numeric = is_numeric(values[x])
    series = lines or (x if x == "detector" else None)
    colored = series or ("detector" if "detector" in values.dims else None)
    looks = styles(ds[colored]) if colored else {}
    names = labels(values[series]) if series else [part.fixed.get("detector", "")]
    figure = Plot(layout="constrained")
    for ax, at in _panels(figure, part, across, x, long_name(values)):
        for index, name in enumerate(names):
            where = {**at, series: [index]} if series else at
            mean, sd, partial = (array.isel(where).values.ravel() for array in (part.mean, part.sd, part.partial))
            places = values[x].values if numeric else np.arange(values.sizes[x])
            if series == x:
                places = places[[index]]
            elif not numeric:
                places = places + _dodge(index, len(names), 0.5)
            owner = labels(values["detector"])[at["detector"]] if not series and "detector" in at else name
            _line(ax, places, mean, sd, partial, looks.get(owner, Style()), joined=numeric)
        if numeric:
            _number_ticks(ax, values[x], is_ladder(values[x]) if log_x is None else log_x)
        else:
            _name_ticks(ax.xaxis, values[x])
            ax.set_xlim(-0.5, values.sizes[x] - 0.5)
    if spans_decades(part.mean) if log_y is None else log_y:
        _require_positive(part.mean)
        ax.set_yscale("log")  # the panels share it
    if lines:
        figure.key(lines, {name: Line2D([], [], **_look(looks[name], numeric)) for name in names})
    infinite = int(np.isinf(part.mean).sum())
    return _finish(
        figure,
        part,
        f"Mean ± sd over {part.seeds} seeds." if part.seeds > 1 else "",
        "Hollow markers lack some seeds." if part.partial.any() else "",
        f"Infinite values, not drawn: {infinite:,}." if infinite else "",
    )


@paper_style
def heatmap(
    ds: xr.Dataset,
    metric: str | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    panels: Panels = None,
    sel: Selection | None = None,
) -> Plot:
    """Draw a metric's mean over seeds across two axes, on one colour scale for all panels."""
    chosen = select(ds, sel)
    values = chosen[find_metric(ds, metric)]
    x, y, *named = find_roles(values, x, y, *listed(panels))
    free = iter(open_axes(values, x, y, *named))
    x, y = x or next(free, None), y or next(free, None)
    if x is None or y is None:
        raise InputError("a heat map needs two axes that vary; name them as x and y, or draw a trend")
    across = _panel_axes(values, panels, named, x, y)
    part = take(chosen, str(values.name), *across, y, x)

    means = part.mean.where(np.isfinite(part.mean))
    low, high = (float(means.min()), float(means.max())) if means.count() else (0, 1)
    norm = (colors.LogNorm if spans_decades(means) else colors.Normalize)(low, high)
    shades = colormaps["viridis"].with_extremes(bad="0.88")
    figure = Plot(layout="constrained")
    for ax, at in _panels(figure, part, across, x, y):
        mean, partial = means.isel(at).values, part.partial.isel(at).values
        image = ax.imshow(mean, shades, norm, aspect="auto", origin="lower", interpolation="none")
        roomy = mean.shape[0] <= 12 and mean.shape[1] <= (6 if across else 10)
        for row, column in np.argwhere(np.isfinite(mean) if roomy else partial):
            value = mean[row, column]
            text = (digits(str(values.name), value) if roomy else "") + "*" * int(partial[row, column])
            color = "black" if norm(value) > 0.55 else "white"
            ax.text(column, row, text, ha="center", va="center", fontsize=6.5, color=color, in_layout=False)
        _name_ticks(ax.xaxis, values[x], limit=10)
        _name_ticks(ax.yaxis, values[y], limit=15)
        ax.spines[:].set_visible(False)
    figure.set_figwidth(figure.get_figwidth() + 0.8)
    figure.colorbar(image, ax=figure.axes, label=plain(long_name(values)), aspect=30, pad=0.02).outline.set(lw=0)
    return _finish(
        figure,
        part,
        f"Mean over {part.seeds} seeds." if part.seeds > 1 else "",
        "* lacks some seeds." if part.partial.any() else "",
        "Grey has no finite value." if means.isnull().any() else "",
    )


@paper_style
def classes(
    ds: xr.Dataset,
    metric: str | None = None,
    *,
    x: str | None = None,
    panels: Panels = None,
    sel: Selection | None = None,
) -> Plot:
    """Draw a per-class metric as a box and a point for each class, by `x` (the representation) and detector."""
    chosen = select(ds, sel)
    values = chosen[find_metric(ds, metric)]
    if not has_classes(ds, str(values.name)):
        raise InputError(f"{values.name} has no value for each class; draw a trend or a heat map")
    x = x or "representation"
    x, _, _, *named = find_roles(values, x, "detector", "label", *listed(panels))
    assert x is not None
    across = _panel_axes(values, panels, named, x, "detector", "label")
    part = take(chosen, str(values.name), *across, x, "detector", "label")

    looks, names = styles(ds["detector"]), labels(values["detector"])
    width = 0.6 / len(names)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, values.sizes["label"]) * width
    dots: dict[str, Any] = {"ms": 3 if len(jitter) <= 100 else 1.2, "mew": 0, "alpha": 0.7, "ls": ""}
    figure = Plot(layout="constrained")
    for ax, at in _panels(figure, part, across, x, f"{long_name(values)}, per class"):
        for group, (index, name) in itertools.product(range(values.sizes[x]), enumerate(names)):
            mean = part.mean.isel({**at, x: group, "detector": index}).values
            place, look = group + _dodge(index, len(names), 0.8), looks[name]
            ax.plot(place + jitter, mean, color=look.color, marker=look.marker, **dots)
            if np.isfinite(mean).any():
                _box(ax, mean[np.isfinite(mean)], place, width, look)
        _name_ticks(ax.xaxis, values[x])
        ax.set_xlim(-0.5, values.sizes[x] - 0.5)
    figure.key("detector", {name: Patch(**_box_look(looks[name])) for name in names})
    seeds = f", its mean over {part.seeds} seeds" if part.seeds > 1 else ""
    return _finish(figure, part, f"A point is a class{seeds}; boxes give the quartiles.")


def _panel_axes(values: xr.DataArray, panels: Panels, named: list[str | None], *taken: str | None) -> list[str]:
    """Return the axes that the user named, or else up to two that make a readable number of panels."""
    axes = [axis for axis in named if axis]
    if panels is None:
        for axis in sorted(open_axes(values, *taken), key=lambda axis: axis not in ("detector", "calibration")):
            if len(axes) < 2 and math.prod(values.sizes[name] for name in (*axes, axis)) <= _USUAL_PANELS:
                axes.append(axis)
        axes.sort(key=lambda axis: values.sizes[axis])
    if (count := math.prod(values.sizes[axis] for axis in axes)) > _MAX_PANELS:
        raise InputError(f"{count:,} panels are too many; select some values of {' or '.join(axes)}")
    return axes


def _panels(figure: Plot, part: Slice, axes: list[str], x: str, y: str) -> Iterator[tuple[Axes, dict[str, int]]]:
    """Yield each labelled panel with its position in the slice."""
    sizes = [part.mean.sizes[axis] for axis in axes]
    count = math.prod(sizes)
    columns = sizes[-1] if len(axes) > 1 or 1 < count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    width, height = (4.3, 2.8) if count == 1 else (2.6, 2.0)
    longest = min(28, max(map(len, labels(part.mean[x]))))
    figure.set_size_inches(0.5 + width * columns, 0.5 + (height + 0.04 * longest) * rows)
    first = None
    for index, positions in enumerate(np.ndindex(*sizes)):
        ax = figure.add_subplot(rows, columns, index + 1, sharey=first)
        first = first or ax
        at = dict(zip(axes, positions, strict=True))
        title = spell({axis: labels(part.mean[axis])[position] for axis, position in at.items()})
        ax.set_title(plain(textwrap.fill(title, 36)))
        ax.set_xlabel(plain(x) if index + columns >= count else "")
        ax.set_ylabel(plain(textwrap.fill(y, 45 if count == 1 else 30)) if index % columns == 0 else "")
        ax.tick_params(which="both", labelleft=index % columns == 0)
        if not np.isfinite(part.mean.isel(at)).any():
            ax.text(0.5, 0.5, "no values", ha="center", va="center", color="0.4", transform=ax.transAxes)
        yield ax, at


def _dodge(index: int, count: int, span: float) -> float:
    return span * ((index + 0.5) / count - 0.5)


def _look(style: Style, joined: bool) -> dict[str, Any]:
    return asdict(style) | ({} if joined else {"linestyle": "none"})


def _line(
    ax: Axes, x: np.ndarray, mean: np.ndarray, sd: np.ndarray, partial: np.ndarray, style: Style, *, joined: bool
) -> None:
    mean = np.where(np.isfinite(mean), mean, np.nan)
    ax.plot(x, mean, **_look(style, joined), markersize=4 if len(x) <= 30 else 2)
    ax.vlines(x, mean - sd, mean + sd, color=style.color, linewidth=0.9)
    if partial.any():
        ax.plot(x[partial], mean[partial], **_look(style, False), markerfacecolor="white", markersize=5, zorder=3)


def _box_look(style: Style) -> dict[str, Any]:
    return {"facecolor": (style.color, 0.2), "edgecolor": style.color, "linestyle": style.linestyle}


def _box(ax: Axes, values: np.ndarray, place: float, width: float, style: Style) -> None:
    ax.boxplot(
        values,
        positions=[place],
        widths=width,
        manage_ticks=False,
        showfliers=False,
        showcaps=False,
        patch_artist=True,
        boxprops=_box_look(style),
        whiskerprops={"color": style.color},
        medianprops={"color": style.color, "linewidth": 1.8, "solid_capstyle": "butt"},
    )


def _require_positive(values: xr.DataArray) -> None:
    if (values <= 0).any() or not np.isfinite(values).any():
        raise InputError(f"a logarithmic scale needs positive values of {values.name}")


def _number_ticks(ax: Axes, axis: xr.DataArray, log: bool) -> None:
    ax.update_datalim([(axis.values[0], 1), (axis.values[-1], 1)], updatey=False)  # also where values are missing
    if log:
        _require_positive(axis)
        ax.set_xscale("log")
    steps = np.log(axis.values) if log else axis.values
    if len(steps) == 1 or (len(steps) <= 8 and np.diff(steps).min() > 0.12 * np.ptp(steps)):
        ax.set_xticks(axis.values, labels(axis))
        ax.xaxis.set_minor_locator(ticker.NullLocator())


def _name_ticks(side: Axis, axis: xr.DataArray, limit: int = 40) -> None:
    step = math.ceil(len(axis) / limit)
    names = [clipped(name, 28) for name in labels(axis)[::step]]
    crowded = side is side.axes.xaxis and len(names) * max(map(len, names)) > 32
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    side.set_ticks(range(0, len(axis), step), names, **slant)
    side.grid(False)


def _finish(figure: Plot, part: Slice, *remarks: str) -> Plot:
    figure.caption(spell(part.fixed), " ".join(filter(None, (*remarks, part.missing_note))))
    figure.notes = [note for note in (left_to_fix(part.pinned), part.missing_note) if note]
    return figure

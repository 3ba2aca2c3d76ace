"""Lines or points with error bars, over one axis."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from oodsweep.results._drawing.panels import Panel
from oodsweep.results._drawing.styles import Style, is_ladder
from oodsweep.results._drawing.ticks import dodge, name_ticks, number_ticks
from oodsweep.results._slices import Summary
from oodsweep.results._slices.labels import brief_labels, is_numeric, is_scale, labels
from oodsweep.results._slices.metrics import is_sensitivity

MAX_BARS = 20
"""Along more points than this, errors are drawn as a band."""

_REFERENCE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1}


@dataclass(frozen=True)
class Trend:
    """How to draw each panel: `looks` has the style of each value of `lines`, or else of each detector."""

    x: str
    lines: str | None
    looks: dict[str, Style]
    log_x: bool | None

    def draw(self, panel: Panel) -> None:
        """Draw a panel's series, its reference line and its horizontal scale."""
        ax, summary, _ = panel
        along = summary.mean[self.x]
        places = along.values if is_scale(along) else np.arange(along.size)
        if self.lines:
            self._draw_lines(panel, self.lines, places)
        elif self.x == "detector":
            for index, name in enumerate(labels(along)):
                _series(ax, places[[index]], summary.isel({self.x: [index]}), self.looks[name])
        else:
            detector = (summary.fixed | panel.at).get("detector", "")
            _series(ax, places, summary, self.looks.get(detector, Style()))

        reference = reference_level(summary, panel.at)
        if reference is not None and np.isfinite(summary.mean).any():
            ax.axhline(reference, **_REFERENCE)
        if is_scale(along):
            number_ticks(ax, along, is_ladder(along) if self.log_x is None else self.log_x)
        else:
            name_ticks(ax.xaxis, along)
            ax.set_xlim(-0.5, along.size - 0.5)
        if self.lines and not is_numeric(along):  # rules between the names, to tell whose points are whose
            ax.set_xticks(places[1:] - 0.5, minor=True)
            ax.tick_params(axis="x", which="minor", length=0)
            ax.xaxis.grid(True, which="minor", color="0.92")

    def handles(self, summary: Summary) -> dict[str, Line2D]:
        """Return the legend's entries."""
        axis = summary.mean[self.lines]
        lines = [Line2D([], [], **_look(self.looks[name], summary.mean[self.x])) for name in labels(axis)]
        return dict(zip(brief_labels(axis), lines, strict=True))

    def shifts(self, summary: Summary) -> bool:
        """Tell whether lines are shifted sideways, so that their error bars do not print over each other."""
        along = summary.mean[self.x]
        return bool(self.lines and is_numeric(along) and along.size <= MAX_BARS and summary.error.notnull().any())

    def _draw_lines(self, panel: Panel, lines: str, places: np.ndarray) -> None:
        ax, summary, _ = panel
        names = labels(summary.mean[lines])
        for index, name in enumerate(names):
            line = summary.isel({lines: index})
            if self.shifts(summary):
                points = dodge(index, len(names), min(1.3 * len(names), 7))
                _series(ax, places, line, self.looks[name], points)
            elif is_numeric(summary.mean[self.x]):
                _series(ax, places, line, self.looks[name])
            else:
                _series(ax, places + dodge(index, len(names), 0.6), line, self.looks[name])


def reference_level(summary: Summary, at: dict[str, str]) -> float | None:
    """Return the level that a reader compares with: no difference, or the sensitivity that was aimed at."""
    if summary.is_difference:
        return 0.0
    tpr = (summary.fixed | at).get("tpr")
    aims = is_sensitivity(summary.metric) and not summary.is_rank
    return float(tpr) if aims and tpr else None


def _look(style: Style, along: xr.DataArray) -> dict[str, Any]:
    return asdict(style) | ({} if is_numeric(along) else {"linestyle": "none"})


def _series(ax: Axes, places: np.ndarray, line: Summary, style: Style, shift: float = 0) -> None:
    """Draw a summary over one axis, `shift` points to the right."""
    along = line.mean[line.mean.dims[0]]
    on_grid = line.on_grid.values
    x = places[on_grid]
    mean = np.where(np.isfinite(line.mean), line.mean, np.nan)[on_grid]
    low = mean - line.error.values[on_grid]
    high = mean + line.error.values[on_grid]
    partial = line.partial.values[on_grid]

    look = _look(style, along)
    drawn: list[Artist]
    if is_numeric(along) and along.size > MAX_BARS:
        drawn = [*ax.plot(x, mean, **look, markevery=_isolated_or_spaced(mean))]
        drawn.append(ax.fill_between(x, low, high, color=style.color, alpha=0.18, linewidth=0))
    else:
        drawn = [*ax.plot(x, mean, **look), ax.vlines(x, low, high, color=style.color, linewidth=0.9)]
    if partial.any():
        hollow: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "white", "markersize": 5, "zorder": 3}
        drawn += ax.plot(x[partial], mean[partial], **look | hollow)
    if shift:  # only now, since Matplotlib fits its limits to what is drawn in the data's own coordinates
        shifted = ax.transData + ScaledTranslation(shift / 72, 0, ax.figure.dpi_scale_trans)
        for artist in drawn:
            artist.set_transform(shifted)


def _isolated_or_spaced(values: np.ndarray) -> np.ndarray:
    """Choose the points of a long line that get a marker: about ten, and those that no line reaches."""
    missing = np.isnan(np.pad(values, 1, constant_values=np.nan))
    return (missing[:-2] & missing[2:]) | (np.arange(len(values)) % max(1, len(values) // 10) == 0)

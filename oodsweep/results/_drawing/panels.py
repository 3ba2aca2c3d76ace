"""A panel for each metric, and for each value of some axes."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results._drawing.page import Page, plain
from oodsweep.results._slices import Names, Request, Summary
from oodsweep.results._slices.labels import brief_labels, is_scale, labels, spell
from oodsweep.results._slices.pinning import left_to_fix
from oodsweep.results.figures import Plot

_USUAL_PANELS = 9
MAX_PANELS = 100


class Panel(NamedTuple):
    """Matplotlib's axes, the part of a summary to draw on them, and the labels of that part."""

    ax: Axes
    summary: Summary
    at: dict[str, str]


def panel_axes(request: Request, panels: Names | None, *taken: str | None) -> list[str]:
    """Return the axes that the user named, or else up to two that make a readable number of panels."""

    def count(axes: Sequence[str]) -> int:
        return len(request.metrics) * math.prod(request.axes[axis].size for axis in axes)

    axes = [request.find(axis) for axis in listed(panels or ())]
    if panels is None:
        for axis in sorted(request.open_axes(*taken), key=lambda axis: axis not in ("detector", "calibration")):
            repeats = not all(request.varies_along(metric, axis) for metric in request.metrics)
            if len(axes) < 2 and not repeats and count([*axes, axis]) <= _USUAL_PANELS:
                axes.append(axis)
        axes.sort(key=lambda axis: request.axes[axis].size)
    if count(axes) > MAX_PANELS:
        raise InputError(
            f"{count(axes):,} panels are too many; select some values of {' or '.join(axes) or 'the metrics'}"
        )
    return axes


def make_panels(
    page: Page, summaries: list[Summary], axes: list[str], x: str, y: str | None = None, *, width: float = 0
) -> Iterator[list[Panel]]:
    """Yield each metric's labelled panels, which share their vertical scale. `y` defaults to the metric's title."""
    sizes = [summaries[0].mean.sizes[axis] for axis in axes]
    each = math.prod(sizes)
    count = each * len(summaries)
    columns = _columns(sizes, len(summaries))
    rows = math.ceil(count / columns)
    along = summaries[0].mean[x]
    ticks = 0 if is_scale(along) else 0.05 * min(28, max(map(len, brief_labels(along))))
    own_scale = 0.5 if each == 1 and count > 1 else 0
    usual_width, height = (4.3, 2.8) if count == 1 else (2.6 + own_scale, 2.0)
    page.suggest_size(0.5 + max(width, usual_width) * columns, 0.5 + (height + ticks) * rows)
    letters = max(18, int(10.5 * page.figure.get_figheight() / rows))

    for number, summary in enumerate(summaries):
        panels: list[Panel] = []
        for index, positions in enumerate(np.ndindex(*sizes), start=number * each):
            ax = page.figure.add_subplot(rows, columns, index + 1, sharey=panels[0].ax if panels else None)
            part = summary.isel(dict(zip(axes, positions, strict=True)))
            at = {axis: labels(part.mean[axis])[0] for axis in axes}
            ax.set_title(plain(textwrap.fill(spell(at), 36)))
            if index + columns >= count:
                ax.set_xlabel(plain(x))
            if index % columns == 0 or not panels:
                ax.set_ylabel(upright_title(y or summary.title(), letters))
            else:
                ax.tick_params(which="both", labelleft=False)
            if not np.isfinite(part.mean).any():
                ax.text(0.5, 0.5, "no values", ha="center", va="center", color="0.4", transform=ax.transAxes)
            panels.append(Panel(ax, part, at))
        yield panels


def upright_title(title: str, letters: int) -> str:
    """Wrap a title to a panel's height in letters, before its aside if it has one."""
    parts = re.split(r" (?=\(|minus )", title) if len(title) > letters else [title]
    return plain("\n".join(textwrap.fill(part, letters) for part in parts))


def _columns(sizes: list[int], metrics: int) -> int:
    """The last axis runs along the rows if there is another, or several metrics, to run down them."""
    if len(sizes) > 1 or (sizes and metrics > 1):
        return sizes[-1]
    count = metrics * math.prod(sizes)
    return count if count <= 3 else math.ceil(math.sqrt(count))


def finish(page: Page, summaries: list[Summary], *remarks: str) -> Plot:
    """Add the caption and the notes of a figure of summaries."""
    fixed = {axis: value for summary in summaries for axis, value in summary.fixed.items()}
    pinned = {axis: value for summary in summaries for axis, value in summary.pinned.items()}
    missing = list(dict.fromkeys(summary.missing_note for summary in summaries))
    made = [remark for summary in summaries for remark in summary.remarks]
    sentences = dict.fromkeys([*remarks, *made, _tuned(summaries[0]), *missing])
    return page.finish([spell(fixed), " ".join(filter(None, sentences))], [left_to_fix(pinned), *missing])


def sentence(text: str) -> str:
    """Make a sentence of a phrase, if there is one."""
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _tuned(summary: Summary) -> str:
    if "detector" not in summary.mean.dims:
        return summary.tuned and f"Chosen: {summary.tuned}."
    names = labels(summary.mean["detector"])
    chosen = {name: summary.isel({"detector": position}).tuned for position, name in enumerate(names)}
    listing = "; ".join(f"{values} for {name}" for name, values in chosen.items() if values)
    return listing and f"Chosen: {listing}."

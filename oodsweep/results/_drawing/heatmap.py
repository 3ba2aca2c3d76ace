"""A metric as colour, over two axes."""

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.colorizer import Colorizer

from oodsweep.results._drawing.page import Page
from oodsweep.results._drawing.panels import Panel, upright_title
from oodsweep.results._drawing.ticks import MAX_NAMES, name_ticks
from oodsweep.results._slices import Summary


def draw_heatmaps(page: Page, summary: Summary, panels: list[Panel], *, with_errors: bool) -> None:
    """Draw one metric's panels on one colour scale, with the numbers in the cells if there is room."""
    scale = _colour_scale(summary)
    rows, columns = panels[0].summary.mean.shape
    alone = len(page.figure.axes) == 1
    roomy = rows <= (6 if with_errors else 12) and columns <= (10 if alone else 6) - 2 * summary.is_difference
    for ax, part, _ in panels:
        means = part.mean.where(np.isfinite(part.mean))
        image = ax.imshow(means.values, colorizer=scale, aspect="auto", origin="lower", interpolation="none")
        partial = part.partial.values
        for row, column in np.argwhere(means.notnull().values if roomy else partial):
            mean = means.values[row, column]
            number, error = part.digits(mean, part.error.values[row, column] if with_errors else np.nan)
            text = "*" if partial[row, column] else ""
            if roomy:
                text = number + text + (error and f"\n± {error}")
            ink = _ink(scale.to_rgba(mean))
            ax.text(column, row, text, ha="center", va="center", fontsize=6.5, color=ink, in_layout=False)
        y, x = means.dims
        name_ticks(ax.xaxis, means[x], limit=10 if means[x].dtype.kind in "iuf" else MAX_NAMES)
        name_ticks(ax.yaxis, means[y], limit=15 if means[y].dtype.kind in "iuf" else MAX_NAMES)
        ax.spines[:].set_visible(False)
    title = upright_title(summary.title(), 32 if alone else 22)
    bar = page.figure.colorbar(image, ax=[panel.ax for panel in panels], label=title, aspect=30, pad=0.02)
    bar.outline.set(linewidth=0)


def _colour_scale(summary: Summary) -> Colorizer:
    finite = summary.mean.values[np.isfinite(summary.mean.values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if summary.is_difference:
        extent = max(-low, high) or 1
        shades = colormaps["RdBu_r" if summary.direction < 0 else "RdBu"].with_extremes(bad="0.75")
        return Colorizer(shades, colors.Normalize(-extent, extent))
    norm = colors.LogNorm(low, high) if summary.spans_decades else colors.Normalize(low, high)
    return Colorizer(colormaps["viridis_r" if summary.is_rank else "viridis"].with_extremes(bad="0.88"), norm)


def _ink(background: np.ndarray) -> str:
    brightness = np.dot(background[:3], [0.3, 0.59, 0.11])
    return "black" if brightness > 0.5 else "white"

"""The spread of a metric over classes, as boxes and points."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from oodsweep.results._drawing.panels import Panel
from oodsweep.results._drawing.styles import Style
from oodsweep.results._drawing.ticks import dodge, name_ticks
from oodsweep.results._slices.labels import labels


def draw_classes(panel: Panel, looks: dict[str, Style]) -> None:
    """Draw a summary over some axis, the detector and the class."""
    ax, summary, _ = panel
    groups, detectors, classes = summary.mean.shape
    width = 0.6 / detectors
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, classes) * width
    dots: dict[str, Any] = {
        "markersize": 3 if classes <= 100 else 1.6,
        "markeredgewidth": 0,
        "alpha": 0.7,
        "linestyle": "",
    }
    for group in range(groups):
        for index, name in enumerate(labels(summary.mean["detector"])):
            means = summary.mean.values[group, index]
            place = group + dodge(index, detectors, 0.8)
            ax.plot(place + jitter, means, color=looks[name].color, marker=looks[name].marker, **dots)
            if np.isfinite(means).any():
                _box(ax, means[np.isfinite(means)], place, width, looks[name])
    name_ticks(ax.xaxis, summary.mean[summary.mean.dims[0]])
    ax.set_xlim(-0.5, groups - 0.5)


def box_look(style: Style) -> dict[str, Any]:
    """Return the look of a box, in the figure and in its legend."""
    return {"facecolor": (style.color, 0.2), "edgecolor": style.color, "linestyle": style.linestyle}


def _box(ax: Axes, values: np.ndarray, place: float, width: float, style: Style) -> None:
    ax.boxplot(
        values,
        positions=[place],
        widths=width,
        whis=(2.5, 97.5),
        manage_ticks=False,
        showfliers=False,
        showcaps=False,
        showmeans=True,
        patch_artist=True,
        boxprops=box_look(style),
        whiskerprops={"color": style.color},
        medianprops={"color": style.color, "linewidth": 1.8, "solid_capstyle": "butt"},
        meanprops={
            "marker": "o",
            "markerfacecolor": "white",
            "markeredgecolor": "black",
            "markeredgewidth": 0.6,
            "markersize": 4,
        },
    )

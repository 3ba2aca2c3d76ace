"""How values look, alike in figures and the report: colours, dashes, markers and scales."""

import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from oodsweep.results._slices.labels import is_numeric, labels

# Both palettes are made for colour-blind readers: Okabe and Ito's without its yellow, and Paul Tol's "muted".
OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
TOL = ("#882255", "#332288", "#999933", "#AA4499", "#44AA99", "#CC6677", "#117733", "#777777")

# Matplotlib's name, and Plotly's.
DASHES = {"-": "solid", "--": "dash", ":": "dot", "-.": "dashdot"}
MARKERS = {
    "o": "circle",
    "s": "square",
    "^": "triangle-up",
    "D": "diamond",
    "v": "triangle-down",
    "P": "cross",
    "X": "x",
    "<": "triangle-left",
    ">": "triangle-right",
}

# Append only: a detector's place here is its colour in figures that are already printed.
_DETECTORS = (
    *("ed", "md", "knn", "lof", "irwd", "sed", "abof"),
    *("mdp", "rmd", "cosine", "subspace", "manhattan", "residual", "minmax_distance", "minmax_fraction"),
)


@dataclass(frozen=True)
class Style:
    """The look of a line and its markers, in Matplotlib's words."""

    color: str = OKABE_ITO[0]
    linestyle: str = "-"
    marker: str = "o"


def styles(axis: xr.DataArray) -> dict[str, Style]:
    """Give each value of an axis its look. A detector's colour follows from its name alone."""
    names = labels(axis)
    palette = OKABE_ITO + TOL
    places = [_place(name) if axis.name == "detector" else at % len(palette) for at, name in enumerate(names)]
    colors = _ramp(len(names)) if is_numeric(axis) else [palette[place] for place in places]
    seen: Counter[str] = Counter()
    looks = {}
    for name, color, marker in zip(names, colors, _markers(places), strict=True):
        looks[name] = Style(color, list(DASHES)[seen[color] % len(DASHES)], marker)
        seen[color] += 1
    return looks


def _markers(places: list[int]) -> list[str]:
    """Give each place its usual marker, but none twice while another is left, since some of the colours are alike."""
    markers = [list(MARKERS)[place % len(MARKERS)] for place in places]
    unused: list[str] = []
    for index in np.argsort(places, kind="stable"):
        unused = unused or list(MARKERS)
        if markers[index] not in unused:
            markers[index] = unused[-1]
        unused.remove(markers[index])
    return markers


def _place(label: str) -> int:
    name = label.partition("(")[0]
    return _DETECTORS.index(name) if name in _DETECTORS else len(OKABE_ITO) + zlib.crc32(name.encode()) % len(TOL)


def _ramp(count: int) -> list[str]:
    from matplotlib import colormaps, colors  # slow to import

    return [colors.to_hex(tuple(color)) for color in colormaps["viridis"](np.linspace(0, 0.8, count))]


def is_ladder(values: ArrayLike) -> bool:
    """Tell whether an axis's numbers are more evenly spaced on a logarithmic scale.

    >>> is_ladder([10, 25, 100, 1000]), is_ladder(range(1, 100)), is_ladder([0, 1, 10, 100])
    (True, False, False)
    """
    steps = np.sort(np.asarray(values, float))
    if len(steps) < 3 or steps[0] <= 0 or steps[-1] < 10 * steps[0]:
        return False
    linear, logarithmic = (np.diff(scale).max() / np.ptp(scale) for scale in (steps, np.log(steps)))
    return bool(logarithmic < linear)

"""From calibration scores to a threshold."""

from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled

TIE = 1e-11
"""Scores this close, relatively, are equal in theory and differ by rounding."""


def accepted_up_to(threshold: Any) -> Any:
    """Return the greatest score that is tied with a threshold."""
    return threshold + TIE * abs(threshold)


@compiled("f8[:, ::1](in(f8, 2), in(f8, 1))")
def quantiles(ascending: Floats, levels: Floats) -> Floats:
    """Return `numpy.quantile` of each sorted row, without its overhead."""
    out, last = np.empty((len(ascending), len(levels))), ascending.shape[1] - 1
    for row in range(len(ascending)):
        for i in range(len(levels)):
            below = int(levels[i] * last)
            share = levels[i] * last - below
            low, high = ascending[row, below], ascending[row, min(below + 1, last)]
            out[row, i] = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
    return out


def tukey_fence(ascending: Floats) -> float:
    """Return Q3 + 1.5 IQR of sorted scores."""
    first, third = quantiles(ascending[None], np.array([0.25, 0.75]))[0]
    return third + 1.5 * (third - first)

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


def quantile_thresholds(ascending: Floats, tprs: Floats, calibration: str) -> Floats:
    """Return the thresholds that should accept given shares of in-distribution rows.

    Parameters
    ----------
    ascending : ndarray
        The n sorted calibration scores. If there is none, or one is NaN, so are the thresholds.
    tprs : ndarray
        The shares.
    calibration : {"train", "loo", "validation"}
        Under "train" the threshold is NumPy's linear quantile. The other scores are exchangeable with a new row's,
        which falls below the place (n + 1) tpr with the probability tpr: that is NumPy's method "weibull".

    Examples
    --------
    >>> scores = np.arange(1.0, 10)
    >>> quantile_thresholds(scores, np.array([0.8]), "train"), quantile_thresholds(scores, np.array([0.8]), "loo")
    (array([7.4]), array([8.]))
    """
    n = len(ascending)
    if n == 0 or np.isnan(ascending[-1]):
        return np.full(len(tprs), np.nan)
    places = tprs * (n - 1) if calibration == "train" else tprs * (n + 1) - 1
    return _interpolate(ascending[None], places)[0]


def quantiles(ascending: Floats, levels: Floats) -> Floats:
    """Return `numpy.quantile` of each sorted row, without its overhead."""
    return _interpolate(ascending, levels * (ascending.shape[1] - 1))


@compiled("f8[:, ::1](in(f8, 2), in(f8, 1))")
def _interpolate(ascending: Floats, places: Floats) -> Floats:
    """Read each row at fractional places, from the nearer neighbour as NumPy does, so that whole places are exact."""
    out = np.empty((len(ascending), len(places)))
    last = ascending.shape[1] - 1
    for i in range(len(places)):
        place = min(max(places[i], 0.0), last)
        below = int(place)
        share = place - below
        for row in range(len(ascending)):
            low = ascending[row, below]
            high = ascending[row, min(below + 1, last)]
            out[row, i] = low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)
    return out


def tukey_fence(ascending: Floats) -> float:
    """Return Q3 + 1.5 IQR of sorted scores."""
    first, third = quantiles(ascending[None], np.array([0.25, 0.75]))[0]
    return third + 1.5 * (third - first)


def p_values(ascending: Floats, scores: Floats) -> Floats:
    """Return conformal p-values: the share of the sorted calibration scores, and a row's own, that are as outlying."""
    lower = np.searchsorted(accepted_up_to(ascending), scores)
    return (1 + len(ascending) - lower) / (1 + len(ascending))

"""Facts about the columns of the training rows, and distances that are sums over columns."""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Queries, Training, fill_scores
from oodsweep.errors import UndefinedError

CONSTANT = 1e-14  # a deviation below this share of the column's magnitude is rounding
_UNWEIGHTED = np.empty(0)


class Moments(NamedTuple):
    mean: Floats
    variance: Floats
    """With ddof 0, and exactly 0 for a constant column."""


@compiled("void(in(f8, 2), in(f8, 1), f8[::1], f8[::1])", reorder=True)
def _add_powers(rows: Floats, origin: Floats, first: Floats, second: Floats) -> None:
    for i in range(0, len(rows), 2):  # two rows for each store; the origin stands in for a missing one, and adds 0
        row, other = rows[i], rows[i + 1] if i + 1 < len(rows) else origin
        for j in range(len(origin)):
            a, b = row[j] - origin[j], other[j] - origin[j]
            first[j] += a + b
            second[j] += a * a + b * b


@compiled("void(in(f8, 1), i8, f8[::1], f8[::1])")
def _to_moments(origin: Floats, n: int, first: Floats, second: Floats) -> None:
    for j in range(len(origin)):
        offset = first[j] / n
        first[j], second[j] = origin[j] + offset, second[j] / n - offset * offset
        if second[j] <= (CONSTANT * first[j]) ** 2:
            second[j] = 0


@fact
def moments(train: Training) -> Moments:
    origin = train.rows[0]  # a point of the data, so that one pass is accurate however far away they lie

    def sum_powers(rows: slice) -> Floats:
        sums = np.zeros((2, train.d))
        _add_powers(train.rows[rows], origin, sums[0], sums[1])
        return sums

    total, *parts = by_rows(sum_powers, train.n, width=train.d)
    for part in parts:
        with np.errstate(invalid="ignore"):  # an infinite row shows in the mean, where the caller looks for it
            total += part
    found = Moments(total[0], total[1])
    _to_moments(origin, train.n, *found)
    return found


@fact
def precision(train: Training) -> Floats:
    """Return 1 / variance, a constant column taking the smallest variance of the others."""
    variance = moments(train).variance
    if not variance.any():
        raise UndefinedError("every column of the training rows is constant")
    return 1 / np.maximum(variance, variance[variance > 0].min())


@compiled("void(in(f8, 2), f8[:, ::1])")
def _track_extremes(rows: Floats, found: Floats) -> None:
    low, next_low, next_high, high = found[0], found[1], found[2], found[3]
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(row)):
            x, least = row[j], low[j]
            next_low[j] = min(next_low[j], max(least, x))
            low[j] = min(least, x)
        for j in range(len(row)):
            x, most = row[j], high[j]
            next_high[j] = max(next_high[j], min(most, x))
            high[j] = max(most, x)


@fact
def extremes(train: Training) -> Floats:
    """Return each column's lowest, second lowest, second highest and highest value."""
    found = np.full((4, train.d), np.inf)
    found[2:] = -np.inf
    _track_extremes(train.rows, found)
    return found


@compiled("void(in(f8, 2), in(f8, 1), in(f8, 1), i8, in(f8, 1), f8[:, :])", reorder=True)
def _sum_point_gaps(rows: Floats, shifts: Floats, point: Floats, power: int, weight: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        for s in range(len(shifts)):
            row, shift, total = rows[i], shifts[s], 0.0
            if len(weight):
                for j in range(len(point)):
                    total += weight[j] * (row[j] - point[j] + shift) ** 2
            elif power == 2:
                for j in range(len(point)):
                    total += (row[j] - point[j] + shift) ** 2
            else:
                for j in range(len(point)):
                    total += abs(row[j] - point[j] + shift)
            out[s, i] = total


@compiled("void(in(f8, 2), in(f8, 1), in(f8, 1), in(f8, 1), in(f8, 1), f8[:, :])", reorder=True)
def _sum_box_gaps(rows: Floats, shifts: Floats, low: Floats, high: Floats, weight: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        for s in range(len(shifts)):
            row, shift, total = rows[i], shifts[s], 0.0
            for j in range(len(low)):
                gap = max(low[j] - row[j] - shift, row[j] - high[j] + shift, 0.0)
                total += weight[j] * gap * gap if len(weight) else 1.0 * (gap > 0)
            out[s, i] = total


def point_gaps(queries: Queries, point: Floats, power: int, weight: Floats = _UNWEIGHTED) -> Floats:
    """Sum, over the columns, a power (1 or 2) of each query's gap to a point; squares may have a weight."""
    return fill_scores(_sum_point_gaps, queries, queries.shifts, point, power, weight)


def box_gaps(queries: Queries, low: Floats, high: Floats, weight: Floats = _UNWEIGHTED) -> Floats:
    """Count the columns in which each query lies outside [low, high]; with `weight`, sum the squares of how far."""
    return fill_scores(_sum_box_gaps, queries, queries.shifts, low, high, weight)


@compiled("void(in(f8, 2), i8, in(f8, 1), in(f8, 1), in(f8, 1), in(f8, 1), f8, f8[::1])", reorder=True)
def _sum_gaps_without(
    rows: Floats, start: int, mean: Floats, variance: Floats, low: Floats, high: Floats, constant: float, out: Floats
) -> None:
    n, d = rows.shape
    share, without = n / (n - 1), np.empty(d)

    def downdated(x: float, j: int) -> float:
        return share * (variance[j] - (x - mean[j]) ** 2 * (share / n))

    for i in range(start, start + len(out)):
        row, total, special = rows[i], 0.0, 0
        for j in range(d):
            gap, left = max(low[j] - row[j], row[j] - high[j], 0.0), downdated(row[j], j)
            total += gap * gap / max(left, 1e-300)
            special += (left < 1e-4 * variance[j]) | ((variance[j] == 0) & (gap > 0))
        if special:
            # The row holds nearly all of some column's variance, so the downdate cancels: sum the others afresh.
            smallest = np.inf
            for j in range(d):
                without[j] = downdated(row[j], j) if variance[j] else 0.0
                if without[j] < 1e-4 * variance[j]:
                    origin, first, second = rows[i - 1, j], 0.0, 0.0
                    for other in range(n):
                        offset = rows[other, j] - origin if other != i else 0.0
                        first, second = first + offset / (n - 1), second + offset * offset / (n - 1)
                    without[j] = second - first * first
                    if without[j] <= (constant * (origin + first)) ** 2:
                        without[j] = 0.0
                if without[j] > 0:
                    smallest = min(smallest, without[j])
            total = 0.0 if smallest < np.inf else np.nan
            for j in range(d):
                total += max(low[j] - row[j], row[j] - high[j], 0.0) ** 2 / max(without[j], smallest)
        out[i - start] = total


def scaled_gaps_without(train: Training, low: Floats, high: Floats) -> Floats:
    """Sum each training row's squared gaps to [low, high], over the variances of the other rows."""
    out = np.empty(train.n)
    by_rows(
        lambda rows: _sum_gaps_without(train.rows, rows.start, *moments(train), low, high, CONSTANT, out[rows]),
        train.n,
        width=train.d,
    )
    if np.isnan(out).any():
        raise UndefinedError("without one of the training rows, every column is constant")
    return out

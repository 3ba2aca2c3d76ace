"""Facts about the columns of the training rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Training
from oodsweep.errors import UndefinedError

CONSTANT = 1e-14  # a deviation below this share of the column's magnitude is rounding


class Moments(NamedTuple):
    """Each column's mean and variance."""

    mean: Floats
    variance: Floats
    """With ddof 0, and exactly 0 for a constant column."""


class Extremes(NamedTuple):
    """Each column's two lowest and two highest values."""

    low: Floats
    next_low: Floats
    next_high: Floats
    high: Floats


@compiled("void(in(f8, 2), in(f8, 1), f8[:, ::1])", reorder=True)
def _add_powers(rows: Floats, origin: Floats, sums: Floats) -> None:
    """Add each column's gaps to `origin` into `sums[0]`, and their squares into `sums[1]`."""
    first = sums[0]
    second = sums[1]
    for i in range(0, len(rows), 2):  # two rows for each store; the origin stands in for a missing one, and adds 0
        row = rows[i]
        other = rows[i + 1] if i + 1 < len(rows) else origin
        for j in range(len(origin)):
            a = row[j] - origin[j]
            b = other[j] - origin[j]
            first[j] += a + b
            second[j] += a * a + b * b


@compiled("UniTuple(f8[::1], 2)(in(f8, 1), in(f8, 2), i8)")
def _mean_and_variance(origin: Floats, sums: Floats, n: int) -> tuple[Floats, Floats]:
    mean = np.empty(len(origin))
    variance = np.empty(len(origin))
    for j in range(len(origin)):
        offset = sums[0, j] / n
        mean[j] = origin[j] + offset
        variance[j] = sums[1, j] / n - offset * offset
        if variance[j] <= (CONSTANT * mean[j]) ** 2:
            variance[j] = 0
    return mean, variance


@fact
def moments(train: Training) -> Moments:
    """Return each column's mean and variance."""
    origin = train.take(slice(1))[0]  # a point of the data, so that one pass is accurate however far away they lie

    def sum_powers(block: slice) -> Floats:
        sums = np.zeros((2, train.d))
        _add_powers(train.take(block), origin, sums)
        return sums

    total, *parts = by_rows(sum_powers, train.n, width=train.d, size=train.block_size)
    for part in parts:
        with np.errstate(invalid="ignore"):  # an infinite row shows in the mean, where the caller looks for it
            total += part
    return Moments(*_mean_and_variance(origin, total, train.n))


def means(trains: Iterable[Training]) -> Floats:
    """Return the mean of each set of rows, as (sets, d)."""
    return np.array([moments(train).mean for train in trains])


@fact
def precision(train: Training) -> Floats:
    """Return 1 / variance, a constant column taking the smallest variance of the others."""
    variance = moments(train).variance
    if not variance.any():
        raise UndefinedError("every column of the training rows is constant")
    return 1 / np.maximum(variance, variance[variance > 0].min())


@compiled("void(in(f8, 2), f8[::1], f8[::1], f8[::1], f8[::1])")
def _track_extremes(rows: Floats, low: Floats, next_low: Floats, next_high: Floats, high: Floats) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(row)):
            x = row[j]
            least = low[j]
            next_low[j] = min(next_low[j], max(least, x))
            low[j] = min(least, x)
        for j in range(len(row)):
            x = row[j]
            most = high[j]
            next_high[j] = max(next_high[j], min(most, x))
            high[j] = max(most, x)


@fact
def extremes(train: Training) -> Extremes:
    """Return each column's two lowest and two highest values."""
    found = Extremes(*(np.full(train.d, start) for start in (np.inf, np.inf, -np.inf, -np.inf)))
    for _, rows in train.blocks():
        _track_extremes(rows, *found)
    return found


@fact
def variance_without_farthest(train: Training) -> Floats:
    """Return each column's variance without the value that is farthest from its mean, if only one row has that."""
    mean = moments(train).mean
    found = extremes(train)
    is_high = found.high - mean > mean - found.low
    farthest = np.where(is_high, found.high, found.low)
    origin = np.where(is_high, found.next_high, found.next_low)
    sums = np.zeros((2, train.d))
    for _, rows in train.blocks():
        _add_powers(np.where(rows == farthest, origin, rows), origin, sums)
    return _mean_and_variance(origin, sums, train.n - 1)[1]

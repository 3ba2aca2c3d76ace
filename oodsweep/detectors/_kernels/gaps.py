"""Distances that are sums over the columns: to a point, and to a box."""

import numpy as np

from oodsweep._core.arrays import Chosen, Floats, blocks
from oodsweep._core.compiled import compiled
from oodsweep.detectors._kernels.columns import moments, variance_without_farthest
from oodsweep.detectors.rows import Queries, Training, fill_scores, map_rows
from oodsweep.errors import UndefinedError

WHOLE_POWERS = (1, 2, 3, 4)
"""Orders for which a product of a few factors stands in for the far slower power."""
_UNWEIGHTED = np.empty(0)
_CANCELLED = 1e-4  # a variance that falls below this share when a row is taken out has lost too many digits


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), i8, in(f8, 1), f8[:, :])", reorder=True)
def _sum_point_gaps(rows: Floats, offsets: Floats, point: Floats, power: int, weight: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        for s in range(len(offsets)):
            total = 0.0
            if len(weight):
                for j in range(len(point)):
                    total += weight[j] * (rows[i, j] - point[j] + offsets[s, j]) ** 2
            elif power == 2:
                for j in range(len(point)):
                    total += (rows[i, j] - point[j] + offsets[s, j]) ** 2
            else:
                for j in range(len(point)):
                    total += abs(rows[i, j] - point[j] + offsets[s, j])
            out[s, i] = total


def point_gaps(queries: Queries, point: Floats, power: int, weight: Floats = _UNWEIGHTED) -> Floats:
    """Sum, over the columns, a power (1 or 2) of each query's gap to a point; squares may have a weight."""
    return fill_scores(_sum_point_gaps, queries, queries.offsets, point, power, weight)


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), i8, f8[:, :])", reorder=True)
def _whole_minkowski(rows: Floats, offsets: Floats, point: Floats, p: int, out: Floats) -> None:
    for i in range(len(rows)):
        for s in range(len(offsets)):
            size = 1e-300
            for j in range(len(point)):
                size += abs(rows[i, j] - point[j] + offsets[s, j])
            unit = 1 / size
            total = 0.0
            for j in range(len(point)):
                gap = abs(rows[i, j] - point[j] + offsets[s, j]) * unit
                total += gap * (gap if p > 1 else 1.0) * (gap if p > 2 else 1.0) * (gap if p > 3 else 1.0)
            out[s, i] = size * total ** (1 / p)


def minkowski_distances(queries: Queries, point: Floats, p: float) -> Floats:
    """Return each query's Minkowski distance of order `p` to a point. Gaps are scaled, so that no power overflows."""
    if p in WHOLE_POWERS:
        return fill_scores(_whole_minkowski, queries, queries.offsets, point, int(p))

    def distance(rows: Floats) -> Floats:
        gaps = np.abs(rows - point)
        largest = np.maximum(gaps.max(axis=1), 1e-300)
        gaps /= largest[:, None]
        return largest * np.einsum("ij->i", np.power(gaps, p, out=gaps)) ** (1 / p)

    return map_rows(distance, queries)


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), in(f8, 1), in(f8, 1), f8[:, :])", reorder=True)
def _sum_box_gaps(rows: Floats, offsets: Floats, low: Floats, high: Floats, weight: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        for s in range(len(offsets)):
            total = 0.0
            for j in range(len(low)):
                gap = max(low[j] - rows[i, j] - offsets[s, j], rows[i, j] - high[j] + offsets[s, j], 0.0)
                total += weight[j] * gap * gap if len(weight) else 1.0 * (gap > 0)
            out[s, i] = total


def box_gaps(queries: Queries, low: Floats, high: Floats, weight: Floats = _UNWEIGHTED) -> Floats:
    """Count the columns in which each query lies outside [low, high]; with `weight`, sum the squares of how far."""
    return fill_scores(_sum_box_gaps, queries, queries.offsets, low, high, weight)


@compiled("void(in(f8, 2), in(f8, 2), i8, in(f8, 1), in(f8, 1), in(f8, 1), in(f8, 1), f8[:, :])", reorder=True)
def _sum_gaps_without(
    rows: Floats, _: Floats, n: int, mean: Floats, variance: Floats, low: Floats, high: Floats, out: Floats
) -> None:
    """Downdate the variances for each training row. A row for which that cannot be trusted gets NaN."""
    share = n / (n - 1)
    for i in range(len(rows)):
        total = 0.0
        doubts = 0
        for j in range(len(mean)):
            gap = max(low[j] - rows[i, j], rows[i, j] - high[j], 0.0)
            without = share * (variance[j] - (rows[i, j] - mean[j]) ** 2 * (share / n))
            total += gap * gap / max(without, 1e-300)
            doubts += (without < _CANCELLED * variance[j]) | ((variance[j] == 0) & (gap > 0))
        out[0, i] = np.nan if doubts else total


def _careful_gaps_without(train: Training, rows: Floats, low: Floats, high: Floats) -> Floats:
    """Do the same for rows that hold nearly all of some column's variance, or lie off a constant column."""
    mean, variance = moments(train)
    share = train.n / (train.n - 1)
    without = share * (variance - (rows - mean) ** 2 * (share / train.n))
    without = np.where(without < _CANCELLED * variance, variance_without_farthest(train), without)
    without[:, variance == 0] = 0
    smallest = without.min(axis=1, where=without > 0, initial=np.inf, keepdims=True)
    if np.isinf(smallest).any():
        raise UndefinedError("without one of the training rows, every column is constant")
    gaps = np.maximum(low - rows, rows - high).clip(min=0)
    return (gaps * gaps / np.maximum(without, smallest)).sum(axis=1)


def scaled_gaps_without(train: Training, chosen: Chosen, low: Floats, high: Floats) -> Floats:
    """Sum each chosen training row's squared gaps to [low, high], over the variances of the other rows."""
    queries = train.queries(chosen)
    out = fill_scores(_sum_gaps_without, queries, queries.offsets, train.n, *moments(train), low, high)[0]
    doubtful = np.flatnonzero(np.isnan(out))
    for block in blocks(len(doubtful), 2**16 // train.d):
        out[doubtful[block]] = _careful_gaps_without(train, queries.take(doubtful[block]), low, high)
    return out

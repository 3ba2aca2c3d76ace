"""Exact nearest neighbours, at the speed of float32.

Candidates come with lower bounds on their distances, and are measured from differences in float64, lowest bound first.
A row whose bounds run out before they pass its k-th distance is searched again more widely, so no result depends on
how the bounds were rounded.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats, Ints, blocks
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels import candidates
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.measure import FLOP, Size, Work
from oodsweep.detectors.rows import Queries, Training


class Neighbours(NamedTuple):
    """The nearest training rows of each row, nearest first, and the lower index first among equals."""

    distance: Floats
    rows: Ints


def neighbours(train: Training, queries: Queries, k: int) -> Neighbours:
    """Find the `k` <= n neighbours of queries, as (shifts, queries, k)."""
    found = _query_table(train, queries, min(train.n, max(train.wanted["k"] | {k})))
    return Neighbours(found.distance[..., :k], found.rows[..., :k])


def other_neighbours(train: Training, k: int) -> Neighbours:
    """Find the `k` < n neighbours of each training row among the others, as (n, k)."""
    if not k:
        return Neighbours(np.empty((train.n, 0)), np.empty((train.n, 0), np.int64))
    found = _own_table(train, min(train.n - 1, max(train.wanted["k"] | {k})))
    return Neighbours(found.distance[0, :, :k], found.rows[0, :, :k])


def own_neighbours(train: Training, k: int) -> Neighbours:
    """Find the `k` <= n neighbours of each training row as an ordinary query, the first being itself."""
    distance, rows = other_neighbours(train, k - 1)
    return Neighbours(np.hstack([np.zeros((train.n, 1)), distance]), np.hstack([np.arange(train.n)[:, None], rows]))


def search_work(size: Size, k: int) -> Work:
    n, d, queries, scores, _ = size
    k, rows = min(k, n), n + scores
    if candidates.suits_tree(n, d):
        finding = rows * (5e-7 * 1.6**d + 1e-7 * k)
    else:
        finding = n * (FLOP * d * (n / 2 + queries) + 3e-10 * rows) + 2.2e-8 * rows * k * np.log(1 + n / 128)
    refining = k * (4e-10 * d * (n + queries) + (9e-9 + 1e-10 * d) * rows)
    return {"search": (finding + refining + 2e-9 * n * d + 3e-4, 4 * n * d + 30 * k * rows + 1e7)}


@query_fact
def _query_table(train: Training, queries: Queries, k: int) -> Neighbours:
    return _search(train, queries, k, np.full(len(queries.rows), -1))


@fact
def _own_table(train: Training, k: int) -> Neighbours:
    return _search(train, Queries(train.rows), k, np.arange(train.n))


def _search(train: Training, queries: Queries, k: int, selves: Ints) -> Neighbours:
    """Find each query's neighbours, leaving out the training row that `selves` names for it."""
    tree = candidates.suits_tree(train.n, train.d)
    count = min(train.n, k + 2 if tree else k + 4 + k // 10 + train.d // 1000)
    keys = (candidates.from_tree if tree else candidates.from_products)(train, queries, count)
    found, doubtful = _measure(train, queries, keys, k, selves)
    while doubtful.any():
        count = min(train.n, 4 * count) if tree else train.n
        for s, shift in enumerate(queries.shifts):
            unsettled = np.flatnonzero(doubtful[s])
            for block in blocks(len(unsettled), 2**22 // count):
                chosen = unsettled[block]
                again = Queries(queries.rows[chosen] + shift)
                keys = candidates.from_tree(train, again, count) if tree else candidates.all_in_float64(train, again)
                better, doubtful[s, chosen] = _measure(train, again, keys, k, selves[chosen])
                found.distance[s, chosen], found.rows[s, chosen] = better
    return found


def _measure(
    train: Training, queries: Queries, keys: Ints, k: int, selves: Ints
) -> tuple[Neighbours, NDArray[np.bool_]]:
    shape, units = keys.shape[:2], candidates.scale(train)
    found, doubtful = Neighbours(np.empty((*shape, k)), np.empty((*shape, k), np.int64)), np.empty(shape, bool)
    by_rows(
        lambda part: _fill(
            queries.rows, queries.shifts, train.rows, keys, units, selves, part.start, part.stop, *found, doubtful
        ),
        shape[1],
        width=shape[0] * k * (train.d + 20),
    )
    np.sqrt(found.distance, out=found.distance)
    return found, doubtful


@compiled(
    "void(in(f8, 2), in(f8, 1), in(f8, 2), in(i8, 3), f8, in(i8, 1), i8, i8, f8[:, :, ::1], i8[:, :, ::1], b1[:, ::1])",
    reorder=True,
)
def _fill(
    queries: Floats,
    shifts: Floats,
    train: Floats,
    keys: Ints,
    scale: float,
    selves: Ints,
    start: int,
    stop: int,
    squared: Floats,
    rows: Ints,
    doubtful: NDArray[np.bool_],
) -> None:
    k, d = squared.shape[2], train.shape[1]
    query = np.empty(d)
    for i in range(start, stop):
        for s in range(len(shifts)):
            for j in range(d):
                query[j] = queries[i, j] + shifts[s]
            size, settled = 0, keys.shape[2] == len(train)
            for c in range(keys.shape[2]):
                bound, row = np.int32(keys[s, i, c] >> 32).view(np.float32), keys[s, i, c] & 0xFFFFFFFF
                if size == k and bound > squared[s, i, k - 1] * scale * scale:
                    settled = True
                    break
                if row == selves[i]:
                    continue
                total = 0.0
                for j in range(d):
                    gap = query[j] - train[row, j]
                    total += gap * gap
                place = size
                while place and (squared[s, i, place - 1], rows[s, i, place - 1]) > (total, row):
                    if place < k:
                        squared[s, i, place], rows[s, i, place] = squared[s, i, place - 1], rows[s, i, place - 1]
                    place -= 1
                if place < k:
                    squared[s, i, place], rows[s, i, place] = total, row
                size = min(size + 1, k)
            doubtful[s, i] = not settled

"""The float64 step of the search: measure candidates from their differences, and put the nearest in order."""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import ALL, Bools, Floats, Ints, blocks
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.copies import Copies
from oodsweep.detectors._kernels.products import scale
from oodsweep.detectors._kernels.shortlists import ROW_BITS, ROW_MASK
from oodsweep.detectors.rows import Queries, Training

_CACHED_NUMBERS = 2**18  # of the queries that stay in the cache while the training rows go by
_UNMEASURED = np.empty((0, 0, 0))
_NO_ROWS = np.empty((0, 0))


class Nearest(NamedTuple):
    """The nearest training rows, as (shifts, queries, k): nearest first, and the lower index first among equals."""

    squared: Floats
    rows: Ints


@compiled("void(in(f8, 2), in(f8, 2), in(i8, 1), in(i8, 1), i8, f8[::1])", reorder=True)
def _measure_pairs(queries: Floats, table: Floats, rows: Ints, places: Ints, count: int, squared: Floats) -> None:
    """Measure row `rows[p]` of `table` for the place `places[p]` in `squared`, where each query has `count`."""
    for p in range(len(rows)):
        query = np.uint64(places[p]) // np.uint64(count)
        row = np.uint64(rows[p])
        total = 0.0
        for j in range(table.shape[1]):
            gap = queries[query, j] - table[row, j]
            total += gap * gap
        squared[places[p]] = total


def squared_distances(train: Training, rows: Floats, candidates: Ints) -> Floats:
    """Measure each of some `rows` against all its `candidates`, going through the training rows only once."""
    count = candidates.shape[1]
    pairs = np.sort(candidates.ravel() << ROW_BITS | np.arange(candidates.size))
    wanted = pairs >> ROW_BITS
    places = pairs & ROW_MASK
    squared = np.empty(candidates.size)
    if train.source.streams:
        for part in blocks(len(places), train.block_size):
            distinct, which = np.unique(wanted[part], return_inverse=True)
            _measure_pairs(rows, train.take(distinct), which, places[part], count, squared)
    else:
        _measure_pairs(rows, train.rows, wanted, places, count, squared)
    return squared.reshape(candidates.shape)


def block_size(d: int, count: int) -> int:
    """Return how many queries to give `squared_distances` at a time."""
    return max(1, min(_CACHED_NUMBERS // d, 2**20 // count))


@compiled(
    "void(in(f8, 2), in(f8, 2), in(f8, 2), in(f8, 3), in(i8, 3), f8, in(i8, 1), i8, f8[:, :, ::1], i8[:, :, ::1], "
    "b1[:, ::1])",
    reorder=True,
)
def _order(
    queries: Floats,
    offsets: Floats,
    train: Floats,
    measured: Floats,
    keys: Ints,
    scale: float,
    selves: Ints,
    start: int,
    squared: Floats,
    rows: Ints,
    settled: Bools,
) -> None:
    """Go through each query's candidates until a bound passes its k-th distance; the first query is number `start`.

    Distances come from `measured`, or if that is empty are measured against `train` as they are needed.
    """
    k = squared.shape[2]
    d = queries.shape[1]
    query = np.empty(d)
    for local in range(len(queries)):
        i = start + local
        for s in range(len(offsets)):
            for j in range(d):
                query[j] = queries[local, j] + offsets[s, j]
            size = 0
            for c in range(keys.shape[2]):
                bound = np.int32(keys[s, i, c] >> ROW_BITS).view(np.float32)
                row = keys[s, i, c] & ROW_MASK
                if size == k and bound > squared[s, i, k - 1] * scale * scale:
                    settled[s, i] = True
                    break
                if row == selves[i]:
                    continue
                total = 0.0
                if len(measured):
                    total = measured[s, local, c]
                else:
                    for j in range(d):
                        gap = query[j] - train[row, j]
                        total += gap * gap
                place = size  # bounds are nearly in the order of the distances, so few rows have to move
                while place and (squared[s, i, place - 1], rows[s, i, place - 1]) > (total, row):
                    if place < k:
                        squared[s, i, place] = squared[s, i, place - 1]
                        rows[s, i, place] = rows[s, i, place - 1]
                    place -= 1
                if place < k:
                    squared[s, i, place] = total
                    rows[s, i, place] = row
                size = min(size + 1, k)


def _rows_recur(train: Training, k: int) -> bool:
    """Say whether going by training row pays: they do not fit in the cache, and a block of queries needs each often."""
    return train.d >= 128 and train.n * train.d > 2**22 and k * block_size(train.d, k) >= 2 * train.n


def nearest_candidates(train: Training, queries: Queries, keys: Ints, k: int, selves: Ints) -> tuple[Nearest, Bools]:
    """Return the k nearest of each query's candidates, and whether no other training row can be as near.

    Parameters
    ----------
    train, queries
        The rows.
    keys
        The candidates, ascending, as (shifts, queries, count).
    k
        How many to return.
    selves
        The training row to leave out for each query, or -1.
    """
    shifts, _, count = keys.shape
    found = Nearest(np.empty((shifts, queries.n, k)), np.empty((shifts, queries.n, k), np.int64))
    settled = np.full((shifts, queries.n), count == train.n)
    units = scale(train)
    ahead = train.n > train.block_size or _rows_recur(train, k)  # one block, such as a class, is read whole
    table = _NO_ROWS if ahead else train.take(ALL)

    def fill(block: slice) -> None:
        measured = _UNMEASURED
        if ahead:
            shifted = zip(queries.shifted(block), keys[:, block] & ROW_MASK, strict=True)
            measured = np.array([squared_distances(train, rows, candidates) for rows, candidates in shifted])
        _order(queries.take(block), queries.offsets, table, measured, keys, units, selves, block.start, *found, settled)

    size = block_size(train.d, count) if ahead else queries.block_size
    by_rows(fill, queries.n, width=shifts * k * (train.d + 20), size=size)
    return found, settled


@compiled("void(in(f8, 2), in(i8, 2), in(i8, 1), in(i8, 1), in(i8, 1), f8[:, ::1], i8[:, ::1])")
def _expand(
    distinct_squared: Floats, distinct: Ints, starts: Ints, members: Ints, selves: Ints, squared: Floats, rows: Ints
) -> None:
    k = squared.shape[1]
    for i in range(len(distinct)):
        size = 0
        c = 0
        while size < k and c < distinct.shape[1]:
            # The copies of all kinds at one distance are tied, so the lowest indices among them come first.
            distance = distinct_squared[i, c]
            tied = []
            while c < distinct.shape[1] and distinct_squared[i, c] == distance:
                kind = distinct[i, c]
                for member in members[starts[kind] : starts[kind + 1]][: k + 1]:
                    if member != selves[i]:
                        tied.append(member)
                c += 1
            for row in np.sort(np.array(tied))[: k - size]:
                squared[i, size] = distance
                rows[i, size] = row
                size += 1


def with_copies(copies: Copies, distinct: Nearest, k: int, selves: Ints) -> Nearest:
    """Turn unshifted queries' nearest distinct rows, k + 1 of them or all, into their k nearest rows but `selves`."""
    found = Nearest(np.empty((1, len(selves), k)), np.empty((1, len(selves), k), np.int64))
    _expand(
        distinct.squared[0], distinct.rows[0], copies.starts, copies.members, selves, found.squared[0], found.rows[0]
    )
    return found

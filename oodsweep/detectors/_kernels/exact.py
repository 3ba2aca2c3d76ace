"""The float64 step of the search: measure candidates from their differences, and put the nearest in order."""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Bools, Floats, Ints, blocks
from oodsweep._core.compiled import compiled, inlined
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.bounds import scale
from oodsweep.detectors._kernels.copies import Copies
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
    """Measure each of some `rows` against all its `candidates`, reading each training row only once."""
    count = candidates.shape[1]
    pairs = np.sort(candidates.ravel() << ROW_BITS | np.arange(candidates.size))
    wanted = pairs >> ROW_BITS
    places = pairs & ROW_MASK
    squared = np.empty(candidates.size)
    if train.source.streams:
        for part in blocks(len(pairs), train.block_size):
            distinct, which = np.unique(wanted[part], return_inverse=True)
            _measure_pairs(rows, train.take(distinct), which, places[part], count, squared)
    else:
        _measure_pairs(rows, train.rows, wanted, places, count, squared)
    return squared.reshape(candidates.shape)


def block_size(d: int, count: int) -> int:
    """Return how many queries to give `squared_distances` at a time."""
    return max(1, min(_CACHED_NUMBERS // d, 2**20 // count))


@inlined
def _insert(squared: Floats, rows: Ints, size: int, distance: float, row: int) -> bool:
    """Put a row in its place among the `size` nearest so far, and say whether there was one for it."""
    k = len(rows)
    place = size
    while place and (squared[place - 1], rows[place - 1]) > (distance, row):
        if place < k:
            squared[place] = squared[place - 1]
            rows[place] = rows[place - 1]
        place -= 1
    if place < k:
        squared[place] = distance
        rows[place] = row
    return place < k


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
            nearest_squared = squared[s, i]
            nearest_rows = rows[s, i]
            size = 0
            for c in range(keys.shape[2]):
                bound = np.int32(keys[s, i, c] >> ROW_BITS).view(np.float32)
                row = keys[s, i, c] & ROW_MASK
                if size == k and bound > nearest_squared[k - 1] * scale * scale:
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
                _insert(nearest_squared, nearest_rows, size, total, row)
                size = min(size + 1, k)


def _rows_recur(train: Training, k: int) -> bool:
    """Say whether a block of queries needs each training row so often that going by training row pays."""
    return train.d >= 128 and k >= 64 and k * block_size(train.d, k) >= 2 * train.n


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
    ahead = train.source.streams or _rows_recur(train, k)
    table = _NO_ROWS if ahead else train.rows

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
        nearest_squared = squared[i]
        nearest_rows = rows[i]
        size = 0
        for c in range(distinct.shape[1]):
            kind = distinct[i, c]
            for member in range(starts[kind], starts[kind + 1]):
                if members[member] == selves[i]:
                    continue
                if not _insert(nearest_squared, nearest_rows, size, distinct_squared[i, c], members[member]):
                    break
                size = min(size + 1, k)


def with_copies(copies: Copies, distinct: Nearest, k: int, selves: Ints) -> Nearest:
    """Turn unshifted queries' nearest distinct rows, k + 1 of them or all, into their k nearest rows but `selves`."""
    found = Nearest(np.empty((1, len(selves), k)), np.empty((1, len(selves), k), np.int64))
    _expand(
        distinct.squared[0], distinct.rows[0], copies.starts, copies.members, selves, found.squared[0], found.rows[0]
    )
    return found

"""Candidates for each query's nearest training rows, with lower bounds on their squared distances.

A candidate is a *key*: the float32 bits of its bound above the index of its row, so that keys sort as integers. Each
function returns ascending keys as (shifts, queries, count), and every row left out has a bound no lower than the last.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats, Ints, blocks
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows, each
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Queries, Training

Singles = NDArray[np.float32]

_TILE = 1024
_UNIT = 2.0**-24  # float32's rounding error
_TINY, _HUGE = 1e-30, 1e37  # inside float32's range


def suits_tree(n: int, d: int) -> bool:
    return d <= 12 and n >= 150 * 2**d


@fact
def scale(train: Training) -> float:
    """Return the power of two by which bounds measure lengths, which keeps them far from float32's limits."""
    return float(np.ldexp(1.0, -np.frexp(np.sqrt(moments(train).variance.max()))[1]))


@compiled("void(in(f8, 2), i8[:, ::1])")
def _add_bounds(bounds: Floats, rows: Ints) -> None:
    """Turn row indices into keys."""
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            rounded_down = np.float32(min(_HUGE, max(0.0, bounds[i, j] * (1 - 4 * _UNIT) - _TINY)))
            rows[i, j] |= np.int64(rounded_down.view(np.int32)) << 32


@fact
def _tree(train: Training) -> Any:
    from scipy.spatial import KDTree

    return KDTree(train.rows, leafsize=24, compact_nodes=False, balanced_tree=False)


def from_tree(train: Training, queries: Queries, count: int) -> Ints:
    """Ask a k-d tree, which wins in few dimensions."""
    tree, keys = _tree(train), np.empty((len(queries.shifts), len(queries.rows), count), np.int64)
    order = tree.indices if queries.rows is train.rows else np.arange(len(queries.rows))  # near rows in turn

    def look_up(block: slice) -> None:
        for s, shift in enumerate(queries.shifts):
            distance, rows = tree.query(queries.rows[order[block]] + shift, range(1, count + 1))
            distance *= scale(train)
            _add_bounds(np.square(distance, out=distance), np.minimum(rows, train.n - 1, out=rows))
            keys[s, order[block]] = rows

    by_rows(look_up, len(order), width=100 * count * len(keys), size=4096)
    return keys


def all_in_float64(train: Training, queries: Queries) -> Ints:
    """Rank all training rows, for unshifted queries that float32 could not settle."""
    mean, kept = moments(train).mean, 1 - (train.d + 24) * 2.0**-53
    left = (queries.rows - mean) * scale(train)
    keys, row_terms = np.empty((len(left), train.n), np.int64), kept * np.einsum("ij,ij->i", left, left)[:, None]
    for tile in blocks(train.n, _TILE):
        right = (train.rows[tile] - mean) * scale(train)
        bounds = row_terms + kept * np.einsum("ij,ij->i", right, right) - 2 * (left @ right.T)
        _add_bounds(bounds, rows := np.tile(np.arange(tile.start, tile.stop), (len(left), 1)))
        keys[:, tile] = rows
    keys.sort(axis=1)
    return keys[None]


class _Compact(NamedTuple):
    """Centred and scaled rows in float32, with each one's sum and squared length."""

    rows: Singles
    sums: Floats
    squares: Floats


def _compact(train: Training, rows: Floats) -> _Compact:
    compact = _Compact(np.empty(rows.shape, np.float32), np.empty(len(rows)), np.empty(len(rows)))
    _fill_compact(rows, moments(train).mean, scale(train), *compact)
    return compact


@fact
def _compact_training(train: Training) -> _Compact:
    return _compact(train, train.rows)


def from_products(train: Training, queries: Queries, count: int) -> Ints:
    """Bound the distances by float32 matrix products, a tile at a time.

    With a shift t, |a + t - b|^2 = (|a|^2 + 2 t sum(a) + t^2 d) + (|b|^2 - 2 t sum(b)) - 2 a.b. The product errs by at
    most d u |a| |b|, so taking that share off both squared lengths makes the sum a lower bound.
    """
    right, shifts = _compact_training(train), queries.shifts[:, None] * scale(train)
    kept = 1 - (train.d + 24) * _UNIT
    column_terms = (kept * right.squares - 2 * shifts * right.sums).astype(np.float32)
    keys = np.empty((len(shifts), len(queries.rows), count), np.int64)
    tiles = blocks(train.n, max(_TILE, 2 * count))

    def seed(products: Singles, row_terms: Singles, rows: slice, columns: slice) -> None:
        """Select from some rows' first tile outright, which gives the scans of the others a threshold."""
        for s in range(len(shifts)):
            _select(products, row_terms[s], column_terms[s, columns], columns.start, keys[s, rows])
        keys[:, rows].sort()

    def search_queries(rows: slice) -> None:
        left = _compact(train, queries.rows[rows])
        terms = kept * left.squares + shifts * (2 * left.sums + shifts * train.d * (1 - 24 * _UNIT)) - _TINY
        row_terms = terms.clip(max=_HUGE).astype(np.float32)
        with np.errstate(all="ignore"):  # a query beyond float32's range ends up unsettled
            seed(left.rows @ right.rows[tiles[0]].T, row_terms, rows, tiles[0])
            for tile in tiles[1:]:
                _scan(left.rows @ right.rows[tile].T, row_terms, column_terms, rows.start, tile.start, False, keys)

    if queries.rows is not train.rows or shifts.any() or len(shifts) > 1:
        by_rows(search_queries, len(queries.rows), width=train.n * (len(shifts) + train.d / 50), size=_TILE)
        return keys

    # Among the training rows, a product serves both its rows and its columns, so half of them suffice.
    own_terms, locks = column_terms - np.float32(_TINY), [threading.Lock() for _ in tiles]

    def search_within(tile: slice) -> None:
        seed(right.rows[tile] @ right.rows[tile].T, own_terms[:, tile], tile, tile)

    def search_between(pair: tuple[int, int]) -> None:
        first, second = tiles[pair[0]], tiles[pair[1]]
        products = right.rows[first] @ right.rows[second].T
        with locks[pair[0]], locks[pair[1]]:
            _scan(products, own_terms[:, first], column_terms, first.start, second.start, True, keys)

    work = train.n**2 * (1 + train.d / 100)
    each(search_within, tiles, work=work)
    each(search_between, [(i, i + gap) for gap in range(1, len(tiles)) for i in range(len(tiles) - gap)], work=work)
    return keys


@compiled("void(in(f8, 2), in(f8, 1), f8, f4[:, ::1], f8[::1], f8[::1])", reorder=True)
def _fill_compact(rows: Floats, mean: Floats, scale: float, out: Singles, sums: Floats, squares: Floats) -> None:
    for i in range(len(rows)):
        total, square = 0.0, 0.0
        for j in range(len(mean)):
            x = (rows[i, j] - mean[j]) * scale
            out[i, j] = x
            total += x
            square += x * x
        sums[i], squares[i] = total, square


@compiled("void(in(f4, 2), in(f4, 1), in(f4, 1), i8, i8[:, ::1])")
def _select(products: Singles, row_terms: Singles, column_terms: Singles, start: int, keys: Ints) -> None:
    """Find each row's lowest keys, in no order. Bisecting for the cut-off vectorises, unlike a partition."""
    width, count, zero = products.shape[1], keys.shape[1], np.float32(0)
    bounds, chosen = np.empty(width, np.float32), np.empty(width + 1, np.uint32)
    bits = bounds.view(np.int32)
    for i in range(len(keys)):
        term = row_terms[i]
        for j in range(width):
            bound = column_terms[j] - np.float32(2) * products[i, j] + term
            bounds[j] = bound if (bound > zero) & (bound < np.float32(np.inf)) else zero
        low = high = bits[0]
        for j in range(width):
            low, high = min(low, bits[j]), max(high, bits[j])
        # `below` <= `count` bounds are less than `low`, and at least `count` are less than `high`.
        low, high, below = (low, high + 1, 0) if count < width else (high + 1, high + 1, count)
        while below < count and high - low > 1:
            middle, found = np.int32((low + high) >> 1), np.int32(0)
            for j in range(width):
                found = np.int32(found + (bits[j] < middle))
            low, high, below = (middle, high, found) if found <= count else (low, middle, below)
        size = np.uint64(0)
        for j in range(width):
            chosen[size] = j
            size += np.uint64(bits[j] < low)
        for j in range(width if below < count else 0):  # those that tie at the cut-off
            chosen[size] = j
            size += np.uint64(bits[j] == low)
        for c in range(count):
            keys[i, c] = np.int64(bits[chosen[c]]) << 32 | start + chosen[c]


@compiled("void(in(f4, 2), in(f4, 2), in(f4, 2), i8, i8, b1, i8[:, :, ::1])")
def _scan(
    products: Singles,
    row_terms: Singles,
    column_terms: Singles,
    row: int,
    column: int,
    mirror: bool,
    keys: Ints,
) -> None:
    """Merge a tile into its rows' keys; with `mirror`, into its columns' too."""
    width, last = products.shape[1], keys.shape[2] - 1

    def limit_of(s: int, target: int) -> np.float32:
        return np.int32(keys[s, target, last] >> 32).view(np.float32)

    def offer(s: int, target: int, key: Any) -> None:
        if key < keys[s, target, last]:
            place = last
            while place and keys[s, target, place - 1] > key:
                keys[s, target, place] = keys[s, target, place - 1]
                place -= 1
            keys[s, target, place] = key

    bounds, limits = np.empty(width, np.float32), np.empty(width, np.float32)
    for j in range(width):
        limits[j] = limit_of(0, column + j) if mirror else -np.inf
    hits = np.zeros((width + 7) // 8 * 8, np.uint8)
    words = hits.view(np.int64)  # the first loop below vectorises, and the second skips eight misses at a time
    for i in range(len(products)):
        product = products[i]
        for s in range(len(keys)):
            terms, term, limit = column_terms[s, column:], row_terms[s, i], limit_of(s, row + i)
            for j in range(width):
                bounds[j] = terms[j] - np.float32(2) * product[j] + term
                hits[j] = bounds[j] < max(limit, limits[j])
            for w in range(len(words)):
                word = words[w]
                while word:
                    lowest = word & -word
                    word ^= lowest
                    j = 8 * w + (lowest * 0x0001020304050607 >> 56)  # the place of its lowest set byte
                    bits = np.int64(np.float32(max(bounds[j], np.float32(0))).view(np.int32)) << 32
                    offer(s, row + i, bits | column + j)
                    if mirror:
                        offer(s, column + j, bits | row + i)
                        limits[j] = limit_of(s, column + j)

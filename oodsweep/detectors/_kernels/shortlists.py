"""For each query, the training rows with the lowest bounds so far, gathered from tiles of a matrix product.

A candidate is a *key*: the float32 bits of its bound above the index of its row. Bounds are not negative, so their bits
order as they do, and keys sort as integers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Ints, Singles
from oodsweep._core.compiled import compiled, inlined

Bits = NDArray[np.int32]

ROW_BITS = 32
ROW_MASK = 2**ROW_BITS - 1
_EMPTY = 2**63 - 1  # sorts after every key


def make_keys(bounds: Singles, rows: Ints) -> Ints:
    """Join bounds that are not negative with their rows."""
    return bounds.view(np.int32).astype(np.int64) << ROW_BITS | rows


def bounds_of(keys: Ints) -> Singles:
    """Return the bound of each key."""
    return (keys >> ROW_BITS).astype(np.int32).view(np.float32)


class Shortlists:
    """The `count` lowest bounds of each query under each shift. A bound is `row term + column term - 2 product`.

    Keys that beat a query's limit are appended in no order. When its spare room is used up, the lowest `count` are
    kept and the limit falls. So a key costs the same however large `count` is.

    Parameters
    ----------
    shifts, queries, count
        The shape of the result.
    is_one_tile
        Whether a query will see only its first tile, which must in any case have at least `count` columns.
    """

    def __init__(self, shifts: int, queries: int, count: int, *, is_one_tile: bool) -> None:
        spare = 0 if is_one_tile else 8 + count // 2
        self.count = count
        self.keys = np.empty((shifts, queries, count + spare), np.int64)
        self.keys[..., count:] = _EMPTY
        self.sizes = np.full((shifts, queries), count)
        self.limits = np.empty((shifts, queries), np.float32)

    def start(self, products: Singles, row_terms: Singles, column_terms: Singles, row: int, column: int) -> None:
        """Select from some queries' first tile, whose corner is at (`row`, `column`). Terms are by shift."""
        _select(products, row_terms, column_terms, row, column, self.count, self.keys, self.limits)

    def add(
        self, products: Singles, row_terms: Singles, column_terms: Singles, row: int, column: int, mirror: bool = False
    ) -> None:
        """Take in a further tile; with `mirror`, its columns are queries too, and its rows their candidates."""
        _scan(products, row_terms, column_terms, row, column, mirror, self.count, self.keys, self.sizes, self.limits)

    def first(self, queries: int) -> Ints:
        """Return the ascending keys of the first so many `queries`, as they are now."""
        return np.sort(self.keys[:, :queries])[..., : self.count].copy()

    def ascending(self) -> Ints:
        """Return the keys, as (shifts, queries, count). No row that is left out has a bound below the last."""
        self.keys.sort()
        return np.ascontiguousarray(self.keys[..., : self.count])


@inlined
def _choose_lowest(bits: Bits, count: int, chosen: NDArray[np.uint32]) -> Any:
    """Put the places of the `count` lowest `bits` first in `chosen`, and return a bound between them and the rest.

    Bisecting for the cut-off vectorises, unlike a partition, and no loop here has a branch to mispredict.
    """
    width = len(bits)
    least = most = bits[0]
    for j in range(width):
        least = min(least, bits[j])
        most = max(most, bits[j])

    # `below` <= `count` values are less than `low`, and at least `count` are less than `high`.
    high = most + 1
    low = least if count < width else high
    below: Any = 0 if count < width else count
    while below < count and high - low > 1:
        middle = np.int32((low + high) // 2)
        found = np.int32(0)
        for j in range(width):
            found = np.int32(found + (bits[j] < middle))
        if found <= count:
            low = middle
            below = found
        else:
            high = middle

    size = np.uint64(0)
    for j in range(width):
        chosen[size] = j
        size += np.uint64(bits[j] < low)
    if below < count:
        for j in range(width):
            chosen[size] = j
            size += np.uint64(bits[j] == low)
    return np.int32(low).view(np.float32)


@compiled("void(in(f4, 2), in(f4, 2), in(f4, 2), i8, i8, i8, i8[:, :, ::1], f4[:, ::1])")
def _select(
    products: Singles,
    row_terms: Singles,
    column_terms: Singles,
    row: int,
    column: int,
    count: int,
    keys: Ints,
    limits: Singles,
) -> None:
    width = products.shape[1]
    bounds = np.empty(width, np.float32)
    bits = bounds.view(np.int32)
    chosen = np.empty(width + 1, np.uint32)
    zero = np.float32(0)
    for i in range(len(products)):
        for s in range(len(keys)):
            term = row_terms[s, i]
            for j in range(width):
                bound = column_terms[s, j] - np.float32(2) * products[i, j] + term
                bounds[j] = bound if (bound > zero) & (bound < np.float32(np.inf)) else zero
            limits[s, row + i] = _choose_lowest(bits, count, chosen)
            for c in range(count):
                keys[s, row + i, c] = np.int64(bits[chosen[c]]) << ROW_BITS | (column + chosen[c])


@inlined
def _lowest_set_byte(word: int) -> int:
    """Return the place of the lowest 1 in a word of eight bytes that are each 0 or 1."""
    lowest = word & -word
    return lowest * 0x0001020304050607 >> 56  # the product moves the byte that holds that place to the top


@compiled("void(in(f4, 2), in(f4, 2), in(f4, 2), i8, i8, b1, i8, i8[:, :, ::1], i8[:, ::1], f4[:, ::1])")
def _scan(
    products: Singles,
    row_terms: Singles,
    column_terms: Singles,
    row: int,
    column: int,
    mirror: bool,
    count: int,
    keys: Ints,
    sizes: Ints,
    limits: Singles,
) -> None:
    width = products.shape[1]
    capacity = keys.shape[2]
    bits = np.empty(capacity, np.int32)
    chosen = np.empty(capacity + 1, np.uint32)
    kept = np.empty(count, np.int64)

    def keep_lowest(s: int, query: int) -> None:
        for c in range(capacity):
            bits[c] = keys[s, query, c] >> ROW_BITS
        limits[s, query] = _choose_lowest(bits, count, chosen)
        for c in range(count):
            kept[c] = keys[s, query, chosen[c]]
        for c in range(capacity):
            keys[s, query, c] = kept[c] if c < count else _EMPTY
        sizes[s, query] = count

    def offer(s: int, query: int, bound: Any, candidate: int) -> None:
        # The key is written in any case, and counts only if it beats the limit: a branch would be mispredicted.
        size = sizes[s, query]
        is_low = bound < limits[s, query]
        key = np.int64(np.float32(bound).view(np.int32)) << ROW_BITS | candidate
        keys[s, query, size] = key if is_low else _EMPTY
        sizes[s, query] = size + is_low
        if size + is_low == capacity:
            keep_lowest(s, query)

    column_limits = limits[0, column : column + width] if mirror else np.zeros(width, np.float32)
    bounds = np.empty(width, np.float32)
    hits = np.zeros((width + 7) // 8 * 8, np.uint8)
    words = hits.view(np.int64)  # marking hits vectorises, and words then skip eight misses at a time
    for i in range(len(products)):
        for s in range(len(keys)):
            term = row_terms[s, i]
            limit = limits[s, row + i]
            for j in range(width):
                bounds[j] = column_terms[s, j] - np.float32(2) * products[i, j] + term
                hits[j] = bounds[j] < max(limit, column_limits[j])
            for w in range(len(words)):
                word = words[w]
                while word:
                    j = 8 * w + _lowest_set_byte(word)
                    word &= word - 1
                    bound = bounds[j] if bounds[j] > 0 else np.float32(0)
                    offer(s, row + i, bound, column + j)
                    if mirror:
                        offer(s, column + j, bound, row + i)

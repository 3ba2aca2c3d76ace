"""Products of rows that are cheap mixtures of the same base rows, as all the shapes of one simulated draw are.

The columns are cut into a few *pieces*. Within a piece, a mixed row is `gain * base row + common * loading`, with one
gain and one loading for the piece and one common factor for the row. So a product of mixed rows is a weighted sum of
the pieces' products, which are made once, plus a term of low rank.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats, Singles
from oodsweep._core.compiled import compiled, inlined
from oodsweep.detectors.facts import query_fact

MOST_PRODUCT_BYTES = 2**28
"""What the pieces' products of two sets of rows may take. Larger sets are multiplied as they are."""


class Pieces:
    """Base rows that lie around 0, with their columns cut into pieces.

    Parameters
    ----------
    rows
        The base rows.
    cuts
        The columns at which pieces begin and end, from 0 to d.
    """

    def __init__(self, rows: Floats, cuts: tuple[int, ...]) -> None:
        self.cuts = cuts
        self.widths = np.diff(cuts)
        self.parts = [rows[:, start:stop] for start, stop in pairwise(cuts)]
        self.sums = np.column_stack([part.sum(axis=1) for part in self.parts])
        self.squares = np.column_stack([np.einsum("ij,ij->i", part, part) for part in self.parts])
        self.facts: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()

    def unmixed(self) -> "Mixture":
        """Return the base rows themselves as a mixture."""
        return Mixture(self, np.ones(len(self.parts)), np.zeros(len(self.sums)), np.zeros(len(self.parts)))


class Mixture(NamedTuple):
    """Rows that are `gain * base row + common * loading` within each piece."""

    pieces: Pieces
    gains: Floats
    common: Floats
    loadings: Floats

    def times(self, vector: Floats) -> Floats:
        """Return each row's product with a vector."""
        slices = [vector[start:stop] for start, stop in pairwise(self.pieces.cuts)]
        total = self.common * (self.loadings @ [part.sum() for part in slices])
        for gain, part, factors in zip(self.gains, self.pieces.parts, slices, strict=True):
            total += gain * np.einsum("ij,j->i", part, factors)
        return total


@query_fact
def _piece_products(left: Pieces, right: Pieces, dtype: type) -> NDArray[Any]:
    """Multiply each piece, as (pieces, left rows, right rows)."""
    out: NDArray[Any] = np.empty((len(left.parts), len(left.sums), len(right.sums)), dtype)
    for number, products in enumerate(out):
        first: NDArray[Any] = left.parts[number].astype(dtype, copy=False)
        second = first if right is left else right.parts[number].astype(dtype, copy=False)
        np.matmul(first, second.T, out=products)
    return out


@inlined
def _combine(pieces: Any, weights: Any, left: Any, right: Any, row: int, column: int, out: Any) -> None:
    """Fill a tile of `weights . pieces + left @ right`, of rank four, whose corner is at (`row`, `column`)."""
    width = out.shape[1]
    first = right[0, column:]
    second = right[1, column:]
    third = right[2, column:]
    fourth = right[3, column:]
    for i in range(len(out)):
        a, b, c, d = left[row + i]
        for j in range(width):
            out[i, j] = a * first[j] + b * second[j] + c * third[j] + d * fourth[j]
        for piece in range(len(weights)):
            weight = weights[piece]
            products = pieces[piece, row + i, column:]
            for j in range(width):
                out[i, j] += weight * products[j]


@compiled("void(in(f4, 3), in(f4, 1), in(f4, 2), in(f4, 2), i8, i8, f4[:, ::1])")
def _combine_singles(
    pieces: Singles, weights: Singles, left: Singles, right: Singles, row: int, column: int, out: Singles
) -> None:
    _combine(pieces, weights, left, right, row, column, out)


@compiled("void(in(f8, 3), in(f8, 1), in(f8, 2), in(f8, 2), i8, i8, f8[:, ::1])")
def _combine_floats(
    pieces: Floats, weights: Floats, left: Floats, right: Floats, row: int, column: int, out: Floats
) -> None:
    _combine(pieces, weights, left, right, row, column, out)


def can_multiply(left: Mixture, right: Mixture, dtype: type) -> bool:
    """Say whether two mixtures have the same pieces, and the products of those are small enough to keep."""
    numbers = len(left.gains) * len(left.common) * len(right.common)
    return left.pieces.cuts == right.pieces.cuts and numbers * np.dtype(dtype).itemsize <= MOST_PRODUCT_BYTES


class MixedProduct:
    """`factor * (left - left_origin) @ (right - right_origin).T`, a tile at a time.

    Parameters
    ----------
    left, right
        The rows. The pieces' products are kept while both sets of pieces live.
    left_origin, right_origin
        The points about which they are taken.
    dtype
        The precision of the products.
    factor
        What they are multiplied by.
    """

    def __init__(
        self, left: Mixture, right: Mixture, left_origin: Floats, right_origin: Floats, dtype: type, factor: float = 1
    ) -> None:
        self._pieces = _piece_products(left.pieces, right.pieces, dtype)
        self._weights: NDArray[Any] = (factor * left.gains * right.gains).astype(dtype)
        overlap = (left.loadings * right.loadings) @ left.pieces.widths
        low_rank = [
            (left.pieces.sums @ (left.gains * right.loadings) + overlap * left.common, right.common),
            (left.common, right.pieces.sums @ (right.gains * left.loadings)),
            (left_origin @ right_origin - left.times(right_origin), np.ones(len(right.common))),
            (np.ones(len(left.common)), -right.times(left_origin)),
        ]
        self._left: NDArray[Any] = (factor * np.column_stack([column for column, _ in low_rank])).astype(dtype)
        self._right: NDArray[Any] = np.array([row for _, row in low_rank], dtype)

    def tile(self, rows: slice, columns: slice) -> NDArray[Any]:
        """Return the products of some `rows` of the left with some of the right, which are the `columns`."""
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start), self._pieces.dtype)
        combine = _combine_singles if out.dtype == np.float32 else _combine_floats
        combine(self._pieces, self._weights, self._left, self._right, rows.start, columns.start, out)
        return out

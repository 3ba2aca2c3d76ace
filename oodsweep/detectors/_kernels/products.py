"""Float32 products of queries with training rows, a tile at a time, with a limit to their rounding errors."""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, Singles
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.mixtures import MixedProduct, Mixture, can_multiply
from oodsweep.detectors.rows import Queries, Training

UNIT = 2.0**-24  # float32's rounding error
HELD_COMPACT = 2**28
"""The most numbers of streamed training rows that are held in float32; more are converted a tile at a time."""


@fact
def scale(train: Training) -> float:
    """Return the power of two by which bounds measure lengths, which keeps them far from float32's limits."""
    _, exponent = np.frexp(np.sqrt(moments(train).variance.max()))
    return float(np.ldexp(1.0, -exponent))


class Compact(NamedTuple):
    """Rows in float32, centred on the training mean and scaled."""

    place: slice
    """Which of the queries, or of the training rows, they are."""
    rows: Singles
    squares: Floats
    """Each one's squared length."""
    along: Floats
    """Each one's product with the direction of the shifts."""
    slack: Floats
    """A squared distance that is made from a product errs by less than the slack of its two rows."""


@compiled("void(in(f8, 2), in(f8, 1), f8, in(f8, 1), f4[:, ::1], f8[::1], f8[::1])", reorder=True)
def _fill_compact(
    rows: Floats, mean: Floats, scale: float, direction: Floats, out: Singles, squares: Floats, along: Floats
) -> None:
    for i in range(len(rows)):
        square = 0.0
        product = 0.0
        for j in range(len(mean)):
            x = (rows[i, j] - mean[j]) * scale
            out[i, j] = x
            square += x * x
            product += x * direction[j]
        squares[i] = square
        along[i] = product


def _slack(squares: Floats, d: int) -> Floats:
    """A product errs by at most d u |a| |b|, and the sums around it by a few u more."""
    return (d + 24) * UNIT * squares


def _compact(train: Training, place: slice, rows: Floats, direction: Floats) -> Compact:
    singles = np.empty(rows.shape, np.float32)
    squares = np.empty(len(rows))
    along = np.empty(len(rows))
    _fill_compact(rows, moments(train).mean, scale(train), direction, singles, squares, along)
    return Compact(place, singles, squares, along, _slack(squares, train.d))


@fact
def _whole_compact(train: Training) -> Compact:
    """Prepare all training rows, for shifts along the diagonal."""
    singles = np.empty((train.n, train.d), np.float32)
    squares = np.empty(train.n)
    along = np.empty(train.n)
    model = (moments(train).mean, scale(train), np.ones(train.d))

    def fill(block: slice) -> None:
        _fill_compact(train.take(block), *model, singles[block], squares[block], along[block])

    by_rows(fill, train.n, width=train.d, size=train.block_size)
    return Compact(slice(0, train.n), singles, squares, along, _slack(squares, train.d))


class Products:
    """The products of `queries`, on the left, with the rows of `train`, on the right."""

    def __init__(self, train: Training, queries: Queries) -> None:
        self._train = train
        self._queries = queries
        self.held: Compact | None = None
        scale(train)  # before any threads ask for it
        if not train.source.streams or train.n * train.d <= HELD_COMPACT:
            self.held = _whole_compact(train)
            if queries.is_shifted and (queries.direction != 1).any():
                along = [_compact(train, *block, queries.direction).along for block in train.blocks()]
                self.held = self.held._replace(along=np.concatenate(along))

    def left(self, block: slice) -> Compact:
        """Prepare a block of the queries."""
        return _compact(self._train, block, self._queries.take(block), self._queries.direction)

    def right(self, tile: slice) -> Compact:
        """Prepare a tile of the training rows."""
        held = self.held
        if held is None:
            return _compact(self._train, tile, self._train.take(tile), self._queries.direction)
        return Compact(tile, held.rows[tile], held.squares[tile], held.along[tile], held.slack[tile])

    def multiply(self, left: Compact, right: Compact) -> Singles:
        """Return the products of prepared rows."""
        return left.rows @ right.rows.T


class _MixedProducts(Products):
    """The same for rows that are mixtures: from the products of their pieces, which err in another way."""

    def __init__(self, train: Training, queries: Queries, left: Mixture, right: Mixture) -> None:
        super().__init__(train, queries)
        mean = moments(train).mean
        self._product = MixedProduct(left, right, mean, mean, np.float32, scale(train) ** 2)
        self._left_slack = _mixed_slack(train, left)
        self._right_slack = _mixed_slack(train, right)

    def left(self, block: slice) -> Compact:
        return super().left(block)._replace(slack=self._left_slack[block])

    def right(self, tile: slice) -> Compact:
        return super().right(tile)._replace(slack=self._right_slack[tile])

    def multiply(self, left: Compact, right: Compact) -> Singles:
        return self._product.tile(left.place, right.place)


def _mixed_slack(train: Training, rows: Mixture) -> Floats:
    """The pieces' products err as any do. The other terms may cancel, so theirs go by the sum of all the lengths."""
    piece_squares = rows.pieces.squares @ rows.gains**2
    common_lengths = np.abs(rows.common) * np.sqrt(rows.loadings**2 @ rows.pieces.widths)
    summed_lengths = np.sqrt(piece_squares) + common_lengths + np.linalg.norm(moments(train).mean)
    return scale(train) ** 2 * (_slack(piece_squares, train.d) + 32 * UNIT * summed_lengths**2)


def cheapest_products(train: Training, queries: Queries) -> Products:
    """Return the products of queries with training rows: from those of their pieces, if both are mixtures."""
    left = queries.source.mixture
    right = train.source.mixture
    if left and right and can_multiply(left, right, np.float32):
        # Pieces are multiplied unscaled, so they have to be well inside float32's range as they are.
        largest = max(left.pieces.squares.max(), right.pieces.squares.max())
        if largest < 1e12 and 1e-6 < scale(train) < 1e6:
            return _MixedProducts(train, queries, left, right)
    return Products(train, queries)

"""Lower bounds from a float32 product of rows: on their squared distances, or on how poorly they are aligned.

A *ranking* says what candidates are wanted, and turns a tile of products into bounds. Several can share one product.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, Singles
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Queries, Training

UNIT = 2.0**-24  # float32's rounding error
TINY = 1e-30  # inside float32's range, as is HUGE
HUGE = 1e37
HELD_COMPACT = 2**28
"""The most numbers of streamed training rows that are held in float32; more are converted a tile at a time."""


@fact
def scale(train: Training) -> float:
    """Return the power of two by which bounds measure lengths, which keeps them far from float32's limits."""
    _, exponent = np.frexp(np.sqrt(moments(train).variance.max()))
    return float(np.ldexp(1.0, -exponent))


def round_down(bounds: Floats) -> Singles:
    """Return float32 values that are no higher than `bounds`, and not negative."""
    return (bounds * (1 - 4 * UNIT) - TINY).clip(0, HUGE).astype(np.float32)


class Compact(NamedTuple):
    """Rows in float32, centred on the training mean and scaled."""

    rows: Singles
    squares: Floats
    """Each one's squared length."""
    along: Floats
    """Each one's product with the direction of the shifts."""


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


def _empty_compact(n: int, d: int) -> Compact:
    return Compact(np.empty((n, d), np.float32), np.empty(n), np.empty(n))


def compact(train: Training, rows: Floats, direction: Floats) -> Compact:
    """Prepare any rows for a product with the training rows."""
    out = _empty_compact(*rows.shape)
    _fill_compact(rows, moments(train).mean, scale(train), direction, *out)
    return out


@fact
def _whole_compact(train: Training) -> Compact:
    """Prepare all training rows, for shifts along the diagonal."""
    out = _empty_compact(train.n, train.d)
    model = (moments(train).mean, scale(train), np.ones(train.d))

    def fill(block: slice) -> None:
        _fill_compact(train.take(block), *model, out.rows[block], out.squares[block], out.along[block])

    by_rows(fill, train.n, width=train.d, size=train.block_size)
    return out


class CompactTraining:
    """The training rows, ready for products with `queries` a tile at a time."""

    def __init__(self, train: Training, queries: Queries) -> None:
        self._train = train
        self._direction = queries.direction
        self.held: Compact | None = None
        scale(train)  # before any threads ask for it
        if not train.source.streams or train.n * train.d <= HELD_COMPACT:
            self.held = _whole_compact(train)
            if queries.is_shifted and (queries.direction != 1).any():
                along = [compact(train, rows, queries.direction).along for _, rows in train.blocks()]
                self.held = self.held._replace(along=np.concatenate(along))

    def __getitem__(self, tile: slice) -> Compact:
        if self.held is None:
            return compact(self._train, self._train.take(tile), self._direction)
        return Compact(self.held.rows[tile], self.held.squares[tile], self.held.along[tile])


class Terms(NamedTuple):
    """What makes bounds of a tile: `row term + column term - 2 product`, for each shift."""

    rows: Singles
    columns: Singles
    weighting: tuple[Singles, Singles, Singles] | None = None
    """If given, the products first go through `weigh`."""


def weigh(products: Any, row_offsets: Any, column_offsets: Any, gains: Any) -> Any:
    """Return `(products + row offsets + column offsets) * gains`, for NumPy's arrays or torch's."""
    weighed = products + row_offsets[:, None]
    weighed += column_offsets
    weighed *= gains
    return weighed


@dataclass(frozen=True)
class ByDistance:
    """The `count` training rows with the lowest bounds on their squared distance, times `scale` squared."""

    count: int

    def terms(self, train: Training, queries: Queries, left: Compact, right: Compact, tile: slice) -> Terms:
        """Return the terms for some queries, `left`, and the training rows of a `tile`, `right`.

        With a shift t along v, |a + t v - b|^2 = (|a|^2 + 2 t a.v + t^2 |v|^2) + (|b|^2 - 2 t b.v) - 2 a.b. The product
        errs by at most d u |a| |b|, so taking that share off both squared lengths makes the sum a lower bound.
        """
        kept = 1 - (train.d + 24) * UNIT
        rows = kept * left.squares[None] - TINY
        columns = kept * right.squares[None]
        if queries.is_shifted:
            shifts = queries.shifts[:, None] * scale(train)
            squared_step = np.square(queries.direction).sum() * (1 - 24 * UNIT)
            rows = rows + shifts * (2 * left.along + shifts * squared_step)
            columns = columns - 2 * shifts * right.along
        return Terms(np.minimum(rows, HUGE).astype(np.float32), columns.astype(np.float32))


@dataclass(frozen=True, eq=False)
class ByCosine:
    """The `count` training rows with the lowest bounds on 1 - weight * cosine, among rows of unit length."""

    count: int
    weights: Floats
    """One for each training row, between -1 and 1."""

    def terms(self, train: Training, queries: Queries, left: Compact, right: Compact, tile: slice) -> Terms:
        """Return the terms for some queries, `left`, and the training rows of a `tile`, `right`.

        The cosine is 1 - |a - b|^2 / 2, and so (a.b + (s^2 - |a|^2) / 2 + (s^2 - |b|^2) / 2) / s^2 on the scale s.
        """
        unit = scale(train) ** 2
        error = (train.d + 24) * UNIT * (left.squares + right.squares.max()) / (2 * unit) + 64 * UNIT
        weighting = (
            ((unit - left.squares) / 2).astype(np.float32),
            ((unit - right.squares) / 2).astype(np.float32),
            (self.weights[tile] / (2 * unit)).astype(np.float32),
        )
        return Terms(-error[None].astype(np.float32), np.ones((1, len(right.rows)), np.float32), weighting)


Ranking = ByDistance | ByCosine

"""Lower bounds from a float32 product of rows: on their squared distances, or on how poorly they are aligned.

A *ranking* says what candidates are wanted, and turns a tile of products into bounds. Several can share one product.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, Singles
from oodsweep.detectors._kernels.products import UNIT, Compact, scale
from oodsweep.detectors.rows import Queries, Training

TINY = 1e-30  # inside float32's range, as is HUGE
HUGE = 1e37


def round_down(bounds: Floats) -> Singles:
    """Return float32 values that are no higher than `bounds`, and not negative."""
    return (bounds * (1 - 4 * UNIT) - TINY).clip(0, HUGE).astype(np.float32)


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

    def terms(self, train: Training, queries: Queries, left: Compact, right: Compact) -> Terms:
        """Return the terms for some queries, `left`, and some training rows, `right`.

        With a shift t along v, |a + t v - b|^2 = (|a|^2 + 2 t a.v + t^2 |v|^2) + (|b|^2 - 2 t b.v) - 2 a.b. Taking
        the slack off both squared lengths makes the sum a lower bound.
        """
        rows = (left.squares - left.slack - TINY)[None]
        columns = (right.squares - right.slack)[None]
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

    def terms(self, train: Training, queries: Queries, left: Compact, right: Compact) -> Terms:
        """Return the terms for some queries, `left`, and some training rows, `right`.

        The cosine is 1 - |a - b|^2 / 2, and so (a.b + (s^2 - |a|^2) / 2 + (s^2 - |b|^2) / 2) / s^2 on the scale s.
        """
        unit = scale(train) ** 2
        error = (left.slack + right.slack.max()) / (2 * unit) + 64 * UNIT
        weighting = (
            ((unit - left.squares) / 2).astype(np.float32),
            ((unit - right.squares) / 2).astype(np.float32),
            (self.weights[right.place] / (2 * unit)).astype(np.float32),
        )
        return Terms(-error[None].astype(np.float32), np.ones((1, len(right.rows)), np.float32), weighting)


Ranking = ByDistance | ByCosine

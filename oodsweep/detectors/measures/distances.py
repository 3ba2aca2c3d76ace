"""Distances to the training mean and to the training rows' bounding box."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep.detectors._kernels.columns import box_gaps, extremes, moments, point_gaps, precision, scaled_gaps_without
from oodsweep.detectors.measure import Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training, map_rows


class _ToMean(Measure):
    def loo(self, train: Training) -> Floats:
        return self.own(train) * (train.n / (train.n - 1))  # x - mean of the others = n / (n - 1) (x - mean)


class EuclideanDistance(_ToMean):
    """Euclidean distance to the training mean."""

    name = "ed"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return np.sqrt(point_gaps(queries, moments(train).mean, 2))


class ManhattanDistance(_ToMean):
    """Manhattan distance to the training mean."""

    name = "manhattan"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return point_gaps(queries, moments(train).mean, 1)


@compiled("void(in(f8, 2), in(f8, 1), f8[:, ::1], f8[::1])")
def _scale_gaps(rows: Floats, mean: Floats, gaps: Floats, largest: Floats) -> None:
    """Measure each row's gaps to the mean in units of the largest, so that no power of them overflows."""
    for i in range(len(rows)):
        bits: Any = 0  # which order as the gaps do, and whose maximum vectorises
        for j in range(len(mean)):
            gaps[i, j] = abs(rows[i, j] - mean[j])
            bits = max(bits, np.float64(gaps[i, j]).view(np.int64))
        largest[i] = max(np.int64(bits).view(np.float64), 1e-300)
        unit = 1 / largest[i]
        for j in range(len(mean)):
            gaps[i, j] *= unit


@dataclass(kw_only=True, repr=False, eq=False)
class MinkowskiDistance(_ToMean):
    """Minkowski distance of order p to the training mean."""

    name = "minkowski"
    p: Annotated[float, Gt(0)] = 3.0

    def scores(self, train: Training, queries: Queries) -> Floats:
        mean = moments(train).mean

        def distance(rows: Floats) -> Floats:
            _scale_gaps(rows, mean, gaps := np.empty_like(rows), largest := np.empty(len(rows)))
            # A product of a few factors is much faster than a power.
            factors = [gaps] * int(self.p) if self.p in (1, 2, 3, 4) else [np.power(gaps, self.p, out=gaps)]
            return largest * np.einsum(",".join(["ij"] * len(factors)) + "->i", *factors) ** (1 / self.p)

        return map_rows(distance, queries)

    def work(self, size: Size) -> Work:
        return {self.p: (5e-9 * size.d * (2 * size.n + size.scores), 0)}


class StandardizedEuclidean(Measure):
    """Euclidean distance to the training mean, each column in units of its deviation."""

    name = "sed"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return np.sqrt(point_gaps(queries, moments(train).mean, 2, precision(train)))

    def loo(self, train: Training) -> Floats:
        mean = moments(train).mean
        return np.sqrt(scaled_gaps_without(train, mean, mean)) * (train.n / (train.n - 1))


class BoxFraction(Measure):
    """Share of the coordinates that lie outside the training range."""

    name = "minmax_fraction"

    def scores(self, train: Training, queries: Queries) -> Floats:
        low, _, _, high = extremes(train)
        return box_gaps(queries, low, high) / train.d

    def own(self, train: Training) -> Floats:
        return np.zeros(train.n)

    def loo(self, train: Training) -> Floats:
        _, low, high, _ = extremes(train)  # only the row that holds an extreme is outside the runners-up
        return box_gaps(Queries(train.rows), low, high)[0] / train.d


class BoxDistance(Measure):
    """Distance to the training rows' bounding box, each column in units of its deviation."""

    name = "minmax_distance"

    def scores(self, train: Training, queries: Queries) -> Floats:
        low, _, _, high = extremes(train)
        return np.sqrt(box_gaps(queries, low, high, precision(train)))

    def own(self, train: Training) -> Floats:
        return np.zeros(train.n)

    def loo(self, train: Training) -> Floats:
        _, low, high, _ = extremes(train)
        return np.sqrt(scaled_gaps_without(train, low, high))

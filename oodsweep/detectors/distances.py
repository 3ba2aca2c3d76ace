"""Distances to the training mean and to the training rows' bounding box."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt

from oodsweep.detectors.columns import CONSTANT, box_gaps, extremes, moments, precision, scaled_gaps_without
from oodsweep.detectors.measure import Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training, lengths, map_rows, unit_rows
from oodsweep.errors import UndefinedError
from oodsweep.kernels import Floats


class _ToMean(Measure):
    def loo(self, train: Training) -> Floats:
        return self.own(train) * (train.n / (train.n - 1))  # x - mean of the others = n / (n - 1) (x - mean)


class Euclidean(_ToMean):
    """Euclidean distance to the training mean."""

    name = "ed"

    def scores(self, train: Training, queries: Queries) -> Floats:
        mean = moments(train).mean
        return np.sqrt(box_gaps(queries, mean, mean, 2))


class Manhattan(_ToMean):
    """Manhattan distance to the training mean."""

    name = "manhattan"

    def scores(self, train: Training, queries: Queries) -> Floats:
        mean = moments(train).mean
        return box_gaps(queries, mean, mean, 1)


@dataclass(kw_only=True, repr=False, eq=False)
class Minkowski(_ToMean):
    """Minkowski distance of order p to the training mean."""

    name = "minkowski"
    p: Annotated[float, Gt(0)] = 3.0

    def scores(self, train: Training, queries: Queries) -> Floats:
        mean = moments(train).mean

        def distance(rows: Floats) -> Floats:
            gaps = np.abs(rows - mean)
            largest = np.maximum(gaps.max(axis=1), np.finfo(float).tiny)  # scaled, no power overflows
            gaps /= largest[:, None]
            return largest * np.einsum("ij->i", np.power(gaps, self.p, out=gaps)) ** (1 / self.p)

        return map_rows(distance, queries)

    def work(self, size: Size) -> Work:
        return {self.p: (5e-9 * size.d * (2 * size.n + size.scores), 0)}


class Cosine(Measure):
    """One minus the cosine of the angle to the training mean."""

    name = "cosine"

    def _direction(self, rows: Floats) -> Floats:
        return unit_rows(rows)

    def _between(self, rows: Floats, means: Floats) -> Floats:
        rows, means = self._direction(rows), self._direction(means)
        # |a - b|^2 / 2 is 1 - cos without its cancellation. A vector of zeros is at a right angle to all others.
        return np.where(rows.any(axis=1) & means.any(axis=1), lengths(rows - means) ** 2 / 2, 1)

    def scores(self, train: Training, queries: Queries) -> Floats:
        mean = moments(train).mean[None]
        if not self._direction(mean).any():
            raise UndefinedError(f"the training mean has no direction, so its {self.name} with a row is undefined")
        return map_rows(lambda rows: self._between(rows, mean), queries)

    def loo(self, train: Training) -> Floats:
        mean = moments(train).mean
        return map_rows(lambda rows: self._between(rows, mean + (mean - rows) / (train.n - 1)), Queries(train.rows))[0]

    def work(self, size: Size) -> Work:
        return {self.name: (4e-9 * size.d * (3 * size.n + size.scores), 0)}


class Correlation(Cosine):
    """One minus the Pearson correlation with the training mean."""

    name = "correlation"

    def _direction(self, rows: Floats) -> Floats:
        level = rows.mean(axis=1, keepdims=True)
        centred = rows - level
        centred[lengths(centred) <= CONSTANT * np.sqrt(rows.shape[1]) * abs(level[:, 0])] = 0
        return unit_rows(centred)


class StandardizedEuclidean(Measure):
    """Euclidean distance to the training mean, each column in units of its deviation."""

    name = "sed"

    def scores(self, train: Training, queries: Queries) -> Floats:
        mean = moments(train).mean
        return np.sqrt(box_gaps(queries, mean, mean, 2, precision(train)))

    def loo(self, train: Training) -> Floats:
        mean = moments(train).mean
        return np.sqrt(scaled_gaps_without(train, mean, mean)) * (train.n / (train.n - 1))


class MinMaxFraction(Measure):
    """Share of the coordinates that lie outside the training range."""

    name = "minmax_fraction"

    def scores(self, train: Training, queries: Queries) -> Floats:
        low, _, _, high = extremes(train)
        return box_gaps(queries, low, high, 0) / train.d

    def own(self, train: Training) -> Floats:
        return np.zeros(train.n)

    def loo(self, train: Training) -> Floats:
        _, low, high, _ = extremes(train)  # only the row that holds an extreme is outside the runners-up
        return box_gaps(Queries(train.rows), low, high, 0)[0] / train.d


class MinMaxDistance(Measure):
    """Distance to the training rows' bounding box, each column in units of its deviation."""

    name = "minmax_distance"

    def scores(self, train: Training, queries: Queries) -> Floats:
        low, _, _, high = extremes(train)
        return np.sqrt(box_gaps(queries, low, high, 2, precision(train)))

    def own(self, train: Training) -> Floats:
        return np.zeros(train.n)

    def loo(self, train: Training) -> Floats:
        _, low, high, _ = extremes(train)
        return np.sqrt(scaled_gaps_without(train, low, high))

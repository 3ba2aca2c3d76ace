"""Distances to the training mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors._kernels.centres import FEW_CENTRES, centres_work, squared_to_centres
from oodsweep.detectors._kernels.columns import means, moments, precision
from oodsweep.detectors._kernels.gaps import WHOLE_POWERS, minkowski_distances, point_gaps, scaled_gaps_without
from oodsweep.detectors.measure import Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training


def _stretch(train: Training) -> float:
    """Return how much farther a training row is from the mean of the others than from that of all."""
    return train.n / (train.n - 1)


class _ToMean(Measure):
    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        return self.scores(train, train.queries(chosen))[0] * _stretch(train)


class EuclideanDistance(_ToMean):
    """Euclidean distance to the training mean.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "ed"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return np.sqrt(point_gaps(queries, moments(train).mean, 2))

    def class_scores(self, trains: Sequence[Training], queries: Queries) -> Floats:
        if len(trains) < FEW_CENTRES:
            return super().class_scores(trains, queries)
        squared = squared_to_centres(queries, means(trains))
        return np.sqrt(squared, out=squared)

    def work(self, size: Size) -> Work:
        return {self.name: centres_work(size)}


class ManhattanDistance(_ToMean):
    """Manhattan distance to the training mean.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "manhattan"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return point_gaps(queries, moments(train).mean, 1)


@dataclass(kw_only=True, repr=False, eq=False)
class MinkowskiDistance(_ToMean):
    """Minkowski distance of order p to the training mean.

    Parameters
    ----------
    p : float
        The order: 1 is the Manhattan distance, and 2 the Euclidean.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "minkowski"
    p: Annotated[float, Gt(0)] = 3.0

    def scores(self, train: Training, queries: Queries) -> Floats:
        return minkowski_distances(queries, moments(train).mean, self.p)

    def work(self, size: Size) -> Work:
        per_number = 5e-10 if self.p in WHOLE_POWERS else 5e-9
        return {self.p: ((per_number * size.d + 3e-8) * (2 * size.n + size.scores), 0)}


class StandardizedEuclidean(Measure):
    """Euclidean distance to the training mean, each column in units of its deviation.

    A constant column takes the smallest deviation of the others.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "sed"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return np.sqrt(point_gaps(queries, moments(train).mean, 2, precision(train)))

    def class_scores(self, trains: Sequence[Training], queries: Queries) -> Floats:
        if len(trains) < FEW_CENTRES:
            return super().class_scores(trains, queries)
        squared = squared_to_centres(queries, means(trains), np.array([precision(train) for train in trains]))
        return np.sqrt(squared, out=squared)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        mean = moments(train).mean
        return np.sqrt(scaled_gaps_without(train, chosen, mean, mean)) * _stretch(train)

    def work(self, size: Size) -> Work:
        return {self.name: centres_work(size, products=2)}

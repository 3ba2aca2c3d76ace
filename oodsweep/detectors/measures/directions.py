"""Distances between the direction of a row and that of the training mean."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors._kernels.centres import FEW_CENTRES, centres_work
from oodsweep.detectors._kernels.cosines import cosine_distances, cosine_distances_to_all, directed_mean
from oodsweep.detectors.measure import Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training


class CosineDistance(Measure):
    """One minus the cosine of the angle to the training mean.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "cosine"
    centred: ClassVar[bool] = False

    def scores(self, train: Training, queries: Queries) -> Floats:
        return cosine_distances(queries, directed_mean(train, self.centred), centred=self.centred)

    def class_scores(self, trains: Sequence[Training], queries: Queries) -> Floats:
        if len(trains) < FEW_CENTRES:
            return super().class_scores(trains, queries)
        means = np.array([directed_mean(train, self.centred) for train in trains])
        return cosine_distances_to_all(queries, means, centred=self.centred)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        mean = directed_mean(train, self.centred)
        return cosine_distances(train.queries(chosen), mean, centred=self.centred, push=1 / (train.n - 1))[0]

    def work(self, size: Size) -> Work:
        return {self.name: centres_work(size)}


class CorrelationDistance(CosineDistance):
    """One minus the Pearson correlation with the training mean.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "correlation"
    centred = True

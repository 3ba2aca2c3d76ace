"""Measures of how far a row lies outside the training rows' bounding box."""

import numpy as np

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors._kernels.columns import extremes, precision
from oodsweep.detectors._kernels.gaps import box_gaps, scaled_gaps_without
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.rows import Queries, Training


class BoxFraction(Measure):
    """Share of the coordinates that lie outside the training range.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "minmax_fraction"

    def scores(self, train: Training, queries: Queries) -> Floats:
        box = extremes(train)
        return box_gaps(queries, box.low, box.high) / train.d

    def own(self, train: Training) -> Floats:
        return np.zeros(train.n)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        box = extremes(train)  # only the row that holds an extreme is outside the runners-up
        return box_gaps(train.queries(chosen), box.next_low, box.next_high)[0] / train.d


class BoxDistance(Measure):
    """Distance to the training rows' bounding box, each column in units of its deviation.

    A constant column takes the smallest deviation of the others.

    References
    ----------
    S. Datko, Open-set classification of high-dimensional data, 2024.
    """

    name = "minmax_distance"

    def scores(self, train: Training, queries: Queries) -> Floats:
        box = extremes(train)
        return np.sqrt(box_gaps(queries, box.low, box.high, precision(train)))

    def own(self, train: Training) -> Floats:
        return np.zeros(train.n)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        box = extremes(train)
        return np.sqrt(scaled_gaps_without(train, chosen, box.next_low, box.next_high))

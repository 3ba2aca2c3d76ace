"""Distances between the direction of a row and that of the training mean."""

from typing import ClassVar

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep.detectors._kernels.columns import CONSTANT, moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.rows import Queries, Training, fill_scores
from oodsweep.errors import UndefinedError


@compiled("void(in(f8, 2), in(f8, 1), in(f8, 1), f8, f8, f8[:, :])", reorder=True)
def _fill_cosines(rows: Floats, shifts: Floats, mean: Floats, push: float, centring: float, out: Floats) -> None:
    """Compute 1 - cos between each row x and mean + push (mean - x), with `centring` = 1 about their own levels."""
    d, mean_level = len(mean), 0.0
    for j in range(d):
        mean_level += centring * mean[j] / d
    for i in range(len(rows)):
        row, level = rows[i], 0.0
        if centring:
            for j in range(d):
                level += row[j]
            level /= d
        other_level = mean_level + push * (mean_level - level)
        for s in range(len(shifts)):
            offset, own, other, product = shifts[s] * (1 - centring) - level, 0.0, 0.0, 0.0
            for j in range(d):
                a, b = row[j] + offset, mean[j] + push * (mean[j] - row[j]) - other_level
                own, other, product = own + a * a, other + b * b, product + a * b
            if own <= d * (CONSTANT * level) ** 2 or other <= d * (CONSTANT * other_level) ** 2:
                out[s, i] = 1  # a vector of zeros is at a right angle to all others
                continue
            own, other = np.sqrt(own), np.sqrt(other)
            out[s, i] = 1 - product / (own * other)
            if out[s, i] < 1e-2:  # that cancels, whereas half the squared gap between the unit vectors does not
                own, other, total = 1 / own, 1 / other, 0.0
                for j in range(d):
                    gap = (row[j] + offset) * own - (mean[j] + push * (mean[j] - row[j]) - other_level) * other
                    total += gap * gap
                out[s, i] = total / 2


@fact
def _has_direction(train: Training, centred: bool) -> bool:
    mean = moments(train).mean
    level = centred * mean.sum() / train.d
    return bool((mean - level) @ (mean - level) > train.d * (CONSTANT * level) ** 2)


class CosineDistance(Measure):
    """One minus the cosine of the angle to the training mean."""

    name = "cosine"
    centred: ClassVar[bool] = False

    def _distances(self, train: Training, queries: Queries, push: float) -> Floats:
        if not _has_direction(train, self.centred):
            raise UndefinedError(f"the training mean has no direction, so its {self.name} with a row is undefined")
        return fill_scores(_fill_cosines, queries, queries.shifts, moments(train).mean, push, self.centred)

    def scores(self, train: Training, queries: Queries) -> Floats:
        return self._distances(train, queries, 0)

    def loo(self, train: Training) -> Floats:
        return self._distances(train, Queries(train.rows), 1 / (train.n - 1))[0]


class CorrelationDistance(CosineDistance):
    """One minus the Pearson correlation with the training mean."""

    name = "correlation"
    centred = True

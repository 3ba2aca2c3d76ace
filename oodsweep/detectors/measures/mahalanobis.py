"""Mahalanobis distances: to a class's own Gaussian, with a pooled covariance, and relative to all rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.gaussians import FittedGaussian, Shrinkage, class_gaussian, own_gaussian
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.measure import FLOP, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training


@fact
def _own_squared(train: Training, model: FittedGaussian) -> Floats:
    return model.squared(Queries(train.rows), moments(train).mean)[0]


@query_fact
def _squared_from_centre(model: FittedGaussian, queries: Queries) -> Floats:
    return model.squared(queries, model.scatter.centre)


@dataclass(kw_only=True, repr=False, eq=False)
class Mahalanobis(Measure):
    """Mahalanobis distance under the class's own covariance."""

    name = "md"
    family = "gaussian"
    pooled: ClassVar[bool] = False
    shrinkage: Shrinkage = 0.0

    def is_affine_invariant(self) -> bool:
        return not (self.shrinkage or self.normalize)

    def _model(self, train: Training) -> FittedGaussian:
        if self.pooled and train.classes:
            return class_gaussian(train.classes, False, self.shrinkage)
        return own_gaussian(train, 0 if self.pooled else 1, self.shrinkage)

    def _squared(self, train: Training, queries: Queries) -> Floats:
        model = self._model(train)
        if self.pooled and train.classes:
            return model.squared_among_classes(queries, moments(train).mean)
        return _squared_from_centre(model, queries)

    def _squared_without(self, train: Training) -> Floats:
        model = self._model(train)
        return model.squared_without(train, moments(train).mean, train.n, _own_squared(train, model))

    def scores(self, train: Training, queries: Queries) -> Floats:
        return np.sqrt(self._squared(train, queries))

    def own(self, train: Training) -> Floats:
        return np.sqrt(_own_squared(train, self._model(train)))

    def loo(self, train: Training) -> Floats:
        return np.sqrt(self._squared_without(train))

    def work(self, size: Size) -> Work:
        n, d, queries, _, _ = size
        sharing = size.classes if self.pooled else 1
        if n * sharing <= d and not self.shrinkage:
            return {}
        factors = 2 if self.shrinkage else 1
        per_row = 1.2 * FLOP * d * d + 3e-9 * d
        return {
            "scatter": (n * per_row, 8 * d * d + 2e7),
            (self.pooled, self.shrinkage): (
                factors * (n * per_row + 1.5 * FLOP * d**3 / sharing + 1e-4)
                + queries * (per_row / sharing + 5e-10 * d),
                8 * d * d * factors,
            ),
        }


class PooledMahalanobis(Mahalanobis):
    """Mahalanobis distance under the covariance within all classes."""

    name = "mdp"
    pooled = True


class RelativeMahalanobis(PooledMahalanobis):
    """Squared mdp minus the squared distance under one Gaussian of all rows; 0 if there is only one class."""

    name = "rmd"

    def _background(self, train: Training) -> FittedGaussian | None:
        self._model(train)  # with one class the two terms cancel, but only where they are defined
        return class_gaussian(train.classes, True, self.shrinkage) if train.classes else None

    def scores(self, train: Training, queries: Queries) -> Floats:
        if (background := self._background(train)) is None:
            return np.zeros((len(queries.shifts), len(queries.rows)))
        return self._squared(train, queries) - _squared_from_centre(background, queries)

    def own(self, train: Training) -> Floats:
        return self.scores(train, Queries(train.rows))[0]

    def loo(self, train: Training) -> Floats:
        within = self._squared_without(train)
        if (background := self._background(train)) is None:
            return np.zeros(train.n)
        centre, count = background.scatter.centre, background.scatter.count
        return within - background.squared_without(
            train, centre, count, background.squared(Queries(train.rows), centre)[0]
        )

"""Mahalanobis distances: to a class's own Gaussian, with a pooled covariance, and relative to all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors._kernels.columns import means, moments
from oodsweep.detectors._kernels.gaussians import (
    FittedGaussian,
    Shrinkage,
    class_gaussian,
    gaussian_work,
    own_gaussian,
    own_squared,
    squared_from_centre,
)
from oodsweep.detectors.measure import Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError


@dataclass(kw_only=True, repr=False, eq=False)
class Mahalanobis(Measure):
    """Mahalanobis distance under the class's own covariance.

    Parameters
    ----------
    shrinkage : float or "ledoit-wolf"
        How far, from 0 to 1, the covariance moves towards a multiple of the identity, or the rule that chooses this.
        Without it the measure is undefined for a singular covariance, as with no more rows than columns.

    References
    ----------
    P. C. Mahalanobis, On the generalised distance in statistics, 1936.
    O. Ledoit and M. Wolf, A well-conditioned estimator for large-dimensional covariance matrices, 2004.
    """

    name = "md"
    family = "gaussian"
    shares_covariance: ClassVar[bool] = False
    shrinkage: Shrinkage = 0.0

    def is_affine_invariant(self) -> bool:
        return not (self.shrinkage or self.normalize)

    def _model(self, train: Training) -> FittedGaussian:
        if not self.shares_covariance:
            return own_gaussian(train, 1, self.shrinkage)
        if train.classes:
            return class_gaussian(train.classes, False, self.shrinkage)
        return own_gaussian(train, 0, self.shrinkage)

    def _squared_without(self, train: Training, chosen: Chosen) -> Floats:
        model = self._model(train)
        squared = own_squared(train, model, chosen)
        return model.squared_without(train.queries(chosen), moments(train).mean, train.n, squared)

    def scores(self, train: Training, queries: Queries) -> Floats:
        return np.sqrt(squared_from_centre(self._model(train), queries))

    def own(self, train: Training) -> Floats:
        return np.sqrt(own_squared(train, self._model(train)))

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        return np.sqrt(self._squared_without(train, chosen))

    def work(self, size: Size) -> Work:
        return gaussian_work(size, self.shrinkage, "within" if self.shares_covariance else "own")


class PooledMahalanobis(Mahalanobis):
    """Mahalanobis distance under the covariance within all classes.

    References
    ----------
    K. Lee, K. Lee, H. Lee and J. Shin, A simple unified framework for detecting out-of-distribution samples and
    adversarial attacks, 2018.
    """

    name = "mdp"
    shares_covariance = True

    def _squared(self, trains: Sequence[Training], queries: Queries) -> Floats:
        """Return the squared distances to several classes, as (classes * shifts, rows)."""
        return self._model(trains[0]).squared_to_means(queries, means(trains)).reshape(-1, queries.n)

    def scores(self, train: Training, queries: Queries) -> Floats:
        return self.class_scores([train], queries)

    def class_scores(self, trains: Sequence[Training], queries: Queries) -> Floats:
        if not trains[0].classes:
            return super().scores(trains[0], queries)
        squared = self._squared(trains, queries)
        return np.sqrt(squared, out=squared)


class RelativeMahalanobis(PooledMahalanobis):
    """Squared mdp minus the squared distance under one Gaussian of all rows; it needs two classes or more.

    References
    ----------
    J. Ren, S. Fort, J. Liu, A. G. Roy, S. Padhy and B. Lakshminarayanan, A simple fix to Mahalanobis distance for
    improving near-OOD detection, 2021.
    """

    name = "rmd"
    version = 2

    def _background(self, train: Training) -> FittedGaussian:
        if not train.classes:
            raise UndefinedError("with one class, rmd's two distances cancel; it needs rows of several classes")
        return class_gaussian(train.classes, True, self.shrinkage)

    def class_scores(self, trains: Sequence[Training], queries: Queries) -> Floats:
        background = squared_from_centre(self._background(trains[0]), queries)
        squared = self._squared(trains, queries)
        squared -= background
        return squared

    def own(self, train: Training) -> Floats:
        background = squared_from_centre(self._background(train), train.queries())[0]
        return own_squared(train, self._model(train)) - background

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        background = self._background(train)
        rows = train.queries(chosen)
        squared = squared_from_centre(background, rows)[0]
        without = background.squared_without(rows, background.scatter.centre, background.scatter.count, squared)
        return self._squared_without(train, chosen) - without

    def work(self, size: Size) -> Work:
        return super().work(size) | gaussian_work(size, self.shrinkage, "total") if size.classes > 1 else {}

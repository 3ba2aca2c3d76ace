"""Measures over the nearest training rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors._kernels.reachability import densities, outlier_factors
from oodsweep.detectors._kernels.search import (
    Neighbours,
    neighbours,
    other_neighbours,
    own_neighbours,
    reserve_neighbours,
    search_work,
)
from oodsweep.detectors.measure import Count, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training


@dataclass(kw_only=True, repr=False, eq=False)
class _Local(Measure):
    """A measure over a row's nearest training rows.

    Parameters
    ----------
    k : int
        The number of neighbours, capped at the rows available. Ties go to the earlier training row.
    """

    family = "search"
    keeps_rows = True
    k: Count = 10

    def reserve(self, train: Training) -> None:
        reserve_neighbours(train, self.k)

    def work(self, size: Size) -> Work:
        reducing = 2e-9 * min(self.k, size.n) * (2 * size.n + size.scores)
        return search_work(size, self.k) | {(self.name, self.k): (reducing, 0)}


@dataclass(kw_only=True, repr=False, eq=False)
class NearestNeighbours(_Local):
    """Mean or greatest distance to the k nearest training rows.

    Parameters
    ----------
    reduce : "mean" or "max"
        Whether the score is the mean of the k distances, or the k-th.

    References
    ----------
    S. Ramaswamy, R. Rastogi and K. Shim, Efficient algorithms for mining outliers from large data sets, 2000.
    F. Angiulli and C. Pizzuti, Fast outlier detection in high dimensional spaces, 2002.
    """

    name = "knn"
    reduce: Literal["mean", "max"] = "mean"

    def _reduced(self, found: Neighbours) -> Floats:
        if self.reduce == "max":
            return found.distance[..., -1].copy()
        return np.einsum("...k->...", found.distance) / found.distance.shape[-1]

    def scores(self, train: Training, queries: Queries) -> Floats:
        return self._reduced(neighbours(train, queries, min(self.k, train.n)))

    def own(self, train: Training) -> Floats:
        return self._reduced(own_neighbours(train, min(self.k, train.n)))

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        return self._reduced(other_neighbours(train, min(self.k, train.n - 1), chosen))


@dataclass(kw_only=True, repr=False, eq=False)
class DeepNeighbours(NearestNeighbours):
    """Distance to the k-th nearest of all training rows, at unit length.

    References
    ----------
    Y. Sun et al., "Out-of-Distribution Detection with Deep Nearest Neighbors", ICML 2022.
    """

    name = "deep_knn"
    k: Count = 50
    reduce: Literal["mean", "max"] = "max"
    normalize: bool = True
    per_class: bool = False


class LocalOutlierFactor(_Local):
    """Local outlier factor: how much denser the k neighbours lie than the row itself.

    A row's k-distance is at least its distance to the nearest different row, so copies give bounded scores.

    References
    ----------
    M. M. Breunig, H.-P. Kriegel, R. T. Ng and J. Sander, LOF: identifying density-based local outliers, 2000.
    """

    name = "lof"

    def _capped(self, train: Training) -> int:
        return min(self.k, train.n - 1)

    def scores(self, train: Training, queries: Queries) -> Floats:
        k = self._capped(train)
        model = densities(train, k)
        return outlier_factors(neighbours(train, queries, k), model)

    def own(self, train: Training) -> Floats:
        k = self._capped(train)
        model = densities(train, k)
        return outlier_factors(own_neighbours(train, k), model)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        k = self._capped(train)
        model = densities(train, k)
        return outlier_factors(other_neighbours(train, k), model)[chosen]  # the densities need every row's anyway

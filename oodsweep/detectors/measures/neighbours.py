"""Measures over the nearest training rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oodsweep._core.arrays import Floats, Ints
from oodsweep._core.compiled import compiled
from oodsweep.detectors._kernels.search import Neighbours, neighbours, other_neighbours, own_neighbours, search_work
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import Count, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError


@dataclass(kw_only=True, repr=False, eq=False)
class _Local(Measure):
    family = "search"
    keeps_rows = True
    k: Count = 10

    def reserve(self, train: Training) -> None:
        train.wanted["k"].add(self.k)

    def work(self, size: Size) -> Work:
        return search_work(size, self.k) | {(self.name, self.k): (2e-9 * self.k * (2 * size.n + size.scores), 0)}


@dataclass(kw_only=True, repr=False, eq=False)
class NearestNeighbours(_Local):
    """Mean or greatest distance to the k nearest training rows."""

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

    def loo(self, train: Training) -> Floats:
        return self._reduced(other_neighbours(train, min(self.k, train.n - 1)))


@compiled("f8[:, ::1](f8[:, :, :], i8[:, :, :], in(f8, 1), in(f8, 1))", reorder=True)
def _reach_times_density(distance: Floats, rows: Ints, radius: Floats, density: Floats) -> Floats:
    """Multiply each row's mean reachability distance by its neighbours' mean density."""
    shifts, count, k = distance.shape
    out = np.empty((shifts, count))
    for s in range(shifts):
        for i in range(count):
            reach, dense = 0.0, 0.0
            for j in range(k):
                row = np.uint64(rows[s, i, j])
                reach += max(distance[s, i, j], radius[row])
                dense += density[row]
            out[s, i] = reach * dense / (k * k)
    return out


@fact
def _radii_and_densities(train: Training, k: int) -> tuple[Floats, Floats]:
    """Return each training row's k-distance and local reachability density."""
    distance, rows = other_neighbours(train, k)
    radius = distance[:, -1].copy() if k else np.zeros(train.n)
    if not radius.all():  # a row with k copies reaches to the nearest different row, which keeps densities finite
        distinct, which = np.unique(train.rows, axis=0, return_inverse=True)
        if len(distinct) == 1:
            raise UndefinedError("all training rows are the same, so they have no density")
        radius = np.maximum(radius, other_neighbours(Training(distinct), 1).distance[which.ravel(), 0])
    return radius, 1 / _reach_times_density(distance[None], rows[None], radius, np.ones(train.n))[0]


class LocalOutlierFactor(_Local):
    """Local outlier factor: how much denser the k neighbours lie than the row itself."""

    name = "lof"

    def scores(self, train: Training, queries: Queries) -> Floats:
        model = _radii_and_densities(train, k := min(self.k, train.n - 1))
        return _reach_times_density(*neighbours(train, queries, k), *model)

    def own(self, train: Training) -> Floats:
        model = _radii_and_densities(train, k := min(self.k, train.n - 1))
        distance, rows = own_neighbours(train, k)
        return _reach_times_density(distance[None], rows[None], *model)[0]

    def loo(self, train: Training) -> Floats:
        model = _radii_and_densities(train, k := min(self.k, train.n - 1))
        distance, rows = other_neighbours(train, k)
        return _reach_times_density(distance[None], rows[None], *model)[0]

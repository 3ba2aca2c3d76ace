"""The reachability distances and local densities of the local outlier factor."""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, Ints
from oodsweep._core.compiled import compiled
from oodsweep.detectors._kernels.copies import copies
from oodsweep.detectors._kernels.search import Neighbours, other_neighbours
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Training
from oodsweep.errors import UndefinedError


class Densities(NamedTuple):
    """Each training row's k-distance and local reachability density."""

    radius: Floats
    density: Floats


@compiled("f8[:, ::1](f8[:, :, :], i8[:, :, :], in(f8, 1), in(f8, 1))", reorder=True)
def _reach_times_density(distance: Floats, rows: Ints, radius: Floats, density: Floats) -> Floats:
    shifts, count, k = distance.shape
    out = np.empty((shifts, count))
    for s in range(shifts):
        for i in range(count):
            reach = 0.0
            dense = 0.0
            for j in range(k):
                row = np.uint64(rows[s, i, j])
                reach += max(distance[s, i, j], radius[row])
                dense += density[row]
            out[s, i] = reach * dense / (k * k)
    return out


def outlier_factors(found: Neighbours, model: Densities) -> Floats:
    """Multiply each row's mean reachability distance by its neighbours' mean density, with or without shifts."""
    if found.rows.ndim == 2:
        return _reach_times_density(found.distance[None], found.rows[None], *model)[0]
    return _reach_times_density(*found, *model)


@fact
def densities(train: Training, k: int) -> Densities:
    """Fit the training rows' densities, for `k` < n neighbours."""
    found = other_neighbours(train, k)
    radius = found.distance[:, -1].copy() if k else np.zeros(train.n)
    if not radius.all():  # a row with k copies reaches to the nearest different row, which keeps densities finite
        kinds = copies(train)
        if kinds.distinct.n == 1:
            raise UndefinedError("all training rows are the same, so they have no density")
        radius = np.maximum(radius, other_neighbours(kinds.distinct, 1).distance[kinds.kinds, 0])
    mean_reach = outlier_factors(found, Densities(radius, np.ones(train.n)))
    return Densities(radius, 1 / mean_reach)

"""Principal directions of the training rows, and what lies outside them."""

from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.scatter import sum_scatter
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Training, lengths
from oodsweep.errors import UndefinedError


def directions_about(train: Training, origin: Floats, count: int) -> Floats:
    """Return the first `count` right singular vectors of the rows less `origin`, as columns; all d if they came along.

    Raises `UndefinedError` if the rows span fewer dimensions.
    """
    if not count:
        return np.empty((train.d, 0))
    scatter = sum_scatter([train], origin, about_centre=True, in_span=train.n < train.d)
    values, vectors = _leading_eigenvectors(scatter.matrix, count)
    if len(values) < count or values[count - 1] <= 1e-6 * values[0]:
        return _faint_directions(train, origin, count)
    if scatter.rows is None:
        return vectors
    return scatter.rows.T @ vectors[:, :count] / np.sqrt(values[:count])


@fact
def principal_directions(train: Training, count: int, centred: bool) -> Floats:
    """Return `directions_about` the training mean, or about 0."""
    return directions_about(train, moments(train).mean if centred else np.zeros(train.d), count)


def _leading_eigenvectors(gram: Floats, count: int) -> tuple[Floats, Floats]:
    from scipy.linalg import eigh

    if count * 10 > len(gram):
        values, vectors = eigh(gram, driver="evd")
    else:
        values, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def _faint_directions(train: Training, origin: Floats, count: int) -> Floats:
    """Go by a QR factorisation, since a Gram matrix squares the condition number."""
    triangle: Any = np.empty((0, train.d))
    for _, rows in train.blocks(max(train.d, 2**20 // train.d)):
        triangle = np.linalg.qr(np.vstack([triangle, rows - origin]), mode="r")
    _, values, vectors = np.linalg.svd(triangle, full_matrices=False)
    if len(values) < count or values[count - 1] <= 1e-13 * values[0]:
        advice = "; lower dim" if count > 1 else ""
        raise UndefinedError(f"the training rows span fewer than {count} dimensions{advice}")
    return np.ascontiguousarray(vectors[:count].T)


def residual_lengths(centred: Floats, basis: Floats, count: int) -> Floats:
    """Return the lengths of rows outside the first `count` columns of a `basis` from `directions_about`."""
    top = basis[:, :count]
    rest = basis[:, count:]
    if 0 < rest.shape[1] < 2 * count:
        return lengths(centred @ rest)
    return lengths(centred - centred @ top @ top.T)

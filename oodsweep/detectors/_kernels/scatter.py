"""Scatter matrices: the summed outer products of rows about their means."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.columns import CONSTANT, means, moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Classes, Training


@dataclass(frozen=True, eq=False)
class Scatter:
    """The outer products of `count` rows about `means` fitted means, summed."""

    centre: Floats
    matrix: Floats
    """Only its lower triangle is filled. With `rows` it is their Gram matrix, which has the same eigenvalues."""
    count: int
    means: int
    quartic: float
    """The rows' summed fourth powers of length, in units of `trace` squared."""
    rows: Floats | None = None
    """The centred rows themselves, if they are far fewer than the columns."""

    @property
    def trace(self) -> float:
        """The rows' summed squared lengths."""
        return float(self.matrix.trace())

    @cached_property
    def principal_axes(self) -> tuple[Floats, Floats]:
        """With `rows`: the eigenvalues, and the scatter's eigenvectors as rows, each of that squared length."""
        assert self.rows is not None
        values, vectors = np.linalg.eigh(self.matrix)
        return values.clip(min=0), vectors.T @ self.rows

    def dense(self) -> "Scatter":
        """Return the same with a d x d matrix."""
        if self.rows is None:
            return self
        return replace(self, matrix=np.asfortranarray(np.tril(self.rows.T @ self.rows)), rows=None)


def is_wide(count: int, d: int) -> bool:
    """Say whether it pays to work in the span of `count` rows of d columns."""
    return 2 * count <= d


def rows_in_block(d: int) -> int:
    """Return how many rows to centre at a time: enough for BLAS, and with few columns few enough for the cache."""
    return min(4096, max(512, 2**20 // d))


def sum_scatter(
    parts: Iterable[Training], centre: Floats, *, about_centre: bool = False, in_span: bool = False
) -> Scatter:
    """Sum the scatter of several sets of rows, a block at a time. Constant columns come out as exactly 0.

    Parameters
    ----------
    parts
        The sets.
    centre
        A point that stands for them all.
    about_centre
        Whether rows are taken about `centre`, and not about the mean of their set.
    in_span
        Whether to keep the centred rows and their Gram matrix, in place of the d x d matrix.
    """
    from scipy.linalg.blas import dsyrk

    d = len(centre)
    matrix = np.zeros((0, 0) if in_span else (d, d), order="F")
    varies = np.zeros(d, bool)
    kept = []
    squares = []
    sets = 0
    for part in parts:
        mean, variance = moments(part)
        sets += 1
        varies |= variance > 0
        if about_centre:
            varies |= np.abs(mean - centre) > CONSTANT * np.abs(centre)
        for _, rows in part.blocks(rows_in_block(d)):
            centred = rows - (centre if about_centre else mean)
            squares.append(np.einsum("ij,ij->i", centred, centred))
            if in_span:
                kept.append(centred)
            else:
                dsyrk(1.0, centred.T, beta=1.0, c=matrix, lower=True, overwrite_c=True)

    span = None
    if in_span:
        span = np.concatenate(kept)
        span[:, ~varies] = 0
        matrix = np.tril(span @ span.T)
    else:
        matrix[~varies] = 0
        matrix[:, ~varies] = 0
    shares = np.concatenate(squares) / (matrix.trace() or 1)
    quartic = float(np.square(shares).sum())  # not by NumPy's BLAS, whose threads would spin in the way of SciPy's
    return Scatter(centre, matrix, len(shares), 1 if about_centre else sets, quartic, span)


@fact
def own_scatter(train: Training) -> Scatter:
    """Return the scatter of the training rows about their mean."""
    return sum_scatter([train], moments(train).mean, in_span=is_wide(train.n, train.d))


@fact
def _grand_mean(classes: Classes) -> Floats:
    centres = means(classes)
    sizes = [len(chosen) for chosen in classes.indices]
    return centres[0] + np.average(centres - centres[0], axis=0, weights=sizes)


@fact
def class_scatter(classes: Classes, total: bool) -> Scatter:
    """Sum the scatter within all classes, or with `total` that of all rows about their one mean."""
    return sum_scatter(classes, _grand_mean(classes), about_centre=total, in_span=is_wide(classes.n, classes.d))

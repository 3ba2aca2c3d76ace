"""Gaussians fitted to training rows: scatter matrices, their Cholesky factors, and distances under them."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import Floats, blocks
from oodsweep.detectors._kernels.columns import moments, point_gaps
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.rows import Classes, Queries, Training
from oodsweep.errors import UndefinedError

Shrinkage = Annotated[float, Interval(ge=0, le=1)] | Literal["ledoit-wolf"]

# A column is collinear if the others leave less of its variance unexplained than this. The scores would then have
# fewer than six right digits; float32 rounding, all that lifts a layer-normed embedding off its plane, is well below.
_COLLINEAR = 1e-10
_MEND = 'use shrinkage, as in md(shrinkage=0.1) or md(shrinkage="ledoit-wolf")'


@dataclass(frozen=True, eq=False)
class Scatter:
    """The outer products of `count` rows about `means` fitted means, summed."""

    centre: Floats
    matrix: Floats
    """Only its lower triangle is filled."""
    count: int
    means: int
    quartic: float
    """The rows' summed fourth powers of length, in units of `trace` squared."""

    @property
    def trace(self) -> float:
        return float(self.matrix.trace())


def _row_blocks(rows: Floats) -> list[slice]:
    """Cut rows into pieces to centre: long enough for BLAS, and with few columns small enough for the cache."""
    return blocks(len(rows), min(4096, max(512, 2**20 // rows.shape[1])))


def sum_scatter(parts: "list[Training] | Classes", centre: Floats, *, about_centre: bool = False) -> Scatter:
    from scipy.linalg.blas import dsyrk

    matrix, squares, means = np.zeros((len(centre),) * 2, order="F"), [], 0
    varies = np.zeros(len(centre), bool)
    for part in parts:
        mean, variance = moments(part)
        means, varies = means + 1, varies | (variance > 0)
        if about_centre:
            varies |= ~np.isclose(mean, centre, rtol=1e-14, atol=0)
        for rows in _row_blocks(part.rows):
            centred = part.rows[rows] - (centre if about_centre else mean)
            dsyrk(1.0, centred.T, beta=1.0, c=matrix, lower=True, overwrite_c=True)
            squares.append(np.einsum("ij,ij->i", centred, centred))
    matrix[~varies], matrix[:, ~varies] = 0, 0
    shares = np.concatenate(squares) / (matrix.trace() or 1)
    quartic = float(np.square(shares).sum())  # not by NumPy's BLAS, whose threads would spin in the way of SciPy's
    return Scatter(centre, matrix, len(shares), 1 if about_centre else means, quartic)


@fact
def own_scatter(train: Training) -> Scatter:
    return sum_scatter([train], moments(train).mean)


@fact
def _grand_mean(classes: Classes) -> Floats:
    means = np.array([moments(part).mean for part in classes])
    return means[0] + np.average(means - means[0], axis=0, weights=[len(chosen) for chosen in classes.indices])


@fact
def class_scatter(classes: Classes, total: bool) -> Scatter:
    """Sum the scatter within all classes, or with `total` that of all rows about their one mean."""
    return sum_scatter(classes, _grand_mean(classes), about_centre=total)


def _ledoit_wolf(scatter: Scatter) -> float:
    """Return the intensity of Ledoit and Wolf (2004), from quantities scaled by the trace."""
    scaled = scatter.matrix / scatter.trace
    frobenius = 2 * np.einsum("ij,ij", scaled, scaled) - scaled.diagonal() @ scaled.diagonal()
    spread, noise = frobenius - 1 / len(scaled), scatter.quartic - frobenius / scatter.count
    return float(np.clip(noise / spread, 0, 1)) if spread > 0 else 0.0


class FittedGaussian:
    """A covariance of `scatter / divisor`, shrunk towards a multiple of the identity with the same trace."""

    def __init__(self, scatter: Scatter, divisor: int, shrinkage: Shrinkage) -> None:
        if not scatter.trace > 0:
            raise UndefinedError("the training rows do not vary, so their covariance is 0 whatever the shrinkage")
        self.scatter, self.divisor = scatter, divisor
        self.shrinkage = _ledoit_wolf(scatter) if isinstance(shrinkage, str) else shrinkage
        self.whitener = self._whitener(divisor)
        self.facts: dict[object, Floats] = {}

    def _whitener(self, divisor: int) -> Floats:
        """Return the inverse of the covariance's Cholesky factor, whose products are faster than solves."""
        from scipy.linalg.lapack import dpotrf, dtrtri

        scatter, d = self.scatter, len(self.scatter.matrix)
        weight, target = (1 - self.shrinkage) / divisor, self.shrinkage * scatter.trace / (d * self.divisor)
        deviation = np.sqrt(weight * scatter.matrix.diagonal() + target)
        if deviation.all():
            # Singularity is judged on the correlation matrix, so that the columns' units do not matter.
            factor = scatter.matrix * (weight / deviation)
            factor /= deviation[:, None]
            np.fill_diagonal(factor, 1)
            factor, failed = dpotrf(factor, lower=True, overwrite_a=True, clean=False)
            if not failed:
                inverse, _ = dtrtri(factor, lower=True, overwrite_c=True)
                if np.einsum("ij,ij->j", inverse, inverse).max() * _COLLINEAR < 1:
                    inverse /= deviation
                    return inverse
        raise UndefinedError(f"the covariance is singular (constant or collinear columns); {_MEND}")

    def squared(self, queries: Queries, mean: Floats, whitener: Floats | None = None) -> Floats:
        """Return squared Mahalanobis distances from a mean."""
        whitener = self.whitener if whitener is None else whitener
        out, shifts = np.empty((len(queries.shifts), len(queries.rows))), queries.shifts[:, None]
        step = _whiten(whitener, np.ones((1, len(mean))) * queries.direction)[0] if shifts.any() else None
        for rows in _row_blocks(queries.rows):
            white = _whiten(whitener, queries.rows[rows] - mean)
            out[:, rows] = np.einsum("ij,ij->i", white, white)
            if step is not None:
                out[:, rows] += shifts * (2 * np.einsum("ij,j->i", white, step) + shifts * (step @ step))
        return np.maximum(out, 0, out=out)

    def squared_among_classes(self, queries: Queries, mean: Floats) -> Floats:
        """Return the same, whitening the queries only once for all the classes that share this covariance."""
        white_mean = _whiten(self.whitener, (mean - self.scatter.centre)[None])[0]
        return point_gaps(_whitened(self, queries), white_mean, 2).reshape(len(queries.shifts), -1)

    def squared_without(self, train: Training, mean: Floats, count: int, squared: Floats) -> Floats:
        """Downdate rows' `squared` distances from a mean of `count` rows to a fit without each (Sherman-Morrison)."""
        scatter, divisor = self.scatter, self.divisor - 1
        if not self.shrinkage:
            _require_rows(scatter.count - 1, scatter.means, train.d)
            squared = squared * (divisor / self.divisor)
        elif divisor:  # the target stays as it is, so the smaller divisor needs a factor of its own
            squared = self.squared(Queries(train.rows), mean, self._refit_whitener())[0]
        else:
            raise UndefinedError("one row has no covariance")
        gain = count / (count - 1)
        # A row without which the covariance is singular has a leverage of 1, and gets a huge but finite score.
        return gain**2 * squared / np.maximum(1 - (1 - self.shrinkage) * gain * squared / divisor, 1e-15)

    @fact
    def _refit_whitener(self) -> Floats:
        return self._whitener(self.divisor - 1)


def _whiten(whitener: Floats, centred: Floats) -> Floats:
    from scipy.linalg.blas import dtrmm

    return dtrmm(1.0, whitener, centred.T, lower=True, overwrite_b=True).T


@query_fact
def _whitened(model: FittedGaussian, queries: Queries) -> Queries:
    parts = [_whiten(model.whitener, rows - model.scatter.centre) for rows in queries.shifted()]
    return Queries(parts[0] if len(parts) == 1 else np.concatenate(parts))


def _require_rows(count: int, means: int, d: int) -> None:
    if count - means < d:
        raise UndefinedError(f"the covariance is singular (no more training rows than dimensions); {_MEND}")


@fact
def own_gaussian(train: Training, ddof: int, shrinkage: Shrinkage) -> FittedGaussian:
    if not shrinkage:
        _require_rows(train.n, 1, train.d)
    return FittedGaussian(own_scatter(train), train.n - ddof, shrinkage)


@fact
def class_gaussian(classes: Classes, total: bool, shrinkage: Shrinkage) -> FittedGaussian:
    if not shrinkage:
        _require_rows(sum(map(len, classes.indices)), 1 if total else len(classes.indices), classes.rows.shape[1])
    scatter = class_scatter(classes, total)
    return FittedGaussian(scatter, scatter.count, shrinkage)

"""Linear maps under which a covariance, `weight * scatter + target * identity`, becomes the identity."""

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.scatter import Scatter
from oodsweep.errors import UndefinedError

CURE = 'use shrinkage, as in md(shrinkage=0.1) or md(shrinkage="ledoit-wolf")'

# A column is collinear if the others leave less of its variance unexplained than this. The scores would then have
# fewer than six right digits; float32 rounding, all that lifts a layer-normed embedding off its plane, is well below.
_COLLINEAR = 1e-10
# In the span, a leave-one-out score errs by the rounding error times the condition number to the power of 1.5.
_SPAN_CONDITION = 1e6


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


class CholeskyWhitener:
    """The inverse of the covariance's Cholesky factor, whose products are faster than solves."""

    def __init__(self, matrix: Floats, weight: float, target: float) -> None:
        from scipy.linalg.lapack import dpotrf, dtrtri

        singular = f"the covariance is singular (constant or collinear columns); {CURE}"
        deviation = np.sqrt(weight * matrix.diagonal() + target)
        if not deviation.all():
            raise UndefinedError(singular)
        # Singularity is judged on the correlation matrix, so that the columns' units do not matter.
        correlation = matrix * (weight / deviation)
        correlation /= deviation[:, None]
        np.fill_diagonal(correlation, 1)
        factor, failed = dpotrf(correlation, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise UndefinedError(singular)
        inverse, _ = dtrtri(factor, lower=True, overwrite_c=True)
        if not np.einsum("ij,ij->j", inverse, inverse).max() * _COLLINEAR < 1:
            raise UndefinedError(singular)
        inverse /= deviation
        self._inverse = inverse

    def whiten(self, centred: Floats) -> Floats:
        """Map rows, overwriting them."""
        from scipy.linalg.blas import dtrmm

        return dtrmm(1.0, self._inverse, centred.T, lower=True, overwrite_b=True).T

    def squared(self, centred: Floats) -> Floats:
        """Return the squared lengths of the mapped rows, overwriting them."""
        return _squares(self.whiten(centred))


class SpanWhitener:
    """For few rows of many columns: the map is a multiple of the identity, less a term in the rows' span."""

    def __init__(self, scatter: Scatter, weight: float, target: float) -> None:
        values, axes = scatter.principal_axes
        variances = weight * values + target
        self._axes = axes
        self._target = target
        self._inverse_gains = weight / variances  # Woodbury's identity
        self._root_gains = self._inverse_gains / (1 + np.sqrt(target / variances))

    def whiten(self, centred: Floats) -> Floats:
        """Map rows, overwriting them."""
        centred -= (centred @ self._axes.T * self._root_gains) @ self._axes
        centred /= np.sqrt(self._target)
        return centred

    def squared(self, centred: Floats) -> Floats:
        """Return the squared lengths of the mapped rows: by one product, or by two where that cancels."""
        whole = _squares(centred)
        left = whole - np.square(centred @ self._axes.T) @ self._inverse_gains
        squared = left / self._target
        cancelled = left < 1e-2 * whole
        squared[cancelled] = _squares(self.whiten(centred[cancelled]))
        return squared


Whitener = CholeskyWhitener | SpanWhitener


def make_whitener(scatter: Scatter, weight: float, target: float) -> Whitener:
    """Return the whitener of `weight * scatter + target * identity`, or raise `UndefinedError` if that is singular."""
    if scatter.rows is not None:
        values, _ = scatter.principal_axes
        if weight * values.max() < _SPAN_CONDITION * target:
            return SpanWhitener(scatter, weight, target)
    return CholeskyWhitener(scatter.dense().matrix, weight, target)

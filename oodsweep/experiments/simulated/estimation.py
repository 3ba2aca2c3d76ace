"""The estimation experiment: how far a sample's means and covariances are from the true ones."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.errors import UndefinedError
from oodsweep.experiments.simulated.shape_experiment import BaseDraw, ShapeExperiment
from oodsweep.generators.shapes import Shape
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.experiment import Cost

_CHUNK_ROWS = 2048
_STRIP = 256


def _sample_errors(draw: BaseDraw) -> tuple[Floats, Floats]:
    """Return the errors of the unshaped sample's mean and covariance; the rows pass through a chunk at a time."""
    from scipy.linalg.blas import dsyr, dsyrk

    total = np.zeros(draw.d)
    scatter = np.zeros((draw.d, draw.d), order="F")
    for rows in next(draw.samples(1, max(_CHUNK_ROWS, 2**17 // draw.d))):
        total += rows.sum(axis=0)
        dsyrk(1 / (draw.n - 1), rows.T, beta=1.0, c=scatter, overwrite_c=True)
    dsyr(-1 / (draw.n * (draw.n - 1)), total, a=scatter, overwrite_a=True)  # the true mean is 0, so this cannot cancel
    for start in range(0, draw.d, _STRIP):  # mirror the upper triangle, without a second matrix
        strip = slice(start, start + _STRIP)
        scatter[strip.stop :, strip] = scatter[strip, strip.stop :].T
        scatter[strip, strip] += np.triu(scatter[strip, strip], 1).T
    draw.distribution.subtract_covariance(scatter.T)
    return total / draw.n, scatter.T


class _Errors:
    """A sample's errors, summed so that those under any of some shapes follow in O(d).

    A shape takes a row z to `own * z + spread * sum(z[mixed])`. It takes the covariance's errors E to

        outer(own, own) * E + outer(cross, spread) + outer(spread, cross),

    where `cross` comes from E's row sums over the mixed columns. As `own` and `spread` are constant between a few cuts,
    the sum of that matrix's squares needs only the sums of E, and of its squares, between those cuts.
    """

    def __init__(self, mean: Floats, covariance: Floats, shapes: list[Shape]) -> None:
        cuts = sorted({0, len(mean), *(shape.correlated for shape in shapes), *(shape.scaled for shape in shapes)})
        segments = [covariance[:, start:stop] for start, stop in itertools.pairwise(cuts)]
        self._starts = cuts[:-1]
        self._mean = mean
        self._variances = covariance.diagonal()
        self._sums = np.column_stack([segment.sum(axis=1) for segment in segments])
        self._squares = np.column_stack([np.einsum("ij,ij->i", segment, segment) for segment in segments])

    def under(self, shape: Shape) -> dict[str, float]:
        """Return the variables for the sample under a shape."""
        d = len(self._mean)
        a, b = shape.mixing()
        mixed = np.arange(d) < shape.correlated
        scale = np.where(np.arange(d) < shape.scaled, np.sqrt(shape.g_var), 1)
        own = scale * np.where(mixed, a, 1)
        spread = scale * b * mixed
        row_sums = self._sums @ mixed[self._starts]
        cross = own * row_sums + spread * (row_sums @ mixed) / 2

        squares = own**2 @ self._squares @ own[self._starts] ** 2
        squares += 4 * (own * cross) @ self._sums @ (own * spread)[self._starts]
        squares += 2 * (cross @ cross) * (spread @ spread) + 2 * (cross @ spread) ** 2
        diagonal_squares = np.sum((own**2 * self._variances + 2 * cross * spread) ** 2)
        mean = own * self._mean + spread * (self._mean @ mixed)
        return {
            "mse_means": np.mean(mean**2),
            "mse_vars": diagonal_squares / d,
            "mse_covs": max(0, squares - diagonal_squares) / (d * (d - 1)) if d > 1 else np.nan,
            "mse_cov": squares / d**2,
        }


class Estimation(ShapeExperiment):
    """Mean squared errors of the estimated moments."""

    name = "estimation"
    preload = ("scipy.linalg",)
    variables = [  # noqa: RUF012
        Variable("mse_means", "Mean squared error of the means"),
        Variable("mse_vars", "Mean squared error of the variances"),
        Variable("mse_covs", "Mean squared error of the covariances between columns"),
        Variable("mse_cov", "Mean squared error of the covariance matrix"),
    ]

    def cost(self, draw: BaseDraw, members: Sequence[Any]) -> Cost:
        n = draw.n
        d = draw.d
        held = min(n, _CHUNK_ROWS) if draw.distribution.streams else n
        seconds = n * d * (draw.distribution.seconds + d / 60e9) + 8e-9 * d * d + len(members) * (1e-4 + 5e-8 * d)
        return Cost(seconds + 2e-4, 8 * d * (d + 2 * held))

    def check(self, draw: BaseDraw, shape: Shape) -> None:
        if draw.n < 2:
            raise UndefinedError("one row has no covariance")
        if np.isnan(draw.distribution.variance):
            raise UndefinedError(f"the true variance of {draw.distribution.label} is infinite or not known")

    def measure(self, draw: BaseDraw, shapes: list[Shape]) -> dict[str, Floats]:
        errors = _Errors(*_sample_errors(draw), shapes)
        cells = [errors.under(shape) for shape in shapes]
        return {variable.name: np.array([cell[variable.name] for cell in cells]) for variable in self.variables}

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


def _errors(draw: BaseDraw) -> tuple[Floats, Floats]:
    """Return the errors of the unshaped sample's mean and covariance; the rows pass through a chunk at a time."""
    from scipy.linalg.blas import dsyr, dsyrk

    total, scatter = np.zeros(draw.d), np.zeros((draw.d, draw.d), order="F")
    for rows in draw.chunks(np.random.default_rng(draw.seed), max(_CHUNK_ROWS, 2**17 // draw.d)):
        total += rows.sum(axis=0)
        dsyrk(1 / (draw.n - 1), rows.T, beta=1.0, c=scatter, overwrite_c=True)
    dsyr(-1 / (draw.n * (draw.n - 1)), total, a=scatter, overwrite_a=True)  # the true mean is 0, so this cannot cancel
    for start in range(0, draw.d, 256):  # mirror the upper triangle, without a second matrix
        strip = slice(start, start + 256)
        scatter[strip.stop :, strip] = scatter[strip, strip.stop :].T
        scatter[strip, strip] += np.triu(scatter[strip, strip], 1).T
    scatter[np.diag_indices(draw.d)] -= draw.distribution.variance
    return total / draw.n, scatter.T


class Estimation(ShapeExperiment):
    """Mean squared errors of the estimated moments.

    Shaping is a linear map, which takes the unshaped errors E to w_i w_j E_ij + w_i r_i t_j + t_i w_j r_j + c t_i t_j:
    w scales the columns, t spreads the sum of the correlated ones, r is E's row sums over those, and c their total. As
    w and t are constant between a few cuts, every shape's errors follow from sums over the blocks of E, in O(d).
    """

    name = "estimation"
    preload = ("scipy.linalg",)
    variables = [  # noqa: RUF012
        Variable("mse_means", "Mean squared error of the means"),
        Variable("mse_vars", "Mean squared error of the variances"),
        Variable("mse_covs", "Mean squared error of the covariances between columns"),
        Variable("mse_cov", "Mean squared error of the covariance matrix"),
    ]

    def cost(self, draw: BaseDraw, members: Sequence[Any]) -> Cost:
        _, n, d, _ = draw
        held = min(n, _CHUNK_ROWS) if draw.distribution.streams else n
        seconds = n * d * (draw.distribution.seconds + d / 60e9) + 8e-9 * d * d + len(members) * (1e-4 + 5e-8 * d)
        return Cost(seconds + 2e-4, 8 * d * (d + 2 * held))

    def check(self, draw: BaseDraw, shape: Shape) -> None:
        if draw.n < 2:
            raise UndefinedError("one row has no covariance")
        if np.isnan(draw.distribution.variance):
            raise UndefinedError(f"the true variance of {draw.distribution.label} is infinite or not known")

    def measure(self, draw: BaseDraw, shapes: list[Shape]) -> Floats:
        (mean, error), d = _errors(draw), draw.d
        cuts = sorted({0, d, *(shape.correlated for shape in shapes), *(shape.scaled for shape in shapes)})
        segments, starts = list(itertools.starmap(slice, itertools.pairwise(cuts))), cuts[:-1]
        sums = np.column_stack([error[:, segment].sum(axis=1) for segment in segments])
        squares = np.column_stack([np.einsum("ij,ij->i", error[:, segment], error[:, segment]) for segment in segments])
        values = []
        for shape in shapes:
            (a, b), mixed = shape.mixing(), np.arange(d) < shape.correlated
            scale = np.where(np.arange(d) < shape.scaled, np.sqrt(shape.g_var), 1)
            w, t, r = scale * np.where(mixed, a, 1), scale * b * mixed, sums @ mixed[starts]
            u = w * r + t * (r @ mixed) / 2  # the errors are w w' * E + u t' + t u'
            everything = w**2 @ squares @ w[starts] ** 2 + 4 * (w * u) @ sums @ (w * t)[starts]
            everything += 2 * (u @ u) * (t @ t) + 2 * (u @ t) ** 2
            diagonal = np.sum((w**2 * error.diagonal() + 2 * u * t) ** 2)
            between = max(0, everything - diagonal) / (d * (d - 1)) if d > 1 else np.nan
            values.append([np.mean((w * mean + t * (mean @ mixed)) ** 2), diagonal / d, between, everything / d**2])
        return np.array(values)

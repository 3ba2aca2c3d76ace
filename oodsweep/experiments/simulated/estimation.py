"""The estimation experiment: how far a sample's means and covariances are from the true ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats, blocks
from oodsweep.errors import UndefinedError
from oodsweep.experiments.simulated.shape_experiment import BaseDraw, ShapeExperiment, Values
from oodsweep.generators.shapes import Shape
from oodsweep.results.store.schema import Variable
from oodsweep.sweep.experiment import Cost

_CHUNK_ROWS = 2048
_STRIP = 32


class _Sums:
    """The running sums of unshaped rows, and of their outer products."""

    def __init__(self, draw: BaseDraw) -> None:
        self._distribution = draw.distribution
        self._n = 0
        self._total = np.zeros(draw.d)
        self._lower = np.zeros((draw.d, draw.d))

    def add(self, rows: Floats) -> None:
        from scipy.linalg.blas import dsyrk

        self._n += len(rows)
        self._total += rows.sum(axis=0)
        dsyrk(1.0, rows.T, beta=1.0, c=self._lower.T, overwrite_c=True)

    def mean(self) -> Floats:
        return self._total / self._n

    def covariance_errors(self) -> Iterator[tuple[slice, Floats]]:
        """Yield strips of rows of the sample's covariance less the true one; the whole would double the memory."""
        d = len(self._total)
        for strip in blocks(d, _STRIP):
            rows = self._lower[strip].copy()
            rows[:, strip] += np.tril(rows[:, strip], -1).T
            rows[:, strip.stop :] = self._lower[strip.stop :, strip].T
            rows -= np.outer(self._total[strip], self.mean())  # the true mean is 0, so this cannot cancel
            rows *= 1 / (self._n - 1)
            self._distribution.subtract_covariance(rows, strip)
            yield strip, rows


class _Errors:
    """A sample's errors, summed so that those under any of some shapes follow in O(d).

    A shape takes a row z to `own * z + spread * sum(z[mixed])`. It takes the covariance's errors E to

        outer(own, own) * E + outer(cross, spread) + outer(spread, cross),

    where `cross` comes from E's row sums over the mixed columns. As `own` and `spread` are constant between a few cuts,
    the sum of that matrix's squares needs only the sums of E, and of its squares, between those cuts.
    """

    def __init__(self, sums: _Sums, shapes: Sequence[Shape]) -> None:
        self._mean = sums.mean()
        d = len(self._mean)
        self._starts = sorted({0, *(shape.correlated for shape in shapes), *(shape.scaled for shape in shapes)} - {d})
        self._variances = np.empty(d)
        self._sums = np.empty((d, len(self._starts)))
        self._squares = np.empty_like(self._sums)
        for strip, errors in sums.covariance_errors():
            self._variances[strip] = errors[:, strip].diagonal()
            self._sums[strip] = np.add.reduceat(errors, self._starts, axis=1)
            self._squares[strip] = np.add.reduceat(np.square(errors, out=errors), self._starts, axis=1)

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

    def measure(self, draw: BaseDraw, ladder: list[int], shapes: Sequence[Shape]) -> Iterator[tuple[int, Values]]:
        stops = [n for n in ladder if n > 1]
        sums = _Sums(draw)
        for n, chunks in zip(stops, draw.stretches(stops, max(_CHUNK_ROWS, 2**17 // draw.d)), strict=True):
            for rows in chunks:
                sums.add(rows)
            errors = _Errors(sums, shapes)
            cells = [errors.under(shape) for shape in shapes]
            yield n, {name: np.array([cell[name] for cell in cells]) for name in cells[0]}

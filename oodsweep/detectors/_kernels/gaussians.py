"""Gaussians fitted to training rows, and distances under them."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import ALL, Chosen, Floats, is_all
from oodsweep.detectors._kernels.centres import FEW_CENTRES, squared_to_centres
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.gaps import point_gaps
from oodsweep.detectors._kernels.scatter import Scatter, class_scatter, is_wide, own_scatter, rows_in_block
from oodsweep.detectors._kernels.whiteners import CURE, Whitener, make_whitener
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.measure import FLOP, Size, Work
from oodsweep.detectors.rows import Classes, Queries, Training
from oodsweep.errors import UndefinedError

Shrinkage = Annotated[float, Interval(ge=0, le=1)] | Literal["ledoit-wolf"]


def _ledoit_wolf(scatter: Scatter) -> float:
    """Return the intensity of Ledoit and Wolf (2004), from quantities scaled by the trace."""
    scaled = scatter.matrix / scatter.trace
    frobenius = 2 * np.einsum("ij,ij", scaled, scaled) - scaled.diagonal() @ scaled.diagonal()
    spread = frobenius - 1 / len(scatter.centre)
    noise = scatter.quartic - frobenius / scatter.count
    return float(np.clip(noise / spread, 0, 1)) if spread > 0 else 0.0


class FittedGaussian:
    """A covariance of `scatter / divisor`, shrunk towards a multiple of the identity with the same trace.

    Parameters
    ----------
    scatter
        The rows' summed outer products.
    divisor
        Their number, less the degrees of freedom.
    shrinkage
        The share of the identity, or the rule that chooses it.
    """

    def __init__(self, scatter: Scatter, divisor: int, shrinkage: Shrinkage) -> None:
        if not scatter.trace > 0:
            raise UndefinedError("the training rows do not vary, so their covariance is 0 whatever the shrinkage")
        self.scatter = scatter
        self.divisor = divisor
        self.shrinkage = _ledoit_wolf(scatter) if isinstance(shrinkage, str) else shrinkage
        self.whitener = self._whitener(divisor)
        self.facts: dict[Hashable, Any] = {}

    def _whitener(self, divisor: int) -> Whitener:
        target = self.shrinkage * self.scatter.trace / (len(self.scatter.centre) * self.divisor)
        return make_whitener(self.scatter, (1 - self.shrinkage) / divisor, target)

    @fact
    def _refit_whitener(self) -> Whitener:
        return self._whitener(self.divisor - 1)

    def squared(self, queries: Queries, mean: Floats) -> Floats:
        """Return squared Mahalanobis distances from a mean, as (shifts, rows)."""
        return _squared(self.whitener, queries, mean)

    def squared_to_means(self, queries: Queries, means: Floats) -> Floats:
        """Return them from several means, as (means, shifts * rows). Queries are whitened once for all calls."""
        if queries.source.streams and not queries.is_shifted:
            return np.hstack([self.squared_to_means(Queries(rows), means) for _, rows in queries.blocks()])
        white = _whitened(self, queries)
        white_means = self.whitener.whiten(means - self.scatter.centre)
        if len(means) < FEW_CENTRES:
            return np.concatenate([point_gaps(white, mean, 2) for mean in white_means])
        return squared_to_centres(white, white_means)

    def squared_without(self, rows: Queries, mean: Floats, count: int, squared: Floats) -> Floats:
        """Return the squared distances of training rows under a fit without each (Sherman-Morrison).

        Parameters
        ----------
        rows
            The training rows.
        mean, count
            The mean that they are measured from, and how many rows went into it.
        squared
            Their squared distances from it under this fit.
        """
        divisor = self.divisor - 1
        if not self.shrinkage:
            _require_rows(self.scatter.count - 1, self.scatter.means, rows.d)
            squared = squared * (divisor / self.divisor)
        elif divisor:  # the target stays as it is, so the smaller divisor needs a factor of its own
            squared = _squared(self._refit_whitener(), rows, mean)[0]
        else:
            raise UndefinedError("one row has no covariance")
        gain = count / (count - 1)
        leverage = (1 - self.shrinkage) * gain * squared / divisor
        # A row without which the covariance is singular has a leverage of 1, and gets a huge but finite score.
        return gain**2 * squared / np.maximum(1 - leverage, 1e-15)


def _squared(whitener: Whitener, queries: Queries, mean: Floats) -> Floats:
    out = np.empty((len(queries.shifts), queries.n))
    pieces = queries.blocks(rows_in_block(queries.d))
    if not queries.is_shifted:
        for block, rows in pieces:
            out[0, block] = whitener.squared(rows - mean)
        return out
    shifts = queries.shifts[:, None]
    step = whitener.whiten(queries.direction[None].copy())[0]
    for block, rows in pieces:
        white = whitener.whiten(rows - mean)
        out[:, block] = np.einsum("ij,ij->i", white, white)
        out[:, block] += shifts * (2 * np.einsum("ij,j->i", white, step) + shifts * (step @ step))
    return np.maximum(out, 0, out=out)


@query_fact
def _whitened(model: FittedGaussian, queries: Queries) -> Queries:
    parts = [model.whitener.whiten(rows - model.scatter.centre) for rows in queries.shifted()]
    return Queries(parts[0] if len(parts) == 1 else np.concatenate(parts))


@query_fact
def squared_from_centre(model: FittedGaussian, queries: Queries) -> Floats:
    """Return squared Mahalanobis distances from the mean of all the model's rows, as (shifts, rows)."""
    return model.squared(queries, model.scatter.centre)


def own_squared(train: Training, model: FittedGaussian, chosen: Chosen = ALL) -> Floats:
    """Return the squared Mahalanobis distances of the `chosen` training rows from their mean."""
    if is_all(chosen):
        return _all_own_squared(train, model)
    return model.squared(train.queries(chosen), moments(train).mean)[0]


@fact
def _all_own_squared(train: Training, model: FittedGaussian) -> Floats:
    return model.squared(train.queries(), moments(train).mean)[0]


def _require_rows(count: int, means: int, d: int) -> None:
    if count - means < d:
        raise UndefinedError(f"the covariance is singular (no more training rows than dimensions); {CURE}")


@fact
def own_gaussian(train: Training, ddof: int, shrinkage: Shrinkage) -> FittedGaussian:
    """Fit one Gaussian to the training rows."""
    if not shrinkage:
        _require_rows(train.n, 1, train.d)
    return FittedGaussian(own_scatter(train), train.n - ddof, shrinkage)


@fact
def class_gaussian(classes: Classes, total: bool, shrinkage: Shrinkage) -> FittedGaussian:
    """Fit the covariance within all classes, or with `total` that of all rows about their one mean."""
    if not shrinkage:
        _require_rows(classes.n, 1 if total else len(classes), classes.d)
    scatter = class_scatter(classes, total)
    return FittedGaussian(scatter, scatter.count, shrinkage)


def gaussian_work(size: Size, shrinkage: Shrinkage, covariance: Literal["own", "within", "total"]) -> Work:
    """Estimate one class's share of a Gaussian: with its own `covariance`, that within the classes, or the total."""
    d = size.d
    sharing = 1 if covariance == "own" else size.classes
    count = size.n * sharing
    if count <= d and not shrinkage:
        return {}
    factors = 2 if shrinkage else 1
    if is_wide(count, d):
        per_row = 2.4 * FLOP * count * d + 3e-9 * d
        factoring = 12 * FLOP * count**3
        matrix_bytes = 8 * count * d
    else:
        per_row = 1.2 * FLOP * d * d + 3e-9 * d
        factoring = factors * 1.5 * FLOP * d**3
        matrix_bytes = 8 * d * d
    fitting = factors * (size.n * per_row + 1e-4) + factoring / sharing
    per_query = per_row / sharing + (2 * FLOP * d + 4e-9 if sharing >= FEW_CENTRES else 5e-10 * d)
    scatter = "own" if size.classes == 1 else covariance
    return {
        ("scatter", scatter): (size.n * per_row, matrix_bytes + 2e7),
        (covariance, shrinkage): (fitting + size.queries * per_query, factors * matrix_bytes),
    }

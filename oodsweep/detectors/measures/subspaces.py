"""Distances from principal subspaces."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.principal import principal_directions, residual_lengths
from oodsweep.detectors.measure import FLOP, FOLDS, Measure, Size, Work
from oodsweep.detectors.row_source import HELD_NUMBERS
from oodsweep.detectors.rows import Queries, Training, lengths, map_rows
from oodsweep.errors import UndefinedError


def _work(size: Size, count: int) -> tuple[float, float]:
    n = size.n
    d = size.d
    side = min(n, d)
    eigenvectors = (12 if count > 1 else 5) * side**3
    fit = FLOP * (n * d * side + eigenvectors) + 3e-9 * n * d + 2e-4
    scoring = (2 * n + size.scores) * d * (4 * FLOP * count + 4e-9)
    return (FOLDS + 1) * fit + scoring, 8 * (min(n * d, HELD_NUMBERS) + 4 * side**2)


@dataclass(kw_only=True, repr=False, eq=False)
class ResidualLength(Measure):
    """Length of the part of a row that lies outside the top `dim` principal directions (default: half of them).

    Its leave-one-out scores are cross-fitted over five folds.

    Parameters
    ----------
    dim : int or None
        How many principal directions are taken out; None means d // 2.

    References
    ----------
    H. Wang, Z. Li, L. Feng and W. Zhang, ViM: out-of-distribution with virtual-logit matching, 2022.
    """

    name = "residual"
    family = "subspace"
    dim: Annotated[int, Ge(0)] | None = None

    def scores(self, train: Training, queries: Queries) -> Floats:
        dim = train.d // 2 if self.dim is None else self.dim
        if dim >= train.d:
            raise UndefinedError("no dimension is left outside the principal directions; lower dim")
        mean = moments(train).mean
        basis = principal_directions(train, dim, True)

        def outside(rows: Floats) -> Floats:
            return residual_lengths(rows - mean, basis, dim)

        return map_rows(outside, queries, size=512, work=dim * train.d // 20)

    def work(self, size: Size) -> Work:
        return {(self.name, self.dim): _work(size, self.dim or size.d // 2)}


class SubspaceAngle(Measure):
    """Angle to the line along the first singular vector of the uncentred training rows.

    Its leave-one-out scores are cross-fitted over five folds.

    References
    ----------
    A. Zaeemzadeh et al., Out-of-distribution detection using union of 1-dimensional subspaces, 2021.
    """

    name = "subspace"
    family = "subspace"

    def scores(self, train: Training, queries: Queries) -> Floats:
        line = principal_directions(train, 1, False)[:, 0]

        def angle(rows: Floats) -> Floats:
            along = rows @ line
            across = lengths(rows - np.outer(along, line))  # arccos would lose the small angles
            return np.where((along == 0) & (across == 0), np.pi / 2, np.arctan2(across, abs(along)))

        return map_rows(angle, queries)

    def work(self, size: Size) -> Work:
        return {self.name: _work(size, 1)}

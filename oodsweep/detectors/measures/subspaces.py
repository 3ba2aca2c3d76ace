"""Distances from principal subspaces."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from oodsweep._core.arrays import Floats, blocks
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.gaussians import sum_scatter
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import FLOP, FOLDS, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training, lengths, map_rows
from oodsweep.errors import UndefinedError

_BLOCK = 2**20


@fact
def _directions(train: Training, count: int, centred: bool) -> Floats:
    """Return the first `count` right singular vectors of the training rows, as columns; all d if they came along."""
    origin = moments(train).mean if centred else np.zeros(train.d)
    if train.n >= train.d:
        gram = sum_scatter([train], origin, about_centre=True).matrix
    else:
        gram = (rows := train.rows - origin) @ rows.T
    values, vectors = _leading_eigenvectors(gram, count)
    if len(values) >= count and values[count - 1] > 1e-6 * values[0]:
        return vectors if train.n >= train.d else rows.T @ vectors[:, :count] / np.sqrt(values[:count])
    # A Gram matrix squares the condition number; these directions are too faint for that.
    triangle: Any = np.empty((0, train.d))
    for part in blocks(train.n, max(train.d, _BLOCK // train.d)):
        triangle = np.linalg.qr(np.vstack([triangle, train.rows[part] - origin]), mode="r")
    _, values, vectors = np.linalg.svd(triangle, full_matrices=False)
    if len(values) < count or values[count - 1] <= 1e-13 * values[0]:
        raise UndefinedError(f"the training rows span fewer than {count} dimensions" + "; lower dim" * centred)
    return np.ascontiguousarray(vectors[:count].T)


def _leading_eigenvectors(gram: Floats, count: int) -> tuple[Floats, Floats]:
    from scipy.linalg import eigh

    if count * 10 > len(gram):
        values, vectors = eigh(gram, driver="evd")
    else:
        values, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def _work(size: Size, count: int) -> tuple[float, float]:
    n, d, _, scores, _ = size
    side = min(n, d)
    fit = FLOP * (n * d * side + (12 if count > 1 else 5) * side**3) + 3e-9 * n * d + 2e-4
    return (FOLDS + 1) * fit + (2 * n + scores) * d * (4 * FLOP * count + 4e-9), 8 * (n * d + 4 * side**2)


@dataclass(kw_only=True, repr=False, eq=False)
class ResidualLength(Measure):
    """Length of the part of a row that lies outside the top `dim` principal directions (default: half of them)."""

    name = "residual"
    family = "subspace"
    dim: Annotated[int, Ge(0)] | None = None

    def scores(self, train: Training, queries: Queries) -> Floats:
        dim, mean = train.d // 2 if self.dim is None else self.dim, moments(train).mean
        if dim >= train.d:
            raise UndefinedError("no dimension is left outside the principal directions; lower dim")
        basis = _directions(train, dim, True) if dim else np.empty((train.d, 0))
        top, rest = basis[:, :dim], basis[:, dim:]

        def outside(rows: Floats) -> Floats:
            centred = rows - mean
            return lengths(centred @ rest if 0 < rest.shape[1] < 2 * dim else centred - centred @ top @ top.T)

        return map_rows(outside, queries, size=512, work=dim * train.d // 20)

    def work(self, size: Size) -> Work:
        return {(self.name, self.dim): _work(size, self.dim or size.d // 2)}


class SubspaceAngle(Measure):
    """Angle to the line along the first singular vector of the uncentred training rows."""

    name = "subspace"
    family = "subspace"

    def scores(self, train: Training, queries: Queries) -> Floats:
        line = _directions(train, 1, False)[:, 0]

        def angle(rows: Floats) -> Floats:
            along = rows @ line
            across = lengths(rows - np.outer(along, line))  # arccos would lose the small angles
            return np.where((along == 0) & (across == 0), np.pi / 2, np.arctan2(across, abs(along)))

        return map_rows(angle, queries)

    def work(self, size: Size) -> Work:
        return {self.name: _work(size, 1)}

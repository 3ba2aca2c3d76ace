"""The energy of a row, set beside where it lies among the training rows."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.alignments import Weighted, reserve_cosines, weighted_cosines
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.principal import directions_about, residual_lengths
from oodsweep.detectors._kernels.search import search_work
from oodsweep.detectors.facts import fact
from oodsweep.detectors.heads import Head, summary
from oodsweep.detectors.measure import FLOP, Count, Size, Work
from oodsweep.detectors.measures.head_measure import HeadMeasure
from oodsweep.detectors.rows import Queries, Training, map_rows
from oodsweep.errors import UndefinedError

_ROUNDING = 1e-10  # residuals below this share of the rows' length are not the data's


class _Subspace(NamedTuple):
    origin: Floats
    basis: Floats
    dim: int

    def residuals(self, queries: Queries) -> Floats:
        def outside(rows: Floats) -> Floats:
            return residual_lengths(rows - self.origin, self.basis, self.dim)

        return map_rows(outside, queries, size=512, work=self.dim * queries.d // 20)


@fact
def _virtual_logit(train: Training, head: Head, dim: int) -> tuple[_Subspace, float]:
    """Return the principal subspace, and the factor that puts a residual on the scale of the logits."""
    origin = head.origin()
    subspace = _Subspace(origin, directions_about(train, origin, dim), dim)
    mean_residual = subspace.residuals(train.queries()).mean()
    mean, variance = moments(train)
    if mean_residual <= _ROUNDING * np.sqrt(variance.sum() + np.square(mean - origin).sum()):
        raise UndefinedError(f"the training rows have nothing outside their top {dim} directions; lower dim")
    return subspace, summary(head, train.queries()).top.mean() / mean_residual


@dataclass(kw_only=True, repr=False, eq=False)
class VirtualLogit(HeadMeasure):
    """Length of a row outside the principal subspace, on the scale of the logits, minus its energy (ViM).

    Parameters
    ----------
    dim : int or None
        The dimension of the subspace, by default d // 2. It passes through the point -pinv(W) b.

    References
    ----------
    H. Wang et al., "ViM: Out-Of-Distribution with Virtual-logit Matching", CVPR 2022.
    """

    name = "vim"
    dim: Annotated[int, Ge(0)] | None = None

    def scores(self, train: Training, queries: Queries) -> Floats:
        head = self.linear()
        dim = train.d // 2 if self.dim is None else self.dim
        if dim >= train.d:
            raise UndefinedError("no dimension is left outside the principal directions; lower dim")
        subspace, factor = _virtual_logit(train, head, dim)
        return factor * subspace.residuals(queries) - summary(head, queries).energy

    def work(self, size: Size) -> Work:
        side = min(size.n, size.d)
        products = size.d * side * (2 * size.n + size.scores) + 12 * side**3 + 6 * size.d * size.classes**2
        subspace = (FLOP * products + 8e-9 * size.n * size.d, 32 * size.d * side)
        return self._passes(size, size.n + size.scores) | {(self.name, self.dim): subspace}


@dataclass(frozen=True)
class _Energies:
    """Gives the training rows' energies. Two of one head are equal, so that they share a fact."""

    head: Head

    def __call__(self, train: Training) -> Floats:
        return summary(self.head, train.queries()).energy


@dataclass(kw_only=True, repr=False, eq=False)
class GuidedEnergy(HeadMeasure):
    """Minus a row's energy times the mean of the k largest products of a training row's energy and cosine (NNGuide).

    Parameters
    ----------
    k : int
        The number of training rows that guide the score, capped at the rows available.

    References
    ----------
    J. Park et al., "Nearest Neighbor Guidance for Out-of-Distribution Detection", ICCV 2023.
    """

    name = "nnguide"
    family = "search"  # the cosines come from the product of unit rows that deep_knn needs too
    keeps_rows = True
    k: Count = 10

    def _request(self) -> Weighted:
        return Weighted(_Energies(self.linear()), self.k)

    def reserve(self, train: Training) -> None:
        with suppress(UndefinedError):  # `scores` will say so
            reserve_cosines(train, self._request())

    def scores(self, train: Training, queries: Queries) -> Floats:
        guidance = weighted_cosines(train, queries, self._request()).mean(axis=-1)
        return -guidance * summary(self.linear(), queries).energy

    def work(self, size: Size) -> Work:
        return self._passes(size, size.n + size.scores) | search_work(size, self.k)

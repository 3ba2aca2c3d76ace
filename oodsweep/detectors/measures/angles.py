"""The angle-based outlier factor: how much the angles that a row sees between training rows vary."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from oodsweep._core.arrays import ALL, Chosen, Floats, is_all
from oodsweep.detectors._kernels.arm_products import spread_over_neighbours, variance_over_all, variance_work
from oodsweep.detectors._kernels.copies import always_repeated, has_distinct_rows
from oodsweep.detectors._kernels.search import (
    Neighbours,
    neighbours,
    other_neighbours,
    own_neighbours,
    reserve_neighbours,
    search_work,
)
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import FLOP, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import InputError, UndefinedError


@dataclass(kw_only=True, repr=False, eq=False)
class AngleFactor(Measure):
    """Minus the spread of the angles to pairs of training rows: all of them, exactly, or the k nearest.

    Parameters
    ----------
    weighted : bool
        Whether each pair's cosine is divided by the lengths of its two arms.
    k : int or None
        Use only this many nearest rows. None uses all, which costs about n^2 for each query.
    spread : "variance" or "iqr"
        How the spread is measured. The interquartile range needs `k`.

    References
    ----------
    H.-P. Kriegel, M. Schubert and A. Zimek, Angle-based outlier detection in high-dimensional data, 2008.
    """

    name = "abof"
    version = 2
    family = "search"
    keeps_rows = True
    weighted: bool = True
    k: Annotated[int, Interval(ge=3, le=10_000)] | None = None
    spread: Literal["variance", "iqr"] = "variance"

    def check(self) -> None:
        if self.spread == "iqr" and self.k is None:
            raise InputError('abof(spread="iqr") needs k, as in abof(spread="iqr", k=20)')

    def reserve(self, train: Training) -> None:
        if self.k:
            reserve_neighbours(train, self.k)

    def _require_angles(self, train: Training) -> None:
        """Refuse rows on which every score would be 0, so that any row would be accepted."""
        if not has_distinct_rows(train, 3):
            raise UndefinedError("angles can vary only with three different training rows or more")
        if self.k and always_repeated(train, self.k):
            raise UndefinedError("every training row occurs k times or more, so all neighbours are the same; raise k")

    def _among(self, train: Training, queries: Queries, found: Neighbours) -> Floats:
        return -spread_over_neighbours(train, queries, found, self.weighted, self.spread == "iqr")

    def scores(self, train: Training, queries: Queries) -> Floats:
        self._require_angles(train)
        if self.k:
            return self._among(train, queries, neighbours(train, queries, min(self.k, train.n)))
        return -variance_over_all(train, queries, self.weighted)

    def own(self, train: Training) -> Floats:
        self._require_angles(train)
        if self.k:
            return self._among(train, train.queries(), own_neighbours(train, min(self.k, train.n)))[0]
        return _own_scores(train, self.weighted)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        self._require_angles(train)
        rows = train.queries(chosen)
        if self.k:
            return self._among(train, rows, other_neighbours(train, min(self.k, train.n - 1), chosen))[0]
        # A row's arm to itself has length 0, and is skipped anyway.
        return self.own(train) if is_all(chosen) else self.scores(train, rows)[0]

    def work(self, size: Size) -> Work:
        name = (self.name, self.weighted, self.k, self.spread)
        if not self.k:
            return {name: variance_work(size)}
        k = min(self.k, size.n)
        per_row = k * (3e-9 * size.d + k * (2e-8 + FLOP * size.d))
        return search_work(size, k) | {name: ((2 * size.n + size.scores) * per_row, 0)}


@fact
def _own_scores(train: Training, weighted: bool) -> Floats:
    return -variance_over_all(train, train.queries(), weighted)[0]

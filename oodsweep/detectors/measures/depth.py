"""Integrated rank-weighted depth: how central a row's rank is, over random directions."""

from copy import copy
from dataclasses import dataclass
from typing import Annotated, Self

from annotated_types import Ge

from oodsweep._core.arrays import ALL, Chosen, Floats
from oodsweep.detectors._kernels.copies import has_distinct_rows
from oodsweep.detectors._kernels.ranks import Directions, query_depths, ranking
from oodsweep.detectors.measure import FLOP, Count, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError

_SEED = 1_000_003  # a small one would make the directions equal to the training rows of that data seed


@dataclass(kw_only=True, repr=False, eq=False)
class RankDepth(Measure):
    """Minus the integrated rank-weighted depth, over n_proj random directions.

    Parameters
    ----------
    n_proj : int
        The number of directions.
    seed : int or None
        What they are drawn from. None means 1000003, but in a sweep `[1000003, the cell's seed]`: fixed directions
        would bias all replicates alike, which no error bar shows.

    References
    ----------
    K. Ramsay, S. Durocher and A. Leblanc, Integrated rank-weighted depth, 2019.
    """

    name = "irwd"
    version = 2
    family = "depth"
    n_proj: Count = 1000
    seed: Annotated[int, Ge(0)] | None = None

    def __post_init__(self) -> None:
        self._stream: int | tuple[int, int] = _SEED if self.seed is None else self.seed

    def for_cell(self, seed: int) -> Self:
        if self.seed is not None:
            return self
        seeded = copy(self)
        seeded._stream = (_SEED, seed)
        return seeded

    def reserve(self, train: Training) -> None:
        train.wanted["n_proj", self._stream].add(self.n_proj)

    def _directions(self, train: Training) -> tuple[Directions, int]:
        """Return the directions of all the measures that share ours, and our place among their counts."""
        if not has_distinct_rows(train, 2):
            raise UndefinedError("all training rows are the same, so none is deeper than a row far away")
        counts = tuple(sorted(train.wanted["n_proj", self._stream] | {self.n_proj}))
        return Directions(self._stream, counts), counts.index(self.n_proj)

    def scores(self, train: Training, queries: Queries) -> Floats:
        directions, ours = self._directions(train)
        return -query_depths(train, queries, directions)[ours] / (train.n * self.n_proj)

    def own(self, train: Training) -> Floats:
        directions, ours = self._directions(train)
        return -ranking(train, directions).own[ours] / (train.n * self.n_proj)

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        directions, ours = self._directions(train)
        return -ranking(train, directions).among_others[ours, chosen] / ((train.n - 1) * self.n_proj)

    def work(self, size: Size) -> Work:
        drawing = 1.4e-8 * size.d * (self.seed is None)
        projecting = 2 * FLOP * size.d * (size.n + size.queries)
        seconds = self.n_proj * (drawing + projecting + 1.1e-8 * size.n + 3e-9 * size.scores)
        return {(self.name, self.seed): (seconds, 8 * self.n_proj * (size.n + size.d) + 3e7)}

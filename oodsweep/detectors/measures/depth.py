"""Integrated rank-weighted depth: how central a row's rank is, over random directions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge

from oodsweep._core.arrays import Floats, Ints, blocks
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.measure import FLOP, Count, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training, lengths

_BLOCK = 2**21  # elements that are centred, or projected, at a time


@lru_cache(maxsize=1)
def _directions(seed: int, count: int, d: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((count, d))


class _Model(NamedTuple):
    directions: Floats
    segments: Ints
    """For each direction, the first of the wanted counts that includes it: fewer directions are a prefix of more."""
    ranked: Floats
    """The centred training rows' projections, sorted along each direction."""
    own: Ints
    """The training rows' depths, as `_add_depths` gives them."""


def _allowance(centred: Floats) -> Floats:
    """Bound the rounding of each row's projections, so that a row and its copy tie however they were multiplied."""
    return 2e-15 * np.sqrt(centred.shape[1]) * lengths(centred)


@fact
def _model(train: Training, seed: int, counts: tuple[int, ...]) -> _Model:
    directions, mean = _directions(seed, counts[-1], train.d), moments(train).mean
    segments = np.repeat(np.arange(len(counts)), np.diff((0, *counts)))
    ranked, allowance = np.empty((len(directions), train.n)), np.empty(train.n)
    for rows in blocks(train.n, max(512, _BLOCK // train.d)):
        centred = train.rows[rows] - mean
        np.matmul(directions, centred.T, out=ranked[:, rows])
        allowance[rows] = _allowance(centred)

    def rank(some: slice) -> Ints:
        depths = np.zeros((len(counts), 2, 1, train.n), np.int64)
        for block in blocks(some.stop - some.start, 2**16 // train.n):
            lines = ranked[some][block]
            projections = lines.copy()
            lines.sort(axis=1)
            _add_depths(lines, projections, allowance, np.zeros((len(lines), 1)), segments[some][block], depths)
        return depths

    return _Model(directions, segments, ranked, np.sum(by_rows(rank, len(ranked), width=10 * train.n), 0).cumsum(0))


@query_fact
def _depths(train: Training, queries: Queries, seed: int, counts: tuple[int, ...]) -> Ints:
    directions, segments, ranked, _ = _model(train, seed, counts)
    steps = np.outer(directions.sum(axis=1), queries.shifts)

    def rank(rows: slice) -> Ints:
        centred = queries.rows[rows] - moments(train).mean
        depths = np.zeros((len(counts), 1, len(queries.shifts), len(centred)), np.int64)
        _add_depths(ranked, directions @ centred.T, _allowance(centred), steps, segments, depths)
        return depths

    size = max(64, _BLOCK // max(directions.shape))
    return np.concatenate(by_rows(rank, len(queries.rows), width=10 * steps.size, size=size), axis=-1).cumsum(0)


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), in(f8, 2), in(i8, 1), i8[:, :, :, ::1])")
def _add_depths(
    ranked: Floats, projections: Floats, allowance: Floats, steps: Floats, segments: Ints, depths: Ints
) -> None:
    """Add up min(c, n - c), c being how many ranked projections are <= a row's, into (segments, kinds, shifts, rows).

    A second kind, if there is room for one, is the same for a training row among the others.
    """
    n, count = ranked.shape[1], projections.shape[1]
    # With many rows to rank, a histogram of each line takes them to within a few steps of their place.
    bins = n if count * steps.shape[1] * 4 > n else 1
    starts, binned = np.zeros(bins + 1, np.uint32), np.empty(max(n, count), np.uint32)
    values, below = np.empty(count), np.empty(count, np.uint64)

    def find_bins(numbers: Floats, low: float, density: float) -> None:
        for i in range(len(numbers)):
            binned[i] = np.int32(min(bins - 1.0, max(0.0, (numbers[i] - low) * density)))

    for p in range(len(ranked)):
        line, fullest = ranked[p], n
        low, density = line[0], min(1e300, bins / (line[n - 1] - line[0]))
        if bins > 1:
            find_bins(line, low, density)
            starts[:] = 0
            for i in range(n):
                starts[binned[i] + np.uint32(1)] += 1
            fullest = total = 0
            for b in range(bins + 1):
                fullest, total = max(fullest, starts[b]), total + starts[b]
                starts[b] = total
        for s in range(steps.shape[1]):
            step = steps[p, s]
            for i in range(count):
                values[i] = projections[p, i] + step + allowance[i]
            find_bins(values, low, density)
            for i in range(count):
                below[i] = min(np.int64(starts[binned[i]]), n - fullest)
            left = fullest
            while left > 1:  # all rows take each step of a branchless binary search together
                half = np.uint64(left // 2)
                for i in range(count):
                    below[i] += half * np.uint64(line[below[i] + half] <= values[i])
                left -= left // 2
            for i in range(count):
                below[i] += np.uint64(line[below[i]] <= values[i])
            for kind in range(depths.shape[1]):
                out = depths[segments[p], kind, s]
                for i in range(count):
                    out[i] += min(np.int64(below[i]) - kind, n - np.int64(below[i]))


@dataclass(kw_only=True, repr=False, eq=False)
class RankDepth(Measure):
    """Minus the integrated rank-weighted depth, over n_proj random directions."""

    name = "irwd"
    family = "depth"
    n_proj: Count = 1000
    seed: Annotated[int, Ge(0)] = 1_000_003

    def reserve(self, train: Training) -> None:
        train.wanted["n_proj", self.seed].add(self.n_proj)

    def _counts(self, train: Training) -> tuple[tuple[int, ...], int]:
        counts = tuple(sorted(train.wanted["n_proj", self.seed] | {self.n_proj}))
        return counts, counts.index(self.n_proj)

    def scores(self, train: Training, queries: Queries) -> Floats:
        counts, ours = self._counts(train)
        return -_depths(train, queries, self.seed, counts)[ours, 0] / (train.n * self.n_proj)

    def own(self, train: Training) -> Floats:
        counts, ours = self._counts(train)
        return -_model(train, self.seed, counts).own[ours, 0, 0] / (train.n * self.n_proj)

    def loo(self, train: Training) -> Floats:
        counts, ours = self._counts(train)
        return -_model(train, self.seed, counts).own[ours, 1, 0] / ((train.n - 1) * self.n_proj)

    def work(self, size: Size) -> Work:
        n, d, queries, scores, _ = size
        seconds = 2 * FLOP * d * (n + queries) + 1.1e-8 * n + 3e-9 * scores
        return {(self.name, self.seed): (self.n_proj * seconds, 8 * self.n_proj * (n + d) + 3e7)}

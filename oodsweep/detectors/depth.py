"""Integrated rank-weighted depth: how central a row's rank is, over random directions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge

from oodsweep.detectors.columns import moments
from oodsweep.detectors.measure import FLOP, Count, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training, fact, lengths, query_fact
from oodsweep.kernels import Floats, Ints, blocks, by_rows, compiled

_BLOCK = 2048  # rows centred and projected at a time


@lru_cache(maxsize=1)
def _directions(seed: int, count: int, d: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((count, d))


class _Model(NamedTuple):
    directions: Floats
    ranked: Floats
    """The centred training rows' projections, sorted along each direction."""
    own: Ints
    """For each count of directions that is wanted, the training rows' summed depths; then the same without each row."""


def _segments(counts: tuple[int, ...]) -> Ints:
    """Give each direction the number of the first count that includes it; fewer directions are a prefix of more."""
    return np.repeat(np.arange(len(counts)), np.diff((0, *counts)))


def _allowance(centred: Floats) -> Floats:
    """Bound the rounding of each row's projections, so that a row and its copy tie however they were multiplied."""
    return 2e-15 * np.sqrt(centred.shape[1]) * lengths(centred)


@fact
def _model(train: Training, seed: int, counts: tuple[int, ...]) -> _Model:
    directions, mean = _directions(seed, counts[-1], train.d), moments(train).mean
    ranked, allowance = np.empty((len(directions), train.n)), np.empty(train.n)
    for rows in blocks(train.n, _BLOCK):
        centred = train.rows[rows] - mean
        np.matmul(directions, centred.T, out=ranked[:, rows])
        allowance[rows] = _allowance(centred)
    segments = _segments(counts)

    def rank(some: slice) -> Ints:
        depths = np.zeros((2, len(counts), train.n), np.int64)
        for block in blocks(some.stop - some.start, 2**16 // train.n):
            projections = ranked[some][block]
            order = _sort(projections)
            _add_own_depths(projections, order, allowance, segments[some][block], depths)
        return depths

    own = np.add.reduce(by_rows(rank, len(directions), width=10 * train.n))
    return _Model(directions, ranked, own.cumsum(axis=1))


def _sort(values: Floats) -> Ints:
    """Sort each row in place, and return the order."""
    order = values.argsort(axis=1)
    values.sort(axis=1)
    return order


@compiled("void(in(f8, 2), in(i8, 2), in(f8, 1), in(i8, 1), i8[:, :, ::1])")
def _add_own_depths(ranked: Floats, order: Ints, allowance: Floats, segments: Ints, depths: Ints) -> None:
    n = ranked.shape[1]
    for p in range(len(ranked)):
        below = 0
        for place in range(n):
            row = np.uint64(order[p, place])
            below = max(below, place + 1)
            while below < n and ranked[p, below] <= ranked[p, place] + allowance[row]:
                below += 1
            depths[0, segments[p], row] += min(below, n - below)
            depths[1, segments[p], row] += min(below - 1, n - below)


@query_fact
def _depths(train: Training, queries: Queries, seed: int, counts: tuple[int, ...]) -> Ints:
    """Sum min(c, n - c) over each count of directions, as (counts, shifts, queries)."""
    directions, ranked, _ = _model(train, seed, counts)
    steps, segments = np.outer(directions.sum(axis=1), queries.shifts), _segments(counts)
    depths = np.zeros((len(counts), len(queries.shifts), len(queries.rows)), np.int64)

    def rank(rows: slice) -> None:
        centred = queries.rows[rows] - moments(train).mean
        part = np.zeros(depths[..., rows].shape, np.int64)
        _add_depths(ranked, directions @ centred.T, _allowance(centred), steps, segments, part)
        depths[..., rows] = part

    by_rows(rank, len(queries.rows), width=10 * steps.size, size=max(1, min(_BLOCK, 2**22 // len(directions))))
    return depths.cumsum(axis=0)


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), in(f8, 2), in(i8, 1), i8[:, :, ::1])")
def _add_depths(
    ranked: Floats, projections: Floats, allowance: Floats, steps: Floats, segments: Ints, depths: Ints
) -> None:
    n, count = ranked.shape[1], projections.shape[1]
    values, below = np.empty(count), np.empty(count, np.uint64)
    for p in range(len(ranked)):
        line = ranked[p]
        for s in range(steps.shape[1]):
            for i in range(count):
                values[i], below[i] = projections[p, i] + steps[p, s] + allowance[i], 0
            # All queries take each step of a branchless binary search together.
            left = n
            while left > 1:
                half = np.uint64(left // 2)
                for i in range(count):
                    below[i] += half * np.uint64(line[below[i] + half] <= values[i])
                left -= left // 2
            out = depths[segments[p], s]
            for i in range(count):
                c = np.int64(below[i]) + (line[below[i]] <= values[i])
                out[i] += min(c, n - c)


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
        return -_depths(train, queries, self.seed, counts)[ours] / (train.n * self.n_proj)

    def own(self, train: Training) -> Floats:
        counts, ours = self._counts(train)
        return -_model(train, self.seed, counts).own[0, ours] / (train.n * self.n_proj)

    def loo(self, train: Training) -> Floats:
        counts, ours = self._counts(train)
        return -_model(train, self.seed, counts).own[1, ours] / ((train.n - 1) * self.n_proj)

    def work(self, size: Size) -> Work:
        n, d, queries, scores, _ = size
        seconds = 2 * FLOP * d * (n + queries) + np.log2(n + 1) * (1.5e-9 * n + 6e-10 * scores)
        return {(self.name, self.seed): (self.n_proj * seconds, 8 * self.n_proj * (n + d) + 4e7)}

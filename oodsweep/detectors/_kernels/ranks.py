"""The depth of rows along random directions: min(c, n - c), where c training rows project no higher."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats, Ints, blocks
from oodsweep._core.compiled import compiled, inlined
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.mixtures import MixedProduct, Mixture, Pieces, can_multiply
from oodsweep.detectors.rows import Queries, Training, lengths

_BLOCK = 2**21  # elements that are centred, or projected, at a time

Counts = NDArray[np.uint32]


class Directions(NamedTuple):
    """Random directions. Fewer are a prefix of more, so several numbers of them share the work."""

    seed: int | tuple[int, ...]
    counts: tuple[int, ...]
    """The numbers that are wanted, ascending."""


class Ranking(NamedTuple):
    """The training rows along each direction."""

    directions: Floats
    segments: Ints
    """For each direction, the first of the wanted counts that includes it."""
    ranked: Floats
    """The centred rows' projections, sorted along each direction."""
    own: Ints
    """Their summed depths, as (counts, rows)."""
    among_others: Ints
    """The same, each without itself."""


@lru_cache(maxsize=1)
def _draw(seed: int | tuple[int, ...], count: int, d: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((count, d))


@lru_cache(maxsize=1)
def _cut(seed: int | tuple[int, ...], count: int, cuts: tuple[int, ...]) -> Mixture:
    return Pieces(_draw(seed, count, cuts[-1]), cuts).unmixed()


def _mixed_projections(wanted: Directions, rows: Mixture | None, mean: Floats) -> MixedProduct | None:
    """Return the projections of centred rows from those of their pieces, if they are a mixture."""
    if rows is None:
        return None
    directions = _cut(wanted.seed, wanted.counts[-1], rows.pieces.cuts)
    if not can_multiply(directions, rows, np.float64):
        return None
    return MixedProduct(directions, rows, np.zeros(len(mean)), mean, np.float64)


def _allowance(centred: Floats) -> Floats:
    """Bound the rounding of each row's projections, so that a row and its copy tie however they were multiplied."""
    return 2e-15 * np.sqrt(centred.shape[1]) * lengths(centred)


@fact
def ranking(train: Training, wanted: Directions) -> Ranking:
    """Project the training rows, and rank them along each direction."""
    counts = wanted.counts
    directions = _draw(wanted.seed, counts[-1], train.d)
    segments = np.repeat(np.arange(len(counts)), np.diff((0, *counts)))
    mean = moments(train).mean
    ranked = np.empty((len(directions), train.n))
    allowance = np.empty(train.n)
    mixed = _mixed_projections(wanted, train.source.mixture, mean)
    for block, rows in train.blocks(max(512, _BLOCK // train.d)):
        centred = rows - mean
        if mixed:
            ranked[:, block] = mixed.tile(slice(0, len(directions)), block)
        else:
            np.matmul(directions, centred.T, out=ranked[:, block])
        allowance[block] = _allowance(centred)

    def rank(some: slice) -> Ints:
        depths = np.zeros((len(counts), 2, 1, train.n), np.int64)
        for block in blocks(some.stop - some.start, 2**16 // train.n):
            lines = ranked[some][block]
            projections = lines.copy()
            lines.sort(axis=1)
            _add_depths(lines, projections, allowance, np.zeros((len(lines), 1)), segments[some][block], depths)
        return depths

    depths = np.sum(by_rows(rank, len(ranked), width=10 * train.n), axis=0).cumsum(axis=0)
    return Ranking(directions, segments, ranked, own=depths[:, 0, 0], among_others=depths[:, 1, 0])


@query_fact
def query_depths(train: Training, queries: Queries, wanted: Directions) -> Ints:
    """Return the queries' summed depths, as (counts, shifts, rows)."""
    model = ranking(train, wanted)
    mean = moments(train).mean
    steps = np.outer(np.einsum("ij,j->i", model.directions, queries.direction), queries.shifts)
    mixed = _mixed_projections(wanted, queries.source.mixture, mean)

    def rank(block: slice) -> Ints:
        centred = queries.take(block) - mean
        depths = np.zeros((len(wanted.counts), 1, len(queries.shifts), len(centred)), np.int64)
        projections = mixed.tile(slice(0, len(steps)), block) if mixed else model.directions @ centred.T
        _add_depths(model.ranked, projections, _allowance(centred), steps, model.segments, depths)
        return depths[:, 0]

    parts = by_rows(rank, queries.n, width=10 * steps.size, size=max(64, _BLOCK // max(model.directions.shape)))
    return np.concatenate(parts, axis=-1).cumsum(axis=0)


@inlined
def _find_bins(line: Floats, bins: int, values: Floats, binned: Counts) -> None:
    """Find the bin of each value, of `bins` equal ones over the range of a sorted line."""
    low = line[0]
    density = min(1e300, bins / (line[-1] - low))
    for i in range(len(values)):
        binned[i] = np.int32(min(bins - 1.0, max(0.0, (values[i] - low) * density)))


@inlined
def _index_line(line: Floats, starts: Counts, binned: Counts) -> int:
    """Find where each bin starts in a sorted line, and return the size of the fullest."""
    _find_bins(line, len(starts) - 1, line, binned)
    starts[:] = 0
    for i in range(len(line)):
        starts[binned[i] + np.uint32(1)] += 1
    fullest = 0
    total = 0
    for b in range(len(starts)):
        fullest = max(fullest, starts[b])
        total += starts[b]
        starts[b] = total
    return fullest


@inlined
def _count_below(line: Floats, values: Floats, span: int, below: NDArray[np.uint64]) -> None:
    """Move each of `below`, by at most `span`, to the number of the line's entries that are <= its value.

    All values take each step of a branchless binary search together.
    """
    while span > 1:
        half = np.uint64(span // 2)
        for i in range(len(values)):
            below[i] += half * np.uint64(line[below[i] + half] <= values[i])
        span -= span // 2
    for i in range(len(values)):
        below[i] += np.uint64(line[below[i]] <= values[i])


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 1), in(f8, 2), in(i8, 1), i8[:, :, :, ::1])")
def _add_depths(
    ranked: Floats, projections: Floats, allowance: Floats, steps: Floats, segments: Ints, depths: Ints
) -> None:
    """Add the depth along each direction into `depths`, which is (segments, kinds, shifts, rows).

    A second kind, if there is room for one, is the depth of a training row among the others.
    """
    n = ranked.shape[1]
    count = projections.shape[1]
    shifts = steps.shape[1]
    # With many rows to rank, a histogram of each line takes them to within a few steps of their place.
    bins = n if count * shifts * 4 > n else 1
    starts = np.zeros(bins + 1, np.uint32)
    binned = np.empty(max(n, count), np.uint32)
    values = np.empty(count)
    below = np.empty(count, np.uint64)
    for p in range(len(ranked)):
        line = ranked[p]
        fullest = n
        if bins > 1:
            fullest = _index_line(line, starts, binned)
        for s in range(shifts):
            step = steps[p, s]
            for i in range(count):
                values[i] = projections[p, i] + step + allowance[i]
            _find_bins(line, bins, values, binned)
            for i in range(count):
                below[i] = min(np.int64(starts[binned[i]]), n - fullest)
            _count_below(line, values, fullest, below)
            for kind in range(depths.shape[1]):
                out = depths[segments[p], kind, s]
                for i in range(count):
                    out[i] += min(np.int64(below[i]) - kind, n - np.int64(below[i]))

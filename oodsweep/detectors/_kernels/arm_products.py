"""The spread of a query's angle terms by matrix products: over all training rows, or over its neighbours.

`arm_moments` says what arms and terms are.
"""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Floats, Ints, blocks
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.arm_moments import variance_by_moments
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.search import Neighbours
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import FLOP, Size
from oodsweep.detectors.rows import Queries, Training, map_rows

_TILE = 1024
_HELD_ROWS = 2048  # up to so many training rows, their Gram matrix is held
_QUERY_ELEMENTS = 2**23  # of a block of queries against all training rows


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)


def _weights(squared: Floats, weighted: bool) -> Floats:
    """Return what each arm is multiplied by, from its squared length; an arm of length 0 is skipped."""
    return np.divide(1, squared if weighted else np.sqrt(squared), out=np.zeros_like(squared), where=squared > 0)


def _few_columns(n: int, d: int) -> bool:
    """Say whether d x d moments for each query are cheaper than quadratic forms in n x n."""
    return d * (1 + d / 25) < 10 + n / 80


def _queries_in_block(n: int) -> int:
    """Return few enough for the cache, unless each block has to make the Gram matrix anew."""
    return max(2**16 // n, 128) if n <= _HELD_ROWS else max(_QUERY_ELEMENTS // n, 256)


def variance_over_all(train: Training, queries: Queries, weighted: bool) -> Floats:
    """Return the variance of each query's terms over all pairs of training rows, as (shifts, rows)."""
    if _few_columns(train.n, train.d):
        variance = variance_by_moments
        size = _QUERY_ELEMENTS // 100 // train.n
    else:
        variance = _variance_by_forms
        size = _queries_in_block(train.n)
    return map_rows(lambda rows: variance(train, rows, weighted), queries, size=size, work=train.n * train.d)


def variance_work(size: Size) -> tuple[float, float]:
    """Estimate the seconds and bytes of `variance_over_all`, for the training rows and the queries."""
    n = size.n
    d = size.d
    rows = n + size.scores
    if _few_columns(n, d):
        return rows * (1e-5 + n * (6e-9 + 2.5e-9 * d + FLOP * d * d)), 16 * n * d
    block = _queries_in_block(n)
    if n <= _HELD_ROWS:
        per_pair = FLOP * (2 * n + 2 * d + min(6 * d, 4 * n)) + 1e-8
        return n * (rows * per_pair + FLOP * n * d), 8 * n * d + 16 * n * n + 36 * n * block
    per_pair = FLOP * ((n + _TILE) * (1 + d / min(block, rows)) + 8 * d) + 2.5e-8
    return rows * n * per_pair, 8 * n * d + 36 * n * min(block, max(n, size.queries))


class _Centred(NamedTuple):
    """The training rows about their mean, times a `scale` that brings them near unit size."""

    rows: Floats
    squares: Floats
    scale: float
    gram: Floats | None
    """K, the products of the rows, if it is held."""
    squared_gram: Floats | None

    def form(self, first: Floats, second: Floats) -> Floats:
        """Return a'Kb for each row a of `first` and b of `second`."""
        n, d = self.rows.shape
        if self.gram is not None and n < 1.5 * d:
            return _dot(first @ self.gram, second)
        summed = first @ self.rows
        return _dot(summed, summed if second is first else second @ self.rows)

    def squared_form(self, weights: Floats) -> Floats:
        """Return u'(K * K)u for each row u of `weights`. If K is not held, half of it is made, in tiles."""
        if self.squared_gram is not None:
            return _dot(weights @ self.squared_gram, weights)
        total = np.zeros(len(weights))
        tiles = blocks(len(self.rows), _TILE)
        for number, first in enumerate(tiles):
            for second in tiles[number:]:
                gram = self.rows[first] @ self.rows[second].T
                gram *= gram
                times = 1 if first == second else 2
                total += times * _dot(weights[:, first] @ gram, weights[:, second])
        return total


@fact
def _centred(train: Training) -> _Centred:
    mean, variance = moments(train)
    scale = 1 / (np.sqrt(variance.sum()) or 1)
    centred = (train.rows - mean) * scale
    if train.n > _HELD_ROWS:
        return _Centred(centred, _dot(centred, centred), scale, None, None)
    gram = centred @ centred.T
    return _Centred(centred, _dot(centred, centred), scale, gram, gram * gram)


def _variance_by_forms(train: Training, rows: Floats, weighted: bool) -> Floats:
    """Compute each query's variance in O(n^2), by matrix products; where those may have cancelled, by moments.

    With x the centred training rows and q the query, <x_i - q, x_j - q> = K_ij + e_i + e_j, where e = |q|^2 / 2 - x.q.
    A term is that times the arms' weights, w_i w_j, and u = w^2.
    """
    x = _centred(train)
    q = (rows - moments(train).mean) * x.scale
    q_squares = _dot(q, q)[:, None]
    e = q_squares / 2 - q @ x.rows.T
    squared = x.squares + 2 * e
    has_short_arm = np.zeros(len(rows), bool)
    for place in np.flatnonzero(squared < 1e-6 * (x.squares + q_squares)):
        query, row = divmod(place, train.n)
        has_short_arm[query] = has_short_arm[query] or (train.rows[row] != rows[query]).any()
        squared[query, row] = 0
    usable = np.count_nonzero(squared, axis=1)
    pairs = np.maximum(usable * (usable - 1.0), 1)

    # The arrays of (queries, n) are the largest that there are, so each is reused once it has served.
    w = _weights(squared, weighted)
    diagonal = np.multiply(squared, w, out=squared)
    diagonal *= w
    term_sum = x.form(w, w) + 2 * w.sum(axis=1) * _dot(w, e) - diagonal.sum(axis=1)
    square_sum = -_dot(diagonal, diagonal)
    u = np.square(w, out=w)
    u_sum = u.sum(axis=1)
    ue = np.multiply(u, e, out=diagonal)
    square_sum += x.squared_form(u) + 4 * x.form(ue, u)
    square_sum += 2 * u_sum * _dot(ue, e) + 2 * ue.sum(axis=1) ** 2
    variance = square_sum / pairs - (term_sum / pairs) ** 2

    magnitude = (u @ x.squares + u_sum * q_squares[:, 0]) ** 2 / pairs
    doubtful = has_short_arm | ~(variance > 1e-7 * magnitude)
    if weighted:
        variance *= x.scale**4
    if doubtful.any():
        variance[doubtful] = variance_by_moments(train, rows[doubtful], weighted)
    return variance


def spread_over_neighbours(train: Training, queries: Queries, found: Neighbours, weighted: bool, iqr: bool) -> Floats:
    """Return the spread of each query's terms over the pairs of its neighbours, as (shifts, rows).

    Parameters
    ----------
    train, queries
        The rows.
    found
        The queries' neighbours, as (shifts, rows, k); or as (rows, k), if they are not shifted.
    weighted
        Whether arms are divided by their squared length, and not by their length.
    iqr
        Whether the spread is the interquartile range, and not the variance.
    """
    if found.rows.ndim == 2:
        found = Neighbours(found.distance[None], found.rows[None])
    k = found.rows.shape[2]
    out = np.zeros((len(queries.shifts), queries.n))

    def spread(rows: Floats, distance: Floats, neighbours: Ints) -> Floats:
        arms = train.take(neighbours.ravel()).reshape(*neighbours.shape, train.d)
        arms -= rows[:, None]
        arms *= _weights(distance[..., None] ** 2, weighted)
        first, second = np.triu_indices(neighbours.shape[1], 1)
        terms = (arms @ arms.transpose(0, 2, 1))[:, first, second]
        return np.ptp(np.quantile(terms, [0.25, 0.75], axis=1), axis=0) if iqr else terms.var(axis=1)

    def fill(block: slice) -> None:
        for s, rows in enumerate(queries.shifted(block)):
            distance = found.distance[s, block]
            neighbours = found.rows[s, block]
            copies = (distance == 0).sum(axis=1)
            for skipped in np.unique(copies[copies < k - 1]):
                alike = np.flatnonzero(copies == skipped)
                out[s, block.start + alike] = spread(
                    rows[alike], distance[alike, skipped:], neighbours[alike, skipped:]
                )

    width = k * (k + train.d)
    by_rows(fill, queries.n, width=width * len(out), size=max(1, 2**18 // width))
    return out

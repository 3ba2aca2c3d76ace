"""The angle-based outlier factor: how much the angles that a row sees between training rows vary."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import Floats, blocks
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.search import Neighbours, neighbours, other_neighbours, own_neighbours, search_work
from oodsweep.detectors.facts import fact
from oodsweep.detectors.measure import FLOP, Measure, Size, Work
from oodsweep.detectors.rows import Queries, Training, map_rows
from oodsweep.errors import InputError, UndefinedError

_NEAR = 3  # arms whose pairs are summed one by one
_TILE = 1024
_QUERY_ELEMENTS = 2**23  # of a block of queries against all training rows


def _weights(squared: Floats, weighted: bool) -> Floats:
    """Return what each arm is multiplied by, from its squared length; an arm of length 0 is skipped."""
    return np.divide(1, squared if weighted else np.sqrt(squared), out=np.zeros_like(squared), where=squared > 0)


def _few_columns(n: int, d: int) -> bool:
    """Say whether d x d moments for each query are cheaper than quadratic forms in n x n."""
    return d * (1 + d / 25) < 10 + n / 80


@compiled("f8(in(f8, 2), in(f8, 1), b1, i8, f8[:, ::1], f8[::1])", reorder=True)
def _sum_pairs(columns: Floats, query: Floats, weighted: bool, near: int, arms: Floats, totals: Floats) -> float:
    """Sum one query's terms, and their squares, about the square of its mean arm, so that nothing cancels.

    With weighted arms m + c_i, a term less |m|^2 is f_i + f_j + c_i.c_j, where f_i = m.c_i. Over all pairs, the squares
    sum to 2 n sum(f^2) + |c'c|^2, less the diagonal. The caller adds |c'c|^2 from `arms`, which is left holding c. A
    far shorter arm would swamp that sum and the diagonal alike, so the `near` shortest are paired one by one instead.
    """
    d, n = columns.shape
    squared, weight, along = np.zeros(n), np.empty(n), np.empty(n)
    for j in range(d):
        for i in range(n):
            arms[j, i] = columns[j, i] - query[j]
            squared[i] += arms[j, i] * arms[j, i]
    usable = 0
    for i in range(n):
        weight[i] = 0.0 if squared[i] == 0 else 1 / squared[i] if weighted else 1 / np.sqrt(squared[i])
        usable += squared[i] > 0
    near = min(near, usable)
    count, nearest = usable - near, np.empty((near, d))
    for a in range(near):
        best, least = 0, np.inf
        for i in range(n):
            if squared[i] < least and weight[i] > 0:
                best, least = i, squared[i]
        for j in range(d):
            nearest[a, j] = arms[j, best] * weight[best]
        weight[best] = 0.0
    mean = np.empty(d)
    for j in range(d):
        total = 0.0
        for i in range(n):
            total += arms[j, i] * weight[i]
        mean[j] = total / count if count else nearest[0, j] if near else 0.0
        for a in range(near):
            nearest[a, j] -= mean[j]
    for i in range(n):
        along[i], squared[i] = 0.0, 0.0
    for j in range(d):
        for i in range(n):
            c = arms[j, i] * weight[i] - mean[j] if weight[i] > 0 else 0.0
            arms[j, i] = c
            along[i] += c * mean[j]
            squared[i] += c * c
    first, second = 0.0, 0.0
    for i in range(n):
        diagonal = 2 * along[i] + squared[i]
        first += 2 * count * along[i] - diagonal
        second += 2 * count * along[i] * along[i] - diagonal * diagonal
    for a in range(near):
        own = 0.0
        for j in range(d):
            own += mean[j] * nearest[a, j]
        for i in range(n):
            squared[i] = along[i] + own if weight[i] > 0 else 0.0
        for j in range(d):
            for i in range(n):
                squared[i] += arms[j, i] * nearest[a, j]
        for i in range(n):
            first, second = first + 2 * squared[i], second + 2 * squared[i] * squared[i]
        for b in range(a):
            term = own
            for j in range(d):
                term += (mean[j] + nearest[a, j]) * nearest[b, j]
            first, second = first + 2 * term, second + 2 * term * term
    totals[0], totals[1] = first, second
    return usable * (usable - 1.0)


@fact
def _columns(train: Training) -> Floats:
    return np.ascontiguousarray(train.rows.T)


def _variance_by_moments(train: Training, rows: Floats, weighted: bool) -> Floats:
    """Compute each query's variance in O(n d min(n, d)), accurately on any data."""
    columns, out = _columns(train), np.zeros(len(rows))
    arms, totals = np.empty_like(columns), np.empty(2)
    for i, query in enumerate(rows):
        if (pairs := _sum_pairs(columns, query, weighted, _NEAR, arms, totals)) > 2:
            moment = (arms @ arms.T if train.d <= train.n else arms.T @ arms).ravel()
            out[i] = max(0, (totals[1] + moment @ moment) / pairs - (totals[0] / pairs) ** 2)
    return out


@fact
def _centred(train: Training) -> tuple[Floats, Floats, float]:
    """Return the training rows about their mean and near unit size, their squared lengths, and the scale."""
    mean, variance = moments(train)
    scale = 1 / (np.sqrt(variance.sum()) or 1)
    centred = (train.rows - mean) * scale
    return centred, np.einsum("ij,ij->i", centred, centred), scale


def _squared_gram_form(centred: Floats, weights: Floats) -> Floats:
    """Return u'(K * K)u for each row u of `weights`, K being the Gram matrix, of which half is made, in tiles."""
    total, tiles = np.zeros(len(weights)), blocks(len(centred), _TILE)
    for number, first in enumerate(tiles):
        for second in tiles[number:]:
            gram = centred[first] @ centred[second].T
            gram *= gram
            total += (1 + (first != second)) * np.einsum("qi,qi->q", weights[:, first] @ gram, weights[:, second])
    return total


def _variance_by_forms(train: Training, rows: Floats, weighted: bool) -> Floats:
    """Compute each query's variance in O(n^2), by matrix products; where those may have cancelled, by moments.

    With x the centred training rows and q the query, <x_i - q, x_j - q> = K_ij + e_i + e_j, where e = |q|^2 / 2 - x.q.
    """
    x, norms, scale = _centred(train)
    q = (rows - moments(train).mean) * scale
    own_norms = np.einsum("ij,ij->i", q, q)[:, None]
    e = own_norms / 2 - q @ x.T
    squared = norms + 2 * e
    short = np.zeros(len(rows), bool)
    for query, row in np.argwhere(squared < 1e-6 * (norms + own_norms)):
        short[query] = short[query] or (train.rows[row] != rows[query]).any()
        squared[query, row] = 0
    usable = np.count_nonzero(squared, axis=1)
    pairs = np.maximum(usable * (usable - 1.0), 1)
    w = _weights(squared, weighted)
    summed = w @ x - w.sum(axis=1, keepdims=True) * q
    diagonal = np.multiply(squared, w, out=squared)
    diagonal *= w
    first = np.einsum("ij,ij->i", summed, summed) - diagonal.sum(axis=1)
    second = -np.einsum("ij,ij->i", diagonal, diagonal)
    u = np.square(w, out=w)
    ue, u_sum = np.multiply(u, e, out=diagonal), u.sum(axis=1)
    second += _squared_gram_form(x, u) + 4 * np.einsum("ij,ij->i", ue @ x, u @ x)
    second += 2 * u_sum * np.einsum("ij,ij->i", ue, e) + 2 * ue.sum(axis=1) ** 2
    variance = second / pairs - (first / pairs) ** 2
    magnitude = (u @ norms + u_sum * own_norms[:, 0]) ** 2 / pairs
    doubtful = short | ~(variance > 1e-7 * magnitude)
    variance *= scale**4 if weighted else 1
    if doubtful.any():
        variance[doubtful] = _variance_by_moments(train, rows[doubtful], weighted)
    return variance


@dataclass(kw_only=True, repr=False, eq=False)
class AngleFactor(Measure):
    """Minus the spread of the angles to pairs of training rows: all of them, exactly, or the k nearest."""

    name = "abof"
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
            train.wanted["k"].add(self.k)

    def scores(self, train: Training, queries: Queries) -> Floats:
        if train.n < 3:
            raise UndefinedError("angles can vary only with three training rows or more")
        if self.k:
            tables = zip(queries.shifted(), *neighbours(train, queries, min(self.k, train.n)), strict=True)
            return np.array([self._among(train, rows, Neighbours(*found)) for rows, *found in tables])
        if _few_columns(train.n, train.d):
            variance, count = _variance_by_moments, _QUERY_ELEMENTS // 100 // train.n
        else:
            variance, count = _variance_by_forms, max(_QUERY_ELEMENTS // train.n, 256)
        return -map_rows(lambda rows: variance(train, rows, self.weighted), queries, size=count, work=train.n * train.d)

    def own(self, train: Training) -> Floats:
        if self.k and train.n >= 3:
            return self._among(train, train.rows, own_neighbours(train, min(self.k, train.n)))
        return _own_scores(train, self.weighted)

    def loo(self, train: Training) -> Floats:
        if self.k:
            return self._among(train, train.rows, other_neighbours(train, min(self.k, train.n - 1)))
        return _own_scores(train, self.weighted)  # a row's arm to itself has length 0, and is skipped anyway

    def _among(self, train: Training, rows: Floats, found: Neighbours) -> Floats:
        """Score rows by the pairs of their neighbours."""
        out, k = np.zeros(len(rows)), found.rows.shape[1]
        copies = (found.distance == 0).sum(axis=1)

        def fill(block: slice) -> None:
            for skipped in np.unique(copies[block][copies[block] < k - 1]):
                chosen = block.start + np.flatnonzero(copies[block] == skipped)
                arms = train.rows[found.rows[chosen, skipped:]]
                arms -= rows[chosen, None]
                arms *= _weights(found.distance[chosen, skipped:, None] ** 2, self.weighted)
                terms = (arms @ arms.transpose(0, 2, 1))[:, *np.triu_indices(k - skipped, 1)]
                iqr = self.spread == "iqr"
                out[chosen] = np.subtract(*np.quantile(terms, [0.25, 0.75], axis=1)) if iqr else -terms.var(axis=1)

        by_rows(fill, len(rows), width=k * (k + train.d), size=max(1, 2**18 // (k * (k + train.d))))
        return out

    def work(self, size: Size) -> Work:
        n, d, _, scores, _ = size
        name = self.name, self.weighted, self.k, self.spread
        if k := self.k and min(self.k, n):
            return search_work(size, k) | {name: ((2 * n + scores) * k * (3e-9 * d + k * (2e-8 + FLOP * d)), 0)}
        if _few_columns(n, d):
            return {name: ((n + scores) * (1e-5 + n * (6e-9 + 2.5e-9 * d + FLOP * d * d)), 16 * n * d)}
        block = max(_QUERY_ELEMENTS // n, 256)
        per_pair = FLOP * ((n + min(n, _TILE)) * (1 + d / min(block, n + scores)) + 8 * d) + 2.5e-8
        return {name: ((n + scores) * n * per_pair, 8 * n * d + 36 * n * min(block, max(n, size.queries)))}


@fact
def _own_scores(train: Training, weighted: bool) -> Floats:
    return AngleFactor(weighted=weighted).scores(train, Queries(train.rows))[0]

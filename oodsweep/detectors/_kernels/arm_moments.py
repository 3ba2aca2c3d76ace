"""The variance of a query's angle terms over all pairs of training rows, from the moments of its arms.

An *arm* runs from the query to a training row, and is divided by its length or by the square of that. A *term* is the
product of two arms. This costs O(n d min(n, d)) a query, and is accurate on any data.

With arms m + c_i about their mean, a term less |m|^2 is f_i + f_j + c_i.c_j, where f_i = m.c_i. Over all pairs, the
squares of that sum to 2 n sum(f^2) + |c'c|^2, less the diagonal. A far shorter arm would swamp that sum and the
diagonal alike, so the shortest few are paired one by one instead.
"""

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled, inlined
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Training

_NEAR = 3  # arms whose pairs are summed one by one


@inlined
def _measure_arms(columns: Floats, query: Floats, weighted: bool, arms: Floats, squared: Floats, weight: Floats) -> int:
    """Fill the unweighted arms, their squared lengths and their weights; return how many are longer than 0."""
    d, n = columns.shape
    for j in range(d):
        for i in range(n):
            arms[j, i] = columns[j, i] - query[j]
            squared[i] += arms[j, i] * arms[j, i]
    usable = 0
    for i in range(n):
        divisor = squared[i] if weighted else np.sqrt(squared[i])
        weight[i] = 1 / divisor if divisor else 0.0
        usable += squared[i] > 0
    return usable


@inlined
def _set_aside(arms: Floats, squared: Floats, weight: Floats, nearest: Floats) -> None:
    """Move the shortest arms, weighted, into `nearest`, leaving them a weight of 0."""
    d, n = arms.shape
    for a in range(len(nearest)):
        best = 0
        least = np.inf
        for i in range(n):
            if squared[i] < least and weight[i] > 0:
                best = i
                least = squared[i]
        for j in range(d):
            nearest[a, j] = arms[j, best] * weight[best]
        weight[best] = 0.0


@inlined
def _mean_arm(arms: Floats, weight: Floats, count: int, nearest: Floats) -> Floats:
    """Return the mean of the `count` arms that have a weight; if there are none, the nearest stands in."""
    d, n = arms.shape
    if not count:
        return nearest[0].copy()
    mean = np.empty(d)
    for j in range(d):
        total = 0.0
        for i in range(n):
            total += arms[j, i] * weight[i]
        mean[j] = total / count
    return mean


@inlined
def _sum_far_pairs(arms: Floats, weight: Floats, count: int, mean: Floats, along: Floats) -> tuple[float, float]:
    """Turn `arms` into c and fill `along` with f; sum the far pairs' terms, and their squares but for |c'c|^2."""
    d, n = arms.shape
    squared = np.zeros(n)
    for j in range(d):
        for i in range(n):
            c = arms[j, i] * weight[i] - mean[j] if weight[i] > 0 else 0.0
            arms[j, i] = c
            along[i] += c * mean[j]
            squared[i] += c * c
    first = 0.0
    second = 0.0
    for i in range(n):
        diagonal = 2 * along[i] + squared[i]
        first += 2 * count * along[i] - diagonal
        second += 2 * count * along[i] * along[i] - diagonal * diagonal
    return first, second


@inlined
def _sum_near_pairs(arms: Floats, weight: Floats, mean: Floats, along: Floats, nearest: Floats) -> tuple[float, float]:
    """Sum the terms, and their squares, of the ordered pairs that have an arm of `nearest`, which are about `mean`."""
    d, n = arms.shape
    terms = np.empty(n)
    first = 0.0
    second = 0.0
    for a in range(len(nearest)):
        own = 0.0
        for j in range(d):
            own += mean[j] * nearest[a, j]
        for i in range(n):
            terms[i] = along[i] + own if weight[i] > 0 else 0.0
        for j in range(d):
            for i in range(n):
                terms[i] += arms[j, i] * nearest[a, j]
        for i in range(n):
            first += 2 * terms[i]
            second += 2 * terms[i] * terms[i]
        for b in range(a):
            term = own
            for j in range(d):
                term += (mean[j] + nearest[a, j]) * nearest[b, j]
            first += 2 * term
            second += 2 * term * term
    return first, second


@compiled("UniTuple(f8, 3)(in(f8, 2), in(f8, 1), b1, f8[:, ::1])", reorder=True)
def _sum_pairs(columns: Floats, query: Floats, weighted: bool, arms: Floats) -> tuple[float, float, float]:
    """Return the number of ordered pairs, the sum of their terms less |m|^2, and that of the squares but for |c'c|^2.

    `arms` is left holding c.
    """
    d, n = columns.shape
    squared = np.zeros(n)
    weight = np.empty(n)
    usable = _measure_arms(columns, query, weighted, arms, squared, weight)
    if not usable:
        return 0.0, 0.0, 0.0
    nearest = np.empty((min(_NEAR, usable), d))
    _set_aside(arms, squared, weight, nearest)
    count = usable - len(nearest)
    mean = _mean_arm(arms, weight, count, nearest)
    for a in range(len(nearest)):
        for j in range(d):
            nearest[a, j] -= mean[j]
    along = np.zeros(n)
    far_first, far_second = _sum_far_pairs(arms, weight, count, mean, along)
    near_first, near_second = _sum_near_pairs(arms, weight, mean, along, nearest)
    return usable * (usable - 1.0), far_first + near_first, far_second + near_second


@fact
def _columns(train: Training) -> Floats:
    return np.ascontiguousarray(train.rows.T)


def variance_by_moments(train: Training, rows: Floats, weighted: bool) -> Floats:
    """Return the variance of the terms of each of `rows`; `weighted` divides arms by their squared length."""
    columns = _columns(train)
    arms = np.empty_like(columns)
    out = np.zeros(len(rows))
    for i, query in enumerate(rows):
        pairs, first, second = _sum_pairs(columns, query, weighted, arms)
        if pairs > 2:
            moment = (arms @ arms.T if train.d <= train.n else arms.T @ arms).ravel()
            out[i] = (second + moment @ moment) / pairs - (first / pairs) ** 2
    return np.fmax(out, 0)

"""Exact nearest neighbours, at the speed of float32.

Candidates come with lower bounds on their distances, and are measured from differences in float64, lowest bound first.
A row whose bounds run out before they pass its k-th distance is searched again more widely, so no result depends on
how the bounds were rounded.
"""

from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import ALL, Bools, Chosen, Floats, Ints, blocks, is_all
from oodsweep.detectors._kernels import candidates
from oodsweep.detectors._kernels.among_training import among_training
from oodsweep.detectors._kernels.bounds import ByDistance, Ranking
from oodsweep.detectors._kernels.copies import copies, is_mostly_copies
from oodsweep.detectors._kernels.exact import Nearest, nearest_candidates, with_copies
from oodsweep.detectors.facts import fact, query_fact
from oodsweep.detectors.measure import FLOP, Size, Work
from oodsweep.detectors.rows import Queries, Training

_WORTH_SORTING = 64  # unsettled queries, whose search in float64 costs as much as looking for copies among the rows


class Neighbours(NamedTuple):
    """The nearest training rows of each row, nearest first, and the lower index first among equals."""

    distance: Floats
    rows: Ints

    def columns(self, start: int, stop: int) -> "Neighbours":
        """Return a view of the neighbours from the `start`-th to before the `stop`-th."""
        return Neighbours(self.distance[..., start:stop], self.rows[..., start:stop])


def reserve_neighbours(train: Training, k: int) -> None:
    """Announce a `k` that will be asked for, so that one search serves them all."""
    train.wanted["k"].add(k)


def neighbours(train: Training, queries: Queries, k: int) -> Neighbours:
    """Find the `k` <= n neighbours of queries, as (shifts, queries, k)."""
    return _query_table(train, queries, max(k, _reserved(train, queries))).columns(0, k)


def other_neighbours(train: Training, k: int, chosen: Chosen = ALL) -> Neighbours:
    """Find the `k` < n neighbours of the `chosen` training rows among the others, as (rows, k)."""
    if is_all(chosen):
        return _own_table(train, _most_others(train, k)).columns(0, k)
    distance, rows = neighbours(train, train.queries(chosen), k + 1)
    dropped = rows[0] == np.arange(train.n)[chosen, None]
    dropped[:, -1] |= ~dropped.any(axis=1)  # a row with many copies may not be among its own neighbours
    shape = (len(dropped), k)
    return Neighbours(distance[0][~dropped].reshape(shape), rows[0][~dropped].reshape(shape))


def own_neighbours(train: Training, k: int) -> Neighbours:
    """Find the `k` <= n neighbours of each training row as an ordinary query, the first being itself."""
    return _own_table_with_selves(train, _most_others(train, k - 1)).columns(0, k)


def search_work(size: Size, k: int) -> Work:
    """Estimate the search for the k neighbours of the training rows and the queries."""
    n = size.n
    d = size.d
    k = min(k, n)
    rows = n + size.scores
    if candidates.suits_tree(n, d):
        finding = rows * (5e-7 * 1.6**d + 1e-7 * k)
    else:
        products = FLOP * d * n * (n / 2 + size.queries)
        finding = products + 3e-10 * n * rows + 1.6e-8 * rows * k * np.log(1 + n / max(128, k))
    per_number = 4e-10 if k < 64 else 1e-10  # many candidates share the training rows that are in the cache
    refining = k * (per_number * d * (n + size.queries) + (9e-9 + 1e-10 * d) * rows)
    compact = 4 * n * d
    return {"search": (finding + refining + 2e-9 * n * d + 3e-4, compact + 40 * k * rows + 1e7)}


def candidate_count(train: Training, k: int) -> int:
    """Return how many candidates settle nearly every query's k neighbours."""
    spare = 2 if candidates.suits_tree(train.n, train.d) else 4 + k // 10 + train.d // 1000
    return min(train.n, k + spare)


def shared_candidates(train: Training, queries: Queries, ranking: Ranking) -> Ints:
    """Return the keys of one ranking, from a product that also serves the others that have been reserved."""
    reserved = list(train.wanted["cosines"])
    if reserved and train.wanted["k"] and not candidates.suits_tree(train.n, train.d):
        reserved.append(ByDistance(candidate_count(train, _reserved(train, queries))))
    if len(reserved) > 1 and ranking in reserved and not queries.is_shifted:
        return _all_candidates(train, queries, frozenset(reserved))[ranking]
    return candidates.from_products(train, queries, [ranking])[0]


@query_fact
def _all_candidates(train: Training, queries: Queries, rankings: frozenset[Ranking]) -> dict[Ranking, Ints]:
    ordered = list(rankings)
    return dict(zip(ordered, candidates.from_products(train, queries, ordered), strict=True))


def _reserved(train: Training, queries: Queries) -> int:
    """Return the most neighbours that are wanted; for training rows one more, so that each can leave itself out."""
    return min(train.n, max(train.wanted["k"], default=0) + queries.are_training_rows)


def _most_others(train: Training, k: int) -> int:
    return min(train.n - 1, max(k, max(train.wanted["k"], default=0)))


def _rooted(found: Nearest) -> Neighbours:
    return Neighbours(np.sqrt(found.squared, out=found.squared), found.rows)


@query_fact
def _query_table(train: Training, queries: Queries, k: int) -> Neighbours:
    return _rooted(_search(train, queries, k))


@fact
def _own_table(train: Training, k: int) -> Neighbours:
    if not k:
        return Neighbours(np.empty((train.n, 0)), np.empty((train.n, 0), np.int64))
    distance, rows = _rooted(_search_others(train, k))
    return Neighbours(distance[0], rows[0])


@fact
def _own_table_with_selves(train: Training, k: int) -> Neighbours:
    distance, rows = _own_table(train, k)
    return Neighbours(np.hstack([np.zeros((train.n, 1)), distance]), np.hstack([np.arange(train.n)[:, None], rows]))


def _search_others(train: Training, k: int) -> Nearest:
    queries = Queries(train.source)
    selves = np.arange(train.n)
    if is_mostly_copies(train):
        return _search_distinct(train, queries, k, selves)
    count = candidate_count(train, k)
    if candidates.suits_tree(train.n, train.d):
        keys = candidates.from_tree(train, queries, count)
    else:
        keys = among_training(train, count)
    return _settle(train, queries, keys, k, selves)


def _search(train: Training, queries: Queries, k: int) -> Nearest:
    selves = np.full(queries.n, -1)
    if is_mostly_copies(train) and not queries.is_shifted:
        return _search_distinct(train, queries, k, selves)
    count = candidate_count(train, k)
    if candidates.suits_tree(train.n, train.d):
        keys = candidates.from_tree(train, queries, count)
    else:
        keys = shared_candidates(train, queries, ByDistance(count))
    return _settle(train, queries, keys, k, selves)


def _settle(train: Training, queries: Queries, keys: Ints, k: int, selves: Ints) -> Nearest:
    """Measure the candidates, but for the row that `selves` names, and search again where they do not suffice."""
    found, settled = nearest_candidates(train, queries, keys, k, selves)
    unsettled = settled.size - np.count_nonzero(settled)
    by_kind = unsettled >= _WORTH_SORTING and copies(train).distinct.n < train.n
    count = keys.shape[2]
    while not settled.all():
        count = min(train.n, count * (4 if candidates.suits_tree(train.n, train.d) else 16))
        for s, offset in enumerate(queries.offsets):
            pending = np.flatnonzero(~settled[s])
            for block in blocks(len(pending), 2**22 // (count + candidates.TILE + train.d)):
                chosen = pending[block]
                again = Queries(queries.take(chosen) + offset)
                if by_kind:
                    better = _search_distinct(train, again, k, selves[chosen])
                    settled[s, chosen] = True
                else:
                    better, settled[s, chosen] = _search_widely(train, again, k, selves[chosen], count)
                found.squared[s, chosen] = better.squared
                found.rows[s, chosen] = better.rows
    return found


def _search_distinct(train: Training, queries: Queries, k: int, selves: Ints) -> Nearest:
    """Search one row of each kind: copies tie, so no bound can tell them apart."""
    kinds = copies(train)
    return with_copies(kinds, _search(kinds.distinct, queries, min(k + 1, kinds.distinct.n)), k, selves)


def _search_widely(train: Training, queries: Queries, k: int, selves: Ints, count: int) -> tuple[Nearest, Bools]:
    find = candidates.from_tree if candidates.suits_tree(train.n, train.d) else candidates.from_float64
    return nearest_candidates(train, queries, find(train, queries, count), k, selves)

"""The training rows that are best aligned with a query, each counting by a weight of its own.

The cosine of unit rows follows from their distance, so this shares its product with a search of the normalised rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Bools, Floats, Ints, blocks
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels import candidates
from oodsweep.detectors._kernels.bounds import ByCosine
from oodsweep.detectors._kernels.exact import block_size, squared_distances
from oodsweep.detectors._kernels.search import shared_candidates
from oodsweep.detectors._kernels.shortlists import ROW_MASK, bounds_of
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Queries, Training


class Weighted(NamedTuple):
    """A request for each query's k largest values of weight * cosine."""

    weights: Callable[[Training], Floats]
    """Gives each training row's weight, of either sign. It must be hashable, and is called once."""
    k: int


@fact
def _ranking(train: Training, weighted: Weighted) -> tuple[ByCosine, float]:
    """Return the ranking, and the size of the largest weight, in which its weights are measured."""
    has_direction = np.concatenate([rows.any(axis=1) for _, rows in train.blocks()])
    weights = weighted.weights(train) * has_direction  # the cosine with a row of zeros is 0
    largest = float(np.abs(weights).max())
    count = min(train.n, weighted.k + 8 + weighted.k // 10 + train.d // 1000)
    return ByCosine(count, weights / (largest or 1)), largest


def reserve_cosines(train: Training, weighted: Weighted) -> None:
    """Compute the weights, and announce the request to the searches of the normalised rows."""
    ranking, _ = _ranking(train, weighted)
    train.normalized().wanted["cosines"].add(ranking)


def weighted_cosines(train: Training, queries: Queries, weighted: Weighted) -> Floats:
    """Return each query's k largest weighted cosines with training rows, descending, as (shifts, queries, k).

    Parameters
    ----------
    train, queries
        The rows, of any length.
    weighted
        The weights, and k, which is capped at the rows available.
    """
    ranking, largest = _ranking(train, weighted)
    unit_train = train.normalized()
    unit_queries = queries.normalized()
    k = min(weighted.k, train.n)
    shape = (len(queries.shifts), queries.n, k)
    if not largest:
        return np.zeros(shape)

    keys = shared_candidates(unit_train, unit_queries, ranking)[0]
    found, settled = _best_candidates(unit_train, unit_queries, keys, ranking.weights, k)
    while not settled.all():
        ranking = ByCosine(min(train.n, 16 * ranking.count), ranking.weights)
        pending = np.flatnonzero(~settled)
        for block in blocks(len(pending), 2**22 // (ranking.count + train.d)):
            chosen = pending[block]
            again = Queries(unit_queries.take(chosen))
            keys = candidates.from_products(unit_train, again, [ranking])[0][0]
            found[chosen], settled[chosen] = _best_candidates(unit_train, again, keys, ranking.weights, k)
    return largest * found.reshape(shape)


def _best_candidates(train: Training, queries: Queries, keys: Ints, weights: Floats, k: int) -> tuple[Floats, Bools]:
    """Return the k best values of each unit query's candidates, and whether no other row can be better."""
    count = keys.shape[1]
    found = np.empty((queries.n, k))
    settled = np.empty(queries.n, bool)

    def fill(block: slice) -> None:
        rows = queries.take(block)
        is_zero = ~rows.any(axis=1)
        shortlist = keys[block] & ROW_MASK
        values = weights[shortlist] * (1 - squared_distances(train, rows, shortlist) / 2)
        values[is_zero] = 0
        found[block] = -np.sort(-values)[:, :k]
        is_passed = bounds_of(keys[block, -1]) > 1 - found[block, -1]
        settled[block] = is_passed | is_zero | (count == train.n)

    by_rows(fill, queries.n, width=count * train.d, size=block_size(train.d, count))
    return found, settled

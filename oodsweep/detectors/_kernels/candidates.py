"""Candidates for each query's nearest training rows, with lower bounds on their squared distances.

Each function returns ascending keys (see `shortlists`) as (shifts, queries, count). No row that is left out has a bound
below the last.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oodsweep._core.arrays import Ints, blocks
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels import on_device
from oodsweep.detectors._kernels.bounds import Ranking, round_down, weigh
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.products import cheapest_products, scale
from oodsweep.detectors._kernels.shortlists import Shortlists, make_keys
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Queries, Training

TILE = 1024
STREAMED_QUERIES = 8192  # that share the cost of converting a tile of training rows


def suits_tree(n: int, d: int) -> bool:
    """Say whether a k-d tree beats matrix products for n training rows of d columns."""
    return d <= 12 and n >= 150 * 2**d


@fact
def _tree(train: Training) -> Any:
    from scipy.spatial import KDTree

    return KDTree(train.rows, leafsize=24, compact_nodes=False, balanced_tree=False)


def from_tree(train: Training, queries: Queries, count: int) -> Ints:
    """Ask a k-d tree, which wins in few dimensions."""
    tree = _tree(train)
    units = scale(train)
    keys = np.empty((len(queries.shifts), queries.n, count), np.int64)
    order = tree.indices if queries.source is train.source else np.arange(queries.n)  # near rows in turn

    def look_up(block: slice) -> None:
        for s, rows in enumerate(queries.shifted(order[block])):
            distance, found = tree.query(rows, range(1, count + 1))
            found = np.minimum(found, train.n - 1)  # the tree names no row at a distance that overflows
            keys[s, order[block]] = make_keys(round_down(np.square(distance * units)), found)

    by_rows(look_up, queries.n, width=100 * count * len(keys), size=4096)
    return keys


def from_products(train: Training, queries: Queries, rankings: Sequence[Ranking]) -> list[Ints]:
    """Return the keys of each ranking, from one float32 product that is made a tile at a time."""
    if train.device:
        return on_device.from_products(train, queries, rankings)
    source = cheapest_products(train, queries)
    shifts = len(queries.shifts)
    tiles = blocks(train.n, max(TILE, 4 * max(ranking.count for ranking in rankings)))

    @np.errstate(all="ignore")  # a query beyond float32's range ends up unsettled
    def search(block: slice) -> list[Ints]:
        left = source.left(block)
        shortlists = [
            Shortlists(shifts, len(left.rows), ranking.count, is_one_tile=len(tiles) == 1) for ranking in rankings
        ]
        for tile in tiles:
            right = source.right(tile)
            products = source.multiply(left, right)
            for ranking, shortlist in zip(rankings, shortlists, strict=True):
                terms = ranking.terms(train, queries, left, right)
                weighed = weigh(products, *terms.weighting) if terms.weighting else products
                take_in = shortlist.add if tile.start else shortlist.start
                take_in(weighed, terms.rows, terms.columns, 0, tile.start)
        return [shortlist.ascending() for shortlist in shortlists]

    size = STREAMED_QUERIES if source.held is None else TILE
    parts = by_rows(search, queries.n, width=train.n * (shifts + train.d / 50), size=size)
    if len(parts) == 1:
        return parts[0]
    return [np.concatenate(keys, axis=1) for keys in zip(*parts, strict=True)]


def from_float64(train: Training, queries: Queries, count: int) -> Ints:
    """Bound the distances by float64 products, for unshifted queries that float32 could not settle."""
    mean = moments(train).mean
    kept = 1 - (train.d + 24) * 2.0**-53
    left = (queries.rows - mean) * scale(train)
    row_terms = kept * np.einsum("ij,ij->i", left, left)[:, None]
    keys = np.empty((queries.n, 0), np.int64)
    unsorted: list[Ints] = []
    for tile, rows in train.blocks(TILE):
        right = (rows - mean) * scale(train)
        bounds = row_terms + kept * np.einsum("ij,ij->i", right, right) - 2 * (left @ right.T)
        unsorted.append(make_keys(round_down(np.nan_to_num(bounds, copy=False)), np.arange(tile.start, tile.stop)))
        if len(unsorted) * TILE >= count or tile.stop == train.n:
            keys = np.sort(np.hstack([keys, *unsorted]))[:, :count]
            unsorted = []
    return np.ascontiguousarray(keys)[None]

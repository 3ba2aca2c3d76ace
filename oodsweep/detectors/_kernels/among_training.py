"""Candidates for the training rows' own neighbours. A product serves its rows and its columns, so half suffice."""

import threading
from itertools import pairwise

from oodsweep._core.arrays import Ints, blocks
from oodsweep._core.threads import each
from oodsweep.detectors._kernels import on_device
from oodsweep.detectors._kernels.bounds import ByDistance, round_down
from oodsweep.detectors._kernels.candidates import TILE
from oodsweep.detectors._kernels.products import cheapest_products, scale
from oodsweep.detectors._kernels.shortlists import ROW_MASK, Shortlists, bounds_of, make_keys
from oodsweep.detectors.rows import Queries, Training

_LEAST_STEP = 256  # rows between two sizes of a ladder; fewer would make thin tiles


def among_training(train: Training, count: int) -> Ints:
    """Return `count` ascending keys for each training row, as `candidates` does for queries.

    The rows are taken in from the first on. So on the way this has the keys of each smaller set of a ladder, and it
    leaves them there.
    """
    if train.device:
        return on_device.from_products(train, Queries(train.source), [ByDistance(count)])[0]
    left_over = train.ladder.found.pop((train.n, count), None) if train.ladder else None
    if left_over:
        keys, units = left_over
        return make_keys(round_down(bounds_of(keys).astype(float) * (scale(train) / units) ** 2), keys & ROW_MASK)

    search = _Search(train, count)
    for start, stop in pairwise([0, *_rungs(train, count), train.n]):
        search.take_in(start, stop)
        if train.ladder and stop < train.n:
            train.ladder.found[stop, count] = (search.shortlists.first(stop), scale(train))
    return search.shortlists.ascending()


def _rungs(train: Training, count: int) -> list[int]:
    """Return the smaller sizes of the ladder at which it pays to stop."""
    step = max(_LEAST_STEP, count)
    rungs = [0]
    for size in train.ladder.sizes if train.ladder else ():
        if rungs[-1] + step <= size <= train.n - step:
            rungs.append(size)
    return rungs[1:]


class _Search:
    """The shortlists of the first training rows among themselves."""

    def __init__(self, train: Training, count: int) -> None:
        self._train = train
        self._queries = Queries(train.source)
        self._ranking = ByDistance(count)
        self._source = cheapest_products(train, self._queries)
        # Wider tiles share the cost of converting rows that are not held.
        self._width = max(TILE if self._source.held is not None else 4 * TILE, 2 * count)
        self._tiles: list[slice] = []
        self._locks: list[threading.Lock] = []
        is_one_tile = train.n <= self._width and not _rungs(train, count)
        self.shortlists = Shortlists(1, train.n, count, is_one_tile=is_one_tile)

    def take_in(self, start: int, stop: int) -> None:
        """Add the rows from `start` to `stop`, which must be at least `count`."""
        old = len(self._tiles)
        for block in blocks(stop - start, self._width):
            self._tiles.append(slice(start + block.start, start + block.stop))
            self._locks.append(threading.Lock())
        total = len(self._tiles)
        # In this order, threads seldom want the same lock.
        pairs = [(second - gap, second) for gap in range(1, total) for second in range(max(old, gap), total)]
        work = (stop**2 - start**2) * (1 + self._train.d / 100)
        each(self._within, self._tiles[old:], work=work)
        each(self._between, pairs, work=work)

    def _within(self, tile: slice) -> None:
        rows = self._source.right(tile)
        terms = self._ranking.terms(self._train, self._queries, rows, rows)
        self.shortlists.start(self._source.multiply(rows, rows), terms.rows, terms.columns, tile.start, tile.start)

    def _between(self, pair: tuple[int, int]) -> None:
        first, second = pair
        left = self._source.right(self._tiles[first])
        right = self._source.right(self._tiles[second])
        terms = self._ranking.terms(self._train, self._queries, left, right)
        products = self._source.multiply(left, right)
        with self._locks[first], self._locks[second]:
            self.shortlists.add(products, terms.rows, terms.columns, left.place.start, right.place.start, mirror=True)

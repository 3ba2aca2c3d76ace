"""Candidates from a torch device. The float64 step that follows is the CPU's, and so are the results."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Ints, blocks
from oodsweep._core.devices import require_device
from oodsweep.detectors._kernels.bounds import Ranking, Terms, weigh
from oodsweep.detectors._kernels.products import Products
from oodsweep.detectors._kernels.shortlists import make_keys
from oodsweep.detectors.rows import Queries, Training

MOST_BYTES = 2**30
"""What one search may take of a device, which several workers may share."""

_searching = threading.Lock()  # torch's precision is set for the whole process


@contextmanager
def _true_float32(device: Any) -> Iterator[None]:
    """Forbid TF32, bfloat16 and autocast, under which a product errs by more than the bounds allow for."""
    import torch

    matmul = torch.backends.cuda.matmul if device.type == "cuda" else torch.backends.mkldnn.matmul
    with _searching, torch.autocast(device.type, enabled=False):
        users_precision = matmul.fp32_precision
        matmul.fp32_precision = "ieee"
        try:
            yield
        finally:
            matmul.fp32_precision = users_precision


def _budget(device: Any) -> int:
    import torch

    if device.type != "cuda":
        return MOST_BYTES
    free, _ = torch.cuda.mem_get_info(device)
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(MOST_BYTES, (free + reusable) // 2)


def tile_shape(budget: int, d: int, count: int, queries: int) -> tuple[int, int]:
    """Return how many queries and training rows to multiply at a time.

    Parameters
    ----------
    budget
        The bytes to use: a quarter for the queries with their shortlists, the rest for the tile.
    d
        The number of columns.
    count
        The candidates of a query, under all shifts and rankings.
    queries
        How many there are.
    """
    query_bytes = 4 * d + 48 * count  # a bound and an index, twice over while lists are merged, and for the old list
    height = min(queries, 2**15, budget // 4 // query_bytes)
    column_bytes = 8 * d + 16 * height  # the last tile's rows and products live until they are replaced
    return max(1, height), max(1, 3 * budget // 4 // column_bytes)


class _Shortlists:
    """The `count` lowest bounds of each query under each shift, on the device."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.bounds: dict[int, Any] = {}
        self.rows: dict[int, Any] = {}

    def add(self, products: Any, terms: Terms, column: int) -> None:
        import torch

        def move(array: NDArray[Any]) -> Any:
            return torch.from_numpy(array).to(products.device)

        if terms.weighting:
            products = weigh(products, *map(move, terms.weighting))
        for s, (row_terms, column_terms) in enumerate(zip(move(terms.rows), move(terms.columns), strict=True)):
            bounds = torch.add(column_terms, products, alpha=-2)
            bounds += row_terms[:, None]
            bounds.nan_to_num_(nan=0, posinf=0, neginf=0)  # 0 is a lower bound on anything
            bounds, rows = bounds.topk(min(self.count, bounds.shape[1]), largest=False, sorted=False)
            rows += column
            if s in self.bounds:
                both = torch.hstack([self.bounds[s], bounds])
                bounds, places = both.topk(min(self.count, both.shape[1]), largest=False, sorted=False)
                rows = torch.hstack([self.rows[s], rows]).gather(1, places)
            self.bounds[s] = bounds
            self.rows[s] = rows

    def ascending(self) -> Ints:
        bounds = np.stack([found.cpu().numpy() for found in self.bounds.values()])
        rows = np.stack([found.cpu().numpy() for found in self.rows.values()])
        bounds[bounds <= 0] = 0
        return np.sort(make_keys(bounds, rows))


def from_products(train: Training, queries: Queries, rankings: Sequence[Ranking]) -> list[Ints]:
    """Return the ascending keys of each ranking, as `candidates.from_products` does."""
    assert train.device is not None
    require_device(train.device)  # a fitted model may have moved to another machine
    import torch

    device = torch.device(train.device)
    source = Products(train, queries)
    shifts = len(queries.shifts)
    keys = [np.empty((shifts, queries.n, ranking.count), np.int64) for ranking in rankings]
    with _true_float32(device), np.errstate(all="ignore"):  # a query beyond float32's range ends up unsettled
        candidates = shifts * sum(ranking.count for ranking in rankings)
        height, width = tile_shape(_budget(device), train.d, candidates, queries.n)
        for block in blocks(queries.n, height):
            left = source.left(block)
            left_rows = torch.from_numpy(left.rows).to(device)
            shortlists = [_Shortlists(ranking.count) for ranking in rankings]
            for tile in blocks(train.n, width):
                right = source.right(tile)
                products = left_rows @ torch.asarray(right.rows, device=device, copy=True).T
                for ranking, shortlist in zip(rankings, shortlists, strict=True):
                    shortlist.add(products, ranking.terms(train, queries, left, right), tile.start)
            for found, shortlist in zip(keys, shortlists, strict=True):
                found[:, block] = shortlist.ascending()
    return keys

"""Squared distances to many centres, by one matrix product."""

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.compiled import compiled
from oodsweep._core.threads import by_rows
from oodsweep.detectors.measure import FLOP, Size
from oodsweep.detectors.rows import Queries

FEW_CENTRES = 4
"""Below this many, a pass over the rows for each is faster."""
_CANCELLED = 1e-3  # a distance below this share of its terms has lost digits, and is measured from differences
_UNWEIGHTED = np.empty((0, 0))


@compiled("void(in(f8, 2), in(f8, 2), in(f8, 2), in(f8, 2), in(f8, 1), in(f8, 2), f8[:, ::1], i8)", reorder=True)
def _combine(
    rows: Floats,
    centres: Floats,
    weights: Floats,
    row_terms: Floats,
    centre_terms: Floats,
    products: Floats,
    out: Floats,
    start: int,
) -> None:
    """Write `row term + centre term - 2 product` from the column `start` on. Row terms are by centre if weighted."""
    for c in range(len(centres)):
        terms = row_terms[c if len(weights) else 0]
        found = out[c, start : start + len(rows)]
        doubts = 0
        for i in range(len(rows)):
            size = terms[i] + centre_terms[c]
            squared = size - 2 * products[c, i]
            is_sound = squared > _CANCELLED * size
            found[i] = squared if is_sound else -1.0
            doubts += not is_sound
        if not doubts:
            continue
        for i in range(len(rows)):
            if found[i] < 0:
                total = 0.0
                for j in range(rows.shape[1]):
                    gap = rows[i, j] - centres[c, j]
                    total += gap * gap * (weights[c, j] if len(weights) else 1.0)
                found[i] = total


def squared_to_centres(queries: Queries, centres: Floats, weights: Floats = _UNWEIGHTED) -> Floats:
    """Return the squared distances of unshifted queries to centres, as (centres, rows).

    Parameters
    ----------
    queries
        The rows.
    centres
        One in each row.
    weights
        For each centre, what the square of each column's gap is multiplied by.
    """
    origin = centres.mean(axis=0)
    offsets = centres - origin
    weighted = offsets * weights if len(weights) else offsets
    centre_terms = np.einsum("ij,ij->i", weighted, offsets)
    out = np.empty((len(centres), queries.n))

    def fill(block: slice) -> None:
        rows = queries.take(block)
        centred = rows - origin
        products = weighted @ centred.T
        if len(weights):
            row_terms = weights @ np.square(centred, out=centred).T
        else:
            row_terms = np.einsum("ij,ij->i", centred, centred)[None]
        _combine(rows, centres, weights, row_terms, centre_terms, products, out, block.start)

    size = max(512, 2**18 // (queries.d + len(centres)))
    by_rows(fill, queries.n, width=queries.d * (2 + len(centres) / 20), size=size)
    return out


def centres_work(size: Size, products: int = 1) -> tuple[float, float]:
    """Estimate one class's seconds and bytes, for a measure that scores many classes by so many `products`."""
    one_pass = 0.4e-9 * size.d + 8e-9
    per_score = one_pass
    if size.classes >= FEW_CENTRES:
        per_score = products * 2 * FLOP * size.d + 4e-9 + 3 * one_pass / size.classes
    return 2 * size.n * one_pass + size.scores * per_score, 0

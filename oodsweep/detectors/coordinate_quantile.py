"""An exact quantile of all the numbers in rows that are too many to copy."""

import math

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep.detectors.facts import fact
from oodsweep.detectors.rows import Training

SAMPLE_NUMBERS = 2**20


@fact
def coordinate_quantile(train: Training, q: float) -> float:
    """Return `numpy.quantile(rows, q)`.

    A sample of the rows brackets the answer, and one pass keeps only the numbers within the bracket. If the sample
    was misleading, the bracket is widened.
    """
    step = math.ceil(train.n * train.d / SAMPLE_NUMBERS)
    sample = train.take(slice(None, None, step))
    if step == 1:
        return float(np.quantile(sample, q))
    place = q * (train.n * train.d - 1)
    ranks = [math.floor(place), math.ceil(place)]
    margin = 0.01
    while True:
        low = np.quantile(sample, q - margin) if q > margin else -np.inf
        high = np.quantile(sample, q + margin) if q + margin < 1 else np.inf
        found = _ranked_within(train, ranks, low, high)
        if found is not None:
            return float(np.quantile(found, place - ranks[0]))
        margin *= 4


def _ranked_within(train: Training, ranks: list[int], low: float, high: float) -> Floats | None:
    """Return the numbers of some ascending ranks, or None unless they are within [low, high]."""
    counts = np.zeros(3, np.int64)
    inside = []
    for _, rows in train.blocks():
        counts += [np.count_nonzero(rows < low), np.count_nonzero(rows <= low), np.count_nonzero(rows <= high)]
        inside.append(rows[(rows > low) & (rows < high)])  # the ends are only counted: most of a ReLU's output is 0
    below_low, up_to_low, up_to_high = counts
    if ranks[0] < below_low or ranks[-1] >= up_to_high:
        return None
    ordered = np.concatenate([[low], *inside, [high]])
    places = np.clip(np.array(ranks) - up_to_low + 1, 0, len(ordered) - 1)
    ordered.partition(places)
    return ordered[places]

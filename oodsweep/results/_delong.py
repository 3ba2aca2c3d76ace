"""The sampling error of an AUROC, and of sums and differences of AUROCs on the same rows.

An AUROC is the mean of its rows' placements, on either side. So its variance follows from theirs, and the placements
of a weighted sum of AUROCs are the weighted sums of the placements (DeLong, DeLong and Clarke-Pearson, 1988).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Placements(NamedTuple):
    """For each row, the share of the other side's rows that it is rightly ordered against; a tie counts half."""

    known: NDArray[np.float64]
    unknown: NDArray[np.float64]


def placements(known: ArrayLike, unknown: ArrayLike) -> Placements:
    """Place each known and each unknown score among those of the other side.

    >>> placements([1, 2, 3, 4], [3, 5])
    Placements(known=array([1.  , 1.  , 0.75, 0.5 ]), unknown=array([0.625, 1.   ]))
    """
    return Placements(known=1 - _share_below(unknown, known), unknown=_share_below(known, unknown))


def _share_below(others: ArrayLike, scores: ArrayLike) -> NDArray[np.float64]:
    ascending = np.sort(others)
    below = np.searchsorted(ascending, scores, side="left")
    not_above = np.searchsorted(ascending, scores, side="right")
    return (below + not_above) / (2 * len(ascending))


def standard_error(samples: Iterable[NDArray[np.float64]]) -> float:
    """Return the error of an estimate from its placements in each independent sample; NaN if one has a single row."""
    variances = [sample.var(ddof=1) / len(sample) if len(sample) > 1 else math.nan for sample in samples]
    return math.sqrt(sum(variances))


def auroc_error(known: ArrayLike, unknown: ArrayLike) -> float:
    """Return the standard error of the AUROC of these scores, of which higher is more outlying."""
    return standard_error(placements(known, unknown))


def difference_error(known: ArrayLike, unknown: ArrayLike, other_known: ArrayLike, other_unknown: ArrayLike) -> float:
    """Return the standard error of the difference between two detectors' AUROCs on the same rows."""
    first = placements(known, unknown)
    second = placements(other_known, other_unknown)
    return standard_error([first.known - second.known, first.unknown - second.unknown])

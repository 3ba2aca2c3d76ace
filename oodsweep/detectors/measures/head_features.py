"""Measures that set a row's features beside the class that the head predicts for it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._kernels.gaps import point_gaps
from oodsweep.detectors.facts import fact
from oodsweep.detectors.heads import Head, map_logits, sum_by_class, summary
from oodsweep.detectors.measure import Size, Work
from oodsweep.detectors.measures.head_measure import HeadMeasure
from oodsweep.detectors.rows import Queries, Training, lengths
from oodsweep.errors import UndefinedError

_LEAST_LENGTH = 1e-150  # stands in for 0 as a divisor, for a row that is the training mean


@fact
def _patterns(train: Training, head: Head) -> Floats:
    """Return the mean of each class's rightly predicted training rows."""
    if train.labels is None or train.labels.max() + 1 != head.class_count:
        raise UndefinedError(f"she needs training rows that are labelled with the head's {head.class_count} classes")
    is_right = summary(head, train.queries()).label == train.labels
    counts = np.bincount(train.labels[is_right], minlength=head.class_count)
    if not counts.all():
        raise UndefinedError(f"the head predicts no training row of its class number {counts.argmin()} rightly")
    labels = np.where(is_right, train.labels, head.class_count)  # the others go to a further class, which is dropped
    sums = sum(sum_by_class(rows, labels[block], head.class_count + 1)[:-1] for block, rows in train.blocks())
    return sums / counts[:, None]


class StoredPattern(HeadMeasure):
    """Minus the product of a row with the mean of the rightly predicted training rows of its predicted class (SHE).

    References
    ----------
    J. Zhang et al., "Out-of-Distribution Detection based on In-Distribution Data Patterns Memorization with Modern
    Hopfield Energy", ICLR 2023.
    """

    name = "she"

    def scores(self, train: Training, queries: Queries) -> Floats:
        patterns = _patterns(train, self.linear())
        predicted = summary(self.linear(), queries).label
        parts = [np.einsum("ij,ij->i", rows, patterns[predicted[block]]) for block, rows in queries.blocks()]
        return -np.concatenate(parts)[None]

    def work(self, size: Size) -> Work:
        return self._passes(size, size.n + size.scores)


@fact
def _boundary_slopes(train: Training, head: Head) -> Floats:
    """Return 1 / |W_c - W_j| for each pair of classes, and 0 for a class with itself."""
    from scipy.spatial.distance import pdist, squareform

    gaps = pdist(head.weight)
    if not gaps.all():
        raise UndefinedError("two rows of the head's weight are the same, so there is no boundary between them")
    return squareform(1 / gaps)


class BoundaryDistance(HeadMeasure):
    """Minus the mean distance to the predicted class's decision boundaries, over that to the training mean (fDBD).

    References
    ----------
    L. Liu and Y. Qin, "Fast Decision Boundary based Out-of-Distribution Detector", ICML 2024.
    """

    name = "fdbd"

    def scores(self, train: Training, queries: Queries) -> Floats:
        head = self.linear()
        slopes = _boundary_slopes(train, head)

        def mean_distance(logits: Floats) -> Floats:
            margins = logits.max(axis=1, keepdims=True) - logits
            return np.einsum("ij,ij->i", margins, slopes[logits.argmax(axis=1)]) / (head.class_count - 1)

        to_mean = np.sqrt(point_gaps(queries, moments(train).mean, 2))
        return -map_logits(mean_distance, head, queries) / np.maximum(to_mean, _LEAST_LENGTH)


@dataclass(kw_only=True, repr=False, eq=False)
class CollapseProximity(HeadMeasure):
    """Minus the predicted class's weight along a row's direction from the training mean, less alpha |row|_1 (NCI).

    Parameters
    ----------
    alpha : float
        The weight of the row's L1 norm.

    References
    ----------
    L. Liu and Y. Qin, "Detecting Out-of-Distribution through the Lens of Neural Collapse", CVPR 2025.
    """

    name = "nci"
    alpha: Annotated[float, Ge(0)] = 0.001

    def scores(self, train: Training, queries: Queries) -> Floats:
        head = self.linear()
        predicted = summary(head, queries).label
        scores = np.empty((1, queries.n))
        for block, rows in queries.blocks():
            centred = rows - moments(train).mean
            along = np.einsum("ij,ij->i", centred, head.weight[predicted[block]])
            scores[0, block] = -along / np.maximum(lengths(centred), _LEAST_LENGTH) - self.alpha * abs(rows).sum(axis=1)
        return scores

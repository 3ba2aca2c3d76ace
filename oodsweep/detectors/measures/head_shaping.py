"""The energy of a row after its features, or the head's weights, have been reshaped."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import Floats
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.coordinate_quantile import coordinate_quantile
from oodsweep.detectors.facts import fact
from oodsweep.detectors.heads import Head, map_features, summarise, summary
from oodsweep.detectors.measure import Size, Work
from oodsweep.detectors.measures.head_measure import HeadMeasure
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError

Share = Annotated[float, Interval(ge=0, le=1)]


class _ShapedEnergy(HeadMeasure):
    def shaped(self, train: Training, rows: Floats) -> Floats:
        raise NotImplementedError

    def scores(self, train: Training, queries: Queries) -> Floats:
        head = self.linear()
        self.shaped(train, queries.take(slice(0, 1)))  # so that facts are made once, and not by each thread
        return -map_features(lambda rows: summarise(head.logits(self.shaped(train, rows))).energy, head, queries)


@dataclass(kw_only=True, repr=False, eq=False)
class RectifiedEnergy(_ShapedEnergy):
    """Minus the energy of a row whose features are capped (ReAct).

    Parameters
    ----------
    q : float
        The cap is this quantile of all coordinates of the training rows.

    References
    ----------
    Y. Sun et al., "ReAct: Out-of-distribution Detection With Rectified Activations", NeurIPS 2021.
    """

    name = "react"
    q: Share = 0.9

    def shaped(self, train: Training, rows: Floats) -> Floats:
        return np.minimum(rows, coordinate_quantile(train, self.q))

    def work(self, size: Size) -> Work:
        return super().work(size) | {(self.name, self.q): (5e-9 * size.n * size.d, 3e7 + 0.4 * size.n * size.d)}


def _largest(rows: Floats, q: float) -> Floats:
    """Return the d - round(d q) largest coordinates of each row, the least of them first."""
    first = round(rows.shape[1] * q)
    if first == rows.shape[1]:
        raise UndefinedError(f"q = {q} leaves none of the {first} features; lower q")
    return np.partition(rows, first, axis=1)[:, first:]


@dataclass(kw_only=True, repr=False, eq=False)
class BinarizedEnergy(_ShapedEnergy):
    """Minus the energy of a row whose sum is spread evenly over its largest features (ASH-B).

    Parameters
    ----------
    q : float
        The share of the features that are set to 0. Among equal ones, the lower index is kept.

    References
    ----------
    A. Djurisic et al., "Extremely Simple Activation Shaping for Out-of-Distribution Detection", ICLR 2023.
    """

    name = "ash"
    q: Share = 0.9

    def shaped(self, train: Training, rows: Floats) -> Floats:
        largest = _largest(rows, self.q)
        count = largest.shape[1]
        is_above = rows > largest[:, :1]
        is_tied = rows == largest[:, :1]
        places_left = count - is_above.sum(axis=1, keepdims=True)
        is_kept = is_above | (is_tied & (is_tied.cumsum(axis=1) <= places_left))
        return is_kept * (rows.sum(axis=1, keepdims=True) / count)


@dataclass(kw_only=True, repr=False, eq=False)
class ScaledEnergy(_ShapedEnergy):
    """Minus the energy of a row that is multiplied by exp(its sum / the sum of its largest features) (SCALE).

    Parameters
    ----------
    q : float
        The share of the features that are not among the largest. If those sum to 0, the row stays as it is.

    References
    ----------
    K. Xu et al., "Scaling for Training Time and Post-hoc Out-of-distribution Detection Enhancement", ICLR 2024.
    """

    name = "scale"
    q: Share = 0.85

    def shaped(self, train: Training, rows: Floats) -> Floats:
        top_sum = _largest(rows, self.q).sum(axis=1)
        ratio = np.divide(rows.sum(axis=1), top_sum, out=np.zeros(len(rows)), where=top_sum != 0)
        return rows * np.exp(ratio)[:, None]


@fact
def _sparse_head(train: Training, head: Head, q: float) -> Head:
    contributions = head.weight * moments(train).mean
    return Head(head.weight * (contributions > np.quantile(contributions, q)), head.bias)


@dataclass(kw_only=True, repr=False, eq=False)
class SparseEnergy(HeadMeasure):
    """Minus the energy under a head that keeps only the weights that add most on average (DICE).

    Parameters
    ----------
    q : float
        A weight is kept if its product with the feature's training mean is above this quantile of those products.

    References
    ----------
    Y. Sun and Y. Li, "DICE: Leveraging Sparsification for Out-of-Distribution Detection", ECCV 2022.
    """

    name = "dice"
    q: Share = 0.9

    def scores(self, train: Training, queries: Queries) -> Floats:
        return -summary(_sparse_head(train, self.linear(), self.q), queries).energy[None]

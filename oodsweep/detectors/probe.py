"""A linear probe: the head that logistic regression fits to the training rows, a block of them at a time."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from oodsweep._core.arrays import Floats
from oodsweep._core.threads import by_rows
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.facts import fact
from oodsweep.detectors.heads import Head, log_softmax
from oodsweep.detectors.measure import FLOP, FOLDS, Size, Work, deal_folds
from oodsweep.detectors.rows import Training
from oodsweep.errors import UndefinedError

_MOST_STEPS = 1000
_USUAL_STEPS = 60
_BLOCK_ROWS = 1024


class _ProbeHead(Head):
    rank_tolerance = 1e-9  # its rows sum to 0, but for rounding, which a pseudo-inverse would magnify


class Probe:
    """Heads for some training rows, each fitted when it is first asked for.

    Parameters
    ----------
    train : Training
        The rows, with their labels.
    """

    def __init__(self, train: Training) -> None:
        self.train = train
        self.facts: dict[Hashable, Any] = {}

    @fact
    def head(self, normalize: bool, fold: int | None) -> Head:
        """Return the head of the rows, at unit length if `normalize`, and without those of a `fold`."""
        labels = self.train.labels
        if labels is None:
            raise UndefinedError('head = "probe" needs training rows of two or more classes')
        train = self.train.normalized() if normalize else self.train
        if fold is not None:
            train = train.subset(np.flatnonzero(deal_folds(train.n, labels) != fold))
        return _fit(train, int(labels.max()) + 1)

    def release(self) -> None:
        """Drop the rows, once the head that scoring needs has been fitted."""
        self.train = Training(np.empty((0, self.train.d)))


def probe_work(size: Size, *, loo: bool) -> Work:
    """Estimate the cost of a probe of `size.n` rows and `size.classes` classes; with `loo`, of its folds too."""
    step = size.n * (size.classes * (4 * FLOP * size.d + 2e-8) + 1e-9 * size.d) + 2e-4
    return {"probe": (_USUAL_STEPS * step * (FOLDS if loo else 1), 250 * size.classes * size.d)}


def _fit(train: Training, class_count: int) -> Head:
    """Minimise the summed cross-entropy plus half the squared weights, on rows that are centred and of mean variance 1.

    One scale for all columns keeps the rows' geometry, and makes the logits independent of their unit.
    """
    from scipy.optimize import minimize

    mean, variance = moments(train)
    if not variance.any():
        raise UndefinedError("the training rows do not vary, so no probe can be fitted")
    unit = np.sqrt(variance.mean())

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weight, bias = _unpack(flat, class_count)
        head = Head(weight / unit, bias)
        shares = by_rows(lambda share: _cross_entropy(head, train, mean, share), train.n, width=flat.size / 10)
        loss = sum(loss for loss, _ in shares) + np.square(weight).sum() / 2
        gradient = np.sum([gradient for _, gradient in shares], axis=0)
        gradient[:, :-1] = gradient[:, :-1] / unit + weight
        return loss / train.n, gradient.ravel() / train.n

    start = np.zeros(class_count * (train.d + 1))
    options = {"maxiter": _MOST_STEPS, "gtol": 1e-5, "ftol": 0}
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    weight, bias = _unpack(found.x, class_count)
    return _ProbeHead(weight / unit, bias - weight @ mean / unit)


def _unpack(flat: Floats, class_count: int) -> tuple[Floats, Floats]:
    """Cut the optimiser's vector into the weight and the bias, which is a last column."""
    matrix = flat.reshape(class_count, -1)
    return matrix[:, :-1], matrix[:, -1]


def _cross_entropy(head: Head, train: Training, mean: Floats, share: slice) -> tuple[float, Floats]:
    """Return the loss of a head on a share of the centred rows, and its gradient with the bias as a last column."""
    assert train.labels is not None
    loss = 0.0
    gradient = np.zeros((head.class_count, train.d + 1))
    for start in range(share.start, share.stop, _BLOCK_ROWS):
        block = slice(start, min(start + _BLOCK_ROWS, share.stop))
        centred = train.take(block) - mean
        right = (np.arange(len(centred)), train.labels[block])
        log_p = log_softmax(head.logits(centred))
        loss -= log_p[right].sum()
        errors = np.exp(log_p, out=log_p)
        errors[right] -= 1
        gradient[:, :-1] += errors.T @ centred
        gradient[:, -1] += errors.sum(axis=0)
    return loss, gradient

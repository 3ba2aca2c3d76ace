"""Measures of the logits alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt

from oodsweep._core.arrays import Floats
from oodsweep.detectors.facts import fact
from oodsweep.detectors.heads import Layer, block_rows, log_softmax, map_logits, sum_by_class, summarise, summary
from oodsweep.detectors.measure import Count, Size, Work
from oodsweep.detectors.measures.head_measure import HeadMeasure
from oodsweep.detectors.rows import Queries, Training


class MaxSoftmax(HeadMeasure):
    """Minus the largest softmax probability.

    References
    ----------
    D. Hendrycks and K. Gimpel, "A Baseline for Detecting Misclassified and Out-of-Distribution Examples in Neural
    Networks", ICLR 2017.
    """

    name = "msp"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return -1 / (1 + summary(self.layer(), queries).rest[None])


class LargestLogit(HeadMeasure):
    """Minus the largest logit.

    References
    ----------
    D. Hendrycks et al., "Scaling Out-of-Distribution Detection for Real-World Settings", ICML 2022.
    """

    name = "max_logit"

    def scores(self, train: Training, queries: Queries) -> Floats:
        return -summary(self.layer(), queries).top[None]


class SoftmaxEntropy(HeadMeasure):
    """Entropy of the softmax probabilities.

    References
    ----------
    D. Hendrycks and K. Gimpel, "A Baseline for Detecting Misclassified and Out-of-Distribution Examples in Neural
    Networks", ICLR 2017.
    """

    name = "entropy"

    def scores(self, train: Training, queries: Queries) -> Floats:
        def entropy(logits: Floats) -> Floats:
            log_p = log_softmax(logits)
            return -np.einsum("ij,ij->i", np.exp(log_p), log_p)

        return map_logits(entropy, self.layer(), queries)


@dataclass(kw_only=True, repr=False, eq=False)
class FreeEnergy(HeadMeasure):
    """Free energy of the logits l: -T logsumexp(l / T).

    Parameters
    ----------
    temperature : float
        T, above 0.

    References
    ----------
    W. Liu et al., "Energy-based Out-of-distribution Detection", NeurIPS 2020.
    """

    name = "energy"
    temperature: Annotated[float, Gt(0)] = 1.0

    def scores(self, train: Training, queries: Queries) -> Floats:
        if self.temperature == 1:
            return -summary(self.layer(), queries).energy[None]
        energy = map_logits(lambda logits: summarise(logits / self.temperature).energy, self.layer(), queries)
        return -self.temperature * energy


@dataclass(kw_only=True, repr=False, eq=False)
class GeneralizedEntropy(HeadMeasure):
    """Sum of (p (1 - p)) ** gamma over the largest softmax probabilities p.

    Parameters
    ----------
    gamma : float
        The power, above 0. A small one stresses small probabilities.
    top : int
        How many probabilities count; all, if there are fewer classes.

    References
    ----------
    X. Liu et al., "GEN: Pushing the Limits of Softmax-Based Out-of-Distribution Detection", CVPR 2023.
    """

    name = "gen"
    gamma: Annotated[float, Gt(0)] = 0.1
    top: Count = 100

    def scores(self, train: Training, queries: Queries) -> Floats:
        def entropy(logits: Floats) -> Floats:
            log_p = log_softmax(logits)
            if self.top < log_p.shape[1]:
                log_p = np.partition(log_p, -self.top, axis=1)[:, -self.top :]
            # A small power magnifies the rounding of 1 - p, so that comes from the logarithm too.
            return np.einsum("ij,ij->i", np.exp(self.gamma * log_p), (-np.expm1(log_p)) ** self.gamma)

        return map_logits(entropy, self.layer(), queries)


@fact
def _log_templates(train: Training, head: Layer) -> Floats:
    """Return the log of the mean probabilities of the training rows, for each class that some are predicted as."""
    sums = np.zeros((head.class_count, head.class_count))
    counts = np.zeros(head.class_count)
    for _, rows in train.blocks(8 * block_rows(head, train.d)):
        log_p = log_softmax(head.logits(rows))
        predicted = log_p.argmax(axis=1)
        sums += sum_by_class(np.exp(log_p), predicted, head.class_count)
        counts += np.bincount(predicted, minlength=head.class_count)
    templates = sums[counts > 0] / counts[counts > 0, None]
    return np.log(np.maximum(templates, np.finfo(np.float64).tiny))  # a softmax is 0 only by underflow


class TemplateDivergence(HeadMeasure):
    """Least KL divergence of the softmax from the mean softmax of the training rows predicted as one class.

    References
    ----------
    D. Hendrycks et al., "Scaling Out-of-Distribution Detection for Real-World Settings", ICML 2022.
    """

    name = "kl_matching"

    def scores(self, train: Training, queries: Queries) -> Floats:
        log_templates = _log_templates(train, self.layer())

        def divergence(logits: Floats) -> Floats:
            log_p = log_softmax(logits)
            p = np.exp(log_p)
            best = (p @ log_templates.T).argmax(axis=1)
            return np.einsum("ij,ij->i", p, log_p - log_templates[best])

        return map_logits(divergence, self.layer(), queries)

    def work(self, size: Size) -> Work:
        return self._passes(size, size.n + 2 * size.scores)

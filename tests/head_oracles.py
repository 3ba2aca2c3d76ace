"""The detectors that use a classifier's head, as their definitions read: row by row, sharing no code with oodsweep."""

import numpy as np
from oracles import Undefined, unit
from scipy.special import entr, logsumexp, rel_entr, softmax

from oodsweep._core.parsing import parse_label


class Definitions:
    """Each method scores one row v."""

    def __init__(self, train, classes, weight, bias):
        self.train = np.asarray(train, float)
        self.classes = classes
        self.weight = weight
        self.bias = bias
        self.mean = self.train.mean(axis=0)
        self.predicted = self.logits(self.train).argmax(axis=1)

    def logits(self, v):
        return v @ self.weight.T + self.bias

    def p(self, v):
        return softmax(self.logits(v), axis=-1)

    def E(self, v):
        return logsumexp(self.logits(v), axis=-1)

    def top(self, v, q):
        count = len(v) - round(len(v) * q)
        if not count:
            raise Undefined
        return np.argsort(-v, kind="stable")[:count]

    def msp(self, v):
        return -self.p(v).max()

    def max_logit(self, v):
        return -self.logits(v).max()

    def entropy(self, v):
        return entr(self.p(v)).sum()

    def energy(self, v, temperature=1):
        return -temperature * logsumexp(self.logits(v) / temperature)

    def gen(self, v, gamma=0.1, top=100):
        p = np.sort(self.p(v))[::-1]
        others = np.array([np.delete(p, j).sum() for j in range(len(p))])  # 1 - p, without its rounding
        return ((p * others) ** gamma)[:top].sum()

    def kl_matching(self, v):
        templates = [self.p(self.train[self.predicted == c]).mean(axis=0) for c in np.unique(self.predicted)]
        return min(rel_entr(self.p(v), template).sum() for template in templates)

    def react(self, v, q=0.9):
        return -self.E(np.minimum(v, np.quantile(self.train, q)))

    def ash(self, v, q=0.9):
        shaped = np.zeros(len(v))
        shaped[self.top(v, q)] = v.sum() / len(self.top(v, q))
        return -self.E(shaped)

    def scale(self, v, q=0.85):
        top_sum = v[self.top(v, q)].sum()
        return -self.E(v * np.exp(v.sum() / top_sum) if top_sum else v)

    def dice(self, v, q=0.9):
        products = self.weight * self.mean
        return -logsumexp(np.where(products > np.quantile(products, q), self.weight, 0) @ v + self.bias)

    def vim(self, v, dim=None):
        dim = len(v) // 2 if dim is None else dim
        origin = -np.linalg.pinv(self.weight, 1e-9) @ self.bias
        if dim >= np.linalg.matrix_rank(self.train - origin):
            raise Undefined
        outside = np.linalg.svd(self.train - origin, full_matrices=len(self.train) < len(v))[2][dim:]
        residuals = np.linalg.norm((self.train - origin) @ outside.T, axis=1)
        alpha = self.logits(self.train).max(axis=1).mean() / residuals.mean()
        return alpha * np.linalg.norm(outside @ (v - origin)) - self.E(v)

    def she(self, v):
        is_right = self.predicted == self.classes
        if len(np.unique(self.classes[is_right])) < len(self.weight):
            raise Undefined
        return -v @ self.train[is_right & (self.classes == self.logits(v).argmax())].mean(axis=0)

    def nnguide(self, v, k=10):
        guides = self.E(self.train) * (unit(self.train) @ unit(v))
        return -self.E(v) * np.sort(guides)[-k:].mean()

    def fdbd(self, v):
        logits = self.logits(v)
        c = logits.argmax()
        others = [j for j in range(len(logits)) if j != c]
        distances = [(logits[c] - logits[j]) / np.linalg.norm(self.weight[c] - self.weight[j]) for j in others]
        return -np.mean(distances) / np.linalg.norm(v - self.mean)

    def nci(self, v, alpha=0.001):
        return -self.weight[self.logits(v).argmax()] @ unit(v - self.mean) - alpha * abs(v).sum()


def score(label, train, classes, head, rows):
    """Score rows; `classes` are the numbers of the head's rows."""
    name, params, _ = parse_label(label)
    definition = getattr(Definitions(train, classes, *head), name)
    return np.array([definition(v, **params) for v in np.asarray(rows, float)])

"""A classifier's last layer, and the facts about rows that come from its logits."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oodsweep._core.arrays import Floats, Ints
from oodsweep._core.threads import by_rows
from oodsweep.detectors.facts import query_fact
from oodsweep.detectors.rows import Queries, map_rows
from oodsweep.errors import InputError

_BLOCK_LOGITS = 2**17


class Head:
    """The linear layer that turns a row v into the logits `weight @ v + bias`.

    Parameters
    ----------
    weight : array-like of shape (classes, d)
        A row for each class, in their sorted order. It is copied.
    bias : array-like of shape (classes,), optional
        By default 0.
    """

    rank_tolerance: ClassVar[float] = 1e-15
    """Singular values of the weight below this share of the largest count as 0. This is NumPy's rule."""

    def __init__(self, weight: ArrayLike, bias: ArrayLike | None = None) -> None:
        self.weight = _numbers(weight, "weight")
        if self.weight.ndim != 2 or len(self.weight) < 2:
            raise InputError(
                f"a head's weight has a row for each of two or more classes, not the shape {self.weight.shape}"
                "; a binary classifier with one row needs a row of zeros before it"
            )
        self.class_count, self.d = self.weight.shape
        self.bias = np.zeros(self.class_count) if bias is None else _numbers(bias, "bias")
        if self.bias.shape != (self.class_count,):
            raise InputError(
                f"the head's weight has {self.class_count} rows, but its bias has the shape {self.bias.shape}"
            )

    def origin(self) -> Floats:
        """Return -pinv(W) b: the shortest row whose logits are as near to 0 as any."""
        return -np.linalg.pinv(self.weight, self.rank_tolerance) @ self.bias

    def logits(self, rows: Floats) -> Floats:
        """Return the logits of some rows, as a new array."""
        logits = rows @ self.weight.T
        logits += self.bias
        return logits


@dataclass(frozen=True, eq=False)
class Identity:
    """The head of rows that are logits already, one for each of `class_count` classes."""

    class_count: int

    def logits(self, rows: Floats) -> Floats:
        """Return the rows, as a new array."""
        return rows.copy()


Layer = Head | Identity


def _numbers(given: Any, name: str) -> Floats:
    if hasattr(given, "detach"):  # a torch parameter
        given = given.detach().cpu().double().numpy()
    try:
        numbers = np.array(given, np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"the head's {name} is not an array of numbers") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"the head's {name} contains NaN or infinity")
    return numbers


def read_head(given: Any) -> Head | Literal["probe", "identity"]:
    """Check what a user gave as an estimator's `head`: (weight, bias), an .npz file of them, "probe" or "identity"."""
    if isinstance(given, Head):
        return given
    if isinstance(given, tuple | list) and len(given) == 2:
        return Head(*given)
    if isinstance(given, str | PathLike):
        if given in ("probe", "identity"):
            return "probe" if given == "probe" else "identity"
        if str(given).endswith(".npz"):
            with np.load(given) as arrays:
                if "weight" not in arrays:
                    raise InputError(f"{given} has no array called weight")
                return Head(arrays["weight"], arrays.get("bias"))
    raise InputError(f'head should be (weight, bias), an .npz file of them, "probe" or "identity", not {given!r:.60}')


def block_rows(head: Layer, d: int) -> int:
    """Return how many rows to take at a time: enough for BLAS, and few enough for the cache."""
    return max(128, _BLOCK_LOGITS // max(head.class_count, d))


def map_logits(score: Callable[[Floats], Floats], head: Layer, queries: Queries) -> Floats:
    """Apply a row-wise formula, which may overwrite them, to the queries' logits; return (shifts, rows)."""
    return map_features(lambda rows: score(head.logits(rows)), head, queries)


def map_features(score: Callable[[Floats], Floats], head: Layer, queries: Queries) -> Floats:
    """Apply a row-wise formula that calls the head to the queries; return (shifts, rows)."""
    return map_rows(score, queries, size=block_rows(head, queries.d), work=_row_work(head, queries.d))


def _row_work(head: Layer, d: int) -> int:
    return head.class_count * (10 + d // 20) + d


class Summary(NamedTuple):
    """What most detectors need of each row's logits."""

    label: Ints
    """The predicted class: the first with the largest logit."""
    top: Floats
    """Its logit."""
    rest: Floats
    """The sum of exp(logit - top) over the other classes, apart from the 1 beside which it would be rounded away."""

    @property
    def energy(self) -> Floats:
        """The logsumexp of the logits."""
        return self.top + np.log1p(self.rest)


def summarise(logits: Floats) -> Summary:
    """Summarise rows of logits, and leave them less their largest."""
    each_row = np.arange(len(logits))
    label = logits.argmax(axis=1)
    top = logits[each_row, label]
    logits -= top[:, None]
    odds = np.exp(logits)
    odds[each_row, label] = 0
    return Summary(label, top, odds.sum(axis=1))


def log_softmax(logits: Floats) -> Floats:
    """Turn rows of logits into log-probabilities, in place; those near 0 keep all their digits."""
    rest = summarise(logits).rest
    logits -= np.log1p(rest)[:, None]
    return logits


@query_fact
def summary(head: Layer, queries: Queries) -> Summary:
    """Summarise the logits of unshifted queries. The logits are not kept: with many classes they outgrow the rows."""
    parts = by_rows(
        lambda block: summarise(head.logits(queries.take(block))),
        queries.n,
        width=_row_work(head, queries.d),
        size=block_rows(head, queries.d),
    )
    return Summary(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def sum_by_class(rows: Floats, labels: Ints, class_count: int) -> Floats:
    """Add up the rows of each class, as (class_count, columns)."""
    from scipy.sparse import csc_array

    membership = csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (class_count, len(labels)))
    return membership @ rows

"""What every detector is: a measure of outlierness, and that measure fitted to training rows."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import Floats
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError

FOLDS = 5
Count = Annotated[int, Interval(ge=1, le=1_000_000)]
FLOP = 1 / 55e9
"""Seconds for a float64 operation in a matrix product, on one core of a server."""
Work = dict[Any, tuple[float, float]]
"""The seconds and bytes of each piece of work, under a name that is equal where measures share it."""


class Size(NamedTuple):
    """How large a job is."""

    n: int
    d: int
    queries: int
    """Distinct query rows."""
    scores: int
    """Query rows, counted once for each shift."""
    classes: int = 1
    """How many classes of this size are fitted in turn."""


@dataclass(kw_only=True, repr=False, eq=False)
class Measure:
    """A detector's parameters and its formulas. Higher scores are more outlying."""

    normalize: bool = False

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Resolved of the cell key: raise it with any change that moves the scores."""
    keeps_rows: ClassVar[bool] = False
    """Whether scoring needs the training rows themselves, and not just facts about them."""
    family: ClassVar[str] = ""
    """Measures of one family share large facts, which a sweep frees before it turns to the next."""

    def is_affine_invariant(self) -> bool:
        """Say whether scores stay the same when all rows go through one invertible linear map."""
        return False

    def check(self) -> None:
        """Raise `InputError` if the parameters do not go together."""

    def reserve(self, train: Training) -> None:
        """Announce the size of any table that `scores` will ask for."""

    def scores(self, train: Training, queries: Queries) -> Floats:
        """Score queries, as (shifts, rows)."""
        raise NotImplementedError

    def own(self, train: Training) -> Floats:
        """Score the training rows as ordinary queries."""
        return self.scores(train, Queries(train.rows))[0]

    def loo(self, train: Training) -> Floats:
        """Score each training row without itself. Cross-fitting is the last resort, for want of a closed form."""
        scores, fold = np.empty(train.n), np.arange(train.n) % FOLDS
        for held in range(min(FOLDS, train.n)):
            scores[fold == held] = self.scores(Training(train.rows[fold != held]), Queries(train.rows[fold == held]))[0]
        return scores

    def work(self, size: Size) -> Work:
        """Estimate the cost; the default is that of a few passes over the rows."""
        return {self.name: ((0.4e-9 * size.d + 8e-9) * (2 * size.n + size.scores), 0)}


class Fitted:
    """A measure and its training rows. Nothing is computed until scores are asked for."""

    def __init__(self, measure: Measure, train: Training) -> None:
        self.measure, self.train = measure, train.normalized() if measure.normalize else train
        measure.reserve(self.train)

    def score(self, queries: Queries) -> Floats:
        """Score queries, as (shifts, rows)."""
        scores = self.measure.scores(self.train, queries.normalized() if self.measure.normalize else queries)
        return require_finite(scores.reshape(len(queries.shifts), -1), self.measure.name)

    def own(self) -> Floats:
        return require_finite(self.measure.own(self.train), self.measure.name)

    def loo(self) -> Floats:
        """Return the leave-one-out scores; all NaN if the measure is undefined with a row fewer."""
        try:
            if self.train.n > 1:
                return require_finite(self.measure.loo(self.train), self.measure.name)
        except UndefinedError:
            pass
        return np.full(self.train.n, np.nan)

    def release(self) -> None:
        """Drop the training rows that scoring does not need, once something has been scored."""
        if not self.measure.keeps_rows:
            self.train.rows = np.empty((0, self.train.d))
        if self.train.classes:
            self.train.classes.rows = np.empty((0, self.train.d))


def require_finite(scores: Floats, name: str) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} gave a score that is NaN or infinite")
    return scores

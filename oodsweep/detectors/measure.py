"""What every detector is: a measure of outlierness, and that measure fitted to training rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from annotated_types import Interval

from oodsweep._core.arrays import ALL, Chosen, Floats, Ints, is_all
from oodsweep.detectors.facts import Timesheet
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import UndefinedError

T = TypeVar("T")

FOLDS = 5
Count = Annotated[int, Interval(ge=1, le=1_000_000)]
FLOP = 1 / 55e9
"""Seconds for a float64 operation in a matrix product, on one core of a server."""
Work = dict[Any, tuple[float, float]]
"""The seconds and bytes of each piece of work, under a name that is equal where measures share it."""

_LONGEST_WAIT = 1.0  # seconds for which a finished result is held back, so that its share of the time is known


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
    """A detector's parameters and its formulas. Higher scores are more outlying.

    Parameters
    ----------
    normalize : bool
        Scale all rows to unit length first.
    per_class : bool
        Fit each class by itself, and score a row against the nearest. Otherwise there is one fit to all rows.
    """

    normalize: bool = False
    per_class: bool = True

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Part of the cell key: raise it with any change that moves the scores."""
    keeps_rows: ClassVar[bool] = False
    """Whether scoring needs the training rows themselves, and not just facts about them."""
    family: ClassVar[str] = ""
    """Measures of one family share large facts, which a sweep frees before it turns to the next."""
    uses_labels: ClassVar[bool] = False
    """Whether one fit to all rows learns from their classes, so that each fold should hold its share of each."""
    uses_head: ClassVar[bool] = False
    """Whether it scores through a classifier's last layer."""

    def params(self) -> dict[str, Any]:
        """Return the parameters as a cell's key holds them; a fit for each class goes without saying."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.per_class:
            del values["per_class"]
        return values

    def for_cell(self, seed: int) -> Self:
        """Return the measure for a sweep's cell, with any randomness that the user left open drawn from `seed`."""
        return self

    def with_head(self, head: Any) -> Self:
        """Return the measure that scores through this last layer of a classifier, if it uses one."""
        return self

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

    def class_scores(self, trains: Sequence[Training], queries: Queries) -> Floats:
        """Score unshifted queries against several classes, as (classes, rows)."""
        return np.concatenate([self.scores(train, queries) for train in trains])

    def own(self, train: Training) -> Floats:
        """Score the training rows as ordinary queries."""
        return self.scores(train, train.queries())[0]

    def loo(self, train: Training, chosen: Chosen = ALL) -> Floats:
        """Score the chosen training rows, each without itself. Cross-fitting is for want of a closed form."""
        return cross_fit(train, chosen, lambda _, others, held: self.scores(others, held), stratified=self.uses_labels)

    def work(self, size: Size) -> Work:
        """Estimate the cost; the default is that of a few passes over the rows."""
        return {self.name: ((0.4e-9 * size.d + 8e-9) * (2 * size.n + size.scores), 0)}


def deal_folds(n: int, labels: Ints | None = None) -> Ints:
    """Deal n rows to the folds in turn; with `labels`, one class after the other.

    >>> deal_folds(6), deal_folds(6, np.array([0, 1, 0, 1, 0, 1]))
    (array([0, 1, 2, 3, 4, 0]), array([0, 3, 1, 4, 2, 0]))
    """
    folds = np.empty(n, np.int64)
    folds[ALL if labels is None else np.argsort(labels, kind="stable")] = np.arange(n) % FOLDS
    return folds


def cross_fit(
    train: Training, chosen: Chosen, score: Callable[[int, Training, Queries], Floats], *, stratified: bool = False
) -> Floats:
    """Score training rows by a fit to the other folds.

    Parameters
    ----------
    train : Training
        All the rows.
    chosen : ndarray or slice
        Those to score.
    score : callable
        Takes a fold's number, the rows outside it, and the chosen rows in it; returns their scores as (1, rows).
    stratified : bool
        Give each fold its share of each class.
    """
    folds = deal_folds(train.n, train.labels if stratified else None)
    numbers = np.arange(train.n)[chosen]
    scores = np.empty(len(numbers))
    for fold in np.unique(folds[chosen]).tolist():
        held = folds[chosen] == fold
        others = train.subset(np.flatnonzero(folds != fold))
        scores[held] = score(fold, others, Queries(train.source.subset(numbers[held])))[0]
    return scores


class Fitted:
    """A measure and its training rows. Little is computed until scores are asked for.

    Parameters
    ----------
    measure : Measure
        What to compute.
    train : Training
        The rows as they are given; `self.train` is at unit length if the measure asks for that.
    """

    def __init__(self, measure: Measure, train: Training) -> None:
        self.measure = measure
        self.train = train.normalized() if measure.normalize else train
        measure.reserve(self.train)

    def score(self, queries: Queries) -> Floats:
        """Score queries, as (shifts, rows)."""
        scores = self.measure.scores(self.train, queries.normalized() if self.measure.normalize else queries)
        return require_finite(scores.reshape(len(queries.shifts), -1), self.measure.name)

    def own(self, chosen: Chosen = ALL) -> Floats:
        """Score training rows as ordinary queries."""
        if is_all(chosen):
            scores = self.measure.own(self.train)
        else:
            scores = self.measure.scores(self.train, self.train.queries(chosen))[0]
        return require_finite(scores, self.measure.name)

    def loo(self, chosen: Chosen = ALL) -> Floats:
        """Score training rows, each without itself; all NaN if the measure is undefined with a row fewer."""
        try:
            if self.train.n > 1:
                return require_finite(self.measure.loo(self.train, chosen), self.measure.name)
        except UndefinedError:
            pass
        return np.full(self.train.n, np.nan)[chosen]

    def calibration(self, kind: str, chosen: Chosen = ALL) -> Floats:
        """Return the scores of the calibration "train" or "loo"."""
        return self.own(chosen) if kind == "train" else self.loo(chosen)

    def release(self) -> None:
        """Drop the training rows that scoring does not need, once something has been scored."""
        self.train.release(self.measure.keeps_rows)
        if self.train.classes:
            self.train.classes.release()


def require_finite(scores: Floats, name: str) -> Floats:
    """Return the scores of the detector `name`, if none is NaN or infinite."""
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} gave a score that is NaN or infinite")
    return scores


def timed(family: Sequence[Measure], size: Size, compute: Callable[[Measure], T]) -> Iterator[tuple[Measure, T, float]]:
    """Compute something for each measure, and yield the measure, the result and its seconds.

    A fact's time is divided among the measures that use it, so a result waits for those that follow. It does not wait
    behind long work, where a kill would lose it; it then pays for its facts as if no later measure used them.

    Parameters
    ----------
    family : sequence of Measure
        Measures that share facts.
    size : Size
        The job, from which the length of each measure's work is estimated.
    compute : callable
        Takes a measure.
    """
    sheet = Timesheet()
    waiting: list[tuple[Measure, T]] = []
    started: set[Any] = set()
    ahead = 0.0
    for measure in family:
        work = measure.work(size)
        if waiting:
            ahead += sum(seconds for name, (seconds, _) in work.items() if name not in started)
        if ahead > _LONGEST_WAIT:
            yield from ((done, result, sheet.seconds(done)) for done, result in waiting)
            waiting = []
            ahead = 0.0
        started.update(work)
        with sheet.charging(measure):
            waiting.append((measure, compute(measure)))
    yield from ((done, result, sheet.seconds(done)) for done, result in waiting)

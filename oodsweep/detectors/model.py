"""A measure fitted to labelled rows, for each class or to all at once. Estimators and experiments both use this.

A model may hold only some of the classes, so that a large fit can be computed in parts and merged.
"""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import reduce
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import ALL, Chosen, Floats, Ints
from oodsweep.detectors.facts import Timesheet, fact, query_fact
from oodsweep.detectors.heads import Head, map_features, sum_by_class, summary
from oodsweep.detectors.measure import Fitted, Measure, require_finite
from oodsweep.detectors.measures.head_measure import HeadMeasure
from oodsweep.detectors.probe import Probe
from oodsweep.detectors.rows import Queries, Training
from oodsweep.detectors.training_data import TrainingData
from oodsweep.errors import UndefinedError

__all__ = ["ClassModels", "Model", "Nearest", "PooledModel", "TrainingData", "fit_models", "merge_calibrations"]


class Nearest(NamedTuple):
    """Each row's least score over some classes, and the lowest class number that has it; inf and -1 if none has one."""

    score: Floats
    label: Ints

    @classmethod
    def of(cls, class_scores: Floats, classes: Sequence[int]) -> "Nearest":
        """Reduce scores of the shape (classes, rows), which are NaN for undefined classes. `classes` ascend."""
        scores = np.where(np.isnan(class_scores), np.inf, class_scores)
        least = scores.min(axis=0)
        return cls(least, np.where(least < np.inf, np.asarray(classes)[scores.argmin(axis=0)], -1))

    @classmethod
    def merge(cls, parts: Iterable["Nearest"]) -> "Nearest":
        """Merge the results of several sets of classes for the same rows, in any order."""
        return reduce(cls._nearer, parts)

    def _nearer(self, other: "Nearest") -> "Nearest":
        is_nearer = (other.score < self.score) | ((other.score == self.score) & (other.label < self.label))
        return Nearest(np.minimum(self.score, other.score), np.where(is_nearer, other.label, self.label))


def merge_calibrations(parts: Iterable[Floats]) -> Floats:
    """Merge the `calibration` scores of several sets of classes.

    A row whose class is undefined without it is still a known row, as far away as the other classes put it.
    """
    return reduce(np.fmin, parts)


class ClassModels:
    """A measure fitted to each of some classes.

    Parameters
    ----------
    measure : Measure
        What to fit.
    data : TrainingData
        The rows of all classes.
    trains : dict of int to Training
        The rows of the classes to fit, by ascending number.

    Attributes
    ----------
    classes : list of int
        Their numbers.
    undefined : dict of int to UndefinedError
        The classes for which the measure has so far proved undefined.
    """

    pooled = False

    def __init__(self, measure: Measure, data: TrainingData, trains: dict[int, Training]) -> None:
        self.measure = measure
        self.classes = list(trains)
        self.undefined: dict[int, UndefinedError] = {}
        self._data = data
        self._fits = {number: Fitted(measure, train) for number, train in trains.items()}
        self._class_calibrations: dict[str, list[Floats]] = {}
        self._to_others: tuple[Queries, Floats] | None = None

    def class_scores(self, queries: Queries, classes: Sequence[int] | None = None) -> Floats:
        """Score queries against each class, or some `classes`, in a new (classes, rows) array; NaN where undefined."""
        classes = self.classes if classes is None else classes
        trains = [self._fits[number].train for number in classes]
        try:
            scores = self.measure.class_scores(trains, queries.normalized() if self.measure.normalize else queries)
            return require_finite(scores, self.measure.name)
        except UndefinedError as error:
            if len(classes) == 1:
                self._note(classes[0], error)
                return np.full((1, queries.n), np.nan)
        return np.concatenate([self.class_scores(queries, [number]) for number in classes])

    def _note(self, number: int, error: UndefinedError) -> None:
        self.undefined[number] = UndefinedError(str(error))  # without the traceback, which holds the class's rows

    def scores(self, queries: Queries) -> Floats:
        """Score queries against the nearest class."""
        return np.fmin.reduce(self.class_scores(queries), initial=np.inf)

    def nearest(self, queries: Queries) -> Nearest:
        """Score queries against the nearest class, and name it."""
        return Nearest.of(self.class_scores(queries), self.classes)

    def class_calibration(self, kind: str) -> list[Floats]:
        """Score each class's rows against it, under the calibration "train" or "loo"; NaN where that is undefined."""
        if kind not in self._class_calibrations:
            self._class_calibrations[kind] = [self._own_rows(number, kind) for number in self.classes]
        return self._class_calibrations[kind]

    def _own_rows(self, number: int, kind: str) -> Floats:
        try:
            return self._fits[number].calibration(kind)
        except UndefinedError as error:
            self._note(number, error)
            return np.full(self._fits[number].train.n, np.nan)

    def calibration(self, kind: str, chosen: Chosen = ALL) -> Floats:
        """Score the chosen training rows against their nearest class, which under "loo" is their own without them."""
        to_own = np.full(self._data.n, np.nan)
        for number, scores in zip(self.classes, self.class_calibration(kind), strict=True):
            to_own[self._data.members[number]] = scores
        return merge_calibrations([to_own[chosen], self._to_other_classes(chosen)])

    def _to_other_classes(self, chosen: Chosen) -> Floats:
        assert self._data.labels is not None
        queries = self._data.pooled.queries(chosen)
        if self._to_others is None or self._to_others[0] is not queries:
            scores = self.class_scores(queries)
            labels = self._data.labels[chosen]
            ours = np.flatnonzero(np.isin(labels, self.classes))
            scores[np.searchsorted(self.classes, labels[ours]), ours] = np.nan
            self._to_others = (queries, np.fmin.reduce(scores))
        return self._to_others[1]

    def release(self) -> None:
        """Keep only what scoring needs, once something has been scored."""
        del self._data, self._class_calibrations, self._to_others
        for fitted in self._fits.values():
            fitted.release()


class PooledModel:
    """A measure fitted to all rows. It raises `UndefinedError` if it is undefined for them.

    Parameters
    ----------
    measure : Measure
        What to fit.
    data : TrainingData
        The rows.
    """

    pooled = True

    def __init__(self, measure: Measure, data: TrainingData) -> None:
        self.measure = measure.with_head(data.head)
        self.classes = list(range(data.class_count))
        self.undefined: dict[int, UndefinedError] = {}
        self._fitted = Fitted(self.measure, data.pooled)
        self._head_has_our_classes = data.head_has_our_classes

    def scores(self, queries: Queries) -> Floats:
        """Score queries."""
        return self._fitted.score(queries)[0]

    def nearest(self, queries: Queries) -> Nearest:
        """Score queries, and name the class that the measure's head predicts, or else the one with the nearest mean."""
        scores = self.scores(queries)
        queries = queries.normalized() if self.measure.normalize else queries
        if isinstance(self.measure, HeadMeasure) and self._head_has_our_classes:
            return Nearest(scores, summary(self.measure.layer(), queries).label)
        if self._fitted.train.labels is None:
            return Nearest(scores, np.zeros(queries.n, np.int64))
        return Nearest(scores, _nearest_means(self._fitted.train, queries))

    def calibration(self, kind: str, chosen: Chosen = ALL) -> Floats:
        """Score the chosen training rows, under the calibration "train" or "loo"."""
        return self._fitted.calibration(kind, chosen)

    def release(self) -> None:
        """Keep only what scoring needs, once something has been scored."""
        self._fitted.release()
        if isinstance(self.measure, HeadMeasure) and isinstance(self.measure.head, Probe):
            self.measure.head.release()


Model = ClassModels | PooledModel


def fit_models(
    measures: Sequence[Measure],
    data: TrainingData,
    classes: Iterable[int] | None = None,
    sheet: Timesheet | None = None,
) -> list[Model]:
    """Fit measures that share their facts. Little is computed until scores are asked for.

    Parameters
    ----------
    measures : sequence of Measure
        What to fit.
    data : TrainingData
        The rows.
    classes : iterable of int, optional
        Which classes to fit, by default all. A pooled measure always takes all.
    sheet : Timesheet, optional
        Is charged for what a measure has to know before any is scored, as `nnguide` does its head.
    """
    trains = {}
    if not all(data.is_pooled(measure) for measure in measures):
        numbers = range(data.class_count) if classes is None else sorted(classes)
        trains = {number: data.classes[number] for number in numbers}
    models: list[Model] = []
    for measure in measures:
        with nullcontext() if sheet is None else sheet.charging(measure):
            models.append(PooledModel(measure, data) if data.is_pooled(measure) else ClassModels(measure, data, trains))
    return models


@fact
def _mean_classifier(train: Training) -> tuple[Floats, Head]:
    """Return a point among the rows, and the head whose largest logit about it is that of the nearest class mean."""
    assert train.labels is not None
    origin = train.take(slice(0, 1))[0].copy()
    sizes = np.bincount(train.labels)
    sums = sum(sum_by_class(rows - origin, train.labels[block], len(sizes)) for block, rows in train.blocks())
    means = sums / sizes[:, None]
    return origin, Head(means, -np.einsum("ij,ij->i", means, means) / 2)


@query_fact
def _nearest_means(train: Training, queries: Queries) -> Ints:
    origin, head = _mean_classifier(train)
    return map_features(lambda rows: head.logits(rows - origin).argmax(axis=1), head, queries)[0].astype(np.int64)

"""One detector's work in one part of a cell.

A scorer is given fitted models, and then returns these arrays:

- `score` and `nearest`: each scored sample's score, and the number of the class that gave it, or -1;
- `train` and `loo`: the scores of the training rows that the overall threshold comes from;
- for a block of classes also each metric, `class_status`, and the `reason` why the first such class is undefined.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oodsweep._core.arrays import Chosen, Floats
from oodsweep.detectors.model import ClassModels, Nearest, PooledModel, merge_calibrations
from oodsweep.detectors.rows import Queries
from oodsweep.experiments.features.cells import FeaturesSettings
from oodsweep.experiments.features.evaluation import Values, calibrate, evaluate, stack_classes
from oodsweep.experiments.features.inputs import Inputs
from oodsweep.experiments.features.parts import Part
from oodsweep.experiments.features.samples import Sampling
from oodsweep.experiments.features.variables import ClassStatus


class Rows(NamedTuple):
    """What a part scores.

    Parameters
    ----------
    queries : list of Queries
        Rows of the test and validation sets.
    training : ndarray, slice or None
        Training rows, for the overall threshold.
    """

    queries: list[Queries]
    training: Chosen | None

    @classmethod
    def of(cls, inputs: Inputs, settings: FeaturesSettings, part: Part | None = None) -> "Rows":
        """Return all that a cell of these `inputs` and `settings` scores, or the share of one `part`."""
        chosen = inputs.data.calibration_rows(settings.calibration_rows, inputs.setup.seed)
        if part is None or part.count == 1:
            return cls(inputs.queries, chosen)
        training = np.arange(inputs.data.n)[chosen]
        # One stretch of all sets in a row, and not a little of each: every set is a pass over the training rows.
        ends = np.cumsum([0, *(queries.n for queries in inputs.queries), len(training)])
        share = part.share(ends[-1])
        *stretches, last = (
            slice(np.clip(share.start, start, stop) - start, np.clip(share.stop, start, stop) - start)
            for start, stop in pairwise(ends)
        )
        queries = [Queries(whole.source.subset(at)) for whole, at in zip(inputs.queries, stretches, strict=True)]
        return cls([some for some in queries if some.n], training[last] if last.stop > last.start else None)


class RowScorer:
    """Scores a block of rows with a pooled detector.

    Parameters
    ----------
    settings : FeaturesSettings
    rows : Rows
    """

    def __init__(self, settings: FeaturesSettings, rows: Rows) -> None:
        self._settings = settings
        self._rows = rows
        self._arrays: Values = {}

    def add(self, model: PooledModel) -> None:
        """Score the rows with the fitted `model`."""
        found = [model.nearest(queries) for queries in self._rows.queries]
        self._arrays = {
            "score": np.concatenate([np.empty(0), *(one.score for one in found)]),
            "nearest": np.concatenate([np.empty(0, np.int64), *(one.label for one in found)]),
        }
        training = self._rows.training
        for kind in self._settings.training_calibrations:
            self._arrays[kind] = np.empty(0) if training is None else model.calibration(kind, training)

    def arrays(self, sampling: Sampling) -> Values:
        """Return the part's arrays, which are the same for every `sampling`."""
        return self._arrays


class ClassScorer:
    """Scores all rows against a block of classes, a few at a time, and evaluates each class.

    The scores of all classes would be too many to keep, so each class is reduced to its metrics at once.

    Parameters
    ----------
    inputs : Inputs
    settings : FeaturesSettings
    rows : Rows
    samplings : collection of Sampling
        Those that `arrays` will be asked for.
    """

    def __init__(self, inputs: Inputs, settings: FeaturesSettings, rows: Rows, samplings: Collection[Sampling]) -> None:
        self._inputs = inputs
        self._settings = settings
        self._rows = rows
        count = sum(queries.n for queries in rows.queries)
        self._nearest = Nearest(np.full(count, np.inf), np.full(count, -1))
        training_count = len(np.arange(inputs.data.n)[rows.training])
        self._calibrations = {kind: np.full(training_count, np.nan) for kind in settings.training_calibrations}
        self._metrics: dict[Sampling, list[Values | None]] = {sampling: [] for sampling in samplings}
        self._statuses: list[ClassStatus] = []
        self._reason = ""

    def add(self, model: ClassModels) -> None:
        """Take in the next classes, those of the fitted `model`."""
        scores = np.concatenate([model.class_scores(queries) for queries in self._rows.queries], axis=1)
        self._nearest = Nearest.merge([self._nearest, Nearest.of(scores, model.classes)])
        for kind, so_far in self._calibrations.items():
            self._calibrations[kind] = merge_calibrations([so_far, model.calibration(kind, self._rows.training)])
        for place, number in enumerate(model.classes):
            status = self._status(number, model)
            self._statuses.append(status)
            own = {kind: model.class_calibration(kind)[place] for kind in self._calibrations}
            for sampling, found in self._metrics.items():
                is_done = status is ClassStatus.DONE
                found.append(self._evaluate(number, scores[place], own, sampling) if is_done else None)

    def _status(self, number: int, model: ClassModels) -> ClassStatus:
        if number in model.undefined:
            self._reason = self._reason or str(model.undefined[number])
            return ClassStatus.UNDEFINED
        return ClassStatus.DONE if number in self._inputs.known_classes else ClassStatus.UNTESTED

    def _evaluate(self, number: int, scores: Floats, own: dict[str, Floats], sampling: Sampling) -> Values:
        """Return a class's metrics, from all samples' `scores` against it and those of its `own` training rows."""
        inputs = self._inputs
        reduced = inputs.by_set(scores).map(sampling.reduce)
        labels = inputs.validation_classes
        validation = np.empty(0) if labels is None else reduced.validation[labels == number]
        limits = calibrate(own | {"validation": validation}, self._settings)
        known = reduced.known[inputs.known_classes == number]
        return evaluate(known, [np.sort(unknown) for unknown in reduced.unknown], limits)

    def arrays(self, sampling: Sampling) -> Values:
        """Return the part's arrays for a `sampling`."""
        return {
            "score": self._nearest.score,
            "nearest": self._nearest.label.astype(np.int32),
            **self._calibrations,
            **stack_classes(self._metrics[sampling], len(self._inputs.sets.unknown), self._settings),
            "class_status": np.array(self._statuses, np.int8),
            "reason": np.array(self._reason),
        }

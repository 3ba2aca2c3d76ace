"""A part of a detector that is fitted to each class: all rows, against a block of the classes.

It gives these arrays:

- `score` and `nearest`: each sample's least score over those classes, and the number of that class, or -1;
- `train` and `loo`: that score of the training rows which the overall threshold comes from;
- each metric and the `class_status` of those classes, and the `reason` why the first undefined one is so.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from oodsweep._core.arrays import Floats, blocks
from oodsweep.detectors.facts import Timesheet
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.model import ClassModels, Nearest, fit_models, merge_calibrations
from oodsweep.experiments.features.cells import FeaturesSettings
from oodsweep.experiments.features.evaluation import Values, calibrate, evaluate, stack_classes
from oodsweep.experiments.features.inputs import Inputs
from oodsweep.experiments.features.parts import Part, shares_product
from oodsweep.experiments.features.samples import Sampling
from oodsweep.experiments.features.variables import ClassStatus
from oodsweep.sweep.experiment import Outcome

_CHUNK_NUMBERS = 2**23  # the rows and scores of the classes that are fitted at a time


def score_classes(
    inputs: Inputs, part: Part, family: Mapping[Measure, Mapping[int, Sampling]], settings: FeaturesSettings
) -> Iterator[Outcome]:
    """Yield the arrays of a part for each cell of a family of measures.

    Parameters
    ----------
    inputs : Inputs
    part : Part
    family : dict
        For each measure, the sampling of each of its cells, by the cell's position.
    settings : FeaturesSettings
    """
    tallies = {measure: _Tally(inputs, settings, cells.values()) for measure, cells in family.items()}
    errors: dict[Measure, BaseException] = {}
    sheet = Timesheet()
    for classes in _chunks(inputs, part, list(family)):
        measures = [measure for measure in family if measure not in errors]
        for measure, model in zip(measures, fit_models(measures, inputs.data, classes, sheet), strict=True):
            assert isinstance(model, ClassModels)
            try:
                with sheet.charging(measure):
                    tallies[measure].add(model)
            except (Exception, SystemExit) as error:
                errors[measure] = error
    for measure, cells in family.items():
        for position, sampling in cells.items():
            result = errors[measure] if measure in errors else tallies[measure].arrays(sampling)
            yield Outcome([position], result, sheet.seconds(measure) / len(cells))


def _chunks(inputs: Inputs, part: Part, family: Sequence[Measure]) -> list[range]:
    """Cut a part's classes into those that are fitted at a time: one, unless several share a product."""
    data = inputs.data
    classes = range(data.class_count)[part.share(data.class_count)]
    size = 1
    if all(map(shares_product, family)):
        numbers_of_a_class = data.d * data.n // data.class_count + sum(queries.n for queries in inputs.queries)
        size = _CHUNK_NUMBERS // numbers_of_a_class
    return [classes[block] for block in blocks(len(classes), size)]


class _Tally:
    """One detector's results, gathered a few classes at a time.

    The scores of all classes would be too many to keep, so each class is reduced to its metrics at once.
    """

    def __init__(self, inputs: Inputs, settings: FeaturesSettings, samplings: Collection[Sampling]) -> None:
        self._inputs = inputs
        self._settings = settings
        self._chosen = inputs.calibration_rows(settings)
        count = sum(queries.n for queries in inputs.queries)
        self._nearest = Nearest(np.full(count, np.inf), np.full(count, -1))
        training_count = len(np.arange(inputs.data.n)[self._chosen])
        self._calibrations = {kind: np.full(training_count, np.nan) for kind in settings.training_calibrations}
        self._metrics: dict[Sampling, list[Values | None]] = {sampling: [] for sampling in samplings}
        self._statuses: list[ClassStatus] = []
        self._reason = ""

    def add(self, model: ClassModels) -> None:
        """Take in the next classes, those of the fitted `model`."""
        scores = np.concatenate([model.class_scores(queries) for queries in self._inputs.queries], axis=1)
        self._nearest = Nearest.merge([self._nearest, Nearest.of(scores, model.classes)])
        for kind, so_far in self._calibrations.items():
            self._calibrations[kind] = merge_calibrations([so_far, model.calibration(kind, self._chosen)])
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

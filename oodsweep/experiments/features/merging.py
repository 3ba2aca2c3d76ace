"""The last step of a cell: join its parts into its variables, and the row scores that are stored beside them."""

from collections.abc import Mapping, Sequence

import numpy as np

from oodsweep._core.arrays import Floats, Ints
from oodsweep.detectors.model import Nearest, merge_calibrations
from oodsweep.errors import UndefinedError
from oodsweep.experiments.features.cells import FeaturesSettings, Method
from oodsweep.experiments.features.characteristics import CHARACTERISTICS
from oodsweep.experiments.features.evaluation import (
    Values,
    calibrate,
    evaluate,
    evaluate_classification,
    evaluate_overall,
    stack_classes,
)
from oodsweep.experiments.features.inputs import Inputs, Sets
from oodsweep.experiments.features.parts import Part
from oodsweep.experiments.features.variables import PER_CLASS, VARIABLES, ClassStatus
from oodsweep.sweep.experiment import Arrays, Outcome


def merge_parts(inputs: Inputs, method: Method, parts: Mapping[Part, Arrays], settings: FeaturesSettings) -> Outcome:
    """Return a cell's outcome, at position 0.

    Parameters
    ----------
    inputs : Inputs
        Only their labels and sizes are used, so nothing is fitted again.
    method : Method
    parts : dict
        The arrays of each of the cell's parts.
    settings : FeaturesSettings
    """
    described = [parts[part] for part in sorted(parts) if part.step == "characteristics"]
    scored = [parts[part] for part in sorted(parts) if part.step == "scores"]
    is_pooled = "class_status" not in scored[0]
    values = _joined(described, [variable.name for variable in CHARACTERISTICS])
    values["n_features"] = described[0]["n_features"]
    values["undefined_classes"] = np.array(0)

    if is_pooled:
        samples = _joined(scored, ["score", "nearest", *settings.training_calibrations])
    else:
        samples = _nearest_class(scored, settings)
        values |= _joined(scored, [metric.name for metric in PER_CLASS], axis=1) | _joined(scored, ["class_status"])
        values["undefined_classes"] = np.sum(values["class_status"] == ClassStatus.UNDEFINED)
    if values["undefined_classes"] == len(inputs.classes):
        return Outcome([0], UndefinedError(next(str(part["reason"]) for part in scored if str(part["reason"]))))
    if values["undefined_classes"]:  # the overall figures would be those of fewer classes
        return Outcome([0], _over_all_labels(inputs, values))

    sample_scores = inputs.by_set(samples["score"])
    scores = sample_scores.map(method.sampling.reduce)
    limits = calibrate(samples | {"validation": scores.validation}, settings)
    values |= evaluate_overall(scores, limits)
    if is_pooled:
        values |= _pooled_classes(inputs, scores, limits, settings)

    sample_classes = inputs.by_set(samples["nearest"])
    nearest = [method.sampling.choose(*pair) for pair in zip(sample_scores.tests, sample_classes.tests, strict=True)]
    by_head = parts.get(Part("head"), {}).get("predicted")
    if by_head is not None:
        predicted = method.sampling.choose(sample_scores.known, by_head.reshape(sample_scores.known.shape))
        values |= evaluate_classification(scores, predicted == inputs.known_classes)
    elif inputs.head is None or len(inputs.classes) > 1:  # else there is a head, but no labels to judge it by
        values |= evaluate_classification(scores, nearest[0] == inputs.known_classes)
    return Outcome([0], _over_all_labels(inputs, values), scores=_row_scores(inputs, scores, nearest))


def _joined(parts: Sequence[Arrays], names: Sequence[str], axis: int = 0) -> Values:
    return {name: np.concatenate([part[name] for part in parts], axis=axis) for name in names}


def _nearest_class(parts: Sequence[Arrays], settings: FeaturesSettings) -> Values:
    """Merge blocks of classes: every row takes its least score."""
    nearest = Nearest.merge(Nearest(part["score"], part["nearest"]) for part in parts)
    training = {kind: merge_calibrations(part[kind] for part in parts) for kind in settings.training_calibrations}
    return {"score": nearest.score, "nearest": nearest.label, **training}


def _pooled_classes(inputs: Inputs, scores: Sets, limits: Floats, settings: FeaturesSettings) -> Values:
    """Set each class's known rows against the unknown sets, by a pooled detector's one score and threshold."""
    unknown = [np.sort(one) for one in scores.unknown]
    known = [scores.known[inputs.known_classes == number] for number in range(len(inputs.classes))]
    by_class = [evaluate(own, unknown, limits) if len(own) else None for own in known]
    statuses = [ClassStatus.DONE if len(own) else ClassStatus.UNTESTED for own in known]
    return stack_classes(by_class, len(unknown), settings) | {"class_status": np.array(statuses)}


def _over_all_labels(inputs: Inputs, values: Values) -> Values:
    """Give the variables a place for the classes that the seed has held out, and the dimension of cells."""
    labels = inputs.setup.representation.classes
    numbers = inputs.class_numbers(labels)
    placed = dict(values)
    for variable in VARIABLES:
        if "label" in variable.dims:
            axis = variable.dims.index("label")
            array = np.take(values[variable.name], numbers, axis=axis).astype(float)
            np.moveaxis(array, axis, 0)[numbers < 0] = ClassStatus.ABSENT if variable.categories else np.nan
            placed[variable.name] = array
    return {name: np.asarray(array)[None] for name, array in placed.items()}


def _row_scores(inputs: Inputs, scores: Sets, nearest: list[Ints]) -> Values:
    """Return what `row_scores` needs to show the test rows without the study's files."""
    split = inputs.split
    return {
        "score": np.concatenate(scores.tests),
        "nearest": np.concatenate(nearest).astype(np.int32),
        "file_row": np.concatenate([split.known_rows, *split.unknown_rows.values()]),
        "known_classes": inputs.known_classes.astype(np.int32),
        "classes": np.array(inputs.classes),
        "unknown_sets": np.array(list(split.unknown)),
        "set_sizes": np.array([len(one) for one in scores.tests]),
    }

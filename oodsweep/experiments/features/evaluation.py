"""From scores to metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats
from oodsweep.experiments.features.cells import FeaturesSettings
from oodsweep.experiments.features.inputs import Sets
from oodsweep.experiments.features.variables import PER_CLASS
from oodsweep.experiments.metrics import detection_metrics
from oodsweep.experiments.scoring import thresholds
from oodsweep.results._delong import auroc_error

Values = dict[str, NDArray[Any]]


def calibrate(scores: Mapping[str, Floats], settings: FeaturesSettings) -> Floats:
    """Return the thresholds, as (calibration, tpr), from the `scores` of each calibration in the `settings`."""
    return thresholds({kind: np.sort(scores[kind]) for kind in settings.calibration}, settings)


def evaluate(known: Floats, unknown: Sequence[Floats], limits: Floats) -> Values:
    """Return each metric, as (unknown_set, ...).

    Parameters
    ----------
    known : ndarray
        The scores of known rows.
    unknown : sequence of ndarray
        Those of each unknown set, ascending.
    limits : ndarray of shape (calibration, tpr)
        The thresholds.
    """
    ascending = np.sort(known)
    by_set = [detection_metrics(ascending, scores[None], limits) for scores in unknown]
    return {name: np.concatenate([values[name] for values in by_set]) for name in by_set[0]}


def stack_classes(by_class: Sequence[Values | None], set_count: int, settings: FeaturesSettings) -> Values:
    """Join the metrics of several classes as (unknown_set, label, ...).

    Parameters
    ----------
    by_class : sequence
        What `evaluate` gave for each class; None becomes NaN.
    set_count : int
        How many unknown sets there are.
    settings : FeaturesSettings
    """
    sizes = {"unknown_set": set_count, "label": len(by_class)}
    sizes |= {"calibration": len(settings.calibration), "tpr": len(settings.tpr)}
    stacked = {metric.name: np.full([sizes[dim] for dim in metric.dims], np.nan) for metric in PER_CLASS}
    for place, values in enumerate(by_class):
        for name, array in (values or {}).items():
            stacked[name][:, place] = array
    return stacked


def evaluate_overall(scores: Sets, limits: Floats) -> Values:
    """Return the overall metrics of the `scores` of all rows, at the thresholds `limits`."""
    metrics = evaluate(scores.known, [np.sort(unknown) for unknown in scores.unknown], limits)
    values = {f"overall_{name}": array for name, array in metrics.items()}
    values["overall_auroc_se"] = np.array([auroc_error(scores.known, unknown) for unknown in scores.unknown])
    if scores.validation is not None and scores.validation_unknown is not None:
        values["validation_auroc"] = np.array(_auroc(scores.validation, scores.validation_unknown))
    return values


def evaluate_classification(scores: Sets, is_right: NDArray[np.bool_]) -> Values:
    """Return the accuracy and the OSCR, from all rows' `scores` and whether each known row's class `is_right`."""
    accuracy = np.array(is_right.mean())
    # The curve of the rows that are accepted and right is their own ROC curve, scaled by their share.
    areas = [_auroc(scores.known[is_right], unknown) if accuracy else 0.0 for unknown in scores.unknown]
    return {"id_accuracy": accuracy, "overall_oscr": accuracy * np.array(areas)}


def _auroc(known: Floats, unknown: Floats) -> float:
    return evaluate(known, [np.sort(unknown)], np.empty(0))["auroc"].item()

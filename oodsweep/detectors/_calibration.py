"""The in-distribution scores from which an estimator takes its thresholds and p-values."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from oodsweep._core.arrays import Chosen, Floats, blocks, is_all
from oodsweep.detectors._inputs import read_labels
from oodsweep.detectors.model import ClassModels, Model, TrainingData

_BLOCK_SCORES = 2**20


class Reference(NamedTuple):
    """Scores of in-distribution rows."""

    overall: Floats
    """Against the nearest class."""
    by_class: list[Floats] | None = None
    """Of each class's rows against it, if the classes are fitted apart."""


def row_blocks(model: Model, n: int) -> list[slice]:
    """Cut n rows into blocks whose scores against all classes are small enough to hold."""
    return [slice(None)] if model.pooled else blocks(n, max(256, _BLOCK_SCORES // len(model.classes)))


def of_model(model: Model, data: TrainingData, kinds: list[str], chosen: Chosen) -> list[Reference]:
    """Score the chosen training rows under each calibration."""
    if not isinstance(model, ClassModels):
        return [Reference(model.calibration(kind, chosen)) for kind in kinds]
    numbers = np.arange(data.n)[chosen]
    cuts = row_blocks(model, len(numbers))
    parts = []
    for block in cuts:
        rows = block if is_all(chosen) else numbers[block]  # numbers would copy the rows
        parts.append([model.calibration(kind, rows) for kind in kinds])
        data.forget()  # the facts about this block
    overall = np.concatenate(parts, axis=1)
    return [Reference(scores, model.class_calibration(kind)) for scores, kind in zip(overall, kinds, strict=True)]


def of_outlierness(detector: Any, X: Any, y: Any) -> Reference:
    """Score rows by a fitted estimator's `outlierness`, which may be a subclass's. A class without rows gets none."""
    scores = np.asarray(detector.outlierness(X), np.float64)
    if y is None:
        return Reference(scores)
    labels, inliers = read_labels(scores, y)
    if not scores_classes_apart(detector):
        return Reference(scores[inliers])
    (X,) = indexable(X)
    by_class = []
    for label in detector.classes_:
        chosen = np.flatnonzero(labels == label)
        by_class.append(detector.outlierness(_safe_indexing(X, chosen), label=label) if len(chosen) else np.empty(0))
    return Reference(scores[inliers], by_class)


def scores_classes_apart(detector: Any) -> bool:
    """Say whether a fitted estimator has a score for each class; a subclass's `outlierness` may take no label."""
    return not detector._model.pooled and len(inspect.signature(detector.outlierness).parameters) > 1

"""Calibrating a user's subclass of an estimator on the `outlierness` that it overrides."""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing, indexable

from oodsweep.detectors._calibration import Reference, of_outlierness, scores_classes_apart
from oodsweep.detectors._inputs import read_labels
from oodsweep.detectors.measure import deal_folds
from oodsweep.errors import UndefinedError


def calibrated_by_refits(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a subclass's `fit` end by calibrating on its own `outlierness`, of which the measure knows nothing.

    This wraps the outermost `fit`, since that may change the rows, or set what `outlierness` needs after ours returns.
    """

    @wraps(fit)
    def calibrated(self: Any, X: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        if "_fitting" in vars(self):  # a base class's fit, or that of a fold
            return fit(self, X, *args, **kwargs)
        y = args[0] if args else kwargs.get("y")
        vars(self)["_fitting"] = True
        try:
            fit(self, X, *args, **kwargs)
            if hasattr(self, "_model"):  # or else the subclass has replaced our fit, and the calibration with it
                _recalibrate(self, X, y if hasattr(self, "classes_") else None)
        finally:
            del vars(self)["_fitting"]
        return self

    return calibrated


def _recalibrate(detector: Any, X: Any, y: Any) -> None:
    threshold = detector.threshold_
    is_chosen_by_subclass = threshold is not detector._fitted_threshold
    loo = _of_refits(detector, X, y)
    if np.isnan(detector.loo_scores_).all():  # refits do not mend that: a given head has seen every row
        loo.overall[:] = np.nan
    calibrating = loo if detector.calibration == "loo" else of_outlierness(detector, X, y)
    chosen = detector._chosen
    detector._adopt(
        Reference(loo.overall[chosen], loo.by_class), Reference(calibrating.overall[chosen], calibrating.by_class)
    )
    if is_chosen_by_subclass:
        detector.threshold_ = threshold


def _of_refits(detector: Any, X: Any, y: Any) -> Reference:
    """Score each training row by the `outlierness` of a copy of the estimator that was fitted to the other folds."""
    (X,) = indexable(X)
    labels, inliers = read_labels(X, np.zeros(len(X)) if y is None else y)
    classes = labels[inliers]
    folds = deal_folds(len(inliers), classes)
    overall = np.full(len(inliers), np.nan)
    to_own_class = np.full(len(inliers), np.nan)
    is_apart = scores_classes_apart(detector)
    for fold in np.unique(folds):
        kept = inliers[folds != fold]
        held = np.flatnonzero(folds == fold)
        with suppress(UndefinedError):
            refit = copy.deepcopy(detector)
            if y is None:
                refit.fit(_safe_indexing(X, kept))
            else:
                refit.fit(_safe_indexing(X, kept), labels[kept])
            overall[held] = refit.outlierness(_safe_indexing(X, inliers[held]))
            for label in refit.classes_ if is_apart else ():
                ours = held[classes[held] == label]
                if len(ours):
                    to_own_class[ours] = refit.outlierness(_safe_indexing(X, inliers[ours]), label=label)
    if not is_apart:
        return Reference(overall)
    return Reference(overall, [to_own_class[classes == label] for label in detector.classes_])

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
            y = y if hasattr(self, "classes_") else None
            loo = _of_refits(self, X, y)
        finally:
            del vars(self)["_fitting"]
        if np.isnan(self.loo_scores_).all():  # refits do not mend that: a given head has seen every row
            loo.overall[:] = np.nan
        calibrating = loo if self.calibration == "loo" else of_outlierness(self, X, y)
        self._adopt(*(found._replace(overall=found.overall[self._chosen]) for found in (loo, calibrating)))
        return self

    return calibrated


def _of_refits(detector: Any, X: Any, y: Any) -> Reference:
    """Score each training row by the `outlierness` of a copy of the estimator that was fitted to the other folds."""
    (X,) = indexable(X)
    labels, inliers = (None, np.arange(len(X))) if y is None else read_labels(X, y)
    folds = deal_folds(len(inliers), None if labels is None else labels[inliers])
    overall = np.full(len(inliers), np.nan)
    to_own_class = np.full(len(inliers), np.nan)
    is_apart = scores_classes_apart(detector)
    for fold in np.unique(folds):
        kept = inliers[folds != fold]
        held = np.flatnonzero(folds == fold)
        with suppress(UndefinedError):
            refit = copy.deepcopy(detector)
            refit.fit(_safe_indexing(X, kept), *([] if labels is None else [labels[kept]]))
            overall[held] = refit.outlierness(_safe_indexing(X, inliers[held]))
            for label in refit.classes_ if is_apart else ():
                ours = held[np.asarray(y).ravel()[inliers[held]] == label]
                if len(ours):
                    to_own_class[ours] = refit.outlierness(_safe_indexing(X, inliers[ours]), label=label)
    if labels is None or not is_apart:
        return Reference(overall)
    return Reference(overall, [to_own_class[labels[inliers] == label] for label in detector.classes_])

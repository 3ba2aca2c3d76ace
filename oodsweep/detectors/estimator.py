"""The scikit-learn face of a measure, over the same kernels as a sweep."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from annotated_types import Interval
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import check_value, parameters
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors.measure import Fitted, Measure
from oodsweep.detectors.registry import MEASURES
from oodsweep.detectors.rows import Classes, Queries, Training
from oodsweep.detectors.thresholds import accepted_up_to, quantiles, tukey_fence
from oodsweep.errors import InputError, UndefinedError, unknown_name


@dataclass(kw_only=True, repr=False, eq=False)
class Detector(OutlierMixin, BaseEstimator, Measure):
    """The interface of every detector.

    Parameters
    ----------
    normalize
        Scale rows to unit length first.
    tpr
        The share of in-distribution rows that the threshold should accept.
    calibration
        Take the threshold from leave-one-out scores, or from the training rows scored as ordinary queries.
    threshold
        The `tpr` quantile of those scores, or Tukey's fence, Q3 + 1.5 IQR.

    Attributes
    ----------
    loo_scores_
        Each training row's outlierness without itself; NaN if the detector is undefined with a row fewer.
    threshold_
        The greatest outlierness that is accepted.
    classes_, class_thresholds_
        After `fit(X, y)`: the classes, and the threshold for `outlierness(Q, label=c)` of each.
    """

    tpr: Annotated[float, Interval(ge=0, le=1)] = 0.95
    calibration: Literal["loo", "train"] = "loo"
    threshold: Literal["quantile", "tukey"] = "quantile"

    def measure(self) -> Measure:
        """Check the parameters, and return the measure that they describe."""
        own: Any = type(self)
        base: Any = MEASURES[self.name]
        changed = {  # a default needs no check, which would be a fifth of the time on small data
            name: check_value(name, value, kind)
            for name, kind in parameters(own).items()
            if (value := getattr(self, name)) is not getattr(own, name)
        }
        measure = base(**{name: value for name, value in changed.items() if name in parameters(base)})
        measure.check()
        return measure

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from in-distribution rows; with labels `y`, for each class."""
        measure = self.measure()
        rows = self._rows(X, reset=True)
        if measure.keeps_rows and isinstance(X, np.ndarray) and np.may_share_memory(rows, X):
            rows = rows.copy()
        if not np.isfinite(moments(whole := Training(rows)).mean).all():
            _name_bad_row(rows)
        if y is None:
            for name in ("classes_", "class_thresholds_"):
                self.__dict__.pop(name, None)
            self._models = [Fitted(measure, whole)]
            self.loo_scores_ = self._class_loo = self._models[0].loo()
            self.threshold_ = self._limit(self.loo_scores_ if self.calibration == "loo" else self._models[0].own())
        else:
            check_consistent_length(rows, y)
            self._fit_classes(measure, rows, column_or_1d(y))
        for model in self._models:
            model.score(Queries(model.train.rows[:1]))  # whatever scoring needs now exists
        for model in self._models:
            model.release()
        return self

    def _fit_classes(self, measure: Measure, rows: Floats, labels: NDArray[Any]) -> None:
        self.classes_, self._codes = np.unique(labels, return_inverse=True)
        indices = [np.flatnonzero(self._codes == code) for code in range(len(self.classes_))]
        self._models = [Fitted(measure, train) for train in Classes(rows, indices)]
        everything, to_others = Queries(rows), np.full(len(rows), np.inf)
        self._class_loo, calibrating = np.empty(len(rows)), np.empty(len(rows))
        for label, chosen, model in zip(self.classes_, indices, self._models, strict=True):
            try:
                scores = model.score(everything)[0].copy()
            except UndefinedError as error:
                raise UndefinedError(f"class {label} ({len(chosen)} samples): {error}") from None
            everything.facts.pop(model.train, None)
            self._class_loo[chosen] = model.loo()
            calibrating[chosen] = self._class_loo[chosen] if self.calibration == "loo" else scores[chosen]
            scores[chosen] = np.inf
            np.minimum(to_others, scores, out=to_others)
        # A row whose class is undefined without it is still a known row, as far away as the other classes put it.
        nearest = np.fmin if len(indices) > 1 else np.minimum
        self.loo_scores_ = nearest(self._class_loo, to_others)
        self.threshold_ = self._limit(nearest(calibrating, to_others))
        self.class_thresholds_ = np.array([self._limit(calibrating[chosen]) for chosen in indices])

    def _limit(self, scores: Floats) -> float:
        ascending = np.sort(scores)
        if self.threshold == "tukey":
            return float(tukey_fence(ascending))
        return float(quantiles(ascending[None], np.array([self.tpr], float))[0, 0])

    def _rows(self, X: Any, *, reset: bool) -> Floats:
        # On small data scikit-learn's validation costs more than the detector, so a plain matrix skips it.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiu"
        if plain and not hasattr(self, "feature_names_in_") and (reset or X.shape[1] == self.n_features_in_):
            if reset:
                self.n_features_in_: int = X.shape[1]
            return np.ascontiguousarray(X, np.float64)
        return validate_data(self, X, reset=reset, dtype=np.float64, order="C", ensure_all_finite=False)

    def _class(self, label: Any) -> int:
        classes = getattr(self, "classes_", np.empty(0)).tolist()
        if label not in classes:
            raise unknown_name("class", label, classes)
        return classes.index(label)

    def outlierness(self, X: ArrayLike, label: Any = None) -> Floats:
        """Score rows, higher being more outlying: against one class, or without a `label` against the nearest."""
        if not hasattr(self, "threshold_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        queries = Queries(self._rows(X, reset=False))
        if not np.isfinite(np.einsum("ij->", queries.rows)):
            _name_bad_row(queries.rows)
        first, *others = self._models if label is None else [self._models[self._class(label)]]
        scores = first.score(queries)[0]
        for model in others:
            scores = np.minimum(scores, model.score(queries)[0])
            queries.facts.pop(model.train, None)
        return scores

    def score_samples(self, X: ArrayLike) -> Floats:
        """Score rows with scikit-learn's sign: lower is more outlying."""
        return -self.outlierness(X)

    @property
    def offset_(self) -> float:
        return -accepted_up_to(self.threshold_)

    def decision_function(self, X: ArrayLike, label: Any = None) -> Floats:
        """Return the margin to the threshold, overall or of one class; negative for outliers."""
        scores = self.outlierness(X, label)
        threshold = self.threshold_ if label is None else self.class_thresholds_[self._class(label)]
        if np.isnan(threshold):
            raise UndefinedError('there are too few rows for a leave-one-out threshold; use calibration="train"')
        return accepted_up_to(threshold) - scores

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return +1 for in-distribution rows and -1 for outliers."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def p_values(self, X: ArrayLike, label: Any = None) -> Floats:
        """Return conformal p-values: the share of leave-one-out scores, and the row's own, that are as outlying."""
        scores = self.outlierness(X, label)
        reference = self.loo_scores_ if label is None else self._class_loo[self._codes == self._class(label)]
        if np.isnan(reference).any():
            raise UndefinedError("there are too few rows for leave-one-out scores")
        lower = np.searchsorted(accepted_up_to(np.sort(reference)), scores)
        return (1 + len(reference) - lower) / (1 + len(reference))


def _name_bad_row(rows: Floats) -> None:
    finite = np.isfinite(rows).all(axis=1)
    if not finite.all():
        raise InputError(f"the input contains NaN or infinity, first in row {finite.argmin()}")

"""The two-step open-set classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from oodsweep.detectors.estimator import Detector
from oodsweep.detectors.estimators import make_detector
from oodsweep.errors import InputError


class OpenSetClassifier(ClassifierMixin, BaseEstimator):
    """Predict a class with any classifier, then reject the row if it is an outlier of that class.

    Parameters
    ----------
    classifier
        A closed-set scikit-learn classifier.
    detector
        A detector, or its label.
    unknown_label
        What to predict for a rejected row; by default -1, or "unknown" if the classes are text.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0, 0], [9, 9]], 100, axis=0)
    >>> model = OpenSetClassifier(LogisticRegression(), "md").fit(X, np.repeat([0, 1], 100))
    >>> model.predict([[0, 0], [9, 9], [-9, 9]])
    array([ 0,  1, -1])
    """

    def __init__(self, classifier: Any, detector: Detector | str = "knn", *, unknown_label: Any = None) -> None:
        self.classifier, self.detector, self.unknown_label = classifier, detector, unknown_label

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.classifier_ = clone(self.classifier).fit(X, y)
        self.detector_ = (make_detector(self.detector) if isinstance(self.detector, str) else clone(self.detector)).fit(
            X, y
        )
        self.classes_, self.n_features_in_ = self.detector_.classes_, self.detector_.n_features_in_
        default = "unknown" if isinstance(self.classes_[0], str) else -1
        self.unknown_label_ = default if self.unknown_label is None else self.unknown_label
        if self.unknown_label_ in self.classes_.tolist():
            raise InputError(f"{self.unknown_label_!r} is one of the classes; choose another unknown_label")
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class, or `unknown_label`."""
        check_is_fitted(self)
        closed = np.asarray(self.classifier_.predict(X))
        rows = X.iloc if hasattr(X, "iloc") else np.asarray(X)
        alike = isinstance(self.unknown_label_, str) == (closed.dtype.kind == "U") and closed.dtype.kind != "b"
        predicted = closed.astype(np.result_type(closed, np.array(self.unknown_label_)) if alike else object)
        for label in np.unique(closed):
            chosen = np.flatnonzero(closed == label)
            predicted[chosen[self.detector_.decision_function(rows[chosen], label) < 0]] = self.unknown_label_
        return predicted

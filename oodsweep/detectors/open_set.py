"""The two-step open-set classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from oodsweep.detectors._inputs import read_labels
from oodsweep.detectors.estimator import Detector
from oodsweep.detectors.estimators import make_detector
from oodsweep.errors import InputError


class OpenSetClassifier(ClassifierMixin, BaseEstimator):
    """Predict a class with any classifier, then reject the row if it is an outlier of that class.

    Parameters
    ----------
    classifier : estimator
        A closed-set scikit-learn classifier.
    detector : Detector or str
        A detector, or its label.
    unknown_label : optional
        What to predict for a rejected row; by default -1, or "unknown" if the classes are text.

    Attributes
    ----------
    classifier_, detector_ : estimator
        Their fitted copies.
    classes_ : ndarray
        The known classes.
    unknown_label_
        What is predicted for a rejected row.

    References
    ----------
    S. Datko, "Open-set classification of high-dimensional data", thesis, 2024.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0, 0], [9, 9]], 100, axis=0)
    >>> model = OpenSetClassifier(LogisticRegression(), "md").fit(X, np.repeat([0, 1], 100))
    >>> model.predict([[0, 0], [9, 9], [-9, 9]])
    array([ 0,  1, -1])
    """

    def __init__(self, classifier: Any, detector: Detector | str = "knn", *, unknown_label: Any = None) -> None:
        self.classifier = classifier
        self.detector = detector
        self.unknown_label = unknown_label

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the classifier and the detector.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        y : array-like of shape (n,)
            Their classes. Rows labelled -1 are outliers, and are left out of both fits.
        """
        labels, inliers = read_labels(X, y)
        if len(inliers) < len(labels):
            X = _safe_indexing(indexable(X)[0], inliers)
            y = np.array(labels[inliers].tolist())  # whose type may be narrower without the -1
        self.classifier_ = clone(self.classifier).fit(X, y)
        detector = make_detector(self.detector) if isinstance(self.detector, str) else clone(self.detector)
        self.detector_ = detector.fit(X, y)
        self.classes_ = self.detector_.classes_
        self.n_features_in_ = self.detector_.n_features_in_
        default = "unknown" if isinstance(self.classes_[0], str) else -1
        self.unknown_label_ = default if self.unknown_label is None else self.unknown_label
        if self.unknown_label_ in self.classes_.tolist():
            raise InputError(f"{self.unknown_label_!r} is one of the classes; choose another unknown_label")
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class, or `unknown_label`.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        """
        check_is_fitted(self)
        closed = np.asarray(self.classifier_.predict(X))
        rows = X.iloc if hasattr(X, "iloc") else np.asarray(X)
        predicted = closed.astype(_common_type(closed, self.unknown_label_))
        for label in np.unique(closed):
            chosen = np.flatnonzero(closed == label)
            is_rejected = self.detector_.decision_function(rows[chosen], label) < 0
            predicted[chosen[is_rejected]] = self.unknown_label_
        return predicted


def _common_type(classes: NDArray[Any], unknown_label: Any) -> Any:
    """Return a type that holds both, without turning numbers into text or booleans into numbers."""
    are_text = classes.dtype.kind == "U"
    if are_text != isinstance(unknown_label, str) or classes.dtype.kind == "b":
        return object
    return np.result_type(classes, np.array(unknown_label))

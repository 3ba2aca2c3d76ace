"""A fitted detector behind a fitted transform."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from oodsweep._core.arrays import Floats
from oodsweep.detectors.estimator import Detector
from oodsweep.detectors.rows import RowSource
from oodsweep.experiments.features.transforms import FittedTransform


class TransformedDetector:
    """What `oodsweep.fitted` returns for a cell with a transform.

    Its methods map the rows `X`, and are otherwise those of `Detector`, with the same parameters. It has the
    detector's fitted attributes too, such as `threshold_` and `classes_`.

    Parameters
    ----------
    transform : FittedTransform
        Its `transformer` is the fitted scikit-learn object.
    detector : Detector
        Fitted to transformed rows.
    """

    def __init__(self, transform: FittedTransform, detector: Detector) -> None:
        self.transform = transform
        self.detector = detector

    def __repr__(self) -> str:
        return f"TransformedDetector({self.transform.transformer!r}, {self.detector!r})"

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and name != "n_features_in_":
            return getattr(self.detector, name)
        raise AttributeError(f"a TransformedDetector has no attribute {name!r}")

    @property
    def threshold_(self) -> float:
        """The greatest outlierness that is accepted."""
        return self.detector.threshold_

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.detector.threshold_ = value

    def _mapped(self, X: ArrayLike) -> Floats:
        return self.transform.apply(RowSource(check_array(X)))

    def outlierness(self, X: ArrayLike, label: Any = None) -> Floats:
        """Score rows; higher is more outlying."""
        return self.detector.outlierness(self._mapped(X), label)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Score rows with scikit-learn's sign: lower is more outlying."""
        return self.detector.score_samples(self._mapped(X))

    def decision_function(self, X: ArrayLike, label: Any = None) -> Floats:
        """Return each row's margin to the threshold; negative for outliers."""
        return self.detector.decision_function(self._mapped(X), label)

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return +1 for in-distribution rows and -1 for outliers."""
        return self.detector.predict(self._mapped(X))

    def nearest_class(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class against which each row scores lowest."""
        return self.detector.nearest_class(self._mapped(X))

    def p_values(self, X: ArrayLike, label: Any = None) -> Floats:
        """Return conformal p-values."""
        return self.detector.p_values(self._mapped(X), label)

    def calibrate(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Take the threshold and the p-values from validation rows."""
        self.detector.calibrate(self._mapped(X), y)
        return self

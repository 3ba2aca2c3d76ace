"""The scikit-learn face of a measure, over the same models as a sweep."""

import copy
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from annotated_types import Ge, Interval
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.exceptions import NotFittedError

from oodsweep._core.arrays import Floats, is_all
from oodsweep._core.devices import require_device
from oodsweep._core.parsing import check_value, parameters
from oodsweep.detectors import _calibration, _inputs, thresholds
from oodsweep.detectors._calibration import Reference
from oodsweep.detectors._kernels.columns import moments
from oodsweep.detectors._subclasses import calibrated_by_refits
from oodsweep.detectors.measure import Measure
from oodsweep.detectors.model import ClassModels, Model, TrainingData, fit_models
from oodsweep.detectors.rows import Queries
from oodsweep.errors import InputError, UndefinedError, unknown_name


@dataclass(kw_only=True, repr=False, eq=False)
class Detector(OutlierMixin, BaseEstimator):
    """The interface of every detector.

    Parameters
    ----------
    tpr : float
        The share of in-distribution rows that the threshold should accept.
    calibration : {"loo", "train"}
        Take the threshold from the training rows' leave-one-out scores, or from their scores as ordinary queries.
        `calibrate` takes it from other rows.
    threshold : {"quantile", "tukey"}
        The `tpr` quantile of those scores, or Tukey's fence, Q3 + 1.5 IQR.
    calibration_rows : int or None
        Take the overall threshold from at most this many training rows; None for all.
    random_state : int
        The seed by which those are drawn.
    device : str or None
        The torch device for a neighbour search, such as "cuda". The scores are the same on each.

    Attributes
    ----------
    threshold_ : float
        The greatest outlierness that is accepted.
    loo_scores_ : ndarray
        The outlierness of each calibration row without itself; NaN if the detector is undefined with a row fewer.
    classes_, class_thresholds_ : ndarray
        After `fit(X, y)`: the classes, and the threshold for `outlierness(Q, label=c)` of each.
    n_features_in_ : int
        The number of columns.

    Notes
    -----
    A subclass may override `outlierness`. Every other method then follows it, and its leave-one-out scores are
    cross-fitted over five folds.
    """

    tpr: Annotated[float, Interval(ge=0, le=1)] = 0.95
    calibration: Literal["loo", "train"] = "loo"
    threshold: Literal["quantile", "tukey"] = "quantile"
    calibration_rows: Annotated[int, Ge(1)] | None = None
    random_state: Annotated[int, Ge(0)] = 0
    device: str | None = None

    _measure_type: ClassVar[type[Measure]]
    _no_loo = 'there are too few rows for leave-one-out scores; use calibration="train", or calibrate(X)'

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.outlierness is not Detector.outlierness:
            cls.fit = calibrated_by_refits(cls.fit)  # type: ignore[method-assign]
        elif hasattr(cls, "scores"):
            raise InputError(f"nothing would call {cls.__name__}.scores; override outlierness(X) to change the scores")

    def _changed(self, owner: Any) -> dict[str, Any]:
        """Check and return those of a dataclass's parameters that are not at its defaults."""
        # A default needs no check, which would be a fifth of the time on small data.
        return {
            name: check_value(name, getattr(self, name), kind)
            for name, kind in parameters(owner).items()
            if getattr(self, name) is not getattr(owner, name)
        }

    def measure(self) -> Measure:
        """Check the parameters, and return the measure that they describe."""
        measure = self._measure_type(**self._changed(self._measure_type))
        measure.check()
        return measure

    def _head(self) -> Any:
        return None

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from in-distribution rows, and set the thresholds.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows. Whatever is kept of them is a copy, unless they are a read-only memory map.
        y : array-like of shape (n,), optional
            Their classes. Rows labelled -1 are outliers, and are left out.
        """
        self._changed(Detector)
        for name in ("threshold_", "classes_", "class_thresholds_"):  # a fit that fails leaves no old one in force
            self.__dict__.pop(name, None)
        measure = self.measure()
        data = self._training_data(X, y, measure)
        (model,) = fit_models([measure], data)
        self._prepare(model, data)
        self._chosen = data.calibration_rows(self.calibration_rows, self.random_state)
        kinds = ["loo"] if self.calibration == "loo" else ["loo", "train"]
        references = _calibration.of_model(model, data, kinds, self._chosen)
        model.release()
        self._model = model
        self._adopt(references[0], references[-1])
        return self

    def _training_data(self, X: ArrayLike, y: ArrayLike | None, measure: Measure) -> TrainingData:
        if self.device is not None:
            require_device(self.device)
        rows = _inputs.read_rows(self, X, reset=True)
        if measure.keeps_rows and not _inputs.is_read_only_file(rows):
            rows = np.array(rows, order="C")
        indices = None
        if y is not None:
            self.classes_, indices = _inputs.split_by_class(*_inputs.read_labels(rows, y))
        data = TrainingData(rows, indices, head=self._head(), device=self.device)
        needs_mean = data.labels is None and not measure.uses_head  # which then shows a bad row at no cost
        if not needs_mean or not np.isfinite(moments(data.pooled).mean).all():
            _inputs.require_finite_rows(rows)
        if data.head is not None and data.labels is not None and not data.head_has_our_classes:
            raise InputError(f"the head does not have a row for each of the {data.class_count} classes; fit without y")
        return data

    def _prepare(self, model: Model, data: TrainingData) -> None:
        """Compute whatever scoring needs, by scoring a row; or say for which rows the measure is undefined."""
        score = model.nearest if model.pooled and data.labels is not None else model.scores
        try:
            score(Queries(data.source.subset(slice(0, 1))))
        except UndefinedError as error:
            raise UndefinedError(f"with {data.n} samples: {error}") from None
        for number, cause in model.undefined.items():
            raise UndefinedError(f"class {self.classes_[number]} ({len(data.members[number])} samples): {cause}")

    def _adopt(self, loo: Reference, calibrating: Reference) -> None:
        self.loo_scores_ = loo.overall
        self._reference = loo
        self.threshold_ = self._limit(calibrating.overall, self.calibration)
        self._fitted_threshold = self.threshold_  # shows whether a subclass has set its own since
        if calibrating.by_class is not None:
            self.class_thresholds_ = np.array([self._limit(one, self.calibration) for one in calibrating.by_class])
        elif hasattr(self, "classes_"):
            self.class_thresholds_ = np.full(len(self.classes_), self.threshold_)

    def _limit(self, scores: Floats, calibration: str) -> float:
        ascending = np.sort(scores)
        if self.threshold == "tukey":
            return np.nan if np.isnan(ascending[-1]) else float(thresholds.tukey_fence(ascending))
        return float(thresholds.quantile_thresholds(ascending, np.array([self.tpr], float), calibration)[0])

    def calibrate(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Take the threshold and the p-values from validation rows, in place of the training rows.

        Parameters
        ----------
        X : array-like of shape (n, d)
            In-distribution rows that neither the detector nor a head was fitted to.
        y : array-like of shape (n,), optional
            Their classes, whose own thresholds are then set too. Rows labelled -1 are left out.
        """
        self._changed(Detector)
        if y is not None and hasattr(self, "classes_"):
            labels, inliers = _inputs.read_labels(X, y)
            for label in np.unique(labels[inliers]).tolist():
                self._class(label)  # a row of another class would be an outlier, and would raise the threshold
        found = _calibration.of_outlierness(self, X, y)
        self.threshold_ = self._limit(found.overall, "validation")
        by_class = copy.copy(self._reference.by_class)
        if by_class is not None:
            for number, scores in enumerate(found.by_class or ()):
                if len(scores):
                    by_class[number] = scores
                    self.class_thresholds_[number] = self._limit(scores, "validation")
        elif hasattr(self, "classes_"):
            self.class_thresholds_[:] = self.threshold_
        self._reference = Reference(found.overall, by_class)
        return self

    def _require_fit(self) -> None:
        if not hasattr(self, "threshold_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _read(self, X: ArrayLike) -> NDArray[Any]:
        self._require_fit()
        rows = _inputs.read_rows(self, X, reset=False)
        _inputs.require_finite_rows(rows)
        return rows

    def _class(self, label: Any) -> int:
        classes = getattr(self, "classes_", np.empty(0)).tolist()
        if label not in classes:
            raise unknown_name("class", label, classes)
        return classes.index(label)

    def outlierness(self, X: ArrayLike, label: Any = None) -> Floats:
        """Score rows; higher is more outlying.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        label : optional
            The class to score against, by default the nearest. One fit to all rows has one score for all classes.
        """
        rows = self._read(X)
        model = self._model
        number = None if label is None else self._class(label)
        if not isinstance(model, ClassModels):
            return model.scores(Queries(rows))
        if number is not None:
            return model.class_scores(Queries(rows), [number])[0]
        cuts = _calibration.row_blocks(model, len(rows))
        return np.concatenate([model.scores(Queries(rows[block])) for block in cuts])

    def nearest_class(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class against which each row scores lowest.

        For one fit to all rows, it is the class that the detector's head predicts, or else that of the nearest mean.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        """
        self._require_fit()
        if not hasattr(self, "classes_"):
            raise InputError("the detector knows no classes; fit it with y")
        if type(self).outlierness is not Detector.outlierness and _calibration.scores_classes_apart(self):
            return self.classes_[np.argmin([self.outlierness(X, label=label) for label in self.classes_], axis=0)]
        rows = self._read(X)
        cuts = _calibration.row_blocks(self._model, len(rows))
        return self.classes_[np.concatenate([self._model.nearest(Queries(rows[block])).label for block in cuts])]

    def _scores(self, X: ArrayLike, label: Any) -> tuple[Floats, int | None]:
        """Return the outlierness, and the number of the class whose threshold it is for; None for the overall one."""
        if label is not None:
            self._require_fit()
            number = self._class(label)
            if self._reference.by_class is not None:
                return np.asarray(self.outlierness(X, label=label)), number
        return np.asarray(self.outlierness(X)), None

    def score_samples(self, X: ArrayLike) -> Floats:
        """Score rows with scikit-learn's sign: lower is more outlying.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        """
        return -np.asarray(self.outlierness(X))

    @property
    def offset_(self) -> float:
        """What `decision_function` subtracts from `score_samples`."""
        return -thresholds.accepted_up_to(self.threshold_)

    def decision_function(self, X: ArrayLike, label: Any = None) -> Floats:
        """Return each row's margin to the threshold; negative for outliers.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        label : optional
            The class whose score and threshold to use, by default the overall ones.
        """
        scores, number = self._scores(X, label)
        return self._margins(scores, self.threshold_ if number is None else self.class_thresholds_[number])

    def _margins(self, scores: Floats, threshold: float) -> Floats:
        if np.isnan(threshold):
            raise UndefinedError(self._no_loo)
        return thresholds.accepted_up_to(threshold) - scores

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return +1 for in-distribution rows and -1 for outliers.

        Parameters
        ----------
        X : array-like of shape (n, d)
            New rows. For the training rows there is `fit_predict`.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def fit_predict(self, X: ArrayLike, y: ArrayLike | None = None) -> NDArray[np.int64]:
        """Fit, and judge the same rows by their leave-one-out scores: +1 for in-distribution rows, -1 for outliers.

        `fit(X).predict(X)` would flatter them, since each row is its own nearest neighbour.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        y : array-like of shape (n,), optional
            Their classes. Rows labelled -1 are left out of the fit, and are judged as new rows.
        """
        arguments = (X,) if y is None else (X, y)  # a subclass's fit may take no y
        loo = self.fit(*arguments).loo_scores_
        threshold = self._limit(loo, "loo")  # one from the "train" calibration would be on another scale
        if not is_all(self._chosen):
            loo = copy.deepcopy(self).set_params(calibration_rows=None).fit(*arguments).loo_scores_
        scores = loo
        if y is not None and len(loo) < len(np.asarray(y)):
            scores = np.array(self.outlierness(X))
            scores[_inputs.read_labels(scores, y)[1]] = loo
        return np.where(self._margins(scores, threshold) >= 0, 1, -1)

    def p_values(self, X: ArrayLike, label: Any = None) -> Floats:
        """Return conformal p-values: the share of the calibration scores, and the row's own, that are as outlying.

        Those are the leave-one-out scores, or after `calibrate` the validation rows'.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows.
        label : optional
            The class to score against, by default the nearest.
        """
        scores, number = self._scores(X, label)
        overall, by_class = self._reference
        reference = overall if number is None or by_class is None else by_class[number]
        if np.isnan(reference).any():
            raise UndefinedError(self._no_loo)
        return thresholds.p_values(np.sort(reference), scores)

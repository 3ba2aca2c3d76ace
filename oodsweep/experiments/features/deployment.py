"""A finished cell as an estimator. No model is stored: it is fitted again from the study's files."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats
from oodsweep._core.parsing import fold
from oodsweep.detectors.estimator import Detector
from oodsweep.detectors.estimators import estimator_for
from oodsweep.detectors.thresholds import accepted_up_to, p_values
from oodsweep.errors import InputError, UndefinedError
from oodsweep.experiments import load_study
from oodsweep.experiments.features.cells import FeaturesSettings, Method
from oodsweep.experiments.features.inputs import Inputs
from oodsweep.experiments.features.row_scores import choose_cell, overall_thresholds
from oodsweep.experiments.features.samples import flatten_samples, sample_count
from oodsweep.experiments.features.transformed import TransformedDetector
from oodsweep.results.store.scores import stored_scores
from oodsweep.sweep.cell import find_cell

__all__ = ["fitted"]

_CHECKED_ROWS = 200


def fitted(run: str | PathLike[str], **selection: Any) -> Detector | TransformedDetector:
    """Return the estimator of one cell of a features run, with the run's `threshold_`.

    It is fitted again from the study's files, and is refused if they or the code have changed since the run.

    Parameters
    ----------
    run : path
        The run folder.
    **selection
        A value for each axis that has several. `calibration` is by default "validation" if the run has it, and else
        "loo"; `tpr` is by default the lowest.

    Returns
    -------
    Detector or TransformedDetector
        The second if the cell has a transform. Either takes rows as the study's files hold them.
    """
    return Deployment(run, selection).estimator


class Deployment:
    """One cell of a features run, ready for new rows.

    Parameters
    ----------
    run : path
    selection : dict
        As for `fitted`.

    Attributes
    ----------
    estimator : Detector or TransformedDetector
    calibration : str
    tpr : float
    """

    def __init__(self, run: str | PathLike[str], selection: Mapping[str, Any]) -> None:
        results, labels = choose_cell(run, selection)
        if results.attrs["experiment"] != "features":
            raise InputError(f'{run} is a run of {results.attrs["experiment"]}; only "features" fits to your own rows')
        threshold = _choose_threshold(results, {fold(name) for name in selection})
        self.calibration = threshold["calibration"].item()
        self.tpr = threshold["tpr"].item()
        cell = find_cell(run, labels, load_study)
        self._inputs = Inputs(cell.group.value)
        self._method: Method = cell.member.value

        detector = self._fit(cell.experiment.settings)  # type: ignore[attr-defined]
        self.estimator: Detector | TransformedDetector = detector
        if not self._inputs.setup.transform.is_identity:
            self.estimator = TransformedDetector(self._inputs.transform, detector)
        if self.calibration == "validation":
            self._calibrate()
        detector.threshold_ = threshold.item()
        if hasattr(detector, "classes_"):
            names = np.array(self._inputs.classes)
            detector.classes_ = names.astype(np.int64) if results["label"].dtype.kind == "i" else names
        self._compare(stored_scores(run, labels))
        self._inputs.check_unchanged()

    def _fit(self, settings: FeaturesSettings) -> Detector:
        """Fit to the classes' numbers, since the estimator would take a class called -1 for outliers."""
        data = self._inputs.data
        measure = self._method.measure
        detector = estimator_for(
            measure,
            head=self._inputs.head,
            tpr=self.tpr,
            calibration="train" if self.calibration == "train" else "loo",
            calibration_rows=settings.calibration_rows,
            random_state=self._inputs.setup.seed,
        )
        rows = data.source.array if data.source.indices is None else data.source.array[data.source.indices]
        if data.labels is None:
            return detector.fit(rows, np.zeros(data.n, np.int64))
        return detector.fit(rows, None if measure.uses_head and not data.head_has_our_classes else data.labels)

    def _calibrate(self) -> None:
        rows = self._inputs.sets.validation
        classes = self._inputs.validation_classes
        if classes is not None:
            classes = np.repeat(classes, sample_count(rows))
        self.estimator.calibrate(flatten_samples(rows), classes if hasattr(self.estimator, "classes_") else None)

    def _compare(self, stored: Mapping[str, NDArray[Any]] | None) -> None:
        """Refuse a fit that is not the run's, as that of a plug-in which draws from an unseeded generator."""
        if stored is None:
            return
        scores = self._outlierness(self._inputs.sets.known[:_CHECKED_ROWS])
        if not np.allclose(scores, stored["score"][: len(scores)], rtol=1e-6, atol=1e-4 * np.std(stored["score"])):
            raise InputError(
                "fitted again, this cell does not give the scores that the run stored, so its threshold does not apply;"
                " give whatever is random in the detector or the transform a random_state"
            )

    def _sample_scores(self, rows: NDArray[Any]) -> Floats:
        return self.estimator.outlierness(flatten_samples(rows)).reshape(len(rows), -1)

    def _outlierness(self, rows: NDArray[Any]) -> Floats:
        return self._method.sampling.reduce(self._sample_scores(rows))

    def score_file(self, path: str | PathLike[str], **keys: Any) -> pd.DataFrame:
        """Return the `row` number, `score`, `nearest_class`, `p_value` and decision of each row of a feature file.

        Parameters
        ----------
        path : path
            It is read as the study's files are.
        **keys
            The other parameters of `FeatureFile`.
        """
        rows = self._inputs.setup.representation.read_queries(str(path), **keys).rows
        sampling = self._method.sampling
        needed = sampling.samples or sample_count(self._inputs.sets.known)
        if sample_count(rows) < needed:
            raise InputError(f"{path}: has {sample_count(rows)} samples of each row, but the run scored {needed}")
        rows = np.atleast_3d(rows)[:, :, :needed]
        sample_scores = self._sample_scores(rows)
        scores = sampling.reduce(sample_scores)
        nearest = None
        if hasattr(self.estimator, "classes_"):
            classes = self.estimator.nearest_class(flatten_samples(rows))
            nearest = sampling.choose(sample_scores, classes.reshape(sample_scores.shape))
        columns = {"row": np.arange(len(rows)), "score": scores, "nearest_class": nearest}
        columns["p_value"] = self._p_values(scores)
        columns["accepted"] = scores <= accepted_up_to(self.estimator.threshold_)
        return pd.DataFrame(columns)

    def _p_values(self, scores: Floats) -> Floats:
        """Rank scores among those of the validation rows, or else among the leave-one-out scores."""
        reference = self.estimator.loo_scores_
        if self.calibration == "validation":
            reference = self._outlierness(self._inputs.sets.validation)
        return np.full(len(scores), np.nan) if np.isnan(reference).any() else p_values(np.sort(reference), scores)


def _choose_threshold(results: xr.Dataset, selected: set[str]) -> xr.DataArray:
    thresholds = overall_thresholds(results)
    for axis in selected & {"calibration", "tpr"}:
        if thresholds.sizes[axis] > 1:
            raise InputError(f"this needs one threshold; select one value of {axis}")
    kinds = thresholds["calibration"].values.tolist()
    kind = min(kinds, key=["validation", "loo", "train"].index)
    threshold = thresholds.isel(calibration=kinds.index(kind), tpr=0)
    if threshold.isnull():
        raise UndefinedError(
            f'this cell has no threshold under calibration = "{kind}", as with a given head or too few rows; name a'
            ' validation file in the study and add "validation" to [settings] calibration, or select calibration=train'
        )
    return threshold

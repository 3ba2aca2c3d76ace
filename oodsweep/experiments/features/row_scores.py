"""Choosing one finished cell of a run, and reading the row scores that are stored with it."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from oodsweep.errors import InputError, UndefinedError
from oodsweep.results._slices import one_cell, select
from oodsweep.results.store.reading import open_results
from oodsweep.results.store.scores import stored_scores

__all__ = ["scores"]

KNOWN = "known"


def scores(run: str | PathLike[str] | None = None, **cell: Any) -> xr.Dataset:
    """Return the raw scores of one cell; higher is more outlying.

    Parameters
    ----------
    run : path, optional
        A run folder. Without one, the cell is a simulated one, and is computed here.
    **cell
        With `run`: a value for each of its axes that has several. Without: a value for each axis of the detection
        experiment, and any of its settings.

    Returns
    -------
    xarray.Dataset
        For a features run, which stores them: each test row's `score` and `nearest_class`, with its `set` ("known", or
        the unknown set's name), its `file_row` and its true `label`. For a simulated cell: the scores of the `known`
        and the `unknown` rows, and those of each calibration. Both have the `threshold` of each calibration and tpr.

    Examples
    --------
    >>> cell = scores(n=100, d=5, h=8, detector="md", n_test=50)
    >>> cell.known.shape, bool(cell.unknown.min() > cell.threshold.sel(calibration="loo", tpr=0.95))
    ((50,), True)
    """
    from oodsweep.experiments.simulated import raw_scores

    if run is None:
        return raw_scores.scores(**cell)
    results, labels = choose_cell(run, cell)
    if results.attrs["experiment"] != "features":
        return raw_scores.cell_scores(run, labels)
    return _row_scores(run, results, labels)


def choose_cell(run: str | PathLike[str], selection: Mapping[str, Any]) -> tuple[xr.Dataset, dict[str, Any]]:
    """Return the results of the one cell of a `run` that a `selection` leaves, and its label on each axis."""
    results = select(open_results(run, lazy=True), selection)
    labels, note = one_cell(results)
    if note:
        several = [f"{axis} ({results.sizes[axis]} values)" for axis in labels if results.sizes[axis] > 1]
        raise InputError(f"this needs one cell; select a value of {', '.join(several)}")
    results = results.squeeze(list(labels)).load()
    status = results["status"].item()
    if status != "done":
        error = UndefinedError if status == "undefined" else InputError
        raise error(f"this cell is {status}, so it has no scores; see `oodsweep status {run}`")
    if results.attrs["experiment"] == "features" and results["undefined_classes"]:
        count = int(results["undefined_classes"])
        raise UndefinedError(f"the detector is undefined for {count} of the classes, so it has no overall score")
    return results, labels


def overall_thresholds(results: xr.Dataset) -> xr.DataArray:
    """Return the thresholds, as (calibration, tpr), of one features cell's `results`."""
    limits = results["overall_threshold"].reset_coords(drop=True)
    return limits.reduce(np.fmax.reduce, "unknown_set", keep_attrs=True)  # the same for each set that the cell has


def _row_scores(run: str | PathLike[str], results: xr.Dataset, labels: dict[str, Any]) -> xr.Dataset:
    stored = stored_scores(run, labels)
    if stored is None:
        raise InputError(f"{run} holds no row scores for this cell; run its study again, in a new folder")
    classes = stored["classes"].astype(np.int64 if results["label"].dtype.kind == "i" else object)
    true_classes = np.full(len(stored["score"]), None)
    true_classes[: len(stored["known_classes"])] = classes[stored["known_classes"]]
    return xr.Dataset(
        {
            "score": ("row", stored["score"], {"long_name": "Outlierness"}),
            "nearest_class": ("row", classes[stored["nearest"]], {"long_name": "Nearest class"}),
            "threshold": overall_thresholds(results),
        },
        coords={
            "set": ("row", np.repeat(np.array([KNOWN, *stored["unknown_sets"].tolist()], object), stored["set_sizes"])),
            "file_row": ("row", stored["file_row"]),
            "label": ("row", true_classes),
        },
        attrs=labels | {"experiment": "features"},
    )

"""One cell's raw scores, recomputed: the memo keeps only their summaries."""

from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from oodsweep._core.parsing import parameters
from oodsweep.detectors.measure import Fitted
from oodsweep.errors import InputError
from oodsweep.experiments import load_study
from oodsweep.experiments.scoring import thresholds
from oodsweep.experiments.simulated.detection import Detection, DetectionSettings
from oodsweep.sweep.cell import find_cell
from oodsweep.sweep.grid import Grid, expand


def scores(**cell: Any) -> xr.Dataset:
    """Compute one detection cell's raw scores.

    Parameters
    ----------
    **cell
        A value of each axis, and any of the study's settings.

    Examples
    --------
    >>> cell = scores(n=100, d=5, h=8, detector="md", n_test=50)
    >>> cell.known.shape, bool(cell.unknown.min() > cell.threshold.sel(calibration="loo", tpr=0.95))
    ((50,), True)
    """
    settings = {name: cell.pop(name) for name in parameters(DetectionSettings) if name in cell}
    grid = expand(load_study({"grid": cell, "settings": settings}))
    several = [axis for axis, labels in grid.layout.axes.items() if len(labels) > 1]
    if several:
        raise InputError(f"scores are those of one cell; give one value for {', '.join(several)}")
    return _scores(grid, {axis: labels[0] for axis, labels in grid.layout.axes.items()})


def cell_scores(folder: str | PathLike[str], cell: dict[str, Any]) -> xr.Dataset:
    """Recompute the raw scores of one of a run's cells, with the run's settings and plug-ins.

    Parameters
    ----------
    folder : path
    cell : dict
        Its label on each dimension of the grid.
    """
    return _scores(find_cell(folder, cell, load_study).grid, cell)


def _scores(grid: Grid, labels: dict[str, Any]) -> xr.Dataset:
    experiment = grid.experiment
    if not isinstance(experiment, Detection):
        raise InputError("only the detection and the features experiments have scores")
    draw = grid.groups[0].value
    measure, h = grid.members[0].value
    splits = experiment.sampler.sample(draw).splits(h)
    detector = Fitted(measure.for_cell(draw.seed), splits.train)
    found = splits.inlier_scores(detector, experiment.settings.calibration)
    limits = thresholds({name: np.sort(values) for name, values in found.items()}, experiment.settings)
    found["unknown"] = detector.score(splits.unknown(h))[0]
    variables = {
        name: ("train_row" if name == "loo" else f"{name}_row", values, {"long_name": f"Outlierness ({name})"})
        for name, values in found.items()
    }
    return xr.Dataset(
        {**variables, "threshold": (("calibration", "tpr"), limits, {"long_name": "Threshold"})},
        coords={name: experiment.coords[name] for name in ("calibration", "tpr")},
        attrs=labels,
    )

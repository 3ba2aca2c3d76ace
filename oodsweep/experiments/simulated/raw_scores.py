"""One cell's raw scores, recomputed: the memo keeps only their summaries."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from oodsweep._core.parsing import parameters
from oodsweep.detectors.measure import Fitted
from oodsweep.errors import InputError
from oodsweep.experiments import load_study
from oodsweep.experiments.scoring import seeded, thresholds
from oodsweep.experiments.simulated.detection import Detection, DetectionSettings
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.study import Study


def scores(**cell: Any) -> xr.Dataset:
    """Compute one detection cell's raw scores, from a value of each axis and any of the study's settings.

    >>> cell = scores(n=100, d=5, h=8, detector="md", n_test=50)
    >>> cell.known.shape, bool(cell.unknown.min() > cell.threshold.sel(calibration="loo", tpr=0.95))
    ((50,), True)
    """
    settings = {name: cell.pop(name) for name in parameters(DetectionSettings) if name in cell}
    return _scores(expand(load_study({"grid": cell, "settings": settings})))


def cell_scores(folder: str | PathLike[str], cell: dict[str, Any]) -> xr.Dataset:
    """Recompute the raw scores of one of a run's cells, with the run's settings and plug-ins."""
    with RunFolder(Path(folder)).open_memo() as memo:
        layout = memo.layout()
    if layout.attrs["experiment"] != Detection.name:
        raise InputError("raw scores are kept for detection studies only")
    tables = {"grid": cell, "settings": json.loads(layout.attrs["study"]).get("settings", {})}
    grid = expand(Study("cell", Detection(tables, Path(layout.base)), tables, Path(layout.base)))
    if grid.layout.groups[0] not in layout.groups or grid.layout.members[0] not in layout.members:
        raise InputError("this cell's code has changed since the run; run the study again first")
    return _scores(grid)


def _scores(grid: Grid) -> xr.Dataset:
    if grid.layout.excluded.size != 1:
        several = [axis for axis, labels in grid.layout.axes.items() if len(labels) > 1]
        raise InputError(f"scores are those of one cell; give one value for {', '.join(several)}")
    experiment: Detection = grid.experiment  # type: ignore[assignment]
    draw, (measure, h) = grid.groups[0].value, grid.members[0].value
    splits = experiment.sampler.sample(draw).splits()
    detector = Fitted(seeded(measure, draw.seed), splits.train)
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
        attrs={axis: labels[0] for axis, labels in grid.layout.axes.items()},
    )

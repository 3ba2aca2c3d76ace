"""What a cell computes: the simulated experiments, real features, and users' functions."""

import pkgutil
from pathlib import Path
from typing import Any

from oodsweep._core.parsing import fold
from oodsweep.errors import unknown_name
from oodsweep.sweep.experiment import Experiment
from oodsweep.sweep.study import Study, StudyLike, read_study

__all__ = ["EXPERIMENTS", "find_experiment", "load_study"]

# By name, so that a run imports only its own experiment.
EXPERIMENTS = {
    "detection": "simulated.detection:Detection",
    "overlap": "simulated.overlap:Overlap",
    "estimation": "simulated.estimation:Estimation",
    "features": "features.experiment:FeaturesExperiment",
}


def find_experiment(given: Any) -> type[Experiment]:
    """Return the class that a study's `experiment` asks for.

    Parameters
    ----------
    given : str, callable or None
        A built-in experiment's name, a function or its label, or None for the default.
    """
    if callable(given) or (isinstance(given, str) and ":" in given):
        return pkgutil.resolve_name(f"{__name__}.function:Function")
    name = "detection" if given is None else fold(str(given))
    if name not in EXPERIMENTS:
        raise unknown_name("experiment", given, EXPERIMENTS)
    return pkgutil.resolve_name(f"{__name__}.{EXPERIMENTS[name]}")


def load_study(source: StudyLike, base: Path | None = None) -> Study:
    """Read a study, and set up its experiment.

    Parameters
    ----------
    source : path or dict
        A TOML file, the name of a shipped study, or a dict of the same shape.
    base : Path, optional
        The folder that paths are relative to: by default the file's, and for a dict the working directory.
    """
    return read_study(source, find_experiment, base)

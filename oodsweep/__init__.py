"""Fast, resumable parameter sweeps over out-of-distribution detectors."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = ["InputError", "RunError", "UndefinedError", "detectors", "fitted", "open_results", "plan", "run", "scores"]

from oodsweep.errors import InputError, RunError, UndefinedError

if TYPE_CHECKING:
    from oodsweep import detectors
    from oodsweep.api import plan, run
    from oodsweep.experiments.features.deployment import fitted
    from oodsweep.experiments.features.row_scores import scores
    from oodsweep.results.store.reading import open_results

_HOMES = {
    "run": "api",
    "plan": "api",
    "open_results": "results.store.reading",
    "scores": "experiments.features.row_scores",
    "fitted": "experiments.features.deployment",
}


def __getattr__(name: str) -> Any:
    # Imported on use: start-up is a large part of a short run.
    if name == "detectors":
        return importlib.import_module("oodsweep.detectors")
    if name in _HOMES:
        return getattr(importlib.import_module(f"oodsweep.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'oodsweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

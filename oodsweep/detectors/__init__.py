"""Outlierness measures, and scikit-learn estimators of them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodsweep.detectors.estimators import (
        ABOF,
        ED,
        IRWD,
        KNN,
        LOF,
        MD,
        MDP,
        RMD,
        SED,
        Correlation,
        Cosine,
        Detector,
        Manhattan,
        Minkowski,
        MinMaxDistance,
        MinMaxFraction,
        Residual,
        Subspace,
        make_detector,
    )
    from oodsweep.detectors.open_set import OpenSetClassifier

__all__ = [
    "ABOF",
    "ED",
    "IRWD",
    "KNN",
    "LOF",
    "MD",
    "MDP",
    "RMD",
    "SED",
    "Correlation",
    "Cosine",
    "Detector",
    "Manhattan",
    "MinMaxDistance",
    "MinMaxFraction",
    "Minkowski",
    "OpenSetClassifier",
    "Residual",
    "Subspace",
    "make_detector",
]


def __getattr__(name: str) -> Any:
    # Imported on use: scikit-learn takes a second to load, and a sweep does not need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        importlib.import_module(f"{__name__}.{'open_set' if name == 'OpenSetClassifier' else 'estimators'}"), name
    )


def __dir__() -> list[str]:
    return __all__

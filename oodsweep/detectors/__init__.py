"""Outlierness measures, and scikit-learn estimators of them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodsweep.detectors.estimators import (
        ABOF,
        ASH,
        DICE,
        ED,
        FDBD,
        GEN,
        IRWD,
        KNN,
        LOF,
        MD,
        MDP,
        MSP,
        NCI,
        RMD,
        SED,
        SHE,
        Correlation,
        Cosine,
        DeepKNN,
        Detector,
        Energy,
        Entropy,
        KLMatching,
        Manhattan,
        MaxLogit,
        Minkowski,
        MinMaxDistance,
        MinMaxFraction,
        NNGuide,
        ReAct,
        Residual,
        Scale,
        Subspace,
        ViM,
        make_detector,
    )
    from oodsweep.detectors.open_set import OpenSetClassifier

__all__ = [
    "ABOF",
    "ASH",
    "DICE",
    "ED",
    "FDBD",
    "GEN",
    "IRWD",
    "KNN",
    "LOF",
    "MD",
    "MDP",
    "MSP",
    "NCI",
    "RMD",
    "SED",
    "SHE",
    "Correlation",
    "Cosine",
    "DeepKNN",
    "Detector",
    "Energy",
    "Entropy",
    "KLMatching",
    "Manhattan",
    "MaxLogit",
    "MinMaxDistance",
    "MinMaxFraction",
    "Minkowski",
    "NNGuide",
    "OpenSetClassifier",
    "ReAct",
    "Residual",
    "Scale",
    "Subspace",
    "ViM",
    "make_detector",
]


def __getattr__(name: str) -> Any:
    # Imported on use: scikit-learn takes a second to load, and a sweep does not need it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "open_set" if name == "OpenSetClassifier" else "estimators"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__

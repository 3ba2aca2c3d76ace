"""The results of a features cell."""

from collections.abc import Collection
from dataclasses import replace
from enum import IntEnum

from oodsweep.experiments import metrics
from oodsweep.experiments.features.characteristics import CHARACTERISTICS
from oodsweep.generators.class_labels import sort_classes
from oodsweep.results.store.schema import Variable


class ClassStatus(IntEnum):
    """What became of a class in a cell."""

    DONE = 0
    UNDEFINED = 1
    UNTESTED = 2
    """It has no known test rows."""
    ABSENT = 3
    """It is held out."""


METRICS = [*metrics.RANKING, *metrics.CALIBRATED]
PER_CLASS = [replace(metric, dims=("unknown_set", "label", *metric.dims)) for metric in METRICS]
OVERALL = [
    Variable(f"overall_{metric.name}", f"{metric.long_name}, over all classes", ("unknown_set", *metric.dims))
    for metric in METRICS
]
VARIABLES = [
    *PER_CLASS,
    *OVERALL,
    Variable("overall_auroc_se", "DeLong's standard error of the overall AUROC", ("unknown_set",)),
    Variable("overall_oscr", "Open-set classification rate", ("unknown_set",)),
    Variable("validation_auroc", "AUROC on the validation rows"),
    Variable("id_accuracy", "Share of known rows that are rightly classified"),
    Variable("n_features", "Features, after the transform"),
    Variable("undefined_classes", "Classes for which the detector is undefined"),
    Variable("class_status", "Status of the class", ("label",), tuple(status.name.lower() for status in ClassStatus)),
    *CHARACTERISTICS,
]


def label_coordinates(names: Collection[str]) -> dict[str, int | str]:
    """Sort the classes with these `names`, and give each its label in the dataset: numbers, if all are whole.

    >>> label_coordinates({"10", "9"}), label_coordinates({"10", "cat"})
    ({'9': 9, '10': 10}, {'10': '10', 'cat': 'cat'})
    """
    are_whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in names)
    return {name: int(name) if are_whole else name for name in sort_classes(names)}

"""What the views know of a dataset's variables: which are metrics, and which way each is better."""

import re
from collections.abc import Sequence

import xarray as xr

from oodsweep._core.parsing import listed
from oodsweep.errors import InputError
from oodsweep.results._slices.labels import find_name

_HEADLINES = ("auroc", "overall_auroc", "iou", "mse_cov")
_GOOD_SHARES = r"(overall_|validation_|id_)?(auroc|aupr_.*|f1|oscr|sensitivity|specificity|accuracy|iou)"
_BAD_SHARES = r"(overall_)?(fpr95_.*|detection_error)"
_HIGHER_IS_BETTER = re.compile(f"{_GOOD_SHARES}|log10_iou")
_LOWER_IS_BETTER = re.compile(f"{_BAD_SHARES}|mse(_.*)?|loss|seconds")
_SHARES = re.compile(f"{_GOOD_SHARES}|{_BAD_SHARES}")


def metrics(ds: xr.Dataset) -> list[str]:
    """List the numeric variables, the one to show by default first."""
    names = [str(name) for name, variable in ds.data_vars.items() if variable.dtype.kind in "biuf"]
    return sorted(names, key=lambda name: (name not in _HEADLINES, name == "seconds", name))


def default_metric(ds: xr.Dataset) -> str:
    """Return the metric that is shown when none is named."""
    known = metrics(ds)
    if not known:
        raise InputError("the dataset has no numeric variable")
    return known[0]


def find_metrics(ds: xr.Dataset, names: str | Sequence[str] | None) -> list[str]:
    """Return the metrics that a user names, each once."""
    known = metrics(ds)
    return list(dict.fromkeys(find_name("metric", name, known) for name in listed(names or [])))


def long_name(values: xr.DataArray) -> str:
    """Return a variable's name in words."""
    return str(values.attrs.get("long_name", values.name))


def is_share(metric: str) -> bool:
    """Tell whether a metric lies between 0 and 1."""
    return bool(_SHARES.fullmatch(metric))


def is_sensitivity(metric: str) -> bool:
    """Tell whether a metric is the share that `tpr` aims at."""
    return metric in ("sensitivity", "overall_sensitivity")


def direction(metric: str) -> int:
    """Return 1 if higher is better, -1 if lower is, and 0 if neither is known to be.

    >>> [direction(name) for name in ("overall_auroc", "fpr95_in", "threshold")]
    [1, -1, 0]
    """
    if _HIGHER_IS_BETTER.fullmatch(metric):
        return 1
    return -1 if _LOWER_IS_BETTER.fullmatch(metric) else 0


def is_features_run(ds: xr.Dataset) -> bool:
    """Tell whether a dataset is that of the features experiment."""
    return "class_status" in ds


def has_classes(ds: xr.Dataset, metric: str) -> bool:
    """Tell a per-class metric from one over a user's axis that happens to be called `label`."""
    return is_features_run(ds) and "label" in ds[metric].dims


def overall(ds: xr.Dataset, metric: str) -> str:
    """Return a per-class metric's counterpart over all classes, or the metric itself if it has none."""
    counterpart = f"overall_{metric}"
    return counterpart if has_classes(ds, metric) and counterpart in ds else metric

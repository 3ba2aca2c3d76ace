"""What a simulation's numbers depend on, and a caption must name, though the grid need not."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from oodsweep._core.parsing import fold
from oodsweep.results._slices.labels import label

DEFAULT_N_TEST = 1000


def conditions(ds: xr.Dataset, shown: xr.DataArray) -> dict[str, str]:
    """Spell `outlier_shape` and `n_test` for a slice of a detection run."""
    if ds.attrs.get("experiment") != "detection" or "study" not in ds.attrs:
        return {}
    settings = json.loads(ds.attrs["study"]).get("settings", {})
    n_test = next((value for name, value in settings.items() if fold(name) == "n_test"), DEFAULT_N_TEST)
    return default_shape(shown.coords) | {"n_test": label(n_test)}


def default_shape(axes: Mapping[Any, Any]) -> dict[str, str]:
    """Spell `outlier_shape` if some rows are shaped and the axes leave it at its default."""
    correlated = np.any(axes.get("f_corr", 0) != 0) and np.any(axes.get("g_corr", 0) != 0)
    scaled = np.any(axes.get("f_var", 0) != 0) and np.any(axes.get("g_var", 1) != 1)
    return {"outlier_shape": "identity"} if (correlated or scaled) and "outlier_shape" not in axes else {}

"""What a slice's numbers depend on, and a caption must name, though no axis shows it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from oodsweep._core.expressions import REFERENCE
from oodsweep._core.parsing import fold
from oodsweep.results._slices.labels import label
from oodsweep.results._slices.selection import tied_axes

DEFAULT_N_TEST = 1000


def formulas(ds: xr.Dataset, shown: xr.DataArray) -> dict[str, str]:
    """Spell the formula of each tied axis that varies over a slice."""
    grid = _study(ds).get("grid", {})
    varying = [name for name in tied_axes(shown) if shown[name].dims and isinstance(grid.get(name), str)]
    return {name: REFERENCE.sub(r"\1", grid[name]) for name in varying}


def _study(ds: xr.Dataset) -> dict[str, Any]:
    return json.loads(ds.attrs.get("study", "{}"))


def conditions(ds: xr.Dataset, shown: xr.DataArray) -> dict[str, str]:
    """Spell `outlier_shape` and `n_test` for a slice of a detection run."""
    if ds.attrs.get("experiment") != "detection" or "study" not in ds.attrs:
        return {}
    settings = _study(ds).get("settings", {})
    n_test = next((value for name, value in settings.items() if fold(name) == "n_test"), DEFAULT_N_TEST)
    return default_shape(shown.coords) | {"n_test": label(n_test)}


def default_shape(axes: Mapping[Any, Any]) -> dict[str, str]:
    """Spell `outlier_shape` if some rows are shaped and the axes leave it at its default."""
    correlated = np.any(axes.get("f_corr", 0) != 0) and np.any(axes.get("g_corr", 0) != 0)
    scaled = np.any(axes.get("f_var", 0) != 0) and np.any(axes.get("g_var", 1) != 1)
    return {"outlier_shape": "identity"} if (correlated or scaled) and "outlier_shape" not in axes else {}

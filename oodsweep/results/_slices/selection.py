"""Find the metrics, axes and values that a user names, however they are cased or spaced."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from oodsweep.errors import InputError, unknown_name

Selection = Mapping[str, Any]
"""For each axis a value, a list of values, or their text with commas between."""

_HEADLINES = ("auroc", "overall_auroc", "iou", "mse_cov")


def metrics(ds: xr.Dataset) -> list[str]:
    """List the numeric variables, the one to show by default first."""
    names = [str(name) for name, variable in ds.data_vars.items() if variable.dtype.kind in "biuf"]
    return sorted(names, key=lambda name: (name not in _HEADLINES, name == "seconds", name))


def find_metric(ds: xr.Dataset, name: str | None) -> str:
    """Return the metric of that name, or the default one."""
    known = metrics(ds)
    return known[0] if name is None and known else _find("metric", str(name), known)


def find_metrics(ds: xr.Dataset, names: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(find_metric(ds, name) for name in listed(names)))


def widest_metric(ds: xr.Dataset, names: list[str]) -> xr.DataArray:
    """Return the named metric with the most axes, or the default one."""
    return max((ds[name] for name in names or [find_metric(ds, None)]), key=lambda values: values.ndim)


def listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def find_axis(data: xr.Dataset | xr.DataArray, name: str) -> str:
    """Return the axis of that name."""
    return _find("axis", name, map(str, data.dims))


def is_numeric(axis: xr.DataArray) -> bool:
    return axis.dtype.kind in "iuf"


def labels(axis: xr.DataArray) -> list[str]:
    """Spell an axis's values as a study would: 8, not 8.0."""
    return [str(value).removesuffix(".0") if is_numeric(axis) else str(value) for value in axis.values.tolist()]


def select(ds: xr.Dataset, sel: Selection | None) -> xr.Dataset:
    """Narrow the dataset without reading it. Every axis stays a dimension.

    >>> ds = xr.Dataset(coords={"detector": ["ed", "md", "irwd(n_proj=9, seed=1)"]})
    >>> labels(select(ds, {"Detector": "IRWD(seed=1,n_proj=9), ed"})["detector"])
    ['irwd(n_proj=9, seed=1)', 'ed']
    """
    positions: dict[str, list[int]] = {}
    for name, wanted in (sel or {}).items():
        axis = find_axis(ds, name)
        found = [at for value in np.ravel(np.asarray(wanted, object)) for at in _positions(ds[axis], str(value))]
        if not found:
            raise InputError(f"no value of {axis} is selected")
        found = list(dict.fromkeys(positions.get(axis, []) + found))
        positions[axis] = sorted(found) if is_numeric(ds[axis]) else found
    return ds.isel(positions)


def _positions(axis: xr.DataArray, text: str) -> Iterator[int]:
    """Labels may hold commas themselves, so take the longest run of pieces that is a value."""
    known, pieces = labels(axis), text.split(",")
    while pieces:
        for end in range(len(pieces), 0, -1):
            if (match := _match(",".join(pieces[:end]), known)) is not None:
                break
        else:
            raise unknown_name(f"value of {axis.name}", ",".join(pieces).strip(), known)
        yield known.index(match)
        del pieces[:end]


def _find(kind: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    if (match := _match(name, known)) is None:
        raise unknown_name(kind, name, known)
    return match


def _match(text: str, known: list[str]) -> str | None:
    if text in known:
        return text
    wanted = _canonical(text)
    return next((label for label in known if _canonical(label) == wanted), None)


def _canonical(text: str) -> object:
    try:
        return float(text)
    except ValueError:
        name, _, parameters = re.sub(r"""[\s'"]""", "", text).casefold().partition("(")
        return name, sorted(parameters.removesuffix(")").split(","))

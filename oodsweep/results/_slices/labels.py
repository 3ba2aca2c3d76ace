"""The values of an axis as text, and the values that a user's text names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from oodsweep._core.parsing import Label, parse_label
from oodsweep.errors import InputError, unknown_name

_COMPUTED = re.compile(r"-?\d+\.\d{10,}(e[+-]\d+)?")


def is_numeric(axis: xr.DataArray) -> bool:
    """Tell whether an axis holds numbers; booleans are names."""
    return axis.dtype.kind in "iuf"


def is_scale(axis: xr.DataArray) -> bool:
    """Tell whether each value of an axis has a place on a line, which infinity and None have not."""
    return is_numeric(axis) and bool(np.isfinite(axis.values).all())


def label(value: Any) -> str:
    """Spell a value as a study would.

    >>> [label(value) for value in (8.0, "v1.0", True, np.inf, np.nan)]
    ['8', 'v1.0', 'True', 'inf', 'None']
    """
    if not isinstance(value, float):
        return str(value)
    return "None" if np.isnan(value) else str(value).removesuffix(".0")


def labels(axis: xr.DataArray) -> list[str]:
    """Spell each value of an axis."""
    return [label(value) for value in axis.values.ravel().tolist()]


def brief(text: str) -> str:
    """Round a label for a reader if it is a computed number, as those of formulas and logarithmic ranges are.

    >>> [brief(text) for text in ("2.23606797749979", "0.30000000000000004", "0.123456", "v1")]
    ['2.236', '0.3', '0.123456', 'v1']
    """
    if not _COMPUTED.fullmatch(text):
        return text
    return label(float(f"{float(text):.4g}"))


def brief_labels(axis: xr.DataArray) -> list[str]:
    """Spell each value of an axis for a reader, in full if rounding would confuse two."""
    names = labels(axis)
    short = [brief(name) for name in names]
    return short if len(set(short)) == len(set(names)) else names


def spell(values: Mapping[Any, Any]) -> str:
    """Spell a value of each of some axes."""
    return ", ".join(f"{axis}={brief(str(value))}" for axis, value in values.items())


def find_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the metric or axis of that name, however it is cased or spaced."""
    known = list(known)
    found = _equal(name, known)
    if found is None:
        raise unknown_name(kind, name, known)
    return found


def find_values(axis: str, text: str, known: list[str]) -> list[str]:
    """Return the labels that a list with commas names. A bare name that is no label stands for its variants.

    >>> find_values("detector", "KNN, md(shrinkage=1e-3)", ["knn(k=1)", "knn(k=5)", "md", "md(shrinkage=0.001)"])
    ['knn(k=1)', 'knn(k=5)', 'md(shrinkage=0.001)']
    """
    pieces = text.split(",")
    found: list[str] = []
    while pieces:
        # Labels may hold commas themselves, so take the longest run of pieces that names something.
        for end in range(len(pieces), 0, -1):
            named = _named(",".join(pieces[:end]), known)
            if named:
                break
        else:
            raise unknown_name(f"value of {axis}", ",".join(pieces).strip(), known)
        found += named
        del pieces[:end]
    return found


def _named(text: str, known: list[str]) -> list[str]:
    found = _equal(text, known)
    if found is not None:
        return [found]
    rounded = [name for name in known if brief(name) == text.strip()]
    if len(rounded) == 1:
        return rounded
    bare = _meaning(text)
    if not isinstance(bare, Label) or bare.params:
        return []
    return [name for name in known if _meaning(name.partition("(")[0]) == bare]


def _equal(text: str, known: list[str]) -> str | None:
    for exact in (text, text.strip()):
        if exact in known:
            return exact
    wanted = _meaning(text)
    return next((name for name in known if _meaning(name) == wanted), None)


def _meaning(text: str) -> float | Label | str:
    """Reduce a text to what matters in it."""
    try:
        return float(text)
    except ValueError:
        pass
    try:
        return parse_label(text.casefold())
    except InputError:
        return re.sub(r"\s", "", text).casefold()

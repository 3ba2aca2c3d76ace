"""Whether the first line of a table of numbers names its columns. Where that cannot be told, the user is asked."""

import re
from collections.abc import Sequence

import numpy as np

from oodsweep.errors import InputError

NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
WHOLE = re.compile(r"[+-]?\d+")
_MISSING = {"?", "-", "na", "n/a", "#n/a", "null", "none"}
_LONG_RUN = 8  # a row of data does not count up for this long
_UNLIKELY_RUN = 6  # one row in 360 is in order by chance
_ENOUGH_VALUES = 12  # to tell the range of the columns


def is_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Judge the fields of a line by those of the lines below it."""
    below = [[line[at] if at < len(line) else "" for line in rest] for at in range(len(first))]
    numbered = [at for at, field in enumerate(first) if NUMBER.fullmatch(field)]
    if not numbered or any(map(_names_numbers, first, below)):
        return True
    fields = [first[at] for at in numbered]
    columns = [below[at] for at in numbered]
    whole = all(map(WHOLE.fullmatch, fields))
    # Programs write all numbers of a column alike, so a whole number above none but fractions is a name.
    apart = sum(not any(map(WHOLE.fullmatch, column)) for column in columns) if whole and rest else 0
    counts = any(fields == [str(start + i) for i in range(len(fields))] for start in (0, 1))  # pandas' default names
    if counts and (apart or len(fields) >= _LONG_RUN):
        return True
    spelled_apart = len(set(fields)) == len(fields) and 2 * apart >= len(fields)
    if counts or spelled_apart or _runs_apart(fields, columns):
        raise InputError(
            f"its first line ({', '.join(first[:5])}{', ...' if len(first) > 5 else ''}) could be a header or a row;"
            " say which with header = true or header = false"
        )
    return False


def _names_numbers(field: str, column: list[str]) -> bool:
    is_word = bool(field) and not NUMBER.fullmatch(field) and field.lower() not in _MISSING
    return is_word and sum(map(bool, map(NUMBER.fullmatch, column))) > len(column) / 2


def _runs_apart(fields: list[str], columns: list[list[str]]) -> bool:
    """Say whether the numbers are in order, as wavelengths or some of pandas' names are, unlike the rows below."""
    values = np.array(list(map(_value, fields)))
    steps = np.sign(np.diff(values))
    if len(values) < 2 or abs(steps.sum()) != len(steps):
        return False
    rows = np.array([list(map(_value, column)) for column in columns]).T
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return False
    in_order = (np.sign(np.diff(rows)) == steps).all(axis=1).mean()
    positions = len(fields) >= 3 and fields[0] in ("0", "1") and all(map(WHOLE.fullmatch, fields))
    if (positions or len(fields) >= _UNLIKELY_RUN) and in_order < 0.25:
        return True
    gaps = np.maximum(values - rows.max(axis=0), rows.min(axis=0) - values)
    return rows.size >= _ENOUGH_VALUES and bool((gaps > np.ptp(rows, axis=0)).mean() > 0.75)


def _value(field: str) -> float:
    value = float(field.replace(",", ".")) if NUMBER.fullmatch(field) else np.nan
    return value if abs(value) < 1e300 else np.nan  # so that no difference overflows

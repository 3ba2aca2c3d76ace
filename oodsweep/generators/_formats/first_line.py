"""Whether the first line of a table of numbers names its columns. Where that cannot be told, the user is asked."""

import re
from collections.abc import Sequence

import numpy as np

from oodsweep.errors import InputError

NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_WHOLE = re.compile(r"[+-]?\d+")
_MISSING = {"", "?", "-", "na", "n/a", "#n/a", "null", "none"}
_LONG_COUNT = 5  # a row of data does not count up for this long
_LONG_RUN = 8  # one row in 20,000 is in order by chance
_ENOUGH_VALUES = 12  # to tell the range of the columns


def is_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Judge the fields of a line by those of the lines below it."""
    below = [[line[at] for line in rest if at < len(line)] for at in range(len(first))]
    numbered = [at for at, field in enumerate(first) if NUMBER.fullmatch(field)]
    words = sum(map(_names_numbers, first, below))
    if not numbered or words > len(numbered):
        return True
    fields = [first[at] for at in numbered]
    whole = all(map(_WHOLE.fullmatch, fields))
    # Programs write all numbers of a column alike, so a whole number above none but fractions is a name.
    apart = sum(not any(map(_WHOLE.fullmatch, below[at])) for at in numbered) if whole and rest else 0
    counts = any(fields == [str(start + at) for at in range(len(fields))] for start in (0, 1))  # pandas' default names
    spelled_apart = len(set(fields)) == len(fields) and 2 * apart >= len(fields)
    unlike_rows = counts or spelled_apart or _runs_apart(fields, [below[at] for at in numbered])
    if not (unlike_rows or words):
        return False
    above_fractions = not any(all(map(_WHOLE.fullmatch, line)) for line in rest)
    above_index = not first[0] and any(below[0])
    if (unlike_rows and (words or above_index)) or (counts and (above_fractions or len(fields) >= _LONG_COUNT)):
        return True
    raise InputError(
        f"its first line ({', '.join(first[:5])}{', ...' if len(first) > 5 else ''}) could be a header or a row;"
        " say which with header = true or header = false"
    )


def number(field: str) -> float:
    """Return a field's value, with either decimal mark. Text is NaN."""
    value = float(field.replace(",", ".")) if NUMBER.fullmatch(field) else np.nan
    return value if abs(value) < 1e300 else np.nan  # so that no difference overflows


def _names_numbers(field: str, column: list[str]) -> bool:
    is_word = not NUMBER.fullmatch(field) and field.lower() not in _MISSING
    return is_word and sum(map(bool, map(NUMBER.fullmatch, column))) > len(column) / 2


def _runs_apart(fields: list[str], columns: list[list[str]]) -> bool:
    """Say whether the numbers are in order, as wavelengths or some of pandas' names are, unlike the rows below."""
    values = np.array(list(map(number, fields)))
    steps = np.diff(values)
    if len(values) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    rows = np.array([list(map(number, row)) for row in zip(*columns, strict=False)]).reshape(-1, len(values))
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return False
    positions = len(values) >= 3 and fields[0] in ("0", "1") and all(map(_WHOLE.fullmatch, fields))
    even = len(values) >= 4 and np.allclose(steps, steps[0], rtol=0.01, atol=0)
    rows_in_order = (np.sign(np.diff(rows)) == np.sign(steps)).all(axis=1)
    if (positions or even or len(values) >= _LONG_RUN) and rows_in_order.mean() < 0.25:
        return True
    gaps = np.maximum(values - rows.max(axis=0), rows.min(axis=0) - values)
    return rows.size >= _ENOUGH_VALUES and bool((gaps > np.ptp(rows, axis=0)).mean() > 0.75)

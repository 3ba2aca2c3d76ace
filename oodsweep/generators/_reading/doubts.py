"""Columns of numbers that may be classes or row numbers. Scored as features, those tell known from unknown rows."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from oodsweep.errors import InputError

_INDEX_NAME = re.compile(r"|#|unnamed: \d+(\.\d+)*|\.\.\.\d+|row[._]?names?|__index_level_\d+__", re.IGNORECASE)
_ID_NAME = re.compile(r"(.* )?id|idx|index|level \d|row (num(ber)?|no)")
_WEAK_ID_NAME = re.compile(r"x( \d+)?|v 1|no|nr|row|key|obs|case|sample|(.* )?(idx|index|num|number)")
_LABELS_NAME = re.compile(r"(class(es)?|(.* )?(labels?|targets?))( id| idx| index| code| \d)?")
_CLASS_NAME = re.compile(
    r"y|(.* )?(class( id| idx)?|cls|type|category|group|outcome|outlier|anomaly|species|cluster|digit|diagnosis)"
)
_DEFAULT_NAME = re.compile(r"V?\d+")  # ours, pandas' and R's, for a file without a header
_SHORTEST_COUNT = 6  # fewer rows may count up by chance
_FEWEST_TO_COMPARE = 20  # fewer rows may pair up with the labels by chance
_FEW_CLASSES = 12
_SAMPLED_ROWS = 200


def words(name: str) -> str:
    """Split a column's name.

    >>> words("ImageId"), words("fine_label"), words("V12")
    ('image id', 'fine label', 'v 12')
    """
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", name)).casefold()


def is_class_name(name: str) -> bool:
    """Say whether columns of classes are often called so."""
    return bool(_LABELS_NAME.fullmatch(words(name)) or _CLASS_NAME.fullmatch(words(name)))


def is_saved_index(name: str, column: pd.Series, *, labelled: bool) -> bool:
    """Say whether a column is the index that pandas or R saves by default, or is left by a stray separator."""
    if not _INDEX_NAME.fullmatch(name):
        return False
    if column.isna().all():
        return True
    if pd.api.types.is_numeric_dtype(column) and not _is_whole(column.to_numpy()):
        return False
    return labelled or column.nunique() > len(column) / 2  # with fewer values it may hold the classes


def refuse_doubtful(
    columns: Mapping[str, np.ndarray], labels: np.ndarray | None, *, may_hold_labels: bool, by_name_only: bool
) -> None:
    """Stop at the first column that is likely no feature, and name the keys that settle it.

    `may_hold_labels` is false once the user has named the labels, or has said that there are none.
    """
    whole = {name: values for name, values in columns.items() if _is_whole(values)}
    for name in columns:
        numbers_rows = name in whole and _is_row_number(name, whole[name], by_name_only)
        if numbers_rows and may_hold_labels and is_class_name(name):
            raise _classes_error(name)
        if numbers_rows or _INDEX_NAME.fullmatch(name):
            raise InputError(f"column {_quoted(name)} is an index by the look of it, not a feature; {_advice(name)}")
    if labels is not None:
        for name, values in whole.items():
            if _is_more_labels(name, values, labels):
                raise InputError(f"column {_quoted(name)} looks like more labels, not a feature; {_advice(name)}")
    if may_hold_labels:
        refuse_class_names(whole)
        suspects = [] if by_name_only else _unnamed_classes(columns, whole)
        if suspects:
            raise _classes_error(suspects[0])


def refuse_class_names(names: Iterable[str]) -> None:
    """Stop at a column that is named like classes, in a file that seems to have none."""
    for name in names:
        if is_class_name(name):
            raise _classes_error(name)


def refuse_class_column(rows: np.ndarray) -> None:
    """Stop at a table that was saved as one array: it has its classes at an end, beside none but fractions."""
    if rows.ndim != 2 or rows.shape[1] == 1:
        return
    first = rows[:_SAMPLED_ROWS]
    whole = np.flatnonzero((first == first.round()).all(axis=0)).tolist()
    for place, at in {"first": 0, "last": rows.shape[1] - 1}.items():
        if whole == [at] and _may_be_classes(rows[:, at]):
            raise InputError(
                f"its {place} column ({at}, counting from 0) may hold classes; if it does, save it as an array"
                " of its own and name that in labels, and else write labels = false"
            )


def _classes_error(name: str) -> InputError:
    return InputError(
        f'column {_quoted(name)} may hold classes; write labels = "{name}" if it does,'
        " or labels = false if the file has none"
    )


def _may_be_classes(values: np.ndarray) -> bool:
    """Say whether a column holds whole numbers that repeat: a few, or most of those from 0 or 1 up."""
    if not (_is_whole(values) and _repeats(values)):
        return False
    codes = np.unique(values.astype(float))
    return len(codes) <= _FEW_CLASSES or (codes[0] <= 1 and len(codes) > 0.8 * (codes[-1] - codes[0]))


def _quoted(name: str) -> str:
    return name if name.isdecimal() else repr(name)


def _advice(name: str) -> str:
    return f'leave it out with ignore = ["{name}"], or keep all other columns with features = true'


def _is_whole(values: np.ndarray) -> bool:
    if values.dtype.kind in "iub":
        return True
    return all((part == np.round(part)).all() for part in (values[:_SAMPLED_ROWS], values))


def _repeats(values: np.ndarray) -> bool:
    return len(pd.unique(values.astype(float))) <= len(values) / 2


def _is_row_number(name: str, values: np.ndarray, by_name_only: bool) -> bool:
    if _ID_NAME.fullmatch(words(name)):
        return len(values) < _FEWEST_TO_COMPARE or np.mean(values == 0) < 0.25  # else it counts the word "index"
    if len(values) < _SHORTEST_COUNT:
        return False
    if any(len(set(part.tolist())) < len(part) for part in (values[:_SAMPLED_ROWS], values)):
        return False
    if _WEAK_ID_NAME.fullmatch(words(name)):
        return True
    span = float(values.max()) - float(values.min()) + 1
    # Measurements that lie this close together would have repeated, as birthdays do.
    return not by_name_only and (span == len(values) or len(values) ** 2 / (2 * span) > 10)


def _is_more_labels(name: str, values: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether a column is called labels, or recodes them. One named like classes may also merge or split them."""
    if _LABELS_NAME.fullmatch(words(name)) and _repeats(values):
        return True
    if len(values) < _FEWEST_TO_COMPARE:
        return False
    if is_class_name(name) and values.min() == values.max():  # as in a training file of normal rows
        return True
    agree = any if is_class_name(name) else all
    for rows in (slice(None, None, max(1, len(values) // _SAMPLED_ROWS)), slice(None)):
        ours = values[rows].tolist()
        theirs = labels[rows].tolist()
        pairs = len(set(zip(ours, theirs, strict=True)))
        if not agree(pairs == len(set(side)) for side in (ours, theirs)):
            return False
    return len(set(ours)) > 1 and len(set(theirs)) > 1 and pairs <= len(values) / 2


def _unnamed_classes(columns: Mapping[str, np.ndarray], whole: Mapping[str, np.ndarray]) -> list[str]:
    """List the class-like columns that stand where classes do: last, first, or as the only whole numbers.

    One with a name of its own counts only if the others are numbered, or none of them is class-like as flags are.
    """
    names = list(columns)
    places = [names[-1], names[0]]
    if len(whole) == 1:  # zeros under a name such as f17 are a network's dead unit
        places += [name for name, values in whole.items() if values.any() or not name[-1:].isdigit()]
    suspects = [name for name in places if name in whole and _may_be_classes(whole[name])]

    def stands_out(name: str) -> bool:
        if [other for other in names if not other[-1:].isdigit()] == [name]:
            return True
        return not any(_may_be_classes(values) for other, values in whole.items() if other != name)

    return [name for name in suspects if _DEFAULT_NAME.fullmatch(name) or stands_out(name)]

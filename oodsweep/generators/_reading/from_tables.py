"""Features and labels from a table."""

from collections import Counter

import numpy as np
import pandas as pd

from oodsweep.errors import InputError
from oodsweep.generators._formats.arrays import feature_rows
from oodsweep.generators._formats.cache import Gather, LazyRows
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.table import Table
from oodsweep.generators._formats.tables import open_table
from oodsweep.generators._reading import doubts
from oodsweep.generators._reading.feature_file import FeatureFile, Features
from oodsweep.generators._reading.label_files import read_label_file
from oodsweep.generators._reading.roles import assign_roles, request
from oodsweep.generators.class_labels import label_array

_SEPARATED_DIGITS = r"\s*[+-]?[\d.,'\s\xa0]+([eE][+-]?\d+)?"
_EXACT_IN_FLOAT32 = 2**24
_SUMMARY_LABELS = {"total", "totals", "sum", "mean", "average"}


def read_feature_table(file: FeatureFile, like: Features | None, gather: Gather) -> Features:
    """Read a table. What `file` does not say of its columns is taken from the training file `like`."""
    with naming_file(file.path):
        table = open_table(file.path, request(file, like))
        roles = assign_roles(table, file, like)
        frame = table.load([] if roles.label is None else [roles.label])
        cells = dict(frame.items())  # pandas makes a new Series for each look-up
        labels = None if roles.label is None else _label_column(cells[roles.label])
        labelled = labels is not None or file.labels_path is not None
        chosen = roles.features if file.feature_names else _feature_columns(table, cells, roles.features, labelled)
        others = sorted(set(cells) - {roles.label, *chosen})
        left_out = {table.names[at]: cells[at] for at in others if cells[at].notna().any()}
    if file.labels_path:
        labels = read_label_file(file, len(frame), left_out, zero_is_name=table.has_header and "0" in table.names)
    with naming_file(file.path):
        if len(chosen) == 1 and _holds_lists(cells[chosen[0]]):
            rows = _stack_lists(cells[chosen[0]], table.names[chosen[0]])
            names = None
            if not (labelled or like or file.labels is False):
                doubts.refuse_class_names(name for name in left_out if name not in file.ignore)
        else:
            columns = _numbers(table, cells, chosen, labelled)
            names = _spelled(list(columns)) if table.has_header else None
            if not file.features:
                _ask_about(columns, names, labels, file, like)
            rows = gather(_as_rows(list(columns.values())))
    if file.features and like and names and like.columns and set(names) != set(like.columns):
        names = None  # the user has chosen them, so they pair with the training file's by position
    return Features(
        rows,
        labels,
        names,
        has_header=table.has_header,
        first_number=None if table.has_header else int(table.names[0]),
        label_name=None if roles.label is None else table.names[roles.label],
        left_out=tuple(left_out),
    )


def _label_column(column: pd.Series) -> np.ndarray | None:
    labels = label_array(column)
    if labels is not None and labels[-1].lower() in _SUMMARY_LABELS and (labels == labels[-1]).sum() == 1:
        raise InputError(
            f"{column.index.name} {column.index[-1]} is a summary ({str(labels[-1])!r}), not a sample; remove it"
        )
    return labels


def _feature_columns(table: Table, cells: dict[int, pd.Series], free: list[int], labelled: bool) -> list[int]:
    """Choose the one column of lists if there is one, and else all but a saved index."""
    lists = [at for at in free if cells[at].dtype.kind == "O" and _holds_lists(cells[at])]
    if len(lists) > 1:
        names = [table.names[at] for at in lists]
        raise InputError(f'has several columns of lists ({", ".join(names)}); name one, as in features = "{names[0]}"')
    return lists or [at for at in free if not doubts.is_saved_index(table.names[at], cells[at], labelled=labelled)]


def _holds_lists(column: pd.Series) -> bool:
    return isinstance(column.iloc[0], np.ndarray | list)


def _stack_lists(column: pd.Series, name: str) -> np.ndarray:
    # Parquet gives a list of lists, such as a model's (1, d) output, as an array of arrays.
    arrays = [np.array(item.tolist() if getattr(item, "dtype", "") == "O" else item) for item in column]
    if len({array.shape for array in arrays}) > 1:
        raise InputError(f"the lists in column {name!r} are of unequal length")
    return feature_rows(np.stack(arrays))


def _numbers(table: Table, cells: dict[int, pd.Series], chosen: list[int], labelled: bool) -> dict[str, np.ndarray]:
    if not chosen:
        raise InputError("has no feature columns")
    columns = {}
    for at in chosen:
        name = table.names[at]
        column = cells[at]
        place = f"column {name!r}" if table.has_header else f"column {name}"
        if name in columns:
            raise InputError(f"has more than one column named {name!r}")
        if column.dtype.kind not in "fiub":
            raise _text_error(column, name, place, labelled=labelled, has_header=table.has_header)
        values = column.to_numpy()
        if values.dtype == object:  # a nullable type with gaps
            values = column.to_numpy(float, na_value=np.nan)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = column.index[np.isfinite(values).argmin()]
            raise InputError(f"{column.index.name} {row}, {place} is empty, NaN or infinite")
        columns[name] = values
    return columns


def _text_error(column: pd.Series, name: str, place: str, *, labelled: bool, has_header: bool) -> InputError:
    """One bad cell leaves a whole column as text: point at that cell, and not at a good number."""
    text = column.astype(object).map(str)
    bad = pd.to_numeric(text.str.replace(",", "."), errors="coerce").isna()
    advice = f'mend it, or leave the column out with ignore = ["{name}"]'
    if text.str.fullmatch(_SEPARATED_DIGITS).all():
        bad = bad if bad.any() else text.str.contains(r"[.,'\s\xa0]")
        advice = "save numbers with one decimal mark and no thousands separators"
    elif bad.mean() > 0.5:
        advice = f'leave it out with ignore = ["{name}"]'
        advice += "" if labelled else f', or write labels = "{name}" if it holds the classes'
        advice += "" if has_header else " (or header = true, if the first line is one)"
    row = bad.idxmax()
    return InputError(
        f"{column.index.name} {row}, {place} holds {text[row][:40]!r}, which is not a plain number; {advice}"
    )


def _spelled(names: list[str]) -> tuple[str, ...]:
    counts = Counter(name.casefold() for name in names)
    return tuple(name if counts[name.casefold()] > 1 else name.casefold() for name in names)


def _ask_about(
    columns: dict[str, np.ndarray],
    names: tuple[str, ...] | None,
    labels: np.ndarray | None,
    file: FeatureFile,
    like: Features | None,
) -> None:
    if like and names and names == like.columns:
        return  # the training file has settled them
    fits = like is not None and len(columns) == like.rows.shape[1]
    doubts.refuse_doubtful(columns, labels, may_hold_labels=labels is None and file.labels is None, by_name_only=fits)


def _float_type(column: np.ndarray) -> np.dtype:
    """Choose floats that hold a column exactly. Pixels and counts take half the room as float32."""
    if column.dtype.kind == "f":
        return column.dtype
    is_small = int(column.min()) >= -_EXACT_IN_FLOAT32 and int(column.max()) <= _EXACT_IN_FLOAT32
    return np.dtype(np.float32 if is_small else np.float64)


def _as_rows(columns: list[np.ndarray]) -> LazyRows:
    dtype = np.result_type(*set(map(_float_type, columns)))

    def block(rows: slice) -> np.ndarray:
        return np.array([column[rows] for column in columns], dtype).T

    return LazyRows((len(columns[0]), len(columns)), dtype, block)

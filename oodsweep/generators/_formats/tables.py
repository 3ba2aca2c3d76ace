"""Tables of features, labels or texts, whatever their format."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from oodsweep.errors import InputError, import_extra, unknown_name
from oodsweep.generators._formats.delimited import ENCODING, column_name, read_delimited

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet")
_INDEX_NAME = re.compile(r"|#|unnamed: \d+|level_\d|__index_level_\d+__|index|idx|row|(.*[ _])?id")
_SHORTEST_COUNT = 6  # fewer rows may count up by chance


def read_table(path: Path, key: str, *, numeric: bool) -> pd.DataFrame:
    """Read a table whose column `key` is text, as are the others unless `numeric`. Its index locates each row."""
    key = column_name(key)
    match path.suffix.lower():
        case ".parquet":
            import_extra("pyarrow", "parquet")
            table = pd.read_parquet(path)
            table = table.reset_index([name for name in table.index.names if column_name(name) == key])
            table = table.reset_index(drop=True).rename_axis("row").rename(columns=column_name)
        case ".jsonl":
            records = {number: _json_record(number, line) for number, line in _numbered_lines(path).items()}
            table = pd.DataFrame(records.values(), index=pd.Index(records, name="line"), dtype=object)
            table = table.infer_objects() if numeric else table
        case ".txt" if not numeric:
            table = pd.DataFrame({key: _numbered_lines(path)}).rename_axis("line")
        case ".csv" | ".tsv" | ".txt":
            table = read_delimited(path, key, numeric=numeric)
        case other:
            raise unknown_name("file type", other, TABLE_SUFFIXES)
    if table.empty:
        raise InputError("has no rows")
    if repeated := [name for name in table.columns[table.columns.duplicated()] if name]:
        raise InputError(f"has more than one column named {repeated[0]!r}")
    return table


def take_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Remove a column from the table and return it."""
    if column_name(name) not in table:
        raise unknown_name("column", name, table.columns)
    return table.pop(column_name(name))


def take_labels(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    """Remove and return the column that is named, or else the column `label` if there is one."""
    return take_column(table, name or "label") if name or "label" in table else None


def table_rows(table: pd.DataFrame) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Return the features of a table that holds nothing else, and their names if they have any."""
    if table.empty:
        raise InputError("has no feature columns")
    if table.shape[1] == 1 and isinstance(table.iat[0, 0], np.ndarray | list):
        if table.iloc[:, 0].map(np.shape).nunique() > 1:
            raise InputError(f"the lists in column {table.columns[0]!r} are of unequal length")
        return np.stack(table.iloc[:, 0].tolist()), None
    named = isinstance(table.columns[0], str)
    columns = [_feature(column, named=named) for _, column in table.items()]
    return np.column_stack(columns), tuple(table.columns) if named else None


def _feature(column: pd.Series, *, named: bool) -> np.ndarray:
    index_error = f"column {column.name!r} is an index, not a feature; remove it (in pandas, save with index=False)"
    if _INDEX_NAME.fullmatch(str(column.name)):
        raise InputError(index_error)
    if not pd.api.types.is_numeric_dtype(column):
        raise _text_error(column, named=named)
    values = column.to_numpy()
    if (bad := column.isna().to_numpy()).any() or (bad := np.isinf(values)).any():
        raise InputError(f"{_cell(column, column.index[bad.argmax()])} is empty, NaN or infinite")
    if len(values) >= _SHORTEST_COUNT and values[0] in (0, 1) and (values[1:] == values[:-1] + 1).all():
        raise InputError(index_error)
    return values


def _text_error(column: pd.Series, *, named: bool) -> InputError:
    """One bad cell leaves a whole column as text: point at that cell, and not at a good number."""
    text = column.astype(str)
    bad = pd.to_numeric(text.str.replace(",", "."), errors="coerce").isna()
    advice = "only the column 'label' may hold text" if named else "a header must name the column of labels 'label'"
    if not bad.any():
        bad, advice = text.str.contains("[.,]"), "save numbers with one decimal mark and no thousands separators"
    at = bad.idxmax()
    return InputError(f"{_cell(column, at)} holds {str(text[at])[:40]!r}, which is not a plain number; {advice}")


def _cell(column: pd.Series, at: object) -> str:
    return f"{column.index.name} {at}, column {column.name!r}"


def _numbered_lines(path: Path) -> dict[int, str]:
    with path.open(encoding=ENCODING) as file:
        return {number: line.strip() for number, line in enumerate(file, start=1) if line.strip()}


def _json_record(number: int, line: str) -> dict[str, object]:
    try:
        return {column_name(name): value for name, value in json.loads(line).items()}
    except (json.JSONDecodeError, AttributeError) as error:
        raise InputError(f"line {number} is not a JSON object: {line[:40]!r}") from error

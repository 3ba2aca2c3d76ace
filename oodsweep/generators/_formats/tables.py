"""Opening a table of features, labels or texts, whatever its format."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from oodsweep.errors import InputError, import_extra, unknown_name
from oodsweep.generators._formats.delimited import open_delimited
from oodsweep.generators._formats.faults import library_faults
from oodsweep.generators._formats.table import Request, Table
from oodsweep.generators._formats.text import file_type, open_text


def open_table(path: Path, request: Request) -> Table:
    """Find the columns of a table."""
    suffix = file_type(path)
    if suffix not in _READERS:
        raise unknown_name("file type", suffix, TABLE_SUFFIXES)
    return _READERS[suffix](path, request)


def _in_memory(cells: pd.DataFrame, convert: Callable[[pd.Series], pd.Series] | None = None) -> Table:
    """Wrap cells that have been read. `convert` turns a column into numbers, unless it is to stay text."""
    if cells.empty:
        raise InputError("has no rows")
    names = [str(name).strip() for name in cells.columns]
    cells = cells.set_axis(range(len(names)), axis=1)

    def load(text: Collection[int]) -> pd.DataFrame:
        if convert is None:
            return cells
        return pd.DataFrame({at: cells[at] if at in text else convert(cells[at]) for at in range(len(names))})

    return Table(names, True, load)


def _parquet(path: Path, request: Request) -> Table:
    import_extra("pyarrow", "parquet")
    cells = pd.read_parquet(path)
    wanted = {name.casefold() for name in (request.key, *request.named)} - {str(name).casefold() for name in cells}
    levels = [name for name in cells.index.names if str(name).casefold() in wanted]
    if levels:
        cells = cells.reset_index(levels)
    return _in_memory(cells.reset_index(drop=True).rename_axis("row"))


def _json_lines(path: Path, request: Request) -> Table:
    records = {}
    for number, line in _numbered_lines(path).items():
        try:
            records[number] = dict(json.loads(line).items())
        except (json.JSONDecodeError, AttributeError) as error:
            raise InputError(f"line {number} is not a JSON object: {line[:40]!r}") from error
    cells = pd.DataFrame(records.values(), index=pd.Index(records, name="line"), dtype=object)
    for name in list(cells.columns):  # "Text" in one line and "text" in the next are one column
        first = next(other for other in cells.columns if other.casefold() == name.casefold())
        if first != name and not (cells[first].notna() & cells[name].notna()).any():
            cells[first] = cells[first].where(cells[first].notna(), cells.pop(name))
    return _in_memory(cells, pd.Series.infer_objects if request.numeric else None)


def _arff(path: Path, request: Request) -> Table:
    from scipy.io import arff

    with open_text(path) as file, library_faults():
        try:
            records, _ = arff.loadarff(file)
        except NotImplementedError as error:
            raise InputError(f"SciPy cannot read it ({error}); save it as CSV") from error
    cells = pd.DataFrame(records).rename_axis("row").rename(columns=lambda name: name.strip("'\""))
    for name in cells.columns[cells.dtypes == "object"]:
        nominal = cells[name].str.decode("utf-8")
        cells[name] = nominal.where(nominal != "?")
    table = _in_memory(cells, _numbers_if_all)
    return table if table.find("class") is None else replace(table, usual_label="class")


def _numbers_if_all(column: pd.Series) -> pd.Series:
    """A nominal attribute such as {0, 1} can be a feature."""
    if not pd.api.types.is_string_dtype(column):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _plain_text(path: Path, request: Request) -> Table:
    """A file of labels or texts has one a line, unless it is a table with tabs, as Excel saves "Unicode Text"."""
    if request.numeric:
        return open_delimited(path, request)
    lines = _numbered_lines(path)
    first = [field.strip('" ') for field in next(iter(lines.values()), "").casefold().split("\t")]
    if len(first) > 1 and request.key.casefold() in first:
        return open_delimited(path, request)
    table = _in_memory(pd.DataFrame({request.key: lines}).rename_axis("line"))
    return replace(table, has_header=False)


def _numbered_lines(path: Path) -> dict[int, str]:
    with open_text(path) as file:
        return {number: line.strip() for number, line in enumerate(file, start=1) if line.strip()}


_READERS: dict[str, Callable[[Path, Request], Table]] = {
    ".csv": open_delimited,
    ".tsv": open_delimited,
    ".data": open_delimited,
    ".dat": open_delimited,
    ".txt": _plain_text,
    ".jsonl": _json_lines,
    ".parquet": _parquet,
    ".arff": _arff,
}
TABLE_SUFFIXES = tuple(_READERS)

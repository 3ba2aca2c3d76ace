"""CSV and its kin as people and programs save them. The first lines settle the layout; pandas reads the rest."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Collection
from itertools import islice, takewhile
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib import NumpyVersion

from oodsweep.errors import InputError
from oodsweep.generators._formats.first_line import NUMBER, is_header, number
from oodsweep.generators._formats.table import Request, Table
from oodsweep.generators._formats.text import open_text

_SEPARATORS = "\t;,"  # the comma is last, since it also stands inside the fields of the other two
_SAMPLED_LINES = 100
_LONGEST_FIELD = 2**31 - 1
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# From 3.1 on, pandas rounds correctly by default, and reads in parallel pieces. Before, pieces let a long row pass.
_OLDER_PANDAS = {"float_precision": "round_trip", "low_memory": False} if NumpyVersion(pd.__version__) < "3.1.0" else {}
_LARGE_BYTES = 2**25
_FEWEST_ROW_NAMES = 6
_FEW_CLASSES = 12


class _Line(NamedTuple):
    number: int
    fields: list[str]


def open_delimited(path: Path, request: Request) -> Table:
    """Find the separator and the header of a table."""
    csv.field_size_limit(_LONGEST_FIELD)  # the default is 128 kB, and no reader has a limit of its own
    with open_text(path) as file:
        sample = list(islice(file, _SAMPLED_LINES))
        plain = file.encoding.startswith("utf-8") and file.newlines in ("\n", "\r\n")
    comments = len(list(takewhile(lambda line: line.startswith("# "), sample)))  # as numpy.savetxt marks its header
    sample[:comments] = [line.removeprefix("# ") for line in sample[:comments]]
    markers = {name.strip().casefold() for name in (request.key, *request.named) if not NUMBER.fullmatch(name)}
    separator, lines = _split_fields(sample, markers, spaces=request.numeric)
    names, body = _split_header(lines, markers, request, comments)
    if not body:
        raise InputError("has no rows")
    row_names = {line.fields[0] for line in body}
    if names and len(names) + 1 == _width(body) and len(row_names) == len(body) >= _FEWEST_ROW_NAMES:
        names = ["", *names]  # R's write.table gives their column no name
    # Looking for spaces before each field slows pandas by a fifth. Where they are missed, that is an error.
    padded = path.stat().st_size < _LARGE_BYTES or any(f"{separator} " in line for line in sample)

    def load(text: Collection[int]) -> pd.DataFrame:
        options: dict[str, object] = {"dtype": str, "engine": "python", "skipinitialspace": True}  # strict about quotes
        if request.numeric:
            options = {"dtype": dict.fromkeys(text, str), "decimal": _decimal(body, text), "skipinitialspace": padded}
            options |= _OLDER_PANDAS
        cells = _read_cells(path, separator, body[0].number, options, direct=plain and request.numeric)
        return _without_empty_cells(cells, len(names) or max(len(line.fields) for line in body), bool(names))

    return Table(names or _numbered(body, request), bool(names), load)


def _split_fields(sample: list[str], markers: set[str], *, spaces: bool) -> tuple[str, list[_Line]]:
    """Choose the separator that shows a column which we look for, or else more than one column."""
    splits = {separator: _lines(sample, separator) for separator in _SEPARATORS}
    if not all(splits.values()):
        raise InputError("has no rows")

    def evidence(separator: str) -> tuple[bool, bool]:
        return any(_has_marker(line, markers) for line in splits[separator]), _width(splits[separator]) > 1

    separator = max(splits, key=evidence)
    if spaces and not any(evidence(separator)):
        return " ", _lines(sample, " ") or splits[separator]
    return separator, splits[separator]


def _lines(sample: list[str], separator: str) -> list[_Line]:
    """Return the lines that are not empty, without their trailing empty fields."""
    lines = []
    for at, record in enumerate(csv.reader(sample, delimiter=separator, skipinitialspace=True), start=1):
        fields = list(map(str.strip, record))
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            lines.append(_Line(at, fields))
    return lines


def _width(lines: list[_Line]) -> int:
    return mode(len(line.fields) for line in reversed(lines))  # a tie goes to the later lines, which are no titles


def _has_marker(line: _Line, markers: set[str]) -> bool:
    return not markers.isdisjoint(map(str.casefold, line.fields))


def _split_header(
    lines: list[_Line], markers: set[str], request: Request, comments: int
) -> tuple[list[str], list[_Line]]:
    """Return the columns' names, if any, and the lines of data. Titles and Excel's `sep=` line are passed over."""
    width = _width(lines)

    def is_title(line: _Line) -> bool:
        if line.number <= comments:
            may_be_header = len(line.fields) == width or _has_marker(line, markers)
            return line.number < comments or request.header is False or not may_be_header
        is_lone_word = len(line.fields) == 1 and not NUMBER.fullmatch(line.fields[0])
        return width > 1 and is_lone_word and not _has_marker(line, markers)

    titles = list(takewhile(is_title, lines))
    if len(titles) == len(lines):
        return [], []
    first, *rest = lines[len(titles) :]
    if first.number == comments or _is_header(first, rest, markers, request):
        return first.fields, rest
    if len(titles) > comments and width == 2 and request.header is None:  # "x" above "0,5" may have a decimal comma
        raise InputError(f"line {titles[-1].number} names one column, but line {first.number} has two fields")
    return [], [first, *rest]


def _is_header(first: _Line, rest: list[_Line], markers: set[str], request: Request) -> bool:
    if request.header is not None:
        return request.header
    if _has_marker(first, markers) or (request.expected and set(request.expected) <= set(first.fields)):
        return True
    if not request.numeric:
        return len(first.fields) > 1
    return is_header(first.fields, [line.fields for line in rest])


def _numbered(body: list[_Line], request: Request) -> list[str]:
    """Number the columns from 1; or from 0, as pandas does, where the user's numbers make sense only so."""
    width = max(len(line.fields) for line in body)
    named = (request.key, *request.named)
    start = 0 if "0" in named else request.first_number
    if start is None and request.key == str(width - 1) and str(width) not in named:
        before, last = (_likeness_to_labels(body, at) for at in (width - 2, width - 1))
        if last > before:
            start = 0
        elif last[1] and not before[0]:
            raise InputError(
                f'its columns count from 1, and the last may hold classes too; write labels = "{width}" for that one,'
                f" or list it in features or ignore if column {width - 1} holds the classes"
            )
    return [str(at if start == 0 else at + 1) for at in range(width)]


def _likeness_to_labels(body: list[_Line], at: int) -> tuple[bool, bool, bool]:
    """Rank a column: text, then a few whole numbers, then many, then fractions."""
    values = np.array([number(line.fields[at]) for line in body if at < len(line.fields)])
    values = np.unique(values[~np.isnan(values)])
    whole = bool((values == values.round()).all())
    return not len(values), whole, whole and len(values) <= _FEW_CLASSES


def _decimal(body: list[_Line], text: Collection[int]) -> str:
    """Choose the decimal mark. pandas leaves a number with the other mark as text, so it cannot be misread."""
    fields = (field for line in body for at, field in enumerate(line.fields) if at not in text and "," in field)
    return "," if any(NUMBER.fullmatch(field) and not _THOUSANDS.fullmatch(field) for field in fields) else "."


def _read_cells(path: Path, separator: str, start: int, options: dict[str, object], *, direct: bool) -> pd.DataFrame:
    """Read from line `start` on. Only a path can be read in parallel, so UTF-8 with line feeds goes `direct`."""
    with open_text(path) as file, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            cells = pd.read_csv(
                path.absolute() if direct else file,
                sep=r"\s+" if separator == " " else separator,
                header=None,
                skiprows=start - 1,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                **options,
            )
            if _spans_lines(cells):  # pandas lets a stray quote swallow the rows up to the next one
                file.seek(0)
                deque(csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True), maxlen=0)
        except (pd.errors.ParserError, csv.Error) as error:
            cause = str(error).split("C error: ")[-1].strip()
            raise InputError(f"has rows of unequal length or a stray quote ({cause})") from error
    cells.index = pd.RangeIndex(start, start + len(cells), name="line")
    return cells


def _spans_lines(cells: pd.DataFrame) -> bool:
    texts = (cells[at] for at, dtype in cells.dtypes.items() if dtype.kind == "O")
    return any(column.astype(str).str.contains("\n", regex=False).any() for column in texts)


def _without_empty_cells(cells: pd.DataFrame, width: int, has_header: bool) -> pd.DataFrame:
    """Drop empty rows, and the columns that separators at the ends of lines make."""
    if cells.shape[1] < width or cells.iloc[:, width:].notna().any(axis=None):
        if not has_header:
            raise InputError("has rows of unequal length")
        raise InputError(
            f"the header has {width} names, but line {cells.index[0]} has {cells.shape[1]} fields"
            " (an unnamed index column, an unquoted separator, or notes above the header?)"
        )
    if cells[0].hasnans:  # only then can a row be empty, and looking for one takes a pass over all cells
        cells = cells.dropna(how="all").infer_objects()
    if cells.empty:
        raise InputError("has no rows")
    return cells if cells.shape[1] == width else cells.iloc[:, :width]

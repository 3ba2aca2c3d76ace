"""CSV and its kin as people and programs save them. The first lines settle the layout; pandas reads the rest."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Collection
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import pandas as pd
from numpy.lib import NumpyVersion

from oodsweep.errors import InputError
from oodsweep.generators._formats.first_line import NUMBER, WHOLE, is_header
from oodsweep.generators._formats.table import Request, Table
from oodsweep.generators._formats.text import open_text

_SEPARATORS = "\t;,"  # the comma is last, since it also stands inside the fields of the other two
_SAMPLED_LINES = 100
_LONGEST_FIELD = 2**31 - 1
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# From 3.1 on, pandas rounds correctly by default, and reads in parallel pieces. Before, pieces let a long row pass.
_OLDER_PANDAS = {"float_precision": "round_trip", "low_memory": False} if NumpyVersion(pd.__version__) < "3.1.0" else {}
_LARGE_BYTES = 2**25


class _Line(NamedTuple):
    number: int
    fields: list[str]


class _Layout(NamedTuple):
    separator: str
    names: int
    """How many the header has; 0 if there is none."""
    body: list[_Line]
    """The first lines of data."""
    padded: bool
    plain: bool
    """Whether it is UTF-8 with line feeds, which pandas reads fastest from the path itself."""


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
    if names and len(names) + 1 == _width(body) and _starts_with_row_names(body):
        names = ["", *names]
    # Looking for spaces before each field slows pandas by a fifth. Where they are missed, that is an error.
    padded = path.stat().st_size < _LARGE_BYTES or any(f"{separator} " in line for line in sample)
    layout = _Layout(separator, len(names), body, padded, plain)
    return Table(names or _numbered(body, request), bool(names), partial(_load, path, layout, request.numeric))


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
    for number, record in enumerate(csv.reader(sample, delimiter=separator, skipinitialspace=True), start=1):
        fields = [field.strip() for field in record]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            lines.append(_Line(number, fields))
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


def _starts_with_row_names(body: list[_Line]) -> bool:
    """R's write.table has no name in the header for its column of row numbers."""
    numbers = {line.fields[0] for line in body if WHOLE.fullmatch(line.fields[0])}
    return len(numbers) == len(body) > 5


def _numbered(body: list[_Line], request: Request) -> list[str]:
    """Number the columns from 1; or from 0, as pandas does, where the user's numbers make sense only so."""
    width = max(len(line.fields) for line in body)
    from_zero = "0" in (request.key, *request.named)
    if request.key == str(width - 1) and str(width) not in request.named and width > 1:
        from_zero |= _likeness_to_labels(body, width - 1) > _likeness_to_labels(body, width - 2)
    return [str(at if from_zero else at + 1) for at in range(width)]


def _likeness_to_labels(body: list[_Line], at: int) -> tuple[bool, bool]:
    """Rank a column: text, then whole numbers, then fractions."""
    fields = [line.fields[at] for line in body if at < len(line.fields)]
    numbers = [float(field.replace(",", ".")) for field in fields if NUMBER.fullmatch(field)]
    return not numbers, all(map(float.is_integer, numbers))


def _decimal(body: list[_Line], text: Collection[int]) -> str:
    """Choose the decimal mark. pandas leaves a number with the other mark as text, so it cannot be misread."""
    fields = (field for line in body for at, field in enumerate(line.fields) if at not in text and "," in field)
    return "," if any(NUMBER.fullmatch(field) and not _THOUSANDS.fullmatch(field) for field in fields) else "."


def _load(path: Path, layout: _Layout, numeric: bool, text: Collection[int]) -> pd.DataFrame:
    parser: dict[str, object] = {"dtype": str, "engine": "python"}  # which is strict about quotes
    if numeric:
        parser = {"dtype": dict.fromkeys(text, str), "decimal": _decimal(layout.body, text), **_OLDER_PANDAS}
    start = layout.body[0].number
    with open_text(path) as file, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            cells = pd.read_csv(
                path.absolute() if numeric and layout.plain else file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                skiprows=start - 1,
                skipinitialspace=layout.padded or not numeric,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                **parser,
            )
            if numeric and _spans_lines(cells):
                _check_quotes(path, layout.separator)
        except (pd.errors.ParserError, csv.Error) as error:
            cause = str(error).split("C error: ")[-1].strip()
            raise InputError(f"has rows of unequal length or a stray quote ({cause})") from error
    cells.index = pd.RangeIndex(start, start + len(cells), name="line")
    return _without_empty_cells(cells, layout)


def _spans_lines(cells: pd.DataFrame) -> bool:
    texts = cells.select_dtypes(exclude=["number", "bool"])
    return any(column.astype(str).str.contains("\n", regex=False).any() for _, column in texts.items())


def _check_quotes(path: Path, separator: str) -> None:
    """The C parser lets a stray quote swallow the rows up to the next one, where a strict reader stops."""
    with open_text(path) as file:
        deque(csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True), maxlen=0)


def _without_empty_cells(cells: pd.DataFrame, layout: _Layout) -> pd.DataFrame:
    """Drop empty rows, and the columns that separators at the ends of lines make."""
    width = layout.names or max(len(line.fields) for line in layout.body)
    if cells.shape[1] < width or cells.iloc[:, width:].notna().any(axis=None):
        if not layout.names:
            raise InputError("has rows of unequal length")
        raise InputError(
            f"the header has {width} names, but line {cells.index[0]} has {cells.shape[1]} fields"
            " (an unnamed index column, an unquoted separator, or notes above the header?)"
        )
    if cells[0].hasnans:  # only then can a row be empty, and looking for one takes a pass over all cells
        cells = cells.dropna(how="all").infer_objects()
    if cells.empty:
        raise InputError("has no rows")
    return cells.iloc[:, :width]

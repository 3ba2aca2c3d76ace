"""CSV and TSV as people and spreadsheets save them. The first lines settle the layout; pandas reads the rest."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import pandas as pd
from numpy.lib import NumpyVersion

from oodsweep.errors import InputError

ENCODING = "utf-8-sig"
_SEPARATORS = "\t;,"  # the comma is last, since it also stands inside the fields of the other two
_SAMPLED_LINES = 100
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# From 3.1 on, pandas rounds correctly by default and warns about this option.
_EXACT_FLOATS = {"float_precision": "round_trip"} if NumpyVersion(pd.__version__) < "3.1.0" else {}
_C_PARSER = {"low_memory": False, **_EXACT_FLOATS}  # in one piece, so that a column has one type throughout


class _Line(NamedTuple):
    number: int
    fields: list[str]


def column_name(name: object) -> str:
    """Spell a column's name, without letter case, padding or the mark that `numpy.savetxt` puts before a header.

    >>> column_name("# Label ")
    'label'
    """
    return str(name).removeprefix("# ").strip().casefold()


def read_delimited(path: Path, key: str, *, numeric: bool) -> pd.DataFrame:
    """Read a table, indexed by line. Its columns are numbered from 1 if it has no header.

    The column `key` marks the header, and is kept as text. So are all the others, unless `numeric`.
    """
    samples = {separator: list(islice(_lines(path, separator), _SAMPLED_LINES)) for separator in _SEPARATORS}
    if not all(samples.values()):
        raise InputError("has no rows")
    separator = max(samples, key=lambda s: (any(key in line.fields for line in samples[s]), _width(samples[s]) > 1))
    names, body = _split_header(samples[separator], key, numeric=numeric)
    if not body:
        raise InputError("has no rows")
    text_at = [at for at, name in enumerate(names) if name == key]
    # The C parser is fast; the Python one refuses a stray quote, which would otherwise swallow the texts after it.
    parser = (
        {"dtype": dict.fromkeys(text_at, str), "decimal": _decimal(body, text_at), **_C_PARSER}
        if numeric
        else {"dtype": str, "engine": "python"}
    )
    with path.open(encoding=ENCODING) as file:
        try:
            table = pd.read_csv(
                file,
                sep=separator,
                header=None,
                skiprows=body[0].number - 1,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                **parser,
            )
        except pd.errors.ParserError as error:
            cause = str(error).split("C error: ")[-1].strip()
            raise InputError(f"has rows of unequal length or a stray quote ({cause})") from error
    table.index = pd.RangeIndex(body[0].number, body[0].number + len(table), name="line")
    return _name_columns(table.dropna(how="all"), names)


def _lines(path: Path, separator: str) -> Iterator[_Line]:
    """Yield the lines that are not empty, without their trailing empty fields."""
    with path.open(encoding=ENCODING) as file:
        for number, record in enumerate(csv.reader(file, delimiter=separator, skipinitialspace=True), start=1):
            fields = [column_name(field) for field in record]
            while fields and not fields[-1]:
                fields.pop()
            if fields:
                yield _Line(number, fields)


def _width(lines: list[_Line]) -> int:
    return mode(len(line.fields) for line in reversed(lines))  # a tie goes to the later lines, which are no titles


def _split_header(lines: list[_Line], key: str, *, numeric: bool) -> tuple[list[str], list[_Line]]:
    """Return the columns' names, if any, and the lines of data. Titles and Excel's `sep=` line are passed over."""
    width = _width(lines)
    start = next(
        at
        for at, (_, fields) in enumerate(lines)
        if width == 1 or len(fields) > 1 or key in fields or _NUMBER.fullmatch(fields[0])
    )
    first, *rest = lines[start:]
    if key in first.fields or _is_header(first, rest, numeric=numeric):
        return first.fields, rest
    if start and width == 2:  # "x" above "0,5" may as well be one column with decimal commas
        raise InputError(f"line {lines[start - 1].number} names one column, but line {first.number} has two fields")
    return [], lines[start:]


def _is_header(first: _Line, rest: list[_Line], *, numeric: bool) -> bool:
    if not numeric:
        return len(first.fields) > 1
    numbers = list(filter(_NUMBER.fullmatch, first.fields))
    if not numbers:
        return True
    counts = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))  # pandas' default names
    if counts and len(numbers) < 8 and any("".join(line.fields).replace("-", "").isdigit() for line in rest):
        raise InputError(f"line {first.number} could be a header or a row; name the columns, such as f0, f1")
    return counts


def _decimal(body: list[_Line], text_at: list[int]) -> str:
    """Choose the decimal mark. pandas leaves a number with the other mark as text, so it cannot be misread."""
    fields = (field for line in body for at, field in enumerate(line.fields) if at not in text_at and "," in field)
    return "," if any(_NUMBER.fullmatch(field) and not _THOUSANDS.fullmatch(field) for field in fields) else "."


def _name_columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Put the header on the table, and drop the columns with neither name nor values that stray separators make."""
    width, filled = table.shape[1], table.notna().any().to_numpy()
    if not names:
        return table.set_axis(range(1, width + 1), axis=1).loc[:, : filled.nonzero()[0][-1] + 1]
    if width < len(names) or filled[len(names) :].any():
        raise InputError(
            f"the header has {len(names)} names, but line {table.index[0]} has {width} fields"
            " (an unnamed index column, an unquoted separator, or notes above the header?)"
        )
    table = table.set_axis(names + [""] * (width - len(names)), axis=1)
    return table.loc[:, filled | (table.columns != "")]

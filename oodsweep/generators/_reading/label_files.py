"""Labels in a file of their own, beside that of the features."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from oodsweep.errors import InputError
from oodsweep.generators._formats.archives import ARCHIVE_SUFFIXES, load_array, open_archive
from oodsweep.generators._formats.arrays import find_labels, is_vector
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.first_line import NUMBER
from oodsweep.generators._formats.table import Request, Table
from oodsweep.generators._formats.tables import open_table
from oodsweep.generators._formats.text import file_type
from oodsweep.generators._reading import doubts
from oodsweep.generators._reading.feature_file import FeatureFile
from oodsweep.generators.class_labels import label_array, label_text


def read_label_file(
    file: FeatureFile, count: int, left_out: Mapping[str, pd.Series], *, zero_is_name: bool = False
) -> np.ndarray | None:
    """Read the labels of the `count` rows of `file`.

    `left_out` are its other columns: an id that both files have must be in the same order. `zero_is_name` says that
    its header has pandas' default names, so the labels' may too.
    """
    path = Path(str(file.labels))
    with naming_file(path):
        if file_type(path) in ARCHIVE_SUFFIXES:
            values = _from_archive(path, count)
        else:
            values = _from_table(path, count, left_out, zero_is_name)
    with naming_file(file.path):
        return checked_labels(values, count)


def checked_labels(values: np.ndarray | pd.Series, count: int) -> np.ndarray | None:
    """Spell the labels of `count` rows."""
    if not is_vector(values.shape, count):
        found = f"{len(values)} labels" if values.ndim == 1 else f"labels of shape {values.shape}"
        raise InputError(f"has {count} rows, but {found}")
    return label_array(values.ravel() if isinstance(values, np.ndarray) else values)


def _from_archive(path: Path, count: int) -> np.ndarray:
    archive = open_archive(path)
    key = next(iter(archive)) if len(archive) == 1 else find_labels(archive, count)
    if key is None:
        raise InputError(f"has no vector of {count} labels")
    return load_array(archive, key)


def _from_table(path: Path, count: int, left_out: Mapping[str, pd.Series], zero_is_name: bool) -> pd.Series:
    table = open_table(path, Request(numeric=False, key="label"))
    cells = table.load(range(len(table.names)))
    if not table.has_header and len(table.names) == 1:
        return cells[0].iloc[1:] if _starts_with_name(cells[0], count, zero_is_name) else cells[0]
    label = _label_position(table, cells)
    for at, name in enumerate(table.names):
        # Unnamed indices are each file's own: pandas numbers a new frame from 0, whatever rows it was made of.
        comparable = at != label and name and name in left_out and len(cells) == count
        if comparable and list(map(label_text, cells[at])) != list(map(label_text, left_out[name])):
            raise InputError(f"its column {name!r} is not that of the features, so the rows are in another order")
    return cells[label]


def _starts_with_name(column: pd.Series, count: int, zero_is_name: bool) -> bool:
    """Say whether the first of a column's values is its name: one too many, or plainly no class."""
    first, *rest = (str(value).removeprefix("# ").strip() for value in column)
    if NUMBER.fullmatch(first):
        return first == "0" and zero_is_name and len(rest) == count
    plainly = doubts.is_class_name(first) or all(map(NUMBER.fullmatch, rest))
    return first not in rest and (len(rest) == count or (plainly and bool(rest)))


def _label_position(table: Table, cells: pd.DataFrame) -> int:
    free = [at for at, name in enumerate(table.names) if not doubts.is_saved_index(name, cells[at], labelled=True)]
    for candidates in (free, [at for at in free if doubts.is_class_name(table.names[at])]):
        if len(candidates) == 1:
            return candidates[0]
    return table.position("label")

"""Cells' large arrays, which are kept apart from the memo so that resuming need not read them."""

import io
import json
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from oodsweep.results.store.blocks import Files
from oodsweep.results.store.database import Database

_tables = sa.MetaData()
_arrays = sa.Table(
    "arrays",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("cell", sa.Text, nullable=False),
    sa.Column("part", sa.Text, nullable=False),
    sa.Column("files", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("cell", "part", "files"),
)


class Shelf(NamedTuple):
    """Where some arrays are stored.

    Parameters
    ----------
    cell : str
        The `cell_name` of their cell.
    part : str
        Which of that cell's parts they are; empty for its row scores.
    files : dict
        The files that they depend on.
    """

    cell: str
    part: str
    files: Files


class ArrayStore(Database):
    """Named arrays by their `Shelf`: a folder's row scores, or its finished parts. Parameters as for a `Database`."""

    kind = "array store"
    tables = _tables
    application_id = int.from_bytes(b"OODA")
    format_version = 1

    def put(self, items: Iterable[tuple[Shelf, Mapping[str, NDArray[Any]]]]) -> None:
        """Store all the `items`, each a shelf and its arrays, or none of them."""
        with self._transaction() as connection:
            for shelf, arrays in items:
                content = io.BytesIO()
                np.savez(content, allow_pickle=False, **arrays)
                row = _columns(shelf) | {"content": content.getvalue()}
                connection.execute(_arrays.insert().prefix_with("OR REPLACE"), row)

    def get(self, shelf: Shelf) -> dict[str, NDArray[Any]] | None:
        """Return the arrays on a `shelf`, or None if it is empty."""
        rows = self._read(sa.select(_arrays.c.content).filter_by(**_columns(shelf)))
        if not rows:
            return None
        try:
            with np.load(io.BytesIO(rows[0].content), allow_pickle=False) as arrays:
                return dict(arrays)
        except (ValueError, zipfile.BadZipFile) as error:  # the archive has a checksum for each array
            raise self.damaged(error) from None

    def shelves(self) -> Iterator[Shelf]:
        """Yield every shelf that holds something."""
        for row in self._scan(_arrays.c.id, _arrays.c.cell, _arrays.c.part, _arrays.c.files):
            yield Shelf(row.cell, row.part, json.loads(row.files))

    def delete(self, shelves: Collection[Shelf]) -> None:
        """Empty these `shelves`."""
        with self._transaction() as connection:
            for shelf in shelves:
                connection.execute(_arrays.delete().filter_by(**_columns(shelf)))


def _columns(shelf: Shelf) -> dict[str, Any]:
    return {"cell": shelf.cell, "part": shelf.part, "files": json.dumps(shelf.files, sort_keys=True)}

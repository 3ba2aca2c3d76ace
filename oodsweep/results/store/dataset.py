"""Write the Zarr store, a view of the memo, one chunk at a time."""

import itertools
import json
import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from numpy.typing import NDArray

from oodsweep._core.arrays import Floats
from oodsweep.results.store.blocks import STATUS_NAMES, Status
from oodsweep.results.store.layout import Coordinate, Layout
from oodsweep.results.store.memo import Memo
from oodsweep.results.store.schema import Schema, Variable
from oodsweep.results.store.states import CellStates

FORMAT_VERSION = 1
CHUNK_BYTES = 48 * 2**20  # of all variables together: bounds the memory, and keeps the files few
_SECONDS = Variable("seconds", "Computing time, with the cell's share of shared work (s)")
_STATUS = Variable("status", "Status of the cell", categories=STATUS_NAMES)


def write_dataset(path: Path, memo: Memo, states: CellStates) -> None:
    """Write a new store, in Zarr format 2, which xarray opens without a warning.

    Parameters
    ----------
    path : Path
        Where there is nothing yet.
    memo : Memo
    states : CellStates
        Those of the grid to write.
    """
    layout = states.layout
    store = _Store(path, layout)
    variables = [*layout.variables, _SECONDS, _STATUS]
    arrays = {variable: store.create_variable(variable) for variable in variables}
    for region in store.regions():
        values = _read_region(memo, states, region)
        for variable, array in arrays.items():
            array[region] = _named(values[variable.name], variable.categories)
    zarr.consolidate_metadata(path, zarr_format=2)


class _Store:
    """A new store with its coordinates."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self._layout = layout
        self._labels = layout.axes | layout.coords
        self._chunks = _chunk_lengths(layout)
        # Whoever opened an earlier store lazily reads these chunks under its coordinates. A checksum that is seeded
        # by the coordinates makes that an error, and not a value under the wrong label.
        meaning = [self._labels, layout.derived, self._chunks, layout.schema.dims]
        self._checksum = numcodecs.JenkinsLookup3(zlib.crc32(json.dumps(meaning).encode()))
        self._root = zarr.create_group(
            path, zarr_format=2, attributes={"oodsweep_format": FORMAT_VERSION, **layout.attrs}
        )
        dimensions = {name: Coordinate([name], labels) for name, labels in self._labels.items()}
        for name, coordinate in (dimensions | layout.derived).items():
            labels = np.array(coordinate.labels)
            self._create(name, coordinate.dims, labels.dtype, {}, long_name=name)[...] = labels

    def create_variable(self, variable: Variable) -> zarr.Array:
        dims = [*self._layout.axes, *variable.dims]
        attributes = {"long_name": variable.long_name}
        derived = [name for name, coordinate in self._layout.derived.items() if set(coordinate.dims) <= set(dims)]
        if derived:
            attributes["coordinates"] = " ".join(derived)
        dtype = np.array(variable.categories).dtype  # float64 if there are none
        return self._create(variable.name, dims, dtype, self._chunks, **attributes)

    def _create(self, name: str, dims: list[str], dtype: Any, chunks: dict[str, int], **attributes: str) -> zarr.Array:
        return self._root.create_array(
            name,
            shape=[len(self._labels[dim]) for dim in dims],
            chunks=tuple(chunks.get(dim, len(self._labels[dim])) for dim in dims),
            dtype=dtype,
            fill_value=np.nan if dtype.kind == "f" else None,
            filters=[numcodecs.Blosc("lz4")],
            compressors=self._checksum,
            attributes={"_ARRAY_DIMENSIONS": dims, **attributes},
            config={"write_empty_chunks": True},
        )

    def regions(self) -> Iterator[tuple[slice, ...]]:
        """Yield the part of the grid that each chunk holds."""
        cuts = []
        for axis, labels in self._layout.axes.items():
            length = self._chunks[axis]
            cuts.append([slice(start, start + length) for start in range(0, len(labels), length)])
        return itertools.product(*cuts)


def _chunk_lengths(layout: Layout) -> dict[str, int]:
    """Choose the chunk's length along each axis. A group's cells stay together if they can, so a block is read once."""
    room = max(1, CHUNK_BYTES // (8 * (layout.schema.width + 2)))
    splits_groups = dict(zip(layout.axes, np.greater(layout.group_of.shape, 1), strict=True))
    lengths = {}
    innermost_first = list(layout.axes)[::-1]
    for axis in sorted(innermost_first, key=splits_groups.__getitem__):
        size = len(layout.axes[axis])
        lengths[axis] = math.ceil(size / math.ceil(size / room))
        room //= lengths[axis]
    return lengths


def _read_region(memo: Memo, states: CellStates, region: tuple[slice, ...]) -> dict[str, NDArray[Any]]:
    """Return every variable over a region of the grid."""
    layout = states.layout
    places = layout.table_places(region)
    status = np.where(layout.excluded[region], Status.EXCLUDED, states.status.take(places))
    done = status == Status.DONE
    numbers = np.full((*places.shape, layout.schema.width), np.nan)
    _fill(numbers.reshape(places.size, -1), np.flatnonzero(done), places[done], memo, states)
    seconds = np.where(done, states.seconds.take(places), np.nan)
    return layout.schema.unpack(numbers) | {_SECONDS.name: seconds, _STATUS.name: status}


def _fill(table: Floats, rows: NDArray[np.intp], places: NDArray[np.int64], memo: Memo, states: CellStates) -> None:
    """Copy the numbers of the cells at some `places` of the states into `rows` of a table, block by block."""
    layout = states.layout
    blocks = states.block.take(places)
    order = np.argsort(blocks, kind="stable")
    ids, starts = np.unique(blocks[order], return_index=True)
    cells_of = dict(zip(ids.tolist(), np.split(order, starts)[1:], strict=True))
    positions = states.position.take(places)
    columns = cache(Schema.columns)
    for block, numbers in memo.read(list(cells_of)):
        cells = cells_of[block]
        wanted = layout.group_schema(places[cells[0]] // len(layout.members))
        stored = states.member_sets[block].schema or wanted
        values = numbers[positions[cells]]
        if stored.text != wanted.text:
            values = values[:, columns(stored, wanted)]
        if wanted is layout.schema:
            table[rows[cells]] = values
        else:
            table[rows[cells, None], columns(layout.schema, wanted)] = values


def _named(values: NDArray[Any], categories: Sequence[str]) -> NDArray[Any]:
    """Turn indices into their categories, if there are any; a missing value takes the last one."""
    if not categories:
        return values
    return np.array(categories)[np.nan_to_num(values, nan=-1).astype(int)]

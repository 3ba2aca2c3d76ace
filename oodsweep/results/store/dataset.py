"""Write the Zarr store, a view of the memo, one chunk at a time."""

import itertools
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from numpy.typing import NDArray

from oodsweep.results.store.layout import STATUS_NAMES, Layout, Status, Variable, spans, width
from oodsweep.results.store.memo import Memo
from oodsweep.results.store.states import CellStates

FORMAT_VERSION = 1
CHUNK_BYTES = 48 * 2**20  # of all variables together: bounds the memory, and keeps the files few
_SECONDS = Variable("seconds", "Computing time (the cell's share of its task)")
_STATUS = Variable("status", "Status of the cell", categories=STATUS_NAMES)


def write_dataset(path: Path, memo: Memo, states: CellStates) -> None:
    """Write a new store at `path`, in Zarr format 2, which xarray opens without a warning."""
    layout = states.layout
    variables = [*layout.variables, _SECONDS, _STATUS]
    coords = layout.axes | layout.coords
    chunks = _chunks(layout)
    root = zarr.create_group(path, zarr_format=2, attributes={"oodsweep_format": FORMAT_VERSION, **layout.attrs})

    def create(name: str, dims: list[str], dtype: Any, sizes: dict[str, int], long_name: str) -> zarr.Array:
        return root.create_array(
            name,
            shape=[len(coords[dim]) for dim in dims],
            chunks=tuple(sizes.get(dim, len(coords[dim])) for dim in dims),
            dtype=dtype,
            fill_value=np.nan if dtype.kind == "f" else None,
            compressors=numcodecs.Blosc("lz4"),
            attributes={"_ARRAY_DIMENSIONS": dims, "long_name": long_name},
            config={"write_empty_chunks": True},
        )

    for name, labels in coords.items():
        create(name, [name], np.array(labels).dtype, {}, name)[:] = np.array(labels)
    arrays = {
        v.name: create(v.name, [*layout.axes, *v.dims], np.array(v.categories).dtype, chunks, v.long_name)
        for v in variables
    }
    stored_axes = layout.group_axes + layout.member_axes
    order = [stored_axes.index(axis) for axis in layout.axes]
    where = spans(variables, layout.coords)
    for corner in itertools.product(*(range(0, len(coords[axis]), size) for axis, size in chunks.items())):
        region = {axis: slice(start, start + chunks[axis]) for axis, start in zip(chunks, corner, strict=True)}
        table = _table(memo, states, tuple(region.values()))
        for variable in variables:
            values = table[..., where[variable.name]].transpose(*order, -1)
            values = values.reshape(*values.shape[:-1], *(len(coords[dim]) for dim in variable.dims))
            if variable.categories:  # a missing value takes the last one
                values = np.array(variable.categories)[np.nan_to_num(values, nan=-1).astype(int)]
            arrays[variable.name][tuple(region.get(axis, slice(None)) for axis in layout.axes)] = values
    zarr.consolidate_metadata(path, zarr_format=2)


def _chunks(layout: Layout) -> dict[str, int]:
    """Choose the chunk's length along each group axis; a chunk holds all members."""
    room = max(1, CHUNK_BYTES // (8 * (width(layout.variables, layout.coords) + 2) * layout.member_of.size))
    sizes = {}
    for axis in reversed(layout.group_axes):
        length = len(layout.axes[axis])
        sizes[axis] = math.ceil(length / math.ceil(length / room))
        room //= sizes[axis]
    return dict(reversed(sizes.items()))


def _table(memo: Memo, states: CellStates, region: tuple[slice, ...]) -> NDArray[np.float64]:
    """Read a region's cells, as (*group axes, *member axes, values + seconds + status)."""
    layout = states.layout
    groups, rows = np.unique(layout.group_of[region], return_inverse=True)
    table = np.full((len(groups), len(layout.members), width(layout.variables, layout.coords) + 2), np.nan)
    wanted = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        for block, positions, members in states.sources.get(group, ()):
            wanted[block].append((row, group, positions, members))
    for block, seconds, numbers in memo.read(sorted(wanted)):
        for row, group, positions, members in wanted[block]:
            if layout.own_coords:
                table[row, members[:, None], _columns(layout, layout.own_coords[group])] = numbers[positions]
            else:
                table[row, members, :-2] = numbers[positions]
            table[row, members, -2] = seconds
    table[states.status[groups] != Status.DONE] = np.nan
    table[..., -1] = states.status[groups]
    table = table[rows.reshape(-1, 1), layout.member_of.ravel()].reshape(*layout.excluded[region].shape, -1)
    table[layout.excluded[region]] = [*[np.nan] * (table.shape[-1] - 1), Status.EXCLUDED]
    return table


def _columns(layout: Layout, own: dict[str, list[Any]]) -> NDArray[np.intp]:
    """Find where the values of a cell that covers only part of the coordinates go in a full vector."""
    places = {}
    for dim, labels in layout.coords.items():
        position = {label: i for i, label in enumerate(labels)}
        places[dim] = [position[label] for label in own.get(dim, labels)]
    columns = []
    for variable, span in zip(layout.variables, spans(layout.variables, layout.coords).values(), strict=True):
        full = np.arange(span.start, span.stop).reshape([len(layout.coords[dim]) for dim in variable.dims])
        columns.append(full[np.ix_(*(places[dim] for dim in variable.dims))].ravel())
    return np.concatenate(columns)

"""What a run folder holds for one cell: its key, and its row scores."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep.errors import InputError, unknown_name
from oodsweep.results.store.arrays import ArrayStore, Shelf
from oodsweep.results.store.blocks import Files, Key, cell_name
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.states import read_states

Labels = Mapping[str, Any]
"""A label of each of the grid's dimensions."""


class StoredCell(NamedTuple):
    """One of a run's cells.

    Parameters
    ----------
    layout : Layout
        That of the whole run.
    group, member : Key
    files : dict or None
        Those that its result depends on, or None if it has no result.
    """

    layout: Layout
    group: Key
    member: Key
    files: Files | None


def stored_scores(folder: str | PathLike[str], labels: Labels) -> dict[str, NDArray[Any]] | None:
    """Return the arrays that were stored with the cell at these `labels` of a run `folder`, if there are any."""
    run = RunFolder(Path(folder))
    stored = look_up(run, labels)
    if stored.files is None or not run.scores.exists():
        return None
    with ArrayStore(run.scores) as scores:
        return scores.get(Shelf(cell_name(stored.group, stored.member), "", stored.files))


def look_up(run: RunFolder, labels: Labels) -> StoredCell:
    """Find the cell at these `labels` in the memo of a `run`."""
    with run.open_memo() as memo:
        layout = memo.layout()
        states = read_states(layout, memo)
    region = []
    for axis, known in layout.axes.items():
        if labels[axis] not in known:
            raise unknown_name(f"value of {axis}", labels[axis], known)
        place = known.index(labels[axis])
        region.append(slice(place, place + 1))
    if layout.excluded[tuple(region)].item():
        raise InputError("the study excludes this cell")
    group, member = np.unravel_index(layout.table_places(tuple(region)).item(), states.status.shape)
    member_set = states.member_sets.get(states.block[group, member])
    return StoredCell(layout, layout.groups[group], layout.members[member], member_set.files if member_set else None)

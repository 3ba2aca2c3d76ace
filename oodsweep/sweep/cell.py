"""One cell of a run: what the folder holds for it, and what it takes to compute it again."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep.errors import InputError, unknown_name
from oodsweep.plugins import current_digests
from oodsweep.results.store.arrays import ArrayStore, Shelf
from oodsweep.results.store.blocks import Files, Key, cell_name, context_changes
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.states import read_states
from oodsweep.sweep.experiment import Experiment, Resolved
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.study import Study, StudyLike

Labels = Mapping[str, Any]
"""A label of each of the grid's dimensions."""


class Cell(NamedTuple):
    """A cell that is ready to be computed.

    Parameters
    ----------
    experiment : Experiment
    group, member : Resolved
    labels : dict
        Its label on each dimension of the run's grid.
    grid : Grid
        A grid that holds this cell alone.
    """

    experiment: Experiment
    group: Resolved
    member: Resolved
    labels: dict[str, Any]
    grid: Grid


class _Stored(NamedTuple):
    layout: Layout
    group: Key
    member: Key
    files: Files | None
    """Those that its result depends on, or None if it has no result."""


def stored_scores(folder: str | PathLike[str], labels: Labels) -> dict[str, NDArray[Any]] | None:
    """Return the arrays that were stored with the cell at these `labels` of a run `folder`, if there are any."""
    run = RunFolder(Path(folder))
    stored = _look_up(run, labels)
    if stored.files is None or not run.scores.exists():
        return None
    with ArrayStore(run.scores) as scores:
        return scores.get(Shelf(cell_name(stored.group, stored.member), "", stored.files))


def find_cell(
    folder: str | PathLike[str], labels: Labels, load_study: Callable[[StudyLike], Study], *, as_run: bool = True
) -> Cell:
    """Resolve one of a run's cells again, from the study that the folder keeps and the files that it names.

    Parameters
    ----------
    folder : path
    labels : dict
        The cell's label on each dimension of the grid.
    load_study : callable
        Turns a study's tables into a `Study`.
    as_run : bool
        Whether to refuse a cell whose code or data are no longer those of the run.
    """
    run = RunFolder(Path(folder))
    stored = _look_up(run, labels)
    base = stored.layout.study_folder(run.path)
    tables = _narrowed(json.loads(stored.layout.attrs["study"]), labels)
    try:
        with contextlib.chdir(base if base.is_dir() else "."):
            grid = expand(_without_unused_axes(tables, load_study))
    except InputError as error:
        raise InputError(
            f"this cell cannot be set up again from its study in {base}: {error}. Python objects are not kept;"
            " name your code by its file, as in mylab.py:MyScore"
        ) from None
    if as_run:
        _refuse_changes(stored, grid.layout, base)
    return Cell(grid.experiment, grid.groups[0], grid.members[0], dict(labels), grid)


def _look_up(run: RunFolder, labels: Labels) -> _Stored:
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
    return _Stored(layout, layout.groups[group], layout.members[member], member_set and member_set.files)


def _narrowed(tables: dict[str, Any], labels: Labels) -> dict[str, Any]:
    narrowed = {name: table for name, table in tables.items() if name not in ("exclude", "plot")}
    return narrowed | {"grid": tables["grid"] | {axis: [label] for axis, label in labels.items()}}


def _without_unused_axes(tables: dict[str, Any], load_study: Callable[[StudyLike], Study]) -> Study:
    """Load a narrowed study. An axis of the user's own that only other cells use would be an unknown key in it."""
    study = load_study(tables)
    grid = study.tables["grid"]
    built_in = study.experiment.axes()
    while True:
        named = set(re.findall(r"\$(\w+)", json.dumps(grid)))
        unused = [axis for axis in grid if axis not in built_in and axis not in named]
        if not unused:
            return study
        for axis in unused:
            del grid[axis]


def _refuse_changes(stored: _Stored, layout: Layout, base: Path) -> None:
    changed = []
    for before, now in ((stored.group, layout.groups[0]), (stored.member, layout.members[0])):
        changed += context_changes(before.context, now.context)
        if before.point != now.point:
            changed.append("the definition of this cell")
    files = stored.files or {}
    changed += [name for name, digest in current_digests(files, base).items() if digest != files[name]]
    if changed:
        raise InputError(f"{' and '.join(changed)} changed since the run; run the study again first")

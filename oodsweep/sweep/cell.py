"""Set one of a run's cells up again, to compute it outside a run."""

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from oodsweep.errors import InputError
from oodsweep.plugins import current_digests
from oodsweep.results.store.blocks import context_changes
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.scores import Labels, StoredCell, look_up
from oodsweep.sweep.experiment import Experiment, Resolved
from oodsweep.sweep.grid import Grid, expand
from oodsweep.sweep.study import Study, StudyLike


class Cell(NamedTuple):
    """A cell that is ready to be computed.

    Parameters
    ----------
    experiment : Experiment
    group, member : Resolved
    labels : dict
        Its label on each dimension of the run's grid.
    grid : Grid
        A grid whose only group and member are this cell's.
    """

    experiment: Experiment
    group: Resolved
    member: Resolved
    labels: dict[str, Any]
    grid: Grid


def find_cell(
    folder: str | PathLike[str], labels: Labels, load_study: Callable[[StudyLike, Path], Study], *, as_run: bool = True
) -> Cell:
    """Resolve one of a run's cells again, from the study that the folder keeps and the files that it names.

    Parameters
    ----------
    folder : path
    labels : dict
        The cell's label on each dimension of the grid.
    load_study : callable
        Turns a study's tables and its folder into a `Study`.
    as_run : bool
        Whether to refuse a cell whose code or data are no longer those of the run.
    """
    run = RunFolder(Path(folder))
    stored = look_up(run, labels)
    base = stored.layout.study_folder(run.path)
    tables = json.loads(stored.layout.attrs["study"])
    try:
        grid = expand(load_study(tables, base), only=labels)
    except InputError as error:
        raise InputError(
            f"this cell cannot be set up again from its study in {base}: {error}. Python objects are not kept;"
            " name your code by its file, as in mylab.py:MyScore"
        ) from None
    if as_run:
        _refuse_changes(stored, grid.layout, base)
    return Cell(grid.experiment, grid.groups[0], grid.members[0], dict(labels), grid)


def _refuse_changes(stored: StoredCell, layout: Layout, base: Path) -> None:
    changed: list[str] = []
    for before, now in ((stored.group, layout.groups[0]), (stored.member, layout.members[0])):
        changed += context_changes(before.context, now.context)
        if before.point != now.point:
            changed.append("the definition of this cell")
    files = stored.files or {}
    changed += [name for name, digest in current_digests(files, base).items() if digest != files[name]]
    if changed:
        raise InputError(f"{' and '.join(changed)} changed since the run; run the study again first")

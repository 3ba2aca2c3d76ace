"""Cells that are made of parts and a merge: which parts they need, and which of those are stored."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oodsweep._core.digests import digest
from oodsweep.plugins import current_digests
from oodsweep.results.store.blocks import Files, cell_name
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.states import CellStates
from oodsweep.sweep.experiment import Arrays, Experiment, Outcome
from oodsweep.sweep.grid import Grid
from oodsweep.sweep.messages import MERGE, WHOLE, FinishedParts, Indices

if TYPE_CHECKING:
    from oodsweep.results.store.arrays import ArrayStore, Shelf  # SQLAlchemy is slow to load

Cell = tuple[int, int]
"""The numbers of a group and a member."""

_SECONDS = "oodsweep.seconds"  # stored among a part's arrays


class PartsIndex:
    """The parts of a grid's missing cells.

    A stored part counts only for the same key and schema, and while the files that it read are unchanged.

    Parameters
    ----------
    grid : Grid
    states : CellStates
    folder : RunFolder, optional
        Where an earlier run may have left finished parts.
    """

    def __init__(self, grid: Grid, states: CellStates, folder: RunFolder | None) -> None:
        self._grid = grid
        self._names: dict[Cell, list[str]] = {}
        self._finished: dict[Cell, dict[str, Shelf]] = defaultdict(dict)
        self._outdated: dict[Cell, list[Shelf]] = defaultdict(list)
        self._schema_digest = cache(lambda group: digest(grid.layout.group_schema(group).text))
        if type(grid.experiment).parts is not Experiment.parts:  # spares a call for each of millions of cells
            for group, member in np.argwhere(states.missing).tolist():
                names = grid.experiment.parts(grid.groups[group].value, grid.members[member].value)
                if names:
                    self._names[group, member] = list(names)
        if self._names and folder and folder.parts.exists():
            from oodsweep.results.store.arrays import ArrayStore

            with ArrayStore(folder.parts) as store:
                self._take_stock(store.shelves())

    def _take_stock(self, shelves: "Iterable[Shelf]") -> None:
        cells = {self._cell_name(cell): cell for cell in self._names}
        base = Path(self._grid.layout.base)
        digest_now = cache(lambda name: current_digests([name], base)[name])
        for shelf in shelves:
            if shelf.cell not in cells:
                continue
            cell = cells[shelf.cell]
            schema, _, part = shelf.part.partition(":")
            unchanged = all(digest_now(name) == stored for name, stored in shelf.files.items())
            if unchanged and schema == self._schema_digest(cell[0]) and part in self._names[cell]:
                self._finished[cell][part] = shelf
            else:
                self._outdated[cell].append(shelf)

    def _cell_name(self, cell: Cell) -> str:
        group, member = cell
        return cell_name(self._grid.layout.groups[group], self._grid.layout.members[member])

    def __contains__(self, cell: Cell) -> bool:
        return cell in self._names

    def due(self, group: int, members: Indices) -> dict[str, Indices]:
        """Sort some `members` of a `group` by what they need next: `WHOLE`, the parts that they lack, or `MERGE`."""
        if not self._names:
            return {WHOLE: members}
        needing = defaultdict(list)
        for member in members.tolist():
            cell = (group, member)
            if cell in self:
                lacking = [name for name in self._names[cell] if name not in self._finished[cell]]
                for name in lacking or [MERGE]:
                    needing[name].append(member)
            else:
                needing[WHOLE].append(member)
        return {name: np.array(found, members.dtype) for name, found in needing.items()}

    def add(self, cell: Cell, part: str, arrays: Arrays, seconds: float, files: Files) -> "tuple[Shelf, Arrays]":
        """Count a `part` of a `cell` as finished, and return what to store of its `arrays`, `seconds` and `files`."""
        from oodsweep.results.store.arrays import Shelf

        shelf = Shelf(self._cell_name(cell), f"{self._schema_digest(cell[0])}:{part}", files)
        self._finished[cell][part] = shelf
        return shelf, {**arrays, _SECONDS: np.array(seconds)}

    def is_complete(self, cell: Cell) -> bool:
        """Say whether a `cell` lacks only its merge."""
        return cell in self and len(self._finished[cell]) == len(self._names[cell])

    def load(self, cell: Cell, store: "ArrayStore") -> FinishedParts:
        """Read all the parts of a complete `cell` from their `store`."""
        arrays = {}
        seconds = 0.0
        shelves = self._finished[cell]
        for name in self._names[cell]:
            stored = store.get(shelves[name])
            if stored is None:
                raise store.damaged(f"the part {name} has gone")
            seconds += float(stored.pop(_SECONDS))
            arrays[name] = stored
        return FinishedParts(arrays, seconds, join_files(shelf.files for shelf in shelves.values()))

    def close(self, cell: Cell) -> "list[Shelf]":
        """Forget a `cell` that has its outcome, and return the shelves that its parts take up."""
        del self._names[cell]
        return [*self._finished.pop(cell, {}).values(), *self._outdated.pop(cell, ())]


def join_files(readings: Iterable[Files]) -> Files:
    """Unite several `readings` of files. A file that changed between two gets a digest that nothing matches."""
    joined: dict[str, str] = {}
    for files in readings:
        for name, found in files.items():
            if joined.setdefault(name, found) != found:
                joined[name] = "changed between two parts"
    return joined


def compute_cell(experiment: Experiment, group: Any, member: Any) -> Outcome:
    """Compute one cell in this process, as a worker would, and raise whatever goes wrong.

    Parameters
    ----------
    experiment : Experiment
    group, member : object
        The values that it resolved.
    """
    names = experiment.parts(group, member)
    if not names:
        return _checked(experiment.compute(group, [member]))
    parts: dict[str, Any] = {name: _checked(experiment.compute_part(group, name, [member])).values for name in names}
    return _checked([experiment.merge(group, member, parts)])


def _checked(outcomes: Iterable[Outcome]) -> Outcome:
    (outcome,) = outcomes
    if isinstance(outcome.values, BaseException):
        raise outcome.values
    return outcome

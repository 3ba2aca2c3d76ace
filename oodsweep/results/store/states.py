"""What the memo holds for a grid: each cell's status, why, and where its numbers are."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oodsweep.results.store.layout import STATUS_NAMES, Key, Layout, Status

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo

_Indices = NDArray[np.intp]


@dataclass(frozen=True)
class CellStates:
    """The state of a layout's distinct cells, as (groups, members) tables."""

    layout: Layout
    status: NDArray[np.uint8]
    note: NDArray[np.int32]
    """An index into `notes`: why a cell is undefined or failed, or why a pending one's old result does not count."""
    notes: list[str]
    sources: dict[int, list[tuple[int, _Indices, _Indices]]] = field(default_factory=dict)
    """For each group, oldest first: a block's id, positions in the block, and the members that they are."""

    @property
    def missing(self) -> NDArray[np.bool_]:
        """The cells that a run has to compute."""
        return (self.status >= Status.FAILED) & (self.layout.multiplicity > 0)

    def counts(self) -> dict[str, int]:
        """Count the grid's cells under each status name."""
        counts = {
            name: int(self.layout.multiplicity[self.status == code].sum()) for code, name in enumerate(STATUS_NAMES)
        }
        return counts | {"excluded": int(self.layout.excluded.sum())}

    def reasons(self, status: Status) -> dict[str, int]:
        """Count the grid's cells of one status by their note, the commonest first."""
        chosen = self.status == status
        totals = np.bincount(self.note[chosen], self.layout.multiplicity[chosen])
        return dict(Counter({self.notes[i]: int(totals[i]) for i in np.flatnonzero(totals)}).most_common())


@cache
def _changes(old: str, new: str) -> str:
    before, after = json.loads(old), json.loads(new)
    return " and ".join(name for name in before | after if before.get(name) != after.get(name))


def read_states(layout: Layout, memo: "Memo | None") -> CellStates:
    """Look up every cell of a layout."""
    shape = len(layout.groups), len(layout.members)
    status, note = np.full(shape, Status.PENDING, np.uint8), np.zeros(shape, np.int32)
    notes: dict[str, int] = defaultdict(lambda: len(notes), new=0)
    sources = defaultdict(list)
    groups_at: dict[str, list[int]] = defaultdict(list)
    members_at: dict[str, list[int]] = defaultdict(list)
    for at, keys in ((groups_at, layout.groups), (members_at, layout.members)):
        for number, key in enumerate(keys):
            at[key.point].append(number)

    @cache
    def matches(stored: tuple[Key, ...]) -> list[tuple[str, _Indices, _Indices]]:
        """Pair a block's members with the layout's, by what has changed between them."""
        pairs = defaultdict(list)
        for position, key in enumerate(stored):
            for member in members_at.get(key.point, ()):
                pairs[_changes(key.context, layout.members[member].context)].append((position, member))
        return [(changed, *np.array(found).T) for changed, found in pairs.items()]  # type: ignore[misc]

    for block, key, stored, statuses, reasons in memo.index() if memo else ():
        for group in groups_at.get(key.point, ()):
            group_changes = _changes(key.context, layout.groups[group].context)
            for member_changes, positions, members in matches(stored):
                if group_changes or member_changes:
                    stale = members[status[group, members] == Status.PENDING]
                    note[group, stale] = notes[" and ".join(filter(None, (group_changes, member_changes))) + " changed"]
                    continue
                status[group, members] = np.frombuffer(statuses, np.uint8)[positions]
                if Status.DONE in statuses:
                    sources[group].append((block, positions, members))
                if reasons != "{}":
                    codes = np.zeros(len(stored), np.int32)
                    for text, where in json.loads(reasons).items():
                        codes[where] = notes[text]
                    note[group, members] = codes[positions]
    return CellStates(layout, status, note, list(notes), dict(sources))

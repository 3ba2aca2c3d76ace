"""What the memo holds for a grid: each cell's status, why, and where its numbers are."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodsweep.results.store.blocks import STATUS_NAMES, Files, Key, Status, context_changes
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.schema import Schema

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Entry, MemberSet, Memo

_MOST_FILES_NAMED = 3


class CellStates:
    """The state of a layout's distinct cells, as (groups, members) tables. All are pending at first.

    Parameters
    ----------
    layout : Layout

    Attributes
    ----------
    status : ndarray of uint8
    note : ndarray of int32
        An index into `notes`: why a cell is undefined or failed, or why a pending one's old result does not count.
    seconds : ndarray of float64
        The measured time; for a pending cell that of an outdated result, and 0 if there is none.
    block, position : ndarray of int32
        The id of the block that counts for a cell, or 0, and the cell's place in it.
    member_sets : dict
        That of each of those blocks, by its id.
    files : dict
        The digests that each file was held to.
    wanted : ndarray of bool, or True
        The cells that a run should compute, if they have no result.
    """

    def __init__(self, layout: Layout) -> None:
        shape = len(layout.groups), len(layout.members)
        self.layout = layout
        self.status = np.full(shape, Status.PENDING, np.uint8)
        self.note = np.zeros(shape, np.int32)
        self.notes = {"new": 0}
        self.seconds = np.zeros(shape)
        self.block = np.zeros(shape, np.int32)
        self.position = np.zeros(shape, np.int32)
        self.member_sets: dict[int, MemberSet] = {}
        self.files: dict[str, Sequence[str]] = {}
        self.wanted: NDArray[np.bool_] | bool = True

    @property
    def missing(self) -> NDArray[np.bool_]:
        """The cells that a run has to compute."""
        return (self.status >= Status.FAILED) & (self.layout.multiplicity > 0) & self.wanted

    def counts(self) -> dict[str, int]:
        """Count the grid's cells under each status name."""
        multiplicity = self.layout.multiplicity
        counts = {name: int(multiplicity[self.status == code].sum()) for code, name in enumerate(STATUS_NAMES)}
        return counts | {"excluded": int(self.layout.excluded.sum())}

    def reasons(self, status: Status) -> dict[str, int]:
        """Count the grid's cells of one `status` by their note, the commonest first."""
        chosen = self.status == status
        totals = np.bincount(self.note[chosen], self.layout.multiplicity[chosen], len(self.notes))
        counts = Counter({note: int(total) for note, total in zip(self.notes, totals, strict=True) if total})
        return dict(counts.most_common())


def read_states(
    layout: Layout, memo: "Memo | None", digests_now: Callable[[str], Sequence[str]] | None = None
) -> CellStates:
    """Look up every cell of a layout.

    Parameters
    ----------
    layout : Layout
    memo : Memo or None
    digests_now : callable, optional
        Gives the digests to accept for a file that a user's code has read. By default the files are as the layout
        records them, so a folder can be read where they are not.
    """
    reader = _Reader(layout, digests_now)
    for entry in memo.index() if memo else ():
        reader.add(entry)
    return reader.states


class _Match(NamedTuple):
    """Cells of a block that have the parameters of some of the layout's members."""

    changes: tuple[str, ...]
    positions: NDArray[np.intp]
    members: NDArray[np.intp]


class _Reader:
    """Enters blocks into the tables, oldest first."""

    def __init__(self, layout: Layout, digests_now: Callable[[str], Sequence[str]] | None) -> None:
        self.states = CellStates(layout)
        self._layout = layout
        self._digests_now = digests_now
        self._groups_at = _numbers_by_point(layout.groups)
        self._members_at: dict[str, list[int]] = {}
        self._matches: dict[MemberSet, list[_Match]] = {}
        self._covers = cache(_covers)

    def add(self, entry: "Entry") -> None:
        member_set = entry.member_set
        for group in self._groups_at.get(entry.group.point, ()):
            group_changes = context_changes(entry.group.context, self._layout.groups[group].context)
            for match in self._match(member_set):
                changes = group_changes + match.changes or self._changed_files(member_set.files)
                if not changes and not self._covers(member_set.schema, self._layout.group_schema(group)):
                    changes = ("settings",)
                if changes:
                    self._note_outdated(entry, group, match, changes)
                else:
                    self._accept(entry, group, match)

    def _match(self, member_set: "MemberSet") -> list[_Match]:
        """Pair a block's members with the layout's, by what has changed between them."""
        if member_set not in self._matches:
            self._members_at = self._members_at or _numbers_by_point(self._layout.members)
            pairs: dict[tuple[str, str], list[int]] = defaultdict(list)
            for position, (point, context) in enumerate(member_set.members):
                for member in self._members_at.get(point, ()):
                    pairs[context, self._layout.members[member].context] += position, member
            self._matches[member_set] = [
                _Match(context_changes(*contexts), np.array(found[::2]), np.array(found[1::2]))
                for contexts, found in pairs.items()
            ]
        return self._matches[member_set]

    def _changed_files(self, files: Files) -> tuple[str, ...]:
        held_to = self.states.files
        for path in files.keys() - held_to.keys():
            if self._digests_now:
                held_to[path] = self._digests_now(path)
            else:  # a file that the layout lacks was first read in the run that is going on
                held_to[path] = self._layout.files.get(path, [files[path]])
        changed = sorted(path for path, digest in files.items() if digest not in held_to[path])
        if len(changed) > _MOST_FILES_NAMED:
            return changed[0], f"{len(changed) - 1:,} other files"
        return tuple(changed)

    def _note_outdated(self, entry: "Entry", group: int, match: _Match, changes: tuple[str, ...]) -> None:
        pending = self.states.status[group, match.members] == Status.PENDING
        cells = group, match.members[pending]
        self.states.note[cells] = self._note_number(" and ".join(changes) + " changed")
        self.states.seconds[cells] = entry.seconds[match.positions[pending]]

    def _accept(self, entry: "Entry", group: int, match: _Match) -> None:
        states = self.states
        statuses = np.frombuffer(entry.statuses, np.uint8)
        positions = match.positions
        members = match.members
        if Status.FAILED in entry.statuses:  # a failure, as in a folder that was merged in, never hides a result
            counts = (statuses[positions] != Status.FAILED) | (states.status[group, members] >= Status.FAILED)
            positions = positions[counts]
            members = members[counts]
        states.status[group][members] = statuses[positions]
        states.seconds[group][members] = entry.seconds[positions]
        states.block[group][members] = entry.id
        states.position[group][members] = positions
        states.member_sets[entry.id] = entry.member_set
        if entry.reasons != "{}":
            notes = np.zeros(len(statuses), np.int32)
            for reason, where in json.loads(entry.reasons).items():
                notes[where] = self._note_number(reason)
            states.note[group][members] = notes[positions]

    def _note_number(self, note: str) -> int:
        return self.states.notes.setdefault(note, len(self.states.notes))


def _numbers_by_point(keys: list[Key]) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for number, key in enumerate(keys):
        numbers[key.point].append(number)
    return numbers


def _covers(stored: Schema | None, wanted: Schema) -> bool:
    return stored is None or stored.columns(wanted) is not None

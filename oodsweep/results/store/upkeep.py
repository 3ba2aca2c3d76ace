"""Move cells between memos, and drop those that are not used. The caller holds the lock of the folder that changes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oodsweep._core.digests import digest
from oodsweep.results.store.arrays import ArrayStore
from oodsweep.results.store.blocks import Block, Key, Status, cell_name
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.lock import RunLock
from oodsweep.results.store.memo import Entry, Memo
from oodsweep.results.store.states import CellStates


def add_cells(memo: Memo, sources: Sequence[Memo]) -> int:
    """Copy the cells of `sources` that a `memo` lacks, in one transaction; return how many there were."""
    held = _HeldCells()
    for entry in memo.index():
        held.add(entry)
    added = 0

    def new_blocks() -> Iterator[Block]:
        nonlocal added
        for source in sources:
            for entry in source.index():
                positions = held.add(entry)
                if positions:
                    added += len(positions)
                    yield source.block(entry, positions)

    memo.append(new_blocks())
    return added


class _HeldCells:
    """The best status that each result has in the blocks seen so far."""

    def __init__(self) -> None:
        self._statuses: dict[tuple[Key, str], dict[Key, int]] = defaultdict(dict)

    def add(self, entry: Entry) -> list[int]:
        """Take note of a block, and return the positions at which it has something new."""
        schema = entry.member_set.schema
        statuses = self._statuses[entry.group, digest([schema and schema.text, entry.member_set.files])]
        new = []
        for position, (member, status) in enumerate(zip(entry.member_set.members, entry.statuses, strict=True)):
            known = statuses.get(member, Status.PENDING)
            if known >= Status.FAILED and status < known:
                statuses[member] = status
                new.append(position)
        return new


def add_arrays(path: Path, source: Path) -> None:
    """Copy the arrays of the store at `source`, if there is one, that the store at `path` lacks."""
    if not source.exists():
        return
    with ArrayStore(source) as theirs, ArrayStore(path, write=True) as ours:
        held = {digest(shelf) for shelf in ours.shelves()}
        new = [shelf for shelf in theirs.shelves() if digest(shelf) not in held]
        ours.put((shelf, theirs.get(shelf) or {}) for shelf in new)


@dataclass(frozen=True)
class Unused:
    """The results in a memo that its study does not use.

    Parameters
    ----------
    kept : list of (Entry, list of int)
        Each block that has such results, and the positions of its other ones.
    counts : Counter
        How many there are, by the reason.
    """

    kept: list[tuple[Entry, list[int]]]
    counts: Counter[str]


def find_unused(memo: Memo, readings: Sequence[CellStates]) -> Unused:
    """Find the results in a `memo` that count in none of the `readings` of its layout."""
    used = defaultdict(set)
    for states in readings:
        cells = (states.block > 0) & (states.layout.multiplicity > 0)
        for block, position in zip(states.block[cells].tolist(), states.position[cells].tolist(), strict=True):
            used[block].add(position)
    layout = readings[0].layout
    group_at = {key.point: number for number, key in enumerate(layout.groups)}
    member_at = {key.point: number for number, key in enumerate(layout.members)}

    def reason(group: Key, member: Key) -> str:
        in_layout = group.point in group_at and member.point in member_at
        if in_layout and layout.multiplicity[group_at[group.point], member_at[member.point]]:
            return "outdated, or computed again since"
        return "not in the study's grid"

    unused = Unused([], Counter())
    for entry in memo.index():
        members = entry.member_set.members
        kept = used[entry.id]
        if len(kept) < len(members):
            unused.kept.append((entry, sorted(kept)))
            unused.counts.update(reason(entry.group, key) for place, key in enumerate(members) if place not in kept)
    return unused


def drop_unused(folder: RunFolder, memo: Memo, unused: Unused, layout: Layout) -> None:
    """Delete the `unused` results of a `folder`'s `memo`, and the arrays of cells that its `layout` lacks."""
    remains = [memo.block(entry, positions) for entry, positions in unused.kept if positions]
    with RunLock(folder.store_lock, patient=True):  # nobody is building a dataset from these blocks
        memo.append(remains, drop=[entry.id for entry, _ in unused.kept])
    memo.shrink()
    for path in (folder.scores, folder.parts):
        if path.exists():
            cells = np.argwhere(layout.multiplicity > 0).tolist()
            names = {cell_name(layout.groups[group], layout.members[member]) for group, member in cells}
            names |= {cell_name(group, group) for group in layout.groups}  # parts that a group's cells share
            with ArrayStore(path, write=True) as arrays:
                arrays.delete([shelf for shelf in arrays.shelves() if shelf.cell not in names])
                arrays.shrink()

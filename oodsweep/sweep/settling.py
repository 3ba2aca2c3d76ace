"""End a run with results that all come from one state of each file that users' code reads."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep.plugins import current_digests
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.states import CellStates, read_states

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo

logger = logging.getLogger("oodsweep")


def settle(layout: Layout, memo: "Memo", base: Path, compute: Callable[[CellStates], None]) -> CellStates:
    """Hold the cells to each file as it was last read, and compute those that read it before an edit once more.

    Parameters
    ----------
    layout : Layout
        That of the run, with the files as they were at its start.
    memo : Memo
        The one that the run has appended to.
    base : Path
        The study's folder.
    compute : callable
        Computes the missing cells of some states.
    """
    states, lenient = _readings(layout, memo)
    if lenient is not states:
        logger.warning("%s changed during the run, so some cells are computed again", _edited(layout, memo))
        _record(states, memo)
        states.wanted = ~lenient.missing  # not those that failed
        compute(states)
        states, lenient = _readings(layout, memo)
    if lenient is not states:  # the cells themselves write it, so no pass would ever be the last
        logger.warning("%s keeps changing, and the cells have read different states of it", _edited(layout, memo))
    _record(lenient, memo)
    digests = current_digests(memo.files_appended, base)
    moved_on = [name for name, seen in memo.files_appended.items() if digests[name] != seen[-1]]
    if moved_on:
        logger.warning("%s is no longer as the cells read it, so the next run computes them again", moved_on[0])
    return lenient


def _readings(layout: Layout, memo: "Memo") -> tuple[CellStates, CellStates]:
    """Read the cells under each file's last state and, if that outdates any, under all its states in this run."""
    last = {name: seen[-1:] for name, seen in memo.files_appended.items()}
    strict = read_states(dataclasses.replace(layout, files={**layout.files, **last}), memo)
    if not _edited(layout, memo):
        return strict, strict
    every = {name: sorted({*layout.files.get(name, ()), *seen}) for name, seen in memo.files_appended.items()}
    lenient = read_states(dataclasses.replace(layout, files={**layout.files, **every}), memo)
    return strict, lenient if (strict.missing & ~lenient.missing).any() else strict


def _edited(layout: Layout, memo: "Memo") -> str | None:
    """Name a file that has had several states in this run, if there is one."""
    for name, seen in memo.files_appended.items():
        if len({*layout.files.get(name, ()), *seen}) > 1:
            return name
    return None


def _record(states: CellStates, memo: "Memo") -> None:
    if memo.files_appended:
        memo.set_layout(states.layout)

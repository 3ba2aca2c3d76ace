"""Merge run folders, and prune one."""

import dataclasses
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from oodsweep.errors import InputError
from oodsweep.plugins import current_digests
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.memo import Memo
from oodsweep.results.store.publishing import publish
from oodsweep.results.store.states import CellStates, read_states
from oodsweep.results.store.upkeep import add_arrays, add_cells, drop_unused, find_unused
from oodsweep.sweep.driver import current_states
from oodsweep.sweep.holding import holding
from oodsweep.sweep.jobs import refuse_queued_driver


def merge_folders(sources: Sequence[RunFolder], folder: RunFolder) -> tuple[CellStates, int]:
    """Add other folders' cells to a folder's memo: all of them, or none.

    Parameters
    ----------
    sources : sequence of RunFolder
        They are only read.
    folder : RunFolder
        A new one takes the study of the first source.

    Returns
    -------
    states : CellStates
        Those of the folder's study.
    added : int
        The number of cells that were new to it.
    """
    sources = [source for source in sources if source.path.resolve() != folder.path.resolve()]
    if not sources:
        raise InputError(f"name at least one source other than {folder.path} itself")
    with ExitStack() as stack:
        memos = [stack.enter_context(source.open_memo()) for source in sources]
        for source_memo in memos:
            source_memo.verify()
        first_layout = memos[0].layout()
        refuse_queued_driver(folder)
        _, memo = stack.enter_context(holding(folder))
        for source in sources:  # first, since scores mean nothing until their cell is in the memo
            add_arrays(folder.scores, source.scores)
        added = add_cells(memo, memos)
        if not memo.has_layout():
            _copy_provenance(sources[0], folder)
            memo.set_layout(first_layout)
        states = _record_new_files(folder, memo)
        publish(folder, memo, states)
    return states, added


def _copy_provenance(source: RunFolder, folder: RunFolder) -> None:
    for theirs, ours in zip(source.study_copies, folder.study_copies, strict=True):
        if theirs.exists():
            shutil.copyfile(theirs, ours)
    if source.sources.exists():
        shutil.copytree(source.sources, folder.sources, dirs_exist_ok=True, copy_function=shutil.copyfile)


def _record_new_files(folder: RunFolder, memo: Memo) -> CellStates:
    """Hold the new cells to the files as the folder's last run found them, and to any others as they are now."""
    layout = memo.layout()
    base = layout.study_folder(folder.path)
    states = read_states(layout, memo, lambda name: layout.files.get(name) or [current_digests([name], base)[name]])
    states.layout = dataclasses.replace(layout, files={**layout.files, **states.files})
    memo.set_layout(states.layout)
    return states


def prune_folder(folder: RunFolder, confirm: Callable[[Counter[str]], bool]) -> int:
    """Drop the results that a folder's study does not use, and return how many went.

    Parameters
    ----------
    folder : RunFolder
    confirm : callable
        Is told how many there are, by the reason, and answers whether to drop them.
    """
    with folder.open_memo() as memo:  # before a lock would make a run folder of it
        memo.layout()
    refuse_queued_driver(folder)
    with holding(folder) as (_, memo):
        layout = memo.layout()
        # What the dataset shows, and what the next run would take, differ if a file has been edited since.
        readings = [read_states(layout, memo), current_states(layout, memo, layout.study_folder(folder.path))]
        unused = find_unused(memo, readings)
        if not unused.counts or not confirm(unused.counts):
            return 0
        drop_unused(folder, memo, unused, layout)
        publish(folder, memo)
    return unused.counts.total()

"""Keep a folder's dataset in step with its memo."""

import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from oodsweep._core.atomic import remove_drafts, replacing, write_whole
from oodsweep.results.store.folder import RunFolder, read_record
from oodsweep.results.store.lock import RunLock
from oodsweep.results.store.states import CellStates, read_states

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo


def store_lags(folder: RunFolder, memo: "Memo") -> bool:
    """Say whether the dataset of a `folder` is missing, or older than its `memo`."""
    return not folder.store.exists() or read_record(folder.receipt).get("revision") != memo.revision()


def collect(folder: RunFolder) -> None:
    """Bring the dataset of a `folder` up to date from outside a run, which may be going on."""
    folder.refuse_foreign()
    with folder.open_memo() as memo:
        publish(folder, memo)


def publish(folder: RunFolder, memo: "Memo", states: CellStates | None = None) -> None:
    """Rebuild the dataset and swap it in, unless it is up to date and intact.

    Drivers and readers both do this. They take turns, so the last to finish has read the newest memo.

    Parameters
    ----------
    folder : RunFolder
    memo : Memo
        That of the folder.
    states : CellStates, optional
        Those of the memo's layout, if the caller is the driver and has just read them.
    """
    with RunLock(folder.store_lock, patient=True) as lock:
        remove_drafts(folder.store)
        remove_drafts(folder.receipt)
        if not store_lags(folder, memo) and read_record(folder.receipt).get("checksum") == _checksum(folder.store):
            return
        from oodsweep.results.store.dataset import write_dataset

        revision = memo.revision()
        with replacing(folder.store) as draft:
            write_dataset(draft, memo, states or read_states(memo.layout(), memo))
            entries = [entry.name for entry in draft.iterdir()]
            receipt = {"revision": revision, "checksum": _checksum(draft), "entries": entries}
            lock.check()
        write_whole(folder.receipt, json.dumps(receipt))


def _checksum(store: Path) -> int:
    total = 0
    for file in sorted(store.rglob("*")):
        if file.is_file():
            total = zlib.crc32(bytes(file.relative_to(store)), total)
            total = zlib.crc32(file.read_bytes(), total)
    return total

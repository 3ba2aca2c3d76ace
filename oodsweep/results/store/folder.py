"""The run folder: which files it holds, whether they are ours, and keeping the dataset in step with the memo."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oodsweep._core.atomic import remove, replacing, write_whole
from oodsweep.errors import InputError

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo


def read_record(path: Path) -> dict[str, Any]:
    """Read one of the folder's small JSON files; one that is missing or torn says nothing."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


@dataclass(frozen=True)
class RunFolder:
    """The paths of a run."""

    path: Path

    @property
    def memo(self) -> Path:
        return self.path / "memo.sqlite"

    @property
    def store(self) -> Path:
        return self.path / "results.zarr"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def lock(self) -> Path:
        return self.path / "driver.lock"

    @property
    def progress(self) -> Path:
        return self.path / ".progress.json"

    @property
    def order(self) -> Path:
        """Tells a driver job what was submitted."""
        return self.path / ".submitted.json"

    @property
    def _receipt(self) -> Path:
        """Says what the store held when it was written, and from which revision of the memo."""
        return self.path / ".results.json"

    @property
    def scores(self) -> Path:
        """The array store of the cells' row scores."""
        return self.path / "scores.sqlite"

    @property
    def parts(self) -> Path:
        """The array store of the finished parts of unfinished cells."""
        return self.path / "parts.sqlite"

    def open_memo(self, *, write: bool = False) -> "Memo":
        """Open the memo. Only the holder of the run's lock may `write`, and creates it if it is missing."""
        from oodsweep.results.store.memo import Memo

        if not write and not self.memo.exists():
            raise InputError(f"{self.path} is not a run folder: it has no memo.sqlite")
        return Memo(self.memo, write=write)

    def refuse_foreign(self) -> None:
        """Stop if a run would overwrite something that it did not write, or the only copy of some results."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        if self.memo.exists():
            with self.open_memo():
                pass
        if not self.store.exists():
            return
        entries = {entry.name for entry in self.store.iterdir()} if self.store.is_dir() else {self.store.name}
        try:
            ours = "oodsweep_format" in json.loads((self.store / ".zattrs").read_bytes())
        except (OSError, ValueError, TypeError):  # damaged, if it holds nothing but what we last wrote
            ours = self.memo.exists() and entries <= set(read_record(self._receipt).get("entries", ()))
        if not ours:
            raise InputError(f"{self.store} was not written by oodsweep; move it away or choose another folder")

    def sweep_drafts(self) -> None:
        """Delete what a killed driver was in the middle of writing."""
        for draft in self.path.glob(".*.????????.draft*"):
            remove(draft)

    def store_lags(self) -> bool:
        with self.open_memo() as memo:
            return not self.store.exists() or read_record(self._receipt).get("revision") != memo.revision()

    def collect(self) -> None:
        """Publish from outside a run, which may be going on."""
        self.refuse_foreign()
        with self.open_memo() as memo:
            before = memo.revision()
            self.publish(memo)
            if memo.revision() != before and not self.lock.exists():  # we may have replaced its final store
                self.publish(memo)

    def publish(self, memo: "Memo") -> None:
        """Rebuild the store from the memo and swap it in, unless it is up to date and intact."""
        revision = memo.revision()
        receipt = read_record(self._receipt)
        if receipt.get("revision") == revision and receipt.get("checksum") == _checksum(self.store):
            return
        from oodsweep.results.store.dataset import write_dataset
        from oodsweep.results.store.states import read_states

        with replacing(self.store) as draft:
            write_dataset(draft, memo, read_states(memo.layout(), memo))
            receipt = {"revision": revision, "checksum": _checksum(draft), "entries": [p.name for p in draft.iterdir()]}
        write_whole(self._receipt, json.dumps(receipt))


def _checksum(store: Path) -> int:
    total = 0
    for file in sorted(store.rglob("*")):
        if file.is_file():
            total = zlib.crc32(file.read_bytes(), zlib.crc32(bytes(file.relative_to(store)), total))
    return total

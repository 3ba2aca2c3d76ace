"""The run folder: which files it holds, and whether they are ours."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oodsweep._core.atomic import remove_drafts
from oodsweep.errors import InputError

if TYPE_CHECKING:
    from oodsweep.results.store.memo import Memo


def read_record(path: Path) -> dict[str, Any]:
    """Read the small JSON file at `path`; one that is missing or torn says nothing."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


class RunFolder:
    """The paths of a run.

    Parameters
    ----------
    path : Path

    Attributes
    ----------
    memo, store, logs : Path
        The memo, the dataset and the folder of logs.
    scores, parts : Path
        The array stores of the cells' row scores, and of the finished parts of unfinished cells.
    sources : Path
        The folder that keeps the text of plug-ins.
    lock, store_lock : Path
        Held by the driver, and by whoever is rebuilding the dataset.
    progress : Path
        What the driver tells `status`.
    order : Path
        Tells a driver job what was submitted.
    receipt : Path
        Says what the store held when it was written, and from which revision of the memo.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.memo = path / "memo.sqlite"
        self.store = path / "results.zarr"
        self.logs = path / "logs"
        self.scores = path / "scores.sqlite"
        self.parts = path / "parts.sqlite"
        self.sources = path / "sources"
        self.lock = path / "driver.lock"
        self.store_lock = path / ".results.lock"
        self.progress = path / ".progress.json"
        self.order = path / ".submitted.json"
        self.receipt = path / ".results.json"

    @property
    def study_copies(self) -> tuple[Path, Path]:
        """Where the study is kept: as TOML if it was a file, and as JSON if it was a dict."""
        return self.path / "study-copy.toml", self.path / "study-copy.json"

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
        if self.store.exists() and not self._store_is_ours():
            raise InputError(f"{self.store} was not written by oodsweep; move it away or choose another folder")

    def _store_is_ours(self) -> bool:
        if not self.store.is_dir():
            return False
        with suppress(OSError, ValueError, TypeError):
            return "oodsweep_format" in json.loads((self.store / ".zattrs").read_bytes())
        # It is damaged, if it holds nothing but what we last wrote.
        entries = {entry.name for entry in self.store.iterdir()}
        return self.memo.exists() and entries <= set(read_record(self.receipt).get("entries", ()))

    def remove_driver_drafts(self) -> None:
        """Delete what a killed driver was in the middle of writing. Other drafts may be a live reader's."""
        for path in (self.memo, self.scores, self.parts, self.progress, self.order, *self.study_copies):
            remove_drafts(path)

"""An SQLite file of a run folder, used so that it is safe on a cluster's shared disk.

Only the holder of the run's lock opens it for writing. It keeps SQLite's rollback journal and full sync. File locks
may not cross nodes, or not exist, so a reader does not rely on them: it repeats any read that a commit overlapped.
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import sqlalchemy as sa

from oodsweep._core.atomic import replacing
from oodsweep.errors import InputError, RunError

PAGE = 500  # rows a read: readers block the writer's commit, so every read is short
_BUSY_SECONDS = 120
_COMMIT_SECONDS = 1.0  # a journal that stands for longer is taken to be a killed writer's
_DISK_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


def _error_name(error: BaseException | None) -> str:
    return getattr(error, "sqlite_errorname", "")


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS)
    try:
        connection.execute("PRAGMA user_version")
    except sqlite3.Error as error:  # any other will come up again in the caller's statement
        if _error_name(error) in ("SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK"):  # as on Lustre with noflock
            connection.close()
            return sqlite3.connect(f"{uri}&nolock=1", uri=True)
    return connection


class Database:
    """An open file of one of our formats, for the length of a `with` block.

    Parameters
    ----------
    path : Path
    write : bool
        Whether the caller holds the run's lock. The file is then created if it is missing.
    """

    kind: ClassVar[str]
    tables: ClassVar[sa.MetaData]
    application_id: ClassVar[int]
    format_version: ClassVar[int]

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.path = path
        self._shared = not write  # with a writer that may be at work
        self._exit_stack = ExitStack()
        if write and not path.exists():
            self._create()
        self._refuse_foreign()
        self._open(path, "rw" if write else "ro")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def _open(self, path: Path, mode: str) -> None:
        self._engine = sa.create_engine("sqlite://", creator=lambda: _connect(path, mode))
        self._exit_stack.callback(self._engine.dispose)

    def _create(self) -> None:
        """Create the file under a temporary name, so that a killed run cannot leave half of one."""
        with replacing(self.path) as draft, self._explained(), closing(_connect(draft, "rwc")) as empty:
            empty.execute("PRAGMA journal_mode = OFF")
            empty.execute(f"PRAGMA application_id = {self.application_id}")
            empty.execute(f"PRAGMA user_version = {self.format_version}")
            self.tables.create_all(sa.create_engine("sqlite://", creator=lambda: empty))

    def _refuse_foreign(self) -> None:
        # From the header's bytes, since opening a stranger's database may already change it.
        header = b""
        if self.path.is_file():
            with self.path.open("rb") as file:
                header = file.read(100)
        version = int.from_bytes(header[60:64])
        application_id = int.from_bytes(header[68:72])
        if not header.startswith(b"SQLite format 3\0") or application_id != self.application_id:
            raise InputError(f"{self.path} is not an oodsweep {self.kind}, or is damaged; it was left untouched")
        if version > self.format_version:
            raise InputError(
                f"{self.path} has format {version} and this oodsweep reads {self.format_version}; upgrade it"
            )

    def damaged(self, cause: object) -> InputError:
        """Return the error that tells a user of damage with this `cause`."""
        return InputError(
            f"{self.path} is damaged ({cause}); it was left untouched. Restore a copy, or run into another folder"
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            if _error_name(cause).startswith(_DISK_FAULTS):
                raise RunError(
                    f"cannot use {self.path}: {cause}. Is the disk full or read-only? Stored cells are kept"
                ) from None
            raise self.damaged(cause) from None

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python would leave out changes to the tables themselves
            yield connection

    def _read(self, query: sa.Executable) -> Sequence[sa.Row[Any]]:
        """Return the rows of a query, as they stood between two commits."""
        give_up = time.monotonic() + _COMMIT_SECONDS
        with self._explained():
            while True:
                before = self._stamp()
                try:
                    with self._engine.connect() as connection:
                        rows = connection.execute(query).all()
                    if self._stamp() == before:
                        return rows
                except sa.exc.DBAPIError:
                    if self._stamp() == before and not (self._shared and _journal(self.path).exists()):
                        raise
                if time.monotonic() > give_up:
                    self._turn_to_copy()
                time.sleep(0.02)

    def _stamp(self) -> tuple[int, int] | None:
        """Return something that changes whenever another process writes."""
        if not self._shared:
            return None
        found = self.path.stat()
        return found.st_mtime_ns, found.st_size

    def _turn_to_copy(self) -> None:
        """Read a private copy from now on. Rolling a journal back is writing, which a reader must not do in place."""
        copy = Path(self._exit_stack.enter_context(tempfile.TemporaryDirectory(prefix="oodsweep-")), self.path.name)
        before = self._stamp()
        shutil.copyfile(self.path, copy)
        with suppress(FileNotFoundError):
            shutil.copyfile(_journal(self.path), _journal(copy))
        if self._stamp() == before:
            self._open(copy, "rw")
            self._shared = False
        else:
            copy.unlink()

    def _scan(self, identity: sa.Column[int], *columns: Any) -> Iterator[Any]:
        """Yield all rows of a table, a page at a time, in the order of their `identity`."""
        last = 0
        while True:
            rows = self._read(sa.select(identity, *columns).where(identity > last).order_by(identity).limit(PAGE))
            yield from rows
            if len(rows) < PAGE:
                return
            last = rows[-1][0]

    def shrink(self) -> None:
        """Give the space of deleted rows back to the disk."""
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")


def _journal(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")

"""The memo: an append-only SQLite log of computed cells, which only a run's driver writes."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from oodsweep._core.atomic import write_whole
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.layout import Key, Layout

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"OODS")
_PAGE = 500  # rows a read: readers block the writer's commit, so every read is short

_schema = sa.MetaData()
_layouts = sa.Table(
    "layout",
    _schema,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
_member_sets = sa.Table(
    "member_sets",
    _schema,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("members", sa.Text, nullable=False),
)
_blocks = sa.Table(
    "blocks",
    _schema,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("point", sa.Text, nullable=False),
    sa.Column("context", sa.Text, nullable=False),
    sa.Column("member_set", sa.Integer, sa.ForeignKey("member_sets.id"), nullable=False),
    sa.Column("statuses", sa.LargeBinary, nullable=False),
    sa.Column("reasons", sa.Text, nullable=False),
    sa.Column("seconds", sa.Float, nullable=False),
    sa.Column("checksum", sa.Integer, nullable=False),
    sa.Column("numbers", sa.LargeBinary, nullable=False),  # last, so that a scan of the rest skips its pages
)


@dataclass(frozen=True)
class Block:
    """The cells of one group that were computed together."""

    group: Key
    members: tuple[Key, ...]
    statuses: bytes
    reasons: dict[str, list[int]]
    """Why cells are undefined or failed: each text, with the positions that it applies to."""
    seconds: float
    """Each cell's share of the time."""
    numbers: bytes
    """Little-endian float64, one vector for each member; it may be empty if none is done."""


def _checksum(point: str, statuses: bytes, numbers: bytes) -> int:
    return zlib.crc32(numbers, zlib.crc32(point.encode() + statuses))


class Memo:
    """An open memo. It keeps SQLite's rollback journal and full sync, which are what is safe on network disks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._refuse_foreign()
        uri = f"{path.absolute().as_uri()}?mode=rw"  # even a reader may have to roll back a killed driver's journal
        self._engine = sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True, timeout=120))
        self._set_ids: dict[tuple[Key, ...], int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @classmethod
    def create(cls, path: Path) -> Self:
        """Create an empty memo under a temporary name, so that a killed run cannot leave half of one."""
        with closing(sqlite3.connect(":memory:")) as empty:
            empty.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            empty.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            _schema.create_all(sa.create_engine("sqlite://", creator=lambda: empty))
            write_whole(path, empty.serialize(), sync=True)
        return cls(path)

    def _refuse_foreign(self) -> None:
        # From the header's bytes, since opening a stranger's database may already change it.
        header = b""
        if self.path.is_file():
            with self.path.open("rb") as file:
                header = file.read(100)
        if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72]) != APPLICATION_ID:
            raise InputError(f"{self.path} is not an oodsweep memo, or is damaged; it was left untouched")
        if (version := int.from_bytes(header[60:64])) != FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version} and this oodsweep reads {FORMAT_VERSION}; upgrade it")

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.path} is damaged ({cause}); it was left untouched. Restore a copy, or run into another folder"
        )

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            causes = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")
            if getattr(error.orig, "sqlite_errorname", "").startswith(causes):
                raise RunError(
                    f"cannot use {self.path}: {error.orig}. Is the disk full or read-only? Stored cells are kept"
                ) from None
            raise self._damaged(error.orig) from None

    def _scan(self, *columns: sa.Column[Any]) -> Iterator[Any]:
        identity, last = columns[0], 0
        while True:
            with self._transaction() as connection:
                rows = connection.execute(
                    sa.select(*columns).where(identity > last).order_by(identity).limit(_PAGE)
                ).all()
            yield from rows
            if len(rows) < _PAGE:
                return
            last = rows[-1][0]

    def verify(self) -> None:
        """Read everything, so that damage shows before anything is written."""
        with self._transaction() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if verdict != "ok":
            raise self._damaged(" ".join(str(verdict).split()))
        for row in self._scan(_blocks.c.id, *self._checked):
            self._numbers(row)

    _checked = (_blocks.c.point, _blocks.c.statuses, _blocks.c.numbers, _blocks.c.checksum)

    def _numbers(self, row: Any) -> NDArray[np.float64]:
        if _checksum(row.point, row.statuses, row.numbers) != row.checksum:
            raise self._damaged(f"block {row.id} fails its checksum")
        return np.frombuffer(row.numbers, "<f8").reshape(len(row.statuses), len(row.numbers) // 8 // len(row.statuses))

    def index(self) -> Iterator[tuple[int, Key, tuple[Key, ...], bytes, str]]:
        """Yield each block's id, group, members, statuses and reasons (as JSON), oldest first."""
        sets: dict[int, tuple[Key, ...]] = {}
        c = _blocks.c
        for block, point, context, member_set, statuses, reasons in self._scan(
            c.id, c.point, c.context, c.member_set, c.statuses, c.reasons
        ):
            if member_set not in sets:  # the first time, or a running driver has added one
                for number, text in self._scan(*_member_sets.c):
                    if number not in sets:
                        sets[number] = self._decode(lambda t=text: tuple(Key(*key) for key in json.loads(t)))
                        self._set_ids[sets[number]] = number
            if len(sets.get(member_set, ())) != len(statuses):
                raise self._damaged(f"block {block} does not match its list of cells")
            yield block, Key(point, context), sets[member_set], statuses, reasons

    def _decode(self, parse: Any) -> Any:
        try:
            return parse()
        except (ValueError, TypeError, zlib.error) as error:
            raise self._damaged(error) from None

    def read(self, ids: Sequence[int]) -> Iterator[tuple[int, float, NDArray[np.float64]]]:
        """Yield the id, the seconds and the numbers of each of these blocks."""
        for start in range(0, len(ids), _PAGE):
            query = sa.select(_blocks.c.id, _blocks.c.seconds, *self._checked)
            with self._transaction() as connection:
                rows = connection.execute(query.where(_blocks.c.id.in_(ids[start : start + _PAGE]))).all()
            for row in rows:
                yield row.id, row.seconds, self._numbers(row)

    def append(self, blocks: Iterable[Block]) -> None:
        """Store blocks, all or none."""
        added: dict[tuple[Key, ...], int] = {}
        rows = []
        with self._transaction() as connection:
            for block in blocks:
                member_set = self._set_ids.get(block.members) or added.get(block.members)
                if member_set is None:
                    inserted = connection.execute(_member_sets.insert(), {"members": json.dumps(block.members)})
                    member_set = added[block.members] = inserted.lastrowid
                rows.append(
                    {
                        "point": block.group.point,
                        "context": block.group.context,
                        "member_set": member_set,
                        "statuses": block.statuses,
                        "reasons": json.dumps(block.reasons),
                        "seconds": block.seconds,
                        "checksum": _checksum(block.group.point, block.statuses, block.numbers),
                        "numbers": block.numbers,
                    }
                )
            if rows:
                connection.execute(_blocks.insert(), rows)
        self._set_ids |= added

    def _stored_layout(self) -> bytes | None:
        with self._transaction() as connection:
            return connection.execute(sa.select(_layouts.c.content)).scalar()

    def layout(self) -> Layout:
        """Return the layout of the grid that was run last."""
        stored = self._stored_layout()
        if stored is None:
            raise InputError(f"no run has started in {self.path.parent} yet")
        return self._decode(lambda: Layout.from_bytes(stored))

    def set_layout(self, layout: Layout) -> None:
        content = layout.to_bytes()
        if content != self._stored_layout():
            with self._transaction() as connection:
                connection.execute(_layouts.insert().prefix_with("OR REPLACE"), {"id": 1, "content": content})

    def revision(self) -> str:
        """Return a text that changes whenever the dataset would."""
        with self._transaction() as connection:
            last = connection.execute(
                sa.select(_blocks.c.id, _blocks.c.seconds).order_by(_blocks.c.id.desc()).limit(1)
            ).first()
        return f"{last} {zlib.crc32(self._stored_layout() or b'')}"

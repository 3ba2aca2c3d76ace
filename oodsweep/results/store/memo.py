"""The memo: an SQLite log of computed cells, to which a run's driver appends."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from oodsweep._core.arrays import Floats
from oodsweep.errors import InputError, RunError
from oodsweep.results.store.blocks import Block, Computed, Files, Key, keys_from_json, keys_to_json
from oodsweep.results.store.database import PAGE, Database
from oodsweep.results.store.layout import Layout
from oodsweep.results.store.schema import Schema

_tables = sa.MetaData()
_layouts = sa.Table(
    "layout",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
_member_sets = sa.Table(
    "member_sets",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("members", sa.Text, nullable=False),
    sa.Column("schema", sa.Text),
    sa.Column("files", sa.Text),
)
_blocks = sa.Table(
    "blocks",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("point", sa.Text, nullable=False),
    sa.Column("context", sa.Text, nullable=False),
    sa.Column("member_set", sa.Integer, sa.ForeignKey("member_sets.id"), nullable=False),
    sa.Column("statuses", sa.LargeBinary, nullable=False),
    sa.Column("reasons", sa.Text, nullable=False),
    sa.Column("seconds", sa.LargeBinary, nullable=False),
    sa.Column("checksum", sa.Integer, nullable=False),
    sa.Column("numbers", sa.LargeBinary, nullable=False),  # last, so that a scan of the rest skips its pages
)
_CHECKED = (_blocks.c.point, _blocks.c.statuses, _blocks.c.numbers, _blocks.c.checksum)
_INDEXED = [_blocks.c[name] for name in ("point", "context", "member_set", "statuses", "reasons", "seconds")]


@dataclass(frozen=True, eq=False)
class MemberSet:
    """What many blocks have in common. The parameters are those of a `Block`, and its `files`."""

    members: tuple[Key, ...]
    schema: Schema | None
    files: Files


class Entry(NamedTuple):
    """A stored block without its numbers; `reasons` is JSON, and the rest is as in a `Block`."""

    id: int
    group: Key
    member_set: MemberSet
    statuses: bytes
    reasons: str
    seconds: Floats


def _checksum(point: str, statuses: bytes, numbers: bytes) -> int:
    return zlib.crc32(numbers, zlib.crc32(point.encode() + statuses))


def _seconds(stored: bytes | float, cells: int) -> Floats:
    """Read each cell's time; format 1 has one number for all."""
    return np.frombuffer(stored, "<f8") if isinstance(stored, bytes) else np.full(cells, stored)


class Memo(Database):
    """An open memo. The parameters are those of a `Database`.

    Attributes
    ----------
    files_appended : dict
        For each file that a block appended since it was opened depends on, the digests one after the other.
    """

    kind = "memo"
    tables = _tables
    application_id = int.from_bytes(b"OODS")
    format_version = 2

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._sets: dict[int, MemberSet] = {}
        self._set_ids: dict[object, int] = {}
        self.files_appended: dict[str, list[str]] = {}

    def verify(self) -> None:
        """Read everything, so that damage shows before anything is written."""
        [(verdict,)] = self._read(sa.text("PRAGMA quick_check(1)"))
        if verdict != "ok":
            raise self.damaged(" ".join(str(verdict).split()))
        for row in self._scan(_blocks.c.id, *_CHECKED):
            self._numbers(row)

    def _numbers(self, row: Any) -> Floats:
        if _checksum(row.point, row.statuses, row.numbers) != row.checksum:
            raise self.damaged(f"block {row.id} fails its checksum")
        cells = len(row.statuses)
        return np.frombuffer(row.numbers, "<f8").reshape(cells, len(row.numbers) // 8 // cells)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError, zlib.error) as error:
            raise self.damaged(error) from None

    def index(self) -> Iterator[Entry]:
        """Yield every block's entry, oldest first."""
        for block, point, context, set_id, statuses, reasons, seconds in self._scan(_blocks.c.id, *_INDEXED):
            if set_id not in self._sets:  # the first time, or a running driver has added one
                self._read_member_sets()
            member_set = self._sets.get(set_id)
            if member_set is None or len(member_set.members) != len(statuses):
                raise self.damaged(f"block {block} does not match its list of cells")
            yield Entry(block, Key(point, context), member_set, statuses, reasons, _seconds(seconds, len(statuses)))

    def _read_member_sets(self) -> None:
        read_schema = cache(Schema.from_text)  # one object for each text, so that comparisons can be cached
        for row in self._scan(_member_sets.c.id, sa.text("member_sets.*")):
            if row[0] in self._sets:
                continue
            stored = dict(zip(_member_sets.c.keys(), row[1:], strict=False))  # format 1 has fewer columns
            with self._decoding():
                self._sets[stored["id"]] = MemberSet(
                    members=tuple(keys_from_json(json.loads(stored["members"]))),
                    schema=read_schema(stored["schema"]) if stored.get("schema") else None,
                    files=json.loads(stored.get("files") or "{}"),
                )

    def read(self, ids: Sequence[int]) -> Iterator[tuple[int, Floats]]:
        """Yield the id and the numbers, as (cells, values), of each of the blocks with these `ids`."""
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            rows = self._read(sa.select(_blocks.c.id, *_CHECKED).where(_blocks.c.id.in_(page)))
            if len(rows) < len(page):
                raise RunError(f"{self.path} was pruned while it was read; try again")
            for row in rows:
                yield row.id, self._numbers(row)

    def block(self, entry: Entry, positions: Sequence[int]) -> Block:
        """Read the cells at some `positions` of an `entry`, as a block of their own."""
        [(_, numbers)] = self.read([entry.id])
        new_position = {old: new for new, old in enumerate(positions)}
        reasons = {
            reason: [new_position[old] for old in where if old in new_position]
            for reason, where in json.loads(entry.reasons).items()
        }
        computed = Computed(
            statuses=bytes(entry.statuses[old] for old in positions),
            seconds=entry.seconds[positions].astype("<f8").tobytes(),
            numbers=numbers[positions].tobytes(),
            reasons={reason: where for reason, where in reasons.items() if where},
            files=entry.member_set.files,
        )
        members = tuple(entry.member_set.members[old] for old in positions)
        return Block(entry.group, members, entry.member_set.schema, computed)

    def append(self, blocks: Iterable[Block], *, drop: Sequence[int] = ()) -> None:
        """Store `blocks`, and delete those whose ids are in `drop`: all of it, or nothing."""
        set_ids = dict(self._set_ids)
        with self._transaction() as connection:
            self._migrate(connection)
            rows = []
            for block in blocks:
                self._note_files(block.computed.files)
                rows.append(_block_row(block, _member_set_id(connection, block, set_ids)))
                if len(rows) == PAGE:
                    connection.execute(_blocks.insert(), rows)
                    rows = []
            if rows:
                connection.execute(_blocks.insert(), rows)
            if drop:
                connection.execute(_blocks.delete().where(_blocks.c.id == sa.bindparam("n")), [{"n": n} for n in drop])
                connection.execute(
                    _member_sets.delete().where(_member_sets.c.id.not_in(sa.select(_blocks.c.member_set)))
                )
                set_ids.clear()
                self._sets.clear()
        self._set_ids = set_ids

    def _note_files(self, files: Files) -> None:
        for name, digest in files.items():
            seen = self.files_appended.setdefault(name, [])
            if seen[-1:] != [digest]:
                seen.append(digest)

    def _migrate(self, connection: sa.Connection) -> None:
        """Bring format 1 up to date, as part of the first write. Its blocks stay as they are."""
        if connection.exec_driver_sql("PRAGMA user_version").scalar() == 1:
            connection.exec_driver_sql("ALTER TABLE member_sets ADD COLUMN schema TEXT")
            connection.exec_driver_sql("ALTER TABLE member_sets ADD COLUMN files TEXT")
            connection.exec_driver_sql("PRAGMA user_version = 2")

    def _stored_layout(self) -> bytes:
        rows = self._read(sa.select(_layouts.c.content))
        return rows[0].content if rows else b""

    def has_layout(self) -> bool:
        """Say whether a run has started here."""
        return bool(self._read(sa.select(_layouts.c.id)))

    def layout(self) -> Layout:
        """Return the layout of the grid that was run last."""
        stored = self._stored_layout()
        if not stored:
            raise InputError(f"no run has started in {self.path.parent} yet")
        with self._decoding():
            return Layout.from_bytes(stored)

    def set_layout(self, layout: Layout) -> None:
        """Make `layout` that of the folder."""
        content = layout.to_bytes()
        if content != self._stored_layout():
            with self._transaction() as connection:
                self._migrate(connection)
                connection.execute(_layouts.insert().prefix_with("OR REPLACE"), {"id": 1, "content": content})

    def revision(self) -> str:
        """Return a text that changes whenever the dataset would."""
        newest = self._read(sa.select(_blocks.c.id, _blocks.c.seconds).order_by(_blocks.c.id.desc()).limit(1))
        mark = (newest[0].id, _seconds(newest[0].seconds, 1).item(0)) if newest else None
        return f"{mark} {zlib.crc32(self._stored_layout())}"


def _member_set_id(connection: sa.Connection, block: Block, known: dict[object, int]) -> int:
    """Find a block's member set among those `known`, or store it."""
    schema = block.schema and block.schema.text
    files = json.dumps(block.computed.files, sort_keys=True) if block.computed.files else None
    key = block.members, schema, files
    set_id = known.get(key)
    if set_id is None:
        row = {"members": json.dumps(keys_to_json(block.members)), "schema": schema, "files": files}
        set_id = known[key] = connection.execute(_member_sets.insert(), row).lastrowid
    return set_id


def _block_row(block: Block, member_set: int) -> dict[str, Any]:
    computed = block.computed
    return {
        "point": block.group.point,
        "context": block.group.context,
        "member_set": member_set,
        "statuses": computed.statuses,
        "reasons": json.dumps(computed.reasons),
        "seconds": computed.seconds,
        "checksum": _checksum(block.group.point, computed.statuses, computed.numbers),
        "numbers": computed.numbers,
    }

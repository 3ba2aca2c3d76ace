"""What the memo is made of: the keys of cells, and blocks of their results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from oodsweep._core.digests import digest
from oodsweep.results.store.schema import Schema

Files = Mapping[str, str]
"""The digest of each file that a user's code read, by its path."""


class Status(IntEnum):
    """The state of a cell. The numbers are stored in the memo."""

    DONE = 0
    UNDEFINED = 1
    FAILED = 2
    EXCLUDED = 3
    PENDING = 4


STATUS_NAMES = tuple(status.name.lower() for status in Status)


class Key(NamedTuple):
    """Half of a cell's key, as two JSON texts.

    Parameters
    ----------
    point : str
        The resolved parameters.
    context : str
        The fingerprint of each thing besides them that the numbers depend on, by its name.
    """

    point: str
    context: str


@cache
def context_changes(old: str, new: str) -> tuple[str, ...]:
    """Name the entries in which an `old` and a `new` context differ."""
    before = json.loads(old)
    after = json.loads(new)
    return tuple(name for name in before | after if before.get(name) != after.get(name))


def keys_to_json(keys: Sequence[Key]) -> dict[str, list[Any]]:
    """Turn `keys` into JSON values in which each context, being long and shared by many, stands once."""
    numbers: dict[str, int] = {}
    context_of = [numbers.setdefault(key.context, len(numbers)) for key in keys]
    return {"points": [key.point for key in keys], "contexts": list(numbers), "context_of": context_of}


def keys_from_json(stored: Any) -> list[Key]:
    """Undo `keys_to_json`. In format 1, what is `stored` is a list of pairs."""
    if isinstance(stored, list):
        return [Key(*pair) for pair in stored]
    contexts = map(stored["contexts"].__getitem__, stored["context_of"])
    return list(map(Key._make, zip(stored["points"], contexts, strict=True)))


@dataclass(frozen=True)
class Computed:
    """What a worker found for some cells of one group.

    Parameters
    ----------
    statuses : bytes
        A `Status` for each cell.
    seconds : bytes
        Each cell's computing time, in little-endian float64.
    numbers : bytes
        A vector for each cell, in little-endian float64. It may be empty if none is done.
    reasons : dict
        Why cells are undefined or failed: each text, with the positions that it applies to.
    files : dict
        The files that the results depend on.
    """

    statuses: bytes
    seconds: bytes
    numbers: bytes = b""
    reasons: Mapping[str, Sequence[int]] = field(default_factory=dict)
    files: Files = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    """Cells of one group, as the memo stores them.

    Parameters
    ----------
    group : Key
    members : tuple of Key
        One for each cell.
    schema : Schema or None
        That of each cell's numbers. Format 1 stored none: its keys covered all that shapes the numbers.
    computed : Computed
    """

    group: Key
    members: tuple[Key, ...]
    schema: Schema | None
    computed: Computed


def cell_name(group: Key, member: Key) -> str:
    """Return a short name for the cell of this `group` and `member`, under which its arrays are stored."""
    return digest([group, member])

"""What a run's dataset looks like, and under which keys the memo holds its cells.

The grid is a table: its rows are *groups* (cells that share work) and its columns are *members* (what is computed
on the shared work). A cell's key is the pair of its group's key and its member's key, so a million cells need only a
few thousand keys, and everything that is asked of all cells is an array operation.
"""

import base64
import json
import math
import zlib
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Status(IntEnum):
    """The state of a cell. The numbers are stored in the memo."""

    DONE = 0
    UNDEFINED = 1
    FAILED = 2
    EXCLUDED = 3
    PENDING = 4


STATUS_NAMES = tuple(status.name.lower() for status in Status)


class Key(NamedTuple):
    """Half of a cell's key, as two JSON texts."""

    point: str
    """The resolved parameters."""
    context: str
    """The fingerprint of each thing besides them that the numbers depend on, by its name."""


@dataclass(frozen=True)
class Variable:
    """One result of a cell: a number, or an array over `dims`. With `categories`, each number is an index into them."""

    name: str
    long_name: str
    dims: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """Everything needed to read a grid's cells from the memo, without the study's code or data."""

    axes: dict[str, list[Any]]
    member_axes: list[str]
    groups: list[Key]
    members: list[Key]
    group_of: NDArray[np.int32]
    """For each combination of the group axes' values, its index in `groups`; equivalent combinations share one."""
    member_of: NDArray[np.int32]
    excluded: NDArray[np.bool_]
    """Of shape `group_of.shape + member_of.shape`."""
    variables: list[Variable]
    coords: dict[str, list[Any]]
    """The variables' further dimensions."""
    attrs: dict[str, str]
    base: str
    """The folder that the study's paths are relative to."""
    own_coords: list[dict[str, list[Any]]] = field(default_factory=list)
    """For each group, if they differ: the part of `coords` that its stored values cover."""

    @property
    def group_axes(self) -> list[str]:
        return [axis for axis in self.axes if axis not in self.member_axes]

    @cached_property
    def multiplicity(self) -> NDArray[np.int32]:
        """How many cells of the grid, not counting excluded ones, each (group, member) stands for."""
        counts = np.zeros((len(self.groups), len(self.members)), np.int32)
        rows, columns = np.nonzero(~self.excluded.reshape(self.group_of.size, self.member_of.size))
        np.add.at(
            counts.ravel(),
            self.group_of.ravel()[rows] * np.int64(len(self.members)) + self.member_of.ravel()[columns],
            np.int32(1),
        )
        return counts

    def name_cell(self, group: int, member: int) -> str:
        """Describe a distinct cell by the coordinates of a grid cell that it stands for."""
        place = [*np.argwhere(self.group_of == group)[0], *np.argwhere(self.member_of == member)[0]]
        at = dict(zip(self.group_axes + self.member_axes, place, strict=True))
        return ", ".join(f"{axis}={labels[at[axis]]}" for axis, labels in self.axes.items())

    def to_bytes(self) -> bytes:
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__}
        plain["variables"] = [asdict(variable) for variable in self.variables]
        plain["group_of"], plain["member_of"] = self.group_of.tolist(), self.member_of.tolist()
        plain["excluded"] = base64.b64encode(np.packbits(self.excluded).tobytes()).decode()
        return zlib.compress(json.dumps(plain).encode(), 1)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        plain = json.loads(zlib.decompress(stored))
        for name in ("groups", "members"):
            plain[name] = [Key(*key) for key in plain[name]]
        for name in ("group_of", "member_of"):
            plain[name] = np.array(plain[name], np.int32)
        shape = plain["group_of"].shape + plain["member_of"].shape
        bits = np.frombuffer(base64.b64decode(plain["excluded"]), np.uint8)
        plain["excluded"] = np.unpackbits(bits, count=math.prod(shape)).reshape(shape).view(bool)
        plain["variables"] = [
            Variable(v["name"], v["long_name"], tuple(v["dims"]), tuple(v["categories"])) for v in plain["variables"]
        ]
        return cls(**plain)


def spans(variables: list[Variable], coords: dict[str, list[Any]]) -> dict[str, slice]:
    """Locate each variable in a cell's vector of values: one after the other, each in C order.

    >>> spans([Variable("a", "A"), Variable("b", "B", ("tpr",))], {"tpr": [0.95, 0.99]})
    {'a': slice(0, 1, None), 'b': slice(1, 3, None)}
    """
    found, start = {}, 0
    for variable in variables:
        stop = start + math.prod(len(coords[dim]) for dim in variable.dims)
        found[variable.name], start = slice(start, stop), stop
    return found


def width(variables: list[Variable], coords: dict[str, list[Any]]) -> int:
    """Count the values of one cell."""
    return spans(variables, coords)[variables[-1].name].stop

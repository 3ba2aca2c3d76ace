"""What a run's dataset looks like, and under which keys the memo holds its cells.

A cell's key is the pair of its *group*'s key (the work that cells share) and its *member*'s key (what is computed on
that work). So a million cells need only a few thousand keys, and everything that is asked of all cells is an array
operation on a table of groups by members.
"""

import base64
import json
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oodsweep.results.store.blocks import Key, keys_from_json, keys_to_json
from oodsweep.results.store.schema import Schema, Variable


class Coordinate(NamedTuple):
    """Labels that follow from those of some dimensions, as a tied axis does.

    Parameters
    ----------
    dims : list of str
    labels : list
        Nested, with a level for each dimension.
    """

    dims: list[str]
    labels: Any


@dataclass(frozen=True)
class Layout:
    """Everything needed to read a grid's cells from the memo, without the study's code or data.

    Parameters
    ----------
    axes : dict
        The labels of each dimension of the grid.
    groups, members : list of Key
        The distinct ones.
    group_of, member_of : ndarray of int32
        Each cell's index in `groups` and in `members`. They have a dimension for each axis, whose length is 1 where
        they do not depend on it. Any valid index will do for a cell that is excluded.
    excluded : ndarray of bool
        Of the grid's shape.
    variables : list of Variable
    coords : dict
        The labels of the variables' further dimensions.
    attrs : dict
        The dataset's attributes.
    base, base_from_folder : str
        The folder that the study's paths are relative to: as an absolute path, and from the run folder.
    own_coords : list of dict
        For each group, if they differ: the part of `coords` that its results cover.
    derived : dict of Coordinate
        The dataset's coordinates that are not dimensions.
    files : dict
        The files that users' code has read for these cells, with the digests under which the last run found them.
    """

    axes: dict[str, list[Any]]
    groups: list[Key]
    members: list[Key]
    group_of: NDArray[np.int32]
    member_of: NDArray[np.int32]
    excluded: NDArray[np.bool_]
    variables: list[Variable]
    coords: dict[str, list[Any]]
    attrs: dict[str, str]
    base: str
    base_from_folder: str = "."
    own_coords: list[dict[str, list[Any]]] = field(default_factory=list)
    derived: dict[str, Coordinate] = field(default_factory=dict)
    files: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def study_folder(self, run_folder: Path) -> Path:
        """Return the folder that the study's paths start from, also if it has moved with the `run_folder`."""
        return Path(self.base) if Path(self.base).is_dir() else (run_folder / self.base_from_folder).resolve()

    @cached_property
    def schema(self) -> Schema:
        """The schema of the dataset's cells."""
        return Schema.of(self.variables, self.coords)

    def group_schema(self, group: int) -> Schema:
        """Return the schema of the results of the `group` of that index."""
        return self._own_schemas[group] if self.own_coords else self.schema

    @cached_property
    def _own_schemas(self) -> list[Schema]:
        return [Schema.of(self.variables, self.coords | own) for own in self.own_coords]

    @cached_property
    def multiplicity(self) -> NDArray[np.int32]:
        """How many cells of the grid, not counting excluded ones, each (group, member) stands for."""
        counts = np.zeros((len(self.groups), len(self.members)), np.int32)
        np.add.at(counts.ravel(), self.table_places()[~self.excluded], np.int32(1))
        return counts

    def table_places(self, region: tuple[slice, ...] = ()) -> NDArray[np.int64]:
        """Return the place of each cell of a `region` of the grid in a flattened (groups, members) table."""
        groups = np.broadcast_to(self.group_of, self.excluded.shape)[region]
        members = np.broadcast_to(self.member_of, self.excluded.shape)[region]
        places = groups * np.int64(len(self.members))
        places += members
        return places

    def name_cell(self, group: int, member: int) -> str:
        """Describe the cell of this `group` and `member` by the labels of a grid cell that it stands for."""
        matches = (self.group_of == group) & (self.member_of == member) & ~self.excluded
        place = np.unravel_index(matches.argmax(), matches.shape)
        return ", ".join(f"{axis}={labels[at]}" for (axis, labels), at in zip(self.axes.items(), place, strict=True))

    def to_bytes(self) -> bytes:
        """Return the layout as compressed JSON."""
        plain = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        plain |= {
            "groups": keys_to_json(self.groups),
            "members": keys_to_json(self.members),
            "group_of": self.group_of.tolist(),
            "member_of": self.member_of.tolist(),
            "excluded": base64.b64encode(np.packbits(self.excluded).tobytes()).decode(),
            "variables": [asdict(variable) for variable in self.variables],
        }
        return zlib.compress(json.dumps(plain).encode(), 1)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """Read what `to_bytes` has `stored`, in either format of the memo."""
        plain = json.loads(zlib.decompress(stored))
        shape = [len(labels) for labels in plain["axes"].values()]
        bits = np.frombuffer(base64.b64decode(plain["excluded"]), np.uint8)
        plain |= {
            "groups": keys_from_json(plain["groups"]),
            "members": keys_from_json(plain["members"]),
            "group_of": np.array(plain["group_of"], np.int32),
            "member_of": np.array(plain["member_of"], np.int32),
            "excluded": np.unpackbits(bits, count=math.prod(shape)).view(bool),
            "variables": [_variable(**entry) for entry in plain["variables"]],
            "derived": {name: Coordinate(*entry) for name, entry in plain.get("derived", {}).items()},
        }
        if "member_axes" in plain:
            _migrate_arrays(plain)
        plain["excluded"] = plain["excluded"].reshape(shape)
        return cls(**plain)


def _variable(name: str, long_name: str, dims: list[str], categories: list[str], positional: bool = False) -> Variable:
    return Variable(name, long_name, tuple(dims), tuple(categories), positional)


def _migrate_arrays(plain: dict[str, Any]) -> None:
    """Reorder the arrays of format 1, in which the group axes came first and the member axes after them."""
    member_axes = plain.pop("member_axes")
    stored_axes = [axis for axis in plain["axes"] if axis not in member_axes] + member_axes
    order = [stored_axes.index(axis) for axis in plain["axes"]]
    group_shape = plain["group_of"].shape
    member_shape = plain["member_of"].shape
    shapes = {
        "group_of": group_shape + (1,) * len(member_shape),
        "member_of": (1,) * len(group_shape) + member_shape,
        "excluded": group_shape + member_shape,
    }
    for name, shape in shapes.items():
        plain[name] = plain[name].reshape(shape).transpose(order)

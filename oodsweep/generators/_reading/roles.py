"""The roles that a file's keys, and the training file before it, give to the columns of a table."""

from typing import NamedTuple

from oodsweep.errors import InputError
from oodsweep.generators._formats.table import Request, Table
from oodsweep.generators._reading.feature_file import FeatureFile, Features


class Roles(NamedTuple):
    """Positions of columns."""

    label: int | None
    features: list[int]
    """Those that are named as features, or else those with no other role."""


def request(file: FeatureFile, like: Features | None) -> Request:
    """List the names to look for in a table's first lines."""
    key = "label"
    named = (*file.feature_names, *file.ignore)
    expected: tuple[str, ...] = ()
    if like and like.has_header is not None:
        key = like.label_name or key
        named += tuple(filter(None, like.left_out))
        expected = like.columns or ()
    key = file.label_key or key
    first_number = like.first_number if like and key == like.label_name else None
    return Request(True, key, named, file.header, expected, first_number)


def assign_roles(table: Table, file: FeatureFile, like: Features | None) -> Roles:
    """Find the columns that `file` names. For the others, follow the training file `like`."""
    named = list(map(table.position, file.feature_names))
    ignored = set(map(table.position, file.ignore))
    label = None
    if like and _is_laid_out_like(table, like):
        left_out = {table.find_spelled(name) for name in like.left_out if name}
        ignored |= {at for at in left_out if at is not None and at not in named}
        label = table.find_spelled(like.label_name) if like.label_name else None

    if file.label_key:
        label = table.position(file.label_key)
        if label in named:
            raise InputError(f"column {file.label_key!r} is named both in features and as labels")
    elif label is None:
        label = table.find(table.usual_label)

    free = [at for at in range(len(table.names)) if at != label]
    features = [at for at in named or free if at not in ignored]
    overruled = file.labels is not None or label in named or label in ignored
    return Roles(None if overruled and not file.label_key else label, features)


def _is_laid_out_like(table: Table, like: Features) -> bool:
    """Say whether a name means the same column in both. A number does so only in tables of one width."""
    width = like.rows.shape[1] + len(like.left_out) + bool(like.label_name)
    return table.has_header == like.has_header and (table.has_header or len(table.names) == width)

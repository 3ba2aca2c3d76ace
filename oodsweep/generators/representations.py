"""A representation: the files of one `[data.*]` table, in a form that travels to workers without its rows."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from oodsweep.errors import InputError
from oodsweep.generators._contents import Contents
from oodsweep.generators._data_tables import HELD_OUT, DataTable
from oodsweep.generators._reading.feature_file import FeatureFile, Features, Snapshot
from oodsweep.generators.files import check_same_space, read_features
from oodsweep.generators.heads import StoredHead
from oodsweep.generators.leaks import TRAINED_ON, count_repeated_rows, count_shared_rows
from oodsweep.generators.splits import Split, draw_split, random_stream

__all__ = ["HELD_OUT", "Representation", "Sizes", "Split", "random_stream"]

_CALIBRATED_ON = "thresholds need rows of their own, which are neither learnt from nor tested on"
_TUNED_ON = "a detector cannot be tested on the rows that it is tuned on"


class Sizes(NamedTuple):
    """How large a representation is."""

    train: int
    features: int
    queries: int
    """The rows to score. Each sample counts, and so do the validation rows."""
    stored: int
    """The bytes of all rows."""


@dataclass(frozen=True)
class Representation:
    """The files of a `[data.*]` table. It holds no rows: a worker reads the files itself. Make one with `read`.

    Attributes
    ----------
    table : DataTable
    snapshots : tuple of Snapshot
        The content of each feature file, and then of the head's, when they were checked.
    classes : tuple of str
        The classes that are not held out by name, sorted.
    largest_class : int
        The training rows of the largest of them.
    sizes : Sizes
    descriptions : tuple of str
        A line for each file that says what was read from it.
    """

    table: DataTable
    snapshots: tuple[Snapshot, ...]
    classes: tuple[str, ...] = field(compare=False)
    largest_class: int = field(compare=False)
    sizes: Sizes = field(compare=False)
    descriptions: tuple[str, ...] = field(compare=False)

    @classmethod
    def read(cls, given: Any, where: str, base: Path) -> Self:
        """Check a table and its files.

        Parameters
        ----------
        given : mapping
            The table, as the study has it.
        where : str
            Its name in messages, such as "[data.resnet]".
        base : Path
            The folder that its paths are relative to.
        """
        table = DataTable.parse(given, where, base)
        snapshots = {role: Snapshot.take(file) for role, file in _all_files(table).items()}
        contents = Contents(table, snapshots)
        _refuse_learnt_classes(contents)
        descriptions = _describe(contents, _count_duplicates(contents), base)
        largest = max(len(contents.members[name]) for name in contents.classes)
        return cls(table, tuple(snapshots.values()), contents.classes, largest, _sizes(contents), descriptions)

    @property
    def digests(self) -> tuple[str, ...]:
        """Fingerprints of the files' bytes and of the keys that they are read with, but not of their names."""
        return tuple(snapshot.digest for snapshot in self.snapshots)

    @property
    def params(self) -> list[Any]:
        """All in the table that determines a cell's numbers, beside `digests`."""
        return [list(self.table.files), self.held_out, self.table.test_share, self.head]

    @property
    def unknown_sets(self) -> tuple[str, ...]:
        """The names of the unknown sets; that of the held-out classes is last."""
        return self.table.unknown_sets

    @property
    def groups(self) -> dict[str, str]:
        """The group of each unknown set that has one."""
        return dict(self.table.groups)

    @property
    def held_out(self) -> tuple[str, ...] | int:
        """The classes to hold out, or how many of them the seed draws."""
        return self.table.held_out

    @property
    def head(self) -> Literal["given", "probe", "identity"] | None:
        """The kind of head."""
        return "given" if isinstance(self.table.head, Path) else self.table.head

    @property
    def has_validation(self) -> bool:
        """Whether there are known rows to take thresholds from."""
        return "validation" in self.table.files

    def draws(self, n: int | None, contamination: float = 0.0) -> bool:
        """Say whether `split` depends on the seed.

        Parameters
        ----------
        n, contamination
            As for `split`.
        """
        cuts_a_class = n is not None and n < self.largest_class
        splits_a_file = self.table.test_share is not None
        return cuts_a_class or splits_a_file or contamination > 0 or isinstance(self.held_out, int)

    def stamps(self) -> tuple[object, ...]:
        """Return something that changes when one of the files does."""
        return tuple(file.stamps() for file in _all_files(self.table).values())

    def split(self, n: int | None, seed: int, contamination: float = 0.0) -> Split:
        """Return the rows of one cell.

        Parameters
        ----------
        n : int or None
            The most training rows that a class keeps.
        seed : int
            Draws those rows, the held-out classes, the test rows of a single file, and the contamination.
        contamination : float, default=0
            The share of each class's training rows that rows of the other classes replace.
        """
        return draw_split(_contents(self, self.stamps()), n, seed, contamination)

    def read_queries(self, path: Path | str, **keys: Any) -> Features:
        """Read another file as the table's are read, and check that its rows compare with the training rows.

        Parameters
        ----------
        path : path
        **keys
            The other parameters of `FeatureFile`.
        """
        contents = _contents(self, self.stamps())
        train = contents.files["train"]
        found = read_features(FeatureFile(Path(path), **keys), train)
        check_same_space({contents.paths["train"]: train, Path(path): found})
        return found


def _all_files(table: DataTable) -> dict[str, FeatureFile]:
    if isinstance(table.head, Path):
        return table.files | {"head": FeatureFile(table.head)}
    return table.files


@lru_cache(maxsize=1)
def _contents(representation: Representation, _stamps: object) -> Contents:
    snapshots = {}
    for (role, file), checked in zip(_all_files(representation.table).items(), representation.snapshots, strict=True):
        snapshots[role] = checked if file.stamps() == checked.stamps else Snapshot.take(file)
        if snapshots[role].digest != checked.digest:
            raise InputError(f"{file.path} has changed since the run began; run the study again")
    return Contents(representation.table, snapshots)


def _refuse_learnt_classes(contents: Contents) -> None:
    """Refuse features whose model has seen what they are tested on."""
    for role, found in contents.files.items():
        path = contents.paths[role]
        unseen = contents.may_be_held_out
        if "unknown" in role and found.labels is not None:
            unseen |= set(found.labels.tolist()) - set(contents.classes)
        learnt = sorted(unseen.intersection(found.fitted_classes))
        if learnt:
            raise InputError(
                f"{path}: its features were learnt with the class {learnt[0]!r}, so that class is not unknown to them;"
                f" make the files with --hold-out {learnt[0]}, and list the same classes in unknown_labels"
            )
        if found.trained_on and role in (contents.test_role, "validation"):
            raise InputError(
                f"{path}: its features were trained on these very rows, so they cannot test them;"
                " use it as train, and another file as known"
            )


def _count_duplicates(contents: Contents) -> dict[str, str]:
    """Refuse files that should be independent and are not. Return a remark for each that shares a few rows."""
    pairs = [("known", "train", TRAINED_ON), ("validation", "train", _CALIBRATED_ON)]
    pairs.append(("validation", "known", _CALIBRATED_ON))
    pairs.extend(("validation_unknown", f"unknown.{name}", _TUNED_ON) for name in contents.unknown)
    paths = contents.paths
    rows = {role: found.rows for role, found in contents.files.items()}
    remarks = dict.fromkeys(contents.files, "")
    for role, other, advice in pairs:
        if role not in rows or other not in rows:
            continue
        shared = count_shared_rows(paths[other], rows[other], paths[role], rows[role], advice=advice)
        if shared:
            remarks[role] += f"; duplicates of rows in {paths[other].name}: {shared:,}"
    repeated = count_repeated_rows(contents.test.rows) if contents.table.test_share else 0
    if repeated:
        remarks["train"] += f"; duplicates of earlier rows: {repeated:,}"
    return remarks


def _describe(contents: Contents, remarks: dict[str, str], base: Path) -> tuple[str, ...]:
    lines = [(contents.paths[role], found.summary + remarks[role]) for role, found in contents.files.items()]
    if isinstance(contents.head, StoredHead):
        count, width = contents.head.weight.shape
        lines.append((Path(str(contents.table.head)), f"a head of {count:,} classes over {width:,} features"))
    return tuple(f"{path.relative_to(base) if path.is_relative_to(base) else path}: {text}" for path, text in lines)


def _sizes(contents: Contents) -> Sizes:
    train = contents.files["train"].rows
    scored = {role: found.rows[:, 0].size for role, found in contents.files.items()}
    split_off = sum(contents.test_counts.values()) if contents.table.test_share else 0
    scored["train"] = split_off * train[0, 0].size
    stored = sum(found.rows.nbytes for found in contents.files.values())
    return Sizes(len(train) - split_off, train.shape[1], sum(scored.values()), stored)

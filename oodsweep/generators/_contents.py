"""All the files of a `[data.*]` table, read and checked against each other."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oodsweep.errors import InputError, unknown_name
from oodsweep.generators._data_tables import DataTable
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._reading.feature_file import Features, Snapshot
from oodsweep.generators.class_labels import sort_classes
from oodsweep.generators.files import check_same_space, read_features
from oodsweep.generators.heads import StoredHead, check_class_order, held_out_error, logit_classes, read_head

_ONLY_CLASS = "all"
_MANY_ROWS = 20


class Contents:
    """The files of a table. They fit together, or making this raises an `InputError`."""

    def __init__(self, table: DataTable, snapshots: Mapping[str, Snapshot]) -> None:
        self.table = table
        self.paths = {role: file.path for role, file in table.roles}
        self.files: dict[str, Features] = {}
        for role, file in table.roles:
            self.files[role] = read_features(file, self.files.get("train"), snapshot=snapshots[role])
            check_same_space({self.paths["train"]: self.files["train"], file.path: self.files[role]})
        self.test_role = "known" if table.test_share is None else "train"
        self.test = self.files[self.test_role]
        self.train_labels = self._required_labels("train")
        self.test_labels = self._required_labels(self.test_role)
        self.classes = tuple(name for name in sort_classes(self.members) if name not in table.named_held_out)
        self._check_classes()
        self.head: StoredHead | Literal["probe", "identity"] | None
        self.head = read_head(table.head) if isinstance(table.head, Path) else table.head
        self.head_classes = self._head_classes()

    @property
    def unknown(self) -> dict[str, Features]:
        """The unknown sets that have files."""
        return {role.removeprefix("unknown."): found for role, found in self.files.items() if "." in role}

    @cached_property
    def training_rows(self) -> np.ndarray:
        """The rows of the training file; of a sampled row, the mean."""
        rows = self.files["train"].rows
        return rows if rows.ndim == 2 else rows.mean(axis=2, dtype=np.float64)

    @cached_property
    def members(self) -> dict[str, NDArray[np.intp]]:
        """The rows of each class in the training file, the classes being sorted as text."""
        names, codes = np.unique(self.train_labels, return_inverse=True)
        by_class = np.argsort(codes, kind="stable")
        ends = np.cumsum(np.bincount(codes))
        return dict(zip(names.tolist(), np.split(by_class, ends[:-1]), strict=True))

    @cached_property
    def test_counts(self) -> dict[str, int]:
        """How many test rows each class has."""
        if self.table.test_share is None:
            return Counter(self.test_labels.tolist())
        counts = {}
        for name, rows in self.members.items():
            most = len(rows) if name in self.table.named_held_out else len(rows) - 1
            counts[name] = min(most, max(1, round(self.table.test_share * len(rows))))
        return counts

    @property
    def may_be_held_out(self) -> set[str]:
        """The classes that some seed holds out."""
        if isinstance(self.table.held_out, int):
            return {name for name, count in self.test_counts.items() if count}
        return set(self.table.held_out)

    def labels(self, role: str) -> NDArray[np.str_] | None:
        """Return a file's labels. If the training file has none, its rows are one class, and so are the others'."""
        found = self.files[role]
        if found.labels is None and self.files["train"].labels is None:
            return np.full(len(found.rows), _ONLY_CLASS)
        return found.labels

    def _required_labels(self, role: str) -> NDArray[np.str_]:
        labels = self.labels(role)
        needed = self.table.held_out or self.test.labels is not None
        if labels is None or (self.files[role].labels is None and needed):
            raise InputError(f"{self.paths[role]}: has no labels; name them with {{ path = ..., labels = ... }}")
        return labels

    def _check_classes(self) -> None:
        path = self.paths[self.test_role]
        named = self.table.named_held_out
        if len(self.members) == len(self.train_labels) >= _MANY_ROWS:
            raise InputError(
                f"{self.paths['train']}: every row has a label of its own, so those are no classes;"
                " name others with labels = ..., or write labels = false"
            )
        tested = sort_classes(name for name, count in self.test_counts.items() if count)
        for label in named:
            if label not in tested:
                raise InputError(f"{path}: {unknown_name('class in unknown_labels', label, tested)}")
        if not tested:
            raise InputError(f"{path}: no class has two rows, so none can be split")
        self._refuse_strangers(self.test_role)
        drawn = self.table.held_out if isinstance(self.table.held_out, int) else 0
        if len(tested) <= len(named) + drawn:
            raise InputError(f"{path}: unknown_labels leaves no known class")
        if "validation" in self.files:
            if self.table.held_out:
                self._required_labels("validation")
            self._refuse_strangers("validation")

    def _refuse_strangers(self, role: str) -> None:
        labels = self.labels(role)
        found = set() if labels is None else set(labels.tolist())
        strangers = sort_classes(found - self.members.keys() - set(self.table.named_held_out))
        if strangers:
            raise InputError(
                f"{self.paths[role]}: the label {strangers[0]!r} is not in {self.paths['train']}"
                f" ({len(strangers)} such labels); list such classes in unknown_labels"
            )

    def _head_classes(self) -> tuple[str, ...] | None:
        """Check a given head, or files of logits, and return the class of each logit."""
        train = self.files["train"]
        if isinstance(self.head, StoredHead):
            with naming_file(Path(str(self.table.head))):
                return self._stored_head_classes(self.head)
        if self.head != "identity" or train.labels is None:
            return None
        with naming_file(self.paths["train"]):
            width = train.rows.shape[1]
            classes = self._logit_classes(width)
            check_class_order(StoredHead(np.eye(width), np.zeros(width)), classes, self.training_rows, train.labels)
        return classes

    def _stored_head_classes(self, head: StoredHead) -> tuple[str, ...] | None:
        train = self.files["train"]
        count, width = head.weight.shape
        if width != train.rows.shape[1]:
            raise InputError(
                f"weight has shape {head.weight.shape}, but {self.paths['train']} has {train.rows.shape[1]} features;"
                " it should be (classes, features)"
            )
        if head.space and train.space and head.space != train.space:
            raise InputError(f"belongs to {head.space}, but {self.paths['train']} comes from {train.space}")
        if train.labels is None:
            return None
        if head.classes:
            if self.may_be_held_out & set(head.classes):
                raise held_out_error(self.may_be_held_out & set(head.classes))
            missing = [name for name in self.classes if name not in head.classes]
            if missing and (not head.space or count == len(self.classes)):
                raise InputError(f"its array 'classes' lacks the class {missing[0]!r} of {self.paths['train']}")
            return None if missing else head.classes
        if head.space and count not in (len(self.classes), len(self.members)):
            return None  # a published model's head, whose classes are not those of the files
        classes = self._logit_classes(count)
        check_class_order(head, classes, self.training_rows, train.labels)
        return classes

    def _logit_classes(self, count: int) -> tuple[str, ...]:
        if isinstance(self.table.held_out, int):
            raise InputError(
                "a classifier has learnt fixed classes, so the seed cannot draw those to hold out;"
                ' list them in unknown_labels, or use head = "probe"'
            )
        return logit_classes(count, sort_classes(self.members), self.table.named_held_out)

"""One representation's feature files, checked against each other and split into classes and unknown sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from annotated_types import Ge
from numpy.typing import NDArray

from oodsweep._core.parsing import check_value, listed, table
from oodsweep.errors import InputError, unknown_name
from oodsweep.generators.class_labels import label_text
from oodsweep.generators.files import FeatureFile, Features, check_same_space, content_digest, read_features

HELD_OUT = "held_out"
_FILE_KEYS = ("path", "features", "labels")
_Indices = NDArray[np.intp]


class Split(NamedTuple):
    """The rows of one cell."""

    train: NDArray[Any]
    """The whole file's rows, which may be memory-mapped."""
    classes: dict[str, _Indices]
    """The rows of `train` that each known class keeps."""
    known: NDArray[Any]
    known_labels: NDArray[np.str_]
    unknown: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Representation:
    """A `[data.*]` table. It holds no rows, so it can travel to a worker, which reads the files itself."""

    files: tuple[FeatureFile, ...]
    """Train, known, then the unknown sets."""
    digests: tuple[str, ...]
    unknown_sets: tuple[str, ...]
    held_out: tuple[str, ...] | int
    classes: tuple[str, ...] = ()
    """Those that are not held out by name."""
    sizes: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Training rows, features, rows to score (each sample counts), and bytes in the files."""

    @classmethod
    def read(cls, given: Any, where: str, base: Path) -> Self:
        """Check a table and its files."""
        entries = table(given, where, ("train", "known", "unknown", "unknown_labels"))
        if not {"train", "known"} <= entries.keys() or len(entries) < 3:
            raise InputError(f"{where} needs train, known, and unknown or unknown_labels")
        unknown = entries.get("unknown", {})
        if not isinstance(unknown, Mapping) or "path" in unknown:
            unknown = {"unknown": unknown}
        held_out = entries.get("unknown_labels", ())
        if isinstance(held_out, int):
            held_out = check_value(f"{where}: unknown_labels", held_out, Annotated[int, Ge(1)])
        else:
            held_out = tuple(sorted({label_text(label) for label in listed(held_out)}))
        names = (*map(str, unknown), *[HELD_OUT] * bool(held_out))
        if not names or len(set(names)) < len(names):
            raise InputError(f"{where} needs at least one unknown set, and {HELD_OUT!r} names that of unknown_labels")
        files = tuple(_file(entry, where, base) for entry in (entries["train"], entries["known"], *unknown.values()))
        return cls(files, tuple(map(content_digest, files)), names, held_out)._checked()

    def _checked(self) -> Self:
        contents = [read_features(file) for file in self.files]
        check_same_space({file.path: content for file, content in zip(self.files, contents, strict=True)})
        train, known = (np.unique(self._labels(contents, i)).tolist() for i in range(2))
        named = self.held_out if isinstance(self.held_out, tuple) else ()
        for label in named:
            if label not in known:
                raise InputError(f"{self.files[1].path}: {unknown_name('class in unknown_labels', label, known)}")
        if strangers := sorted(set(known) - set(train) - set(named)):
            raise InputError(
                f"{self.files[1].path}: the label {strangers[0]!r} is not in {self.files[0].path}"
                f" ({len(strangers)} such labels); list such classes in unknown_labels"
            )
        if len(set(known) - set(named)) <= (0 if named else self.held_out or 0):  # type: ignore[operator]
            raise InputError(f"{self.files[1].path}: unknown_labels leaves no known class")
        queries = sum(content.rows.size // content.rows.shape[1] for content in contents[1:])
        sizes = *contents[0].rows.shape[:2], queries, sum(content.rows.nbytes for content in contents)
        return replace(self, classes=tuple(label for label in train if label not in named), sizes=sizes)  # type: ignore[arg-type]

    def _labels(self, contents: list[Features], position: int) -> NDArray[np.str_]:
        labels = contents[position].labels
        if labels is not None:
            return labels
        if contents[1 - position].labels is not None or self.held_out:
            raise InputError(
                f"{self.files[position].path}: has no labels; name them with {{ path = ..., labels = ... }}"
            )
        return np.full(len(contents[position].rows), "all")

    def stamps(self) -> tuple[tuple[int, int], ...]:
        """Return something that changes when one of the files does."""
        paths = [path for file in self.files for path in (file.path, file.labels_path) if path]
        return tuple((found.st_size, found.st_mtime_ns) for found in map(Path.stat, paths))

    def split(self, n: int | None, seed: int) -> Split:
        """Hold classes out, and keep `n` training rows of each of the others."""
        contents = _contents(self, self.stamps())
        (train, known, *others), rng = contents, np.random.default_rng(seed)
        train_labels, known_labels = self._labels(contents, 0), self._labels(contents, 1)
        held_out: Any = self.held_out
        if isinstance(held_out, int):
            held_out = rng.choice(np.unique(known_labels), held_out, replace=False).tolist()
        names, codes = np.unique(train_labels, return_inverse=True)
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        classes = {
            name: rows if n is None else np.sort(rng.permutation(rows)[:n])  # so fewer rows are a subset of more
            for name, rows in zip(names.tolist(), members, strict=True)
            if name not in held_out
        }
        is_held = np.isin(known_labels, list(held_out))
        unknown = [other.rows for other in others] + [known.rows[is_held]] * bool(held_out)
        return Split(
            train.rows if train.rows.ndim == 2 else train.rows.mean(axis=2, dtype=np.float64),
            classes,
            known.rows[~is_held] if held_out else known.rows,
            known_labels[~is_held],
            dict(zip(self.unknown_sets, unknown, strict=True)),
        )


def _file(entry: Any, where: str, base: Path) -> FeatureFile:
    options = table(entry, where, _FILE_KEYS) if isinstance(entry, Mapping) else {"path": entry}
    if not isinstance(options.get("path"), str | Path) or not all(isinstance(v, str | Path) for v in options.values()):
        raise InputError(f'{where}: a file is "a/path" or {{ path = "a/path", labels = "name" }}, not {entry!r:.60}')
    options["path"] = base / Path(options["path"]).expanduser()
    file = FeatureFile(**options)
    return replace(file, labels=base / file.labels_path.expanduser()) if file.labels_path else file


@lru_cache(maxsize=1)
def _contents(representation: Representation, _stamps: object) -> list[Features]:
    contents = [read_features(file) for file in representation.files]
    for file, expected in zip(representation.files, representation.digests, strict=True):
        if content_digest(file) != expected:
            raise InputError(f"{file.path} has changed since the run began; run the study again")
    return contents

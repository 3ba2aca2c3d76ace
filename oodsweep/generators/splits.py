"""The rows of one cell: what the seed holds out, keeps for testing, trains on and contaminates."""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oodsweep._core.digests import digest
from oodsweep.errors import UndefinedError
from oodsweep.generators._contents import Contents
from oodsweep.generators._data_tables import HELD_OUT
from oodsweep.generators.class_labels import sort_classes
from oodsweep.generators.heads import StoredHead

__all__ = ["Split", "random_stream"]

Indices = NDArray[np.intp]
Labels = NDArray[np.str_]
# Streams of their own, so that the test rows are the same for every n, and n's rows for every contamination.
_TEST_STREAM = 1
_CONTAMINATION_STREAM = 2


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of one cell.

    Attributes
    ----------
    train : ndarray of shape (rows, features)
        The whole training file, which may be memory-mapped. Only the rows in `classes` are to be learnt from.
    classes : dict of str to ndarray
        The rows of `train` that each known class keeps, in the sorted order of the classes.
    known, known_labels : ndarray
        The test rows of the known classes.
    unknown : dict of str to ndarray
        The rows of each unknown set.
    known_rows : ndarray
    unknown_rows : dict of str to ndarray
        The number of each test row in its file.
    validation, validation_labels, validation_unknown : ndarray or None
        Rows for thresholds and tuning, without the held-out classes.
    head : StoredHead, "probe", "identity" or None
    head_classes : tuple of str, or None
        The class of each logit. None if there is no head, or its classes are not those of the files.
    """

    train: NDArray[Any]
    classes: dict[str, Indices]
    known: NDArray[Any]
    known_labels: Labels
    unknown: dict[str, NDArray[Any]]
    known_rows: Indices
    unknown_rows: dict[str, Indices]
    validation: NDArray[Any] | None
    validation_labels: Labels | None
    validation_unknown: NDArray[Any] | None
    head: StoredHead | Literal["probe", "identity"] | None
    head_classes: tuple[str, ...] | None


def draw_split(contents: Contents, n: int | None, seed: int, contamination: float) -> Split:
    """Hold classes out, and keep `n` training rows of each of the others."""
    table = contents.table
    members, test_rows = _training_and_test_rows(contents, seed)
    test_labels = contents.test_labels[test_rows]

    rng = np.random.default_rng(seed)
    held_out = list(table.named_held_out)
    if isinstance(table.held_out, int):
        held_out = rng.choice(np.unique(test_labels), table.held_out, replace=False).tolist()
    kept = {
        name: rows if n is None else np.sort(rng.permutation(rows)[:n])  # so fewer rows are a subset of more
        for name, rows in members.items()
        if name not in held_out and len(rows)
    }
    classes = {name: kept[name] for name in contents.classes if name in kept}
    if contamination:
        classes = _contaminate(classes, members, contamination, _stream(seed, _CONTAMINATION_STREAM))

    is_held = np.isin(test_labels, held_out)
    known_rows = test_rows[~is_held]
    unknown = {name: features.rows for name, features in contents.unknown.items()}
    unknown_rows = {name: np.arange(len(rows)) for name, rows in unknown.items()}
    if held_out:
        unknown_rows[HELD_OUT] = test_rows[is_held]
        unknown[HELD_OUT] = contents.test.rows[test_rows[is_held]]
    validation, validation_labels = _validation(contents, held_out)
    validation_unknown = contents.files.get("validation_unknown")
    return Split(
        train=contents.training_rows,
        classes=classes,
        known=_take(contents.test.rows, known_rows),
        known_labels=test_labels[~is_held],
        unknown=unknown,
        known_rows=known_rows,
        unknown_rows=unknown_rows,
        validation=validation,
        validation_labels=validation_labels,
        validation_unknown=validation_unknown.rows if validation_unknown else None,
        head=contents.head,
        head_classes=tuple(classes) if contents.head == "probe" else contents.head_classes,
    )


def random_stream() -> str:
    """Fingerprint the draws that a cell uses, since NumPy does not promise to keep them."""
    rng = np.random.default_rng(0)
    draws = [
        rng.permutation(100),
        rng.choice(100, 10, replace=False),
        rng.choice(20_000, 500, replace=False),  # NumPy takes a large share of many by another method
        _stream(0, _TEST_STREAM).permutation(100),
        rng.standard_normal(8).round(5),  # for detectors that draw directions; libm's last bit may differ by machine
    ]
    return digest(np.concatenate(draws).tolist())


def _stream(seed: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose,)))


def _training_and_test_rows(contents: Contents, seed: int) -> tuple[dict[str, Indices], Indices]:
    """Return the training rows of each class, and the test rows of all."""
    if contents.table.test_share is None:
        return contents.members, np.arange(len(contents.test.rows))
    rng = _stream(seed, _TEST_STREAM)
    training = {}
    test = []
    for name, rows in contents.members.items():
        shuffled = rng.permutation(rows)
        count = contents.test_counts[name]
        test.append(shuffled[:count])
        training[name] = np.sort(shuffled[count:])
    return training, np.sort(np.concatenate(test))


def _contaminate(
    classes: dict[str, Indices], members: dict[str, Indices], share: float, rng: np.random.Generator
) -> dict[str, Indices]:
    """Replace a share of each class's rows by training rows of the others. A larger share replaces those too."""
    # A lone known class, as in anomaly detection, has no others but the held-out ones.
    donors = list(classes) if len(classes) > 1 else sort_classes(members)
    pool = np.concatenate([members[name] for name in donors])
    starts = dict(zip(donors, np.cumsum([0, *(len(members[name]) for name in donors)]).tolist(), strict=False))
    contaminated = {}
    for name, rows in classes.items():
        count = int(Decimal(str(share)) * len(rows))
        own = len(members[name])
        others = len(pool) - own
        if count > others:
            raise UndefinedError(f"contamination needs {count} rows of other classes than {name!r}; there are {others}")
        places = rng.choice(others, min(others, len(rows)), replace=False)[:count]
        places[places >= starts[name]] += own  # past the class's own stretch of the pool
        staying = rng.permutation(rows)[count:]
        contaminated[name] = np.sort(np.concatenate([staying, pool[places]]))
    return contaminated


def _validation(contents: Contents, held_out: Collection[str]) -> tuple[NDArray[Any] | None, Labels | None]:
    if "validation" not in contents.files:
        return None, None
    rows = contents.files["validation"].rows
    labels = contents.labels("validation")
    if labels is None:
        return rows, None
    kept = np.flatnonzero(~np.isin(labels, list(held_out)))
    if not len(kept):
        raise UndefinedError("every class of the validation rows is held out")
    return _take(rows, kept), labels[kept]


def _take(rows: NDArray[Any], numbers: Indices) -> NDArray[Any]:
    """Select rows; all of them stay memory-mapped."""
    return rows if len(numbers) == len(rows) else rows[numbers]

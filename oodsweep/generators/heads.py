"""A classifier's last layer in a file, and the class that each of its rows stands for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oodsweep._core.arrays import Floats
from oodsweep.errors import InputError
from oodsweep.generators._formats.archives import Archive, load_array, open_archive
from oodsweep.generators._formats.arrays import is_vector
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.numpy_files import write_npz
from oodsweep.generators._reading.from_arrays import SPACE_KEY
from oodsweep.generators.class_labels import label_text

__all__ = ["StoredHead", "read_head", "write_head"]

_ORDER_ROWS = 2000  # enough to tell two orders of the classes apart


@dataclass(frozen=True, eq=False)
class StoredHead:
    """What a head file holds. The logits of a row v are `weight @ v + bias`.

    Attributes
    ----------
    weight : ndarray of shape (classes, features)
    bias : ndarray of shape (classes,)
    classes : tuple of str, optional
        The class of each row, if the file names them.
    space : str, optional
        The model that the head belongs to, if oodsweep wrote the file.
    """

    weight: Floats
    bias: Floats
    classes: tuple[str, ...] | None = None
    space: str | None = None


def read_head(path: Path | str) -> StoredHead:
    """Read and check a head file.

    Parameters
    ----------
    path : path
        A file of named arrays, such as an .npz: `weight`, `bias` and, optionally, `classes`. The keys may have a
        layer's name before them, as in `fc.weight`.
    """
    path = Path(path)
    with naming_file(path):
        archive = open_archive(path)
        weight = load_array(archive, _find(archive, "weight"))
        bias = load_array(archive, _find(archive, "bias"))
        classes = load_array(archive, "classes").ravel().tolist() if "classes" in archive else None
        space = str(load_array(archive, SPACE_KEY)) if SPACE_KEY in archive else None
        return _checked(weight, bias, classes, space)


def write_head(
    path: Path | str,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    classes: Iterable[object] | None = None,
    space: str | None = None,
) -> None:
    """Write a head as an .npz file, which appears whole or not at all.

    Parameters
    ----------
    path : path
    weight : array of shape (classes, features)
    bias : array of shape (classes,), optional
        Zeros by default.
    classes : iterable, optional
        The class of each row. Without it the rows are in the sorted order of the classes.
    space : str, optional
        The model that the head belongs to, as given to `write_features`.
    """
    path = Path(path)
    weight = np.asarray(weight)
    bias = np.zeros(weight.shape[:1], weight.dtype) if bias is None else np.asarray(bias)
    with naming_file(path):
        head = _checked(weight, bias, classes, space)
        write_npz(path, {"weight": weight, "bias": bias, "classes": head.classes, SPACE_KEY: space})


def logit_classes(count: int, classes: Sequence[str], held_out: Collection[str]) -> tuple[str, ...]:
    """Return the class of each of `count` logits, which must be those of the sorted `classes` that are known."""
    known = tuple(name for name in classes if name not in held_out)
    if count == len(known):
        return known
    if count == len(set(classes) | set(held_out)):
        raise held_out_error(held_out)
    raise InputError(f"has logits for {count} classes, but {len(known)} are known")


def held_out_error(held_out: Collection[str]) -> InputError:
    """Build the error for a classifier that has learnt a class which it is tested on as unknown."""
    return InputError(
        f"has a logit for the held-out class {min(held_out)!r}, so the classifier has learnt it and it is not"
        " unknown; train one without the classes of unknown_labels"
    )


def check_class_order(head: StoredHead, classes: tuple[str, ...], rows: np.ndarray, labels: np.ndarray) -> None:
    """Refuse a head that was fitted to numbers sorted as text, as torchvision sorts folders: 0, 1, 10, 2."""
    as_text = sorted(classes)
    if as_text == list(classes):
        return
    sample = np.flatnonzero(np.isin(labels, classes))
    sample = sample[:: max(1, len(sample) // _ORDER_ROWS)]
    predicted = (rows[sample] @ head.weight.T + head.bias).argmax(axis=1)
    right_by_value = np.count_nonzero(np.array(classes)[predicted] == labels[sample])
    right_as_text = np.count_nonzero(np.array(as_text)[predicted] == labels[sample])
    if right_as_text > max(len(sample) / 2, 1.5 * right_by_value):
        raise InputError(
            f"its rows fit the classes sorted as text ({', '.join(as_text[:4])}, ...), not by value;"
            " name the class of each row in an array 'classes' of the file"
        )


def _find(archive: Archive, name: str) -> str:
    """Return the one key that is `name`, alone or after a layer's name."""
    keys = [key for key in archive if key.endswith((f".{name}", f"/{name}"))]
    return keys[0] if len(keys) == 1 and name not in archive else name


def _checked(weight: np.ndarray, bias: np.ndarray, classes: Iterable[object] | None, space: str | None) -> StoredHead:
    if weight.ndim != 2 or not weight.size or not is_vector(bias.shape, len(weight)):
        raise InputError(
            f"weight has shape {weight.shape} and bias {bias.shape}, not (classes, features) and (classes,)"
        )
    for name, values in {"weight": weight, "bias": bias}.items():
        if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise InputError(f"{name} should hold finite numbers")
    names = None if classes is None else tuple(map(label_text, classes))
    if names is not None and not len(weight) == len(names) == len(set(names)):
        raise InputError(f"classes should name each of the {len(weight)} rows of weight differently")
    return StoredHead(np.array(weight, np.float64, order="C"), np.array(bias, np.float64).ravel(), names, space)

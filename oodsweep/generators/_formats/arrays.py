"""Which array of a file is the features and which the labels, and whether they can be."""

import re

import numpy as np

from oodsweep.errors import InputError
from oodsweep.generators._formats.archives import Archive, load_array
from oodsweep.generators._formats.cache import Gather, LazyRows, in_memory

_LABELS_KEY = re.compile(r"(.*/)?(y|y_.*|.*labels?|targets?|gnd)", re.IGNORECASE)
_INDEX_KEY = re.compile(r"(.*[/_])?(ids?|idx|index|indices|(file_?)?names?|files?|paths?)", re.IGNORECASE)
_LISTED_ARRAYS = 12
_SCANNED_VALUES = 2**22  # at a time, so that checking a mapped file takes little memory


def find_features(archive: Archive) -> str:
    """Return the key of the one matrix."""
    if len(archive) == 1 and "" in archive:
        return ""
    matrices = [key for key, array in archive.items() if len(array.shape) >= 2]
    wide = [key for key in matrices if archive[key].shape[1:] != (1,)] or matrices  # (n, 1) is likelier labels
    tall = [key for key in wide if archive[key].shape[0] != 1] or wide  # and so is MATLAB's (1, n)
    if not tall:
        for key in archive:
            load_array(archive, key)  # a pickled matrix has the shape of a vector, and its own message
        raise InputError(f"has no matrix of features (it holds {_listing(archive) or 'nothing'})")
    if len(tall) > 1:
        raise InputError(f'has several matrices ({_listing(archive)}); name one, as in features = "{tall[0]}"')
    return tall[0]


def find_labels(archive: Archive, count: int) -> str | None:
    """Return the key of the one vector with a value for each of `count` rows, if there is one."""
    vectors = [key for key, array in archive.items() if is_vector(array.shape, count)]
    vectors = [key for key in vectors if not _identifies_rows(archive, key, count)]
    if len(vectors) > 1:
        likeliest = max(vectors, key=lambda key: bool(_LABELS_KEY.fullmatch(key)))
        raise InputError(f'has several vectors ({_listing(archive)}); name one, as in labels = "{likeliest}"')
    # Labels of the wrong length are found by name, so that they are reported and not passed over.
    candidates = vectors or list(filter(_LABELS_KEY.fullmatch, archive))
    return candidates[0] if candidates else None


def is_vector(shape: tuple[int, ...], count: int) -> bool:
    """Say whether a shape is that of `count` values in a row or a column."""
    return shape in ((count,), (count, 1), (1, count))


def feature_rows(array: np.ndarray, gather: Gather = in_memory) -> np.ndarray:
    """Return finite floats, (n, d) or sampled (n, d, S). A mapped array of floats stays mapped."""
    lengths = [length for length in array.shape[1:] if length != 1]
    if len(lengths) <= 1 and (array.ndim > 3 or (array.ndim == 3 and array.shape[1] == 1)) and array.size:
        array = array.reshape(len(array), -1)  # (n, 1, d) and (n, d, 1, 1), as pooling layers leave them
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(f"the features have shape {array.shape}, not (rows, features) or (rows, features, samples)")
    if array.dtype.kind not in "fiub":
        raise InputError(f"the features are of type {array.dtype}, not real numbers")
    native = array.dtype.newbyteorder("=")
    if native not in (np.float16, np.float32, np.float64):
        native = np.dtype(np.float32 if np.can_cast(native, np.float32) else np.float64)
    if array.dtype != native:
        array = gather(LazyRows(array.shape, native, array.__getitem__))
    step = max(1, _SCANNED_VALUES // array[0].size)
    for start in range(0, len(array), step):
        finite = np.isfinite(array[start : start + step])
        if not finite.all():
            row, column = np.argwhere(~finite)[0][:2]
            raise InputError(f"row {start + row}, column {column} (counting from 0) is NaN or infinite")
    return array


def _identifies_rows(archive: Archive, key: str, count: int) -> bool:
    return bool(_INDEX_KEY.fullmatch(key)) and len(np.unique(load_array(archive, key))) == count


def _listing(archive: Archive) -> str:
    items = [f"{key} {array.shape}" for key, array in archive.items()]
    return ", ".join(items[:_LISTED_ARRAYS]) + (", ..." if len(items) > _LISTED_ARRAYS else "")

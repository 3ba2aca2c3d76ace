"""NumPy's .npy and .npz files, memory-mapped where possible and never unpickled."""

import re
import struct
import zipfile
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from oodsweep.errors import InputError, unknown_name

SPACE_KEY = "feature_space"
_LABELS_KEY = re.compile(r"y|y_.*|.*labels?|targets?", re.IGNORECASE)
_ZIP_ENTRY = struct.Struct("<26xHH")  # a local header, which ends with the lengths of the two fields after it


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def read_npy(path: Path, offset: int = 0) -> np.ndarray:
    """Map the array that starts `offset` bytes into a file."""
    with path.open("rb") as file:
        file.seek(offset)
        shape, fortran_order, dtype = _refuse_pickle(_read_header(file), "the array")
        try:
            return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran_order else "C")
        except ValueError as error:
            raise InputError(f"is cut short: it should hold an array of shape {shape}") from error


def read_npz(path: Path, features: str | None, labels: str | None) -> tuple[np.ndarray, np.ndarray | None, str | None]:
    """Return the features, the labels and the name of the feature space. Keys that are not given are found by shape."""
    with zipfile.ZipFile(path) as archive:
        entries = {entry.filename[:-4]: entry for entry in archive.infolist() if entry.filename.endswith(".npy")}
        headers = {}
        for key, entry in entries.items():
            with archive.open(entry) as member:
                headers[key] = _read_header(member)

        def load(key: str) -> np.ndarray:
            if key not in headers:
                raise unknown_name("array", key, headers)
            _refuse_pickle(headers[key], f"the array {key!r}")
            if entries[key].compress_type == zipfile.ZIP_STORED and headers[key].shape:
                return read_npy(path, _data_offset(path, entries[key]))
            with archive.open(entries[key]) as member:
                return npy.read_array(member, allow_pickle=False)

        features = features or _find_features({key: header for key, header in headers.items() if key != labels})
        rows = load(features)
        labels = labels or _find_labels({key: header for key, header in headers.items() if key != features}, rows.shape)
        return rows, load(labels) if labels else None, str(load(SPACE_KEY)) if SPACE_KEY in headers else None


def _read_header(file: IO[bytes]) -> _Header:
    try:
        version = npy.read_magic(file)
    except ValueError as error:
        raise InputError("was not written by numpy.save (pickled files are never loaded)") from error
    return _Header(*(npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(file))


def _refuse_pickle(header: _Header, name: str) -> _Header:
    if header.dtype.hasobject:
        raise InputError(
            f"{name} is pickled (dtype object), and loading it could run code;"
            " save features with .astype(float) and labels with .astype(str)"
        )
    return header


def _data_offset(path: Path, entry: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(entry.header_offset)
        return entry.header_offset + _ZIP_ENTRY.size + sum(_ZIP_ENTRY.unpack(file.read(_ZIP_ENTRY.size)))


def _find_features(headers: dict[str, _Header]) -> str:
    matrices = [key for key, header in headers.items() if len(header.shape) in (2, 3)]
    matrices = [key for key in matrices if headers[key].shape[1:] != (1,)] or matrices  # (n, 1) is likelier labels
    if not matrices:
        for key, header in headers.items():
            _refuse_pickle(header, f"the array {key!r}")
        raise InputError(f"has no matrix of features (it holds {_listing(headers) or 'nothing'})")
    if len(matrices) > 1:
        raise InputError(f'has several matrices ({_listing(headers)}); name one, as in features = "{matrices[0]}"')
    return matrices[0]


def _find_labels(headers: dict[str, _Header], shape: tuple[int, ...]) -> str | None:
    vectors = [key for key, header in headers.items() if header.shape in (shape[:1], (*shape[:1], 1))]
    if len(vectors) > 1:
        raise InputError(f'has several vectors ({_listing(headers)}); name one, as in labels = "{vectors[0]}"')
    # Labels of the wrong length are found by name, so that they are reported and not passed over.
    return next(iter(vectors or filter(_LABELS_KEY.fullmatch, headers)), None)


def _listing(headers: dict[str, _Header]) -> str:
    return ", ".join(f"{key} {header.shape}" for key, header in headers.items())

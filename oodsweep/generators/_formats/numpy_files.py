"""NumPy's .npy and .npz files, memory-mapped where possible and never unpickled."""

import struct
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from oodsweep._core.atomic import replacing
from oodsweep.errors import InputError

_ZIP_ENTRY = struct.Struct("<26xHH")  # a local header, which ends with the lengths of the two fields after it


class StoredArray(NamedTuple):
    """An array in a file, which is read only if it is needed."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def read_npy(path: Path, offset: int = 0) -> np.memmap:
    """Map the array that starts `offset` bytes into a file."""
    with path.open("rb") as file:
        file.seek(offset)
        header = _read_header(file)
        _refuse_pickle(header, "the array")
        order = "F" if header.fortran_order else "C"
        try:
            return np.memmap(path, header.dtype, "r", file.tell(), header.shape, order)  # type: ignore[call-overload]
        except ValueError as error:
            raise InputError(f"is cut short: it should hold an array of shape {header.shape}") from error


def list_npz(path: Path) -> dict[str, StoredArray]:
    """List the arrays of an .npz file."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                with archive.open(entry) as member:
                    header = _read_header(member)
                key = entry.filename.removesuffix(".npy")
                arrays[key] = StoredArray(header.shape, partial(_load_member, path, entry, header))
    return arrays


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write the arrays that are not None, uncompressed and whole or not at all. Equal content gives equal bytes."""
    if path.suffix.lower() != ".npz":
        raise InputError("can only be written as .npz")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **{key: array for key, array in arrays.items() if array is not None})


def _load_member(path: Path, entry: zipfile.ZipInfo, header: _Header) -> np.ndarray:
    _refuse_pickle(header, f"the array {entry.filename.removesuffix('.npy')!r}")
    if entry.compress_type == zipfile.ZIP_STORED and header.shape:
        return read_npy(path, _data_offset(path, entry))
    with zipfile.ZipFile(path) as archive, archive.open(entry) as member:
        return npy.read_array(member, allow_pickle=False)


def _read_header(file: IO[bytes]) -> _Header:
    try:
        version = npy.read_magic(file)
    except ValueError as error:
        raise InputError("was not written by numpy.save (pickled files are never loaded)") from error
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    return _Header(*read(file))


def _refuse_pickle(header: _Header, name: str) -> None:
    if header.dtype.hasobject:
        raise InputError(
            f"{name} is pickled (dtype object), and loading it could run code;"
            " save features with .astype(float) and labels with .astype(str)"
        )


def _data_offset(path: Path, entry: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(entry.header_offset)
        field_lengths = _ZIP_ENTRY.unpack(file.read(_ZIP_ENTRY.size))
    return entry.header_offset + _ZIP_ENTRY.size + sum(field_lengths)

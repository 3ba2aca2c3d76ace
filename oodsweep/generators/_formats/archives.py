"""Files of named arrays. Each format's own library lists them; what they mean is settled in `arrays`."""

import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oodsweep.errors import InputError, import_extra, unknown_name
from oodsweep.generators._formats.faults import library_faults
from oodsweep.generators._formats.numpy_files import StoredArray, list_npz, read_npy

Archive = dict[str, StoredArray]
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}
_MATLAB_HDF5 = 2  # the major version of a file saved with -v7.3


def open_archive(path: Path) -> Archive:
    """List the arrays of a file by their keys. The key of a lone array without a name is empty."""
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise unknown_name("file type", suffix, ARCHIVE_SUFFIXES)
    return _READERS[suffix](path)


def load_array(archive: Archive, key: str) -> np.ndarray:
    """Read the array that a user names."""
    if key not in archive:
        raise unknown_name("array", key, filter(None, archive))
    with library_faults():
        return archive[key].load()


def _loaded(array: np.ndarray) -> StoredArray:
    return StoredArray(array.shape, lambda: array)


def _npy(path: Path) -> Archive:
    return {"": _loaded(read_npy(path))}


def _npz(path: Path) -> Archive:
    arrays = list_npz(path)
    if not {"format", "shape", "data"} <= arrays.keys():
        return arrays
    from scipy import sparse

    with library_faults():
        matrix = sparse.load_npz(path)
    others = {key: array for key, array in arrays.items() if key not in _SPARSE_PARTS}
    return {"data": StoredArray(matrix.shape, partial(_dense, matrix)), **others}


def _dense(matrix: Any) -> np.ndarray:
    import psutil

    size = math.prod(matrix.shape) * max(4, matrix.dtype.itemsize)
    if size > psutil.virtual_memory().available:
        raise InputError(
            f"the sparse matrix of shape {matrix.shape} takes {size / 1e9:,.0f} GB as dense rows, more than is free;"
            " reduce its width first, as with scikit-learn's TruncatedSVD"
        )
    matrix = matrix.asformat("coo") if matrix.format == "dia" else matrix
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # toarray trusts the indices, and a damaged one would crash it
    return matrix.toarray(order="C")


def _matlab(path: Path) -> Archive:
    from scipy import io, sparse

    with path.open("rb") as file, library_faults():
        major, _ = io.matlab.matfile_version(file)
        if major == _MATLAB_HDF5:
            return _hdf5(path, transposed=True)
        variables = io.loadmat(file, spmatrix=False)
    arrays = {}
    for key, value in variables.items():
        if sparse.issparse(value):
            arrays[key] = StoredArray(value.shape, partial(_dense, value))
        elif not key.startswith("__"):
            arrays[key] = StoredArray(value.shape, partial(_unpack_cells, value))
    return arrays


def _unpack_cells(array: np.ndarray) -> np.ndarray:
    """MATLAB keeps text labels in a cell array, each as an array of one item."""
    if array.dtype != object:
        return array
    return np.array([cell.item() if cell.size else "" for cell in array.flat]).reshape(array.shape)


def _hdf5(path: Path, *, transposed: bool = False) -> Archive:
    h5py = import_extra("h5py", "hdf5")
    arrays = {}

    def load(key: str) -> np.ndarray:
        with h5py.File(path) as file:
            dataset = file[key]
            if transposed and dataset.attrs.get("MATLAB_class") in (b"char", b"cell"):
                raise InputError(f"{key!r} is text in a MATLAB 7.3 file; save it with -v7, or as numbers")
            if dataset.external or dataset.is_virtual:  # a change in those would go unseen
                raise InputError(f"{key!r} is stored in other files; name one of them, or save it whole")
            if h5py.check_string_dtype(dataset.dtype):
                return np.array(dataset.asstr("utf-8")[()], str)
            offset = dataset.id.get_offset()  # None unless the values lie in one piece, uncompressed
            array: np.ndarray
            if offset and dataset.dtype.kind == "f" and dataset.id.get_storage_size() == dataset.nbytes:
                array = np.memmap(path, dataset.dtype, "r", offset, dataset.shape)
            else:
                array = np.asarray(dataset[()])
        return array.T if transposed else array

    def visit(key: str, item: Any) -> None:
        if hasattr(item, "attrs") and "pandas_type" in item.attrs:
            raise InputError("was written by pandas' to_hdf, which pickles; save the table with to_parquet")
        if isinstance(item, h5py.Dataset) and item.shape is not None and not key.startswith("#"):
            arrays[key] = StoredArray(item.shape[::-1] if transposed else item.shape, partial(load, key))

    path.stat()  # h5py words a missing file at length
    with library_faults(), h5py.File(path) as file:
        file.visititems(visit)
    return arrays


def _safetensors(path: Path) -> Archive:
    safetensors = import_extra("safetensors", "safetensors")

    def load(key: str, dtype: str) -> np.ndarray:
        if dtype.startswith(("BF", "F8")):  # NumPy has no such types
            import_extra("torch", "torch")
            with safetensors.safe_open(path, "pt") as file:
                return _tensor_values(file.get_tensor(key))
        with safetensors.safe_open(path, "np") as file:
            return file.get_tensor(key)

    path.stat()
    with library_faults(), safetensors.safe_open(path, "np") as file:
        slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118 (not a mapping)
        return {
            key: StoredArray(tuple(part.get_shape()), partial(load, key, part.get_dtype()))
            for key, part in slices.items()
        }


def _torch(path: Path) -> Archive:
    path.stat()
    torch = import_extra("torch", "torch")
    with library_faults():
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                "holds more than tensors, and loading it could run code; save a tensor, or a dict or tuple of tensors"
            ) from error
    return dict(_tensors(content, ""))


def _tensors(content: Any, key: str) -> Iterator[tuple[str, StoredArray]]:
    """Walk through what `torch.save` was given. Items of a tuple have their positions as keys."""
    if hasattr(content, "detach"):
        yield key, StoredArray(tuple(content.shape), partial(_tensor_values, content))
    elif isinstance(content, list | tuple) and all(isinstance(item, str | int | float) for item in content):
        yield key, _loaded(np.array(content))
    elif isinstance(content, Mapping | list | tuple):
        items = content.items() if isinstance(content, Mapping) else enumerate(content)
        for name, item in items:
            yield from _tensors(item, f"{key}/{name}" if key else str(name))


def _tensor_values(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().to_dense()
    if tensor.is_floating_point() and str(tensor.dtype) not in ("torch.float16", "torch.float64"):
        tensor = tensor.float()
    return tensor.numpy()


_READERS: dict[str, Callable[[Path], Archive]] = {
    ".npz": _npz,
    ".npy": _npy,
    ".mat": _matlab,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".hdf": _hdf5,
    ".safetensors": _safetensors,
    ".pt": _torch,
    ".pth": _torch,
}
ARCHIVE_SUFFIXES = tuple(_READERS)

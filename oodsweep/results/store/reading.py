"""Open the dataset of a run folder."""

import warnings
from os import PathLike
from pathlib import Path

import xarray as xr
import zarr

from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import RunFolder


def open_results(folder: str | PathLike[str], *, lazy: bool = False) -> xr.Dataset:
    """Open a run's dataset, first rebuilding it if it lags behind the memo, as it does in an unfinished run.

    The values are read into memory, so a later run in the same folder cannot change them. With `lazy` they are read
    when used, which suits a slice of a large grid, but only until the store is next rebuilt.
    """
    run = RunFolder(Path(folder))
    store = run.path if run.path.suffix == ".zarr" else run.store
    if run.memo.exists():
        try:
            if run.store_lags():
                run.collect()
        except (InputError, RunError, OSError) as error:  # as in someone else's folder
            if not store.exists():
                raise
            warnings.warn(f"{store} may lag behind its memo, and cannot be rebuilt: {error}", stacklevel=2)
    if not store.exists():
        raise InputError(f"{folder} holds no results.zarr")
    while True:
        identity = _identity(store)
        try:
            dataset = xr.open_dataset(store, engine="zarr", consolidated=True)
            if not lazy:
                with zarr.config.set({"async.concurrency": 1}):  # each further thread would keep a chunk's memory
                    dataset.load()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            if identity == _identity(store):
                mend = f"`oodsweep collect {store.parent}` builds it from the memo"
                raise InputError(f"{store} cannot be read ({error}); {mend}") from None
        if identity == _identity(store):  # else a run swapped the store while we read
            return dataset


def _identity(store: Path) -> tuple[int, int]:
    found = store.stat()
    return found.st_ino, found.st_mtime_ns

"""Open the dataset of a run folder."""

from os import PathLike
from pathlib import Path

import xarray as xr
import zarr

from oodsweep.errors import InputError
from oodsweep.results.folder import RunFolder


def open_results(folder: str | PathLike[str], *, lazy: bool = False) -> xr.Dataset:
    """Open a run's dataset.

    The values are read into memory, so a later run in the same folder cannot change them. With `lazy` they are read
    when used, which suits a slice of a large grid, but only until the store is next rebuilt.
    """
    store = Path(folder) if Path(folder).suffix == ".zarr" else RunFolder(Path(folder)).store
    mend = f"`oodsweep collect {store.parent}` builds it from the memo"
    if not store.exists():
        has_memo = RunFolder(store.parent).memo.exists()
        raise InputError(f"{folder} holds no results.zarr" + (f"; {mend}" if has_memo else ""))
    while True:
        identity = _identity(store)
        try:
            dataset = xr.open_dataset(store, engine="zarr", consolidated=True)
            if not lazy:
                with zarr.config.set({"async.concurrency": 1}):  # each further thread would keep a chunk's memory
                    dataset.load()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            if identity == _identity(store):
                raise InputError(f"{store} cannot be read ({error}); {mend}") from None
        if identity == _identity(store):  # else a run swapped the store while we read
            return dataset


def _identity(store: Path) -> tuple[int, int]:
    found = store.stat()
    return found.st_ino, found.st_mtime_ns

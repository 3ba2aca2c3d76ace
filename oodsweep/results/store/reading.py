"""Open the dataset of a run folder."""

import tempfile
import warnings
from os import PathLike
from pathlib import Path

import xarray as xr
import zarr

from oodsweep.errors import InputError, RunError
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.publishing import collect, store_lags
from oodsweep.results.store.states import read_states


def open_results(folder: str | PathLike[str], *, lazy: bool = False) -> xr.Dataset:
    """Open a run's dataset, first rebuilding it if it lags behind the memo, as it does in an unfinished run.

    Parameters
    ----------
    folder : path
        A run folder, which may be read-only, or a store that one held.
    lazy : bool, default False
        Read values when they are used, which suits a slice of a large grid. That raises an error once a run has
        replaced the store by one of another grid. By default they are read into memory at once.

    Returns
    -------
    xarray.Dataset
    """
    run = RunFolder(Path(folder))
    store = run.path if run.path.suffix == ".zarr" else run.store
    if run.memo.exists():
        try:
            with run.open_memo() as memo:
                lags = store_lags(run, memo)
            if lags:
                collect(run)
        except OSError:  # as in someone else's folder
            return _build_elsewhere(run)
        except (InputError, RunError) as error:
            if not store.exists():
                raise
            warnings.warn(f"{store} may lag behind its memo, and cannot be rebuilt: {error}", stacklevel=2)
    if not store.exists():
        raise InputError(f"{folder} holds no results.zarr")
    return _open_store(store, lazy=lazy)


def _build_elsewhere(run: RunFolder) -> xr.Dataset:
    from oodsweep.results.store.dataset import write_dataset

    with run.open_memo() as memo, tempfile.TemporaryDirectory(prefix="oodsweep-") as scratch:
        store = Path(scratch, run.store.name)
        write_dataset(store, memo, read_states(memo.layout(), memo))
        dataset = _open_store(store, lazy=False)
    dataset.encoding["source"] = str(run.store.absolute())
    return dataset


def _open_store(store: Path, *, lazy: bool) -> xr.Dataset:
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
            break
    for variable in dataset.variables.values():
        variable.encoding = {}  # xarray would apply our codecs to any store that a user writes, of whatever format
    return dataset


def _identity(store: Path) -> tuple[int, int]:
    found = store.stat()
    return found.st_ino, found.st_mtime_ns

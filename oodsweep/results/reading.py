"""Open the dataset of a run folder."""

from os import PathLike
from pathlib import Path

import xarray as xr

from oodsweep.errors import InputError


def open_results(folder: str | PathLike[str], *, lazy: bool = False) -> xr.Dataset:
    """Open a run's dataset; `lazy` reads values only when they are used."""
    store = Path(folder) / "results.zarr"
    if not store.exists():
        raise InputError(f"{folder} holds no results.zarr")
    dataset = xr.open_zarr(store, chunks=None)
    return dataset if lazy else dataset.load()

"""Write the dataset as CSV, Parquet or netCDF, a block at a time."""

import itertools
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from oodsweep._core.atomic import replacing
from oodsweep.errors import InputError, import_extra
from oodsweep.results._output import destination, spreadsheet_text
from oodsweep.results._slices import Selection, select
from oodsweep.results._slices.metrics import default_metric, find_metrics, metrics
from oodsweep.results._slices.selection import SELECTED, tied_axes

__all__ = ["export"]

_BLOCK = 100_000


def export(
    ds: xr.Dataset, path: str | PathLike[str], metric: str | Sequence[str] = (), *, sel: Selection | None = None
) -> list[str]:
    """Write results to a file, with every seed.

    Parameters
    ----------
    ds : xarray.Dataset
        A run's results.
    path : str or path
        A `.csv` or `.parquet` file, which gets a column for each axis and metric, or a `.nc` file.
    metric : str or list of str, optional
        The variables to write. By default a table takes all that fit the rows of the main one, and netCDF takes all.
    sel : dict, optional
        For each axis, the value or values to keep.

    Returns
    -------
    list of str
        The metrics that the file lacks.
    """
    writers = {"csv": _csv, "parquet": _parquet, "nc": _netcdf}
    path, kind = destination(path, writers)
    ds = select(ds, sel)
    names = find_metrics(ds, metric)
    asked = ds[["status", *names]] if names else ds
    chosen = asked if kind == "nc" else _one_table(ds, names)
    with replacing(path) as temporary:
        writers[kind](chosen, temporary)
    return [name for name in metrics(ds) if name not in chosen]


def _one_table(ds: xr.Dataset, names: list[str]) -> xr.Dataset:
    """Keep variables that have one value a row; two unrelated sets of axes would multiply into meaningless rows."""
    widest = max((ds[name] for name in names or [default_metric(ds)]), key=lambda values: values.ndim)
    fitting = [str(name) for name in ds.data_vars if set(ds[name].dims) <= set(widest.dims)]
    for name in names:
        if name not in fitting:
            raise InputError(f"{name} and {widest.name} have different axes; export them separately, or as netCDF")
    numbers = metrics(ds)
    texts = sorted((name for name in fitting if name not in numbers), reverse=True)
    return ds[texts + (names or [name for name in numbers if name in fitting])]


def _block_shape(sizes: Mapping[Hashable, int]) -> dict[Hashable, int]:
    """Fill a block from the last axis backwards, so that blocks follow each other in row order."""
    shape = {}
    room = _BLOCK
    for axis, size in reversed(list(sizes.items())):
        shape[axis] = min(size, max(room, 1))
        room //= size
    return shape


def _frames(ds: xr.Dataset) -> Iterator[pd.DataFrame]:
    sizes = max(ds.data_vars.values(), key=lambda values: values.ndim).sizes
    shape = _block_shape(sizes)
    cuts = ([slice(at, at + shape[axis]) for at in range(0, size, shape[axis])] for axis, size in sizes.items())
    for block in itertools.product(*cuts):
        part = _with_plain_text(ds.isel(dict(zip(sizes, block, strict=True))))
        frame = part.to_dataframe(list(sizes)).reset_index()
        if SELECTED in frame:
            frame = frame[frame[SELECTED]]
        if len(frame):
            yield frame[[*sizes, *tied_axes(ds), *ds.data_vars]]


def _with_plain_text(ds: xr.Dataset) -> xr.Dataset:
    """Neither Arrow nor netCDF knows NumPy's variable-width strings."""
    return ds.assign({name: ds[name].astype(object) for name in ds.variables if ds[name].dtype.kind == "T"})


def _csv(ds: xr.Dataset, path: Path) -> None:
    texts = {name: axis.variable for name, axis in ds.coords.items() if axis.dtype.kind in "OTU"}
    escape = np.vectorize(lambda value: spreadsheet_text(str(value)), [object])
    ds = ds.assign_coords({name: (axis.dims, escape(axis.values.astype(object))) for name, axis in texts.items()})
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, frame in enumerate(_frames(ds)):
            # Most values repeat, and as categories each is formatted once.
            written = frame.astype("category").apply(lambda column: column.cat.rename_categories(str))
            written.rename(columns=spreadsheet_text).to_csv(file, header=index == 0, index=False)


def _parquet(ds: xr.Dataset, path: Path) -> None:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    tables = (arrow.Table.from_pandas(frame, preserve_index=False) for frame in _frames(ds))
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
        writer.add_key_value_metadata({"oodsweep": json.dumps(ds.attrs, default=str)})


def _netcdf(ds: xr.Dataset, path: Path) -> None:
    import dask

    for module in ("h5netcdf", "h5py"):
        import_extra(module, "netcdf")
    if SELECTED in ds.coords:
        raise InputError("netCDF holds whole axes, and the selected cells fill no box; export them as .csv or .parquet")
    chunked = {name: ds[name].chunk(ds[name].encoding.get("preferred_chunks", {})) for name in metrics(ds)}
    ds = _with_plain_text(ds.assign(chunked).drop_encoding())
    ds.attrs = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in ds.attrs.items()}
    with dask.config.set(scheduler="synchronous"):  # not the user's cluster, which may not see this disk
        ds.to_netcdf(path, engine="h5netcdf")

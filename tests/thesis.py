"""Compare a sweep with the thesis, which computed its metrics from percentiles 0 to 100 of each split."""

import numpy as np
import xarray as xr

SETTINGS = {"quantiles": [i / 100 for i in range(101)], "calibration": "train"}
SEEDS = [0, 1, 2, 3, 4]


def metrics_from_percentiles(ds):
    train, known, unknown = (ds.score_quantile.sel(split=split, drop=True) for split in ("train", "known", "unknown"))
    gaps = unknown.rename(quantile="other") - known
    threshold = train.sel(quantile=0.95, drop=True)
    sensitivity, specificity = (known <= threshold).mean("quantile"), (unknown > threshold).mean("quantile")
    found = {
        "auroc": (np.sign(gaps).mean(["quantile", "other"]) + 1) / 2,
        "sensitivity_95": sensitivity,
        "specificity_95": specificity,
        "accuracy_95": (sensitivity + specificity) / 2,
    }
    return xr.Dataset(found)


def ours(ds, row):
    """Return our values, one for each seed, at a row of a published table."""
    cell = {axis: row[axis] for axis in ds.dims if axis in row and axis != "seed"}
    return ds[row["metric"]].sel(cell).squeeze()

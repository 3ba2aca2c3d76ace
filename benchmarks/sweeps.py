"""Race `oodsweep run` against baseline.py, each from an empty folder. `sweeps.py [STUDY ...]`"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from measuring import header, oodsweep, python, row

from oodsweep import open_results

HERE = Path(__file__).parent


def largest_gap(ds, table):
    """Compare the main metric. The baseline lets rounding break ties, which moves lof's AUROC in few dimensions."""
    name = next(name for name in table if name in ds.data_vars)
    ours = ds[name].sel({axis: xr.DataArray(table[axis].to_numpy()) for axis in table if axis in ds.dims}).squeeze()
    assert (ours.isnull().values == table[name].isna()).all()
    return f"{name} {np.nanmax(abs(ours.values - table[name])):.0e}"


def race(study, folder):
    plan = json.loads(oodsweep("plan", study, "--out", folder / "run", "--json").output)
    ours, theirs = (
        oodsweep("run", study, "--out", folder / "run"),
        python(HERE / "baseline.py", study, folder / "a.csv"),
    )
    ds = open_results(folder / "run")
    spent = float(ds.seconds.sum()) * plan["distinct"] / plan["cells"]
    row(
        study.stem,
        f"{plan['cells']:,}",
        f"{ours.seconds:.1f} s",
        f"{theirs.seconds:.0f} s",
        f"{theirs.seconds / ours.seconds:.1f}x",
        largest_gap(ds, pd.read_csv(folder / "a.csv")),
        f"{plan['core_seconds']:.1f} / {spent:.1f}",
        f"{plan['peak_bytes'] / 1e6:.0f} / {ours.peak_bytes / 1e6:.0f}",
    )


if __name__ == "__main__":
    header("study", "cells", "ours", "baseline", "ratio", "largest gap", "core-s, plan / run", "MB, plan / run")
    for study in list(map(Path, sys.argv[1:])) or sorted(HERE.glob("studies/*.toml")):
        with tempfile.TemporaryDirectory() as scratch:
            race(study, Path(scratch))

"""Time a sample of the thesis's whole study here and in another checkout, and compare their numbers.

The sample is one seed and one generator of each study in studies/thesis/, with n up to --max-n and d up to --max-d
where they are axes. The planes of correlations and variances have one n and one d, and run whole.
"""

import argparse
import json
import os
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import xarray as xr
from measuring import header, python, row

HERE = Path(__file__).resolve().parent
STUDIES = {file.stem: file for file in sorted(HERE.glob("studies/thesis/*.toml"))}
RUN = "import json, sys, oodsweep; oodsweep.run(json.loads(sys.argv[1]), sys.argv[2], quiet=True)"


def sample(file, max_n, max_d):
    """Return a study's sample, and how many times as many seeds and generators the whole study has."""
    study = tomllib.loads(file.read_text())
    grid = study["grid"]
    replicates = len(grid["seed"]) * len(grid.get("generator", [None]))
    grid |= {"seed": 0, "generator": "gaussian"}
    for axis, most in {"n": max_n, "d": max_d}.items():
        if isinstance(grid[axis], list):
            grid[axis] = [value for value in grid[axis] if value <= most]
    return study, replicates


def run(checkout, study, out):
    os.environ["PYTHONPATH"] = str(checkout)
    return python("-P", "-c", RUN, json.dumps(study), out).seconds


def largest_gap(ours, theirs):
    """Compare what no threshold enters, since the rule for those may differ between versions."""
    datasets = [xr.open_zarr(folder / "results.zarr", chunks=None) for folder in (ours, theirs)]
    name = next(name for name in ("auroc", "iou", "mse_cov") if name in datasets[0])
    first, second = (dataset[name].values for dataset in datasets)
    assert (np.isnan(first) == np.isnan(second)).all()
    return f"{name} {np.nanmax(abs(first - second)):.0e}"


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("studies", nargs="*", help=f"some of {', '.join(STUDIES)}; all by default")
    parser.add_argument("--max-n", type=int, default=10_000)
    parser.add_argument("--max-d", type=int, default=1000)
    options = parser.parse_args()
    checkouts = {"here": HERE.parent, "other": options.other.resolve()}
    totals = dict.fromkeys(checkouts, 0.0)
    header("study", "here", "other", "ratio", "largest gap")
    for name in options.studies or STUDIES:
        study, replicates = sample(STUDIES[name], options.max_n, options.max_d)
        tiny = study | {"grid": study["grid"] | {"n": 30, "d": 20}}
        seconds = {}
        for side, checkout in checkouts.items():
            run(checkout, tiny, scratch / side / "warm")  # compiles the loops
            seconds[side] = run(checkout, study, scratch / side / name)
            totals[side] += replicates * seconds[side]
        gap = largest_gap(scratch / "here" / name, scratch / "other" / name)
        row(name, *(f"{each:.1f} s" for each in seconds.values()), f"{seconds['other'] / seconds['here']:.2f}x", gap)
    ratio = totals["other"] / totals["here"]
    row("all, times their seeds and generators", *(f"{each:.0f} s" for each in totals.values()), f"{ratio:.2f}x", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

"""How busy the engine keeps its workers, and what it costs a cell. `scheduling.py [busy|simulated|instant] [--small]`

The cells of `busy` and `simulated` sleep for 0.05 to 5 seconds, evenly on a logarithmic scale and unknown to the
planner. The share is their time over that of all workers, from the first cell's start to the last one's end.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from measuring import header, oodsweep, python, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from virtual_cluster import BlindFunction, Simulation

CELLS_FOR_EACH_WORKER = 60

SLEEPER = """
import os, random, time

def f(x, scale):
    start = time.time()
    time.sleep(scale * 0.05 * 100 ** random.Random(x).random())
    return {"start": start, "end": time.time(), "pid": os.getpid()}
"""

PIPEFUNC = """
import sys
from pipefunc import Pipeline, pipefunc

@pipefunc(output_name="value", mapspec="x[i], y[j] -> value[i, j]")
def f(x, y):
    return x * y

if __name__ == "__main__":
    inputs = {"x": list(range(int(sys.argv[1]))), "y": list(range(100))}
    Pipeline([f]).map(inputs, run_folder=sys.argv[2], storage="file_array", show_progress=False)
"""


def write_study(folder, source, grid, settings=""):
    (folder / "lab.py").write_text(source)
    axes = "".join(f"{name} = {{ start = 0, stop = {count - 1} }}\n" for name, count in grid.items())
    (folder / "study.toml").write_text(f'experiment = "lab.py:f"\n[grid]\n{axes}{settings}')
    return folder / "study.toml"


def busy(folder, small):
    workers = 4 if small else 64
    settings = f'scale = {0.2 if small else 1}\n[settings]\nvariables = ["start", "end", "pid"]'
    study = write_study(folder, SLEEPER, {"x": CELLS_FOR_EACH_WORKER * workers}, settings)
    usage = oodsweep("run", study, "--out", folder / "out", "--workers", workers)
    cells = xr.open_zarr(folder / "out" / "results.zarr", chunks=None).to_dataframe()
    slept = (cells.end - cells.start).sum()
    span = cells.end.max() - cells.start.min()
    since_joining = (cells.end.max() - cells.groupby("pid").start.min()).sum()
    header("real workers", "cells", "busy", "from each worker's first cell", "over the whole command")
    shares = [slept / (workers * span), slept / since_joining, slept / (workers * usage.seconds)]
    row(workers, f"{len(cells):,}", *(f"{share:.1%}" for share in shares))


def simulated(_, small):
    workers = 100 if small else 1000
    seconds = 0.05 * 100 ** np.random.default_rng(0).random((1, CELLS_FOR_EACH_WORKER * workers))
    header("simulated workers", "cells", "order", "busy")
    for order, times in {"shuffled": seconds, "the slowest last": np.sort(seconds)}.items():
        share = Simulation(BlindFunction(1), times, workers).busy_share
        row(f"{workers:,}", f"{seconds.size:,}", order, f"{share:.1%}")


def instant(folder, small):
    count = 50 if small else 1000
    study = write_study(folder, "def f(x, y):\n    return x * y", {"x": count, "y": 100})
    ours = oodsweep("run", study, "--out", folder / "out").seconds
    (folder / "peer.py").write_text(PIPEFUNC)
    theirs = python(folder / "peer.py", count, folder / "pipefunc").seconds
    header("instant cells", "ours", "pipefunc, which also stores each cell", "ratio")
    row(f"{100 * count:,}", f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    parts = {"busy": busy, "simulated": simulated, "instant": instant}
    for name in [argument for argument in sys.argv[1:] if argument != "--small"] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), "--small" in sys.argv)

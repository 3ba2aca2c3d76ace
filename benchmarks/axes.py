"""Time k as an axis against its largest value alone, and plan the largest grids. `axes.py [--small]`"""

import sys
import tempfile
from pathlib import Path

from measuring import header, oodsweep, row

from oodsweep import open_results
from oodsweep.sweep.axes.columns import MAX_POINTS
from oodsweep.sweep.axes.entries import MAX_CELLS
from oodsweep.sweep.grid import MAX_GROUPS


def up_to(count):
    return f"{{ start = 1, stop = {count} }}"


def write_study(folder, before="", after="", **grid):
    study = folder / "study.toml"
    axes = "".join(f"{name} = {value}\n" for name, value in grid.items())
    study.write_text(f"{before}\n[grid]\n{axes}{after}")
    return study


def neighbours(folder, n, d):
    header(f"knn and lof at n = {n}, d = {d}", "whole command", "in the cells")
    grid = {"n": n, "d": d, "h": 8, "detector": ["knn(k=$k)", "lof(k=$k)"]}
    oodsweep("run", write_study(folder, k=100, seed=1, **grid), "--out", folder / "warm")
    for name, k in {"k = 100": 100, "k = 1 to 100": up_to(100)}.items():
        usage = oodsweep("run", write_study(folder, k=k, **grid), "--out", folder / name, "--workers", 1)
        row(name, f"{usage.seconds:.2f} s", f"{float(open_results(folder / name).seconds.sum()):.2f} s")


def largest_grids(folder, shrink):
    (folder / "lab.py").write_text("def f(x):\n    return x\n")
    cell = {"n": 10, "d": 2, "h": 1, "detector": '"ed"'}
    groups = MAX_GROUPS // shrink
    members = MAX_POINTS // shrink
    cells = MAX_CELLS // shrink
    studies = {
        f"{groups:,} n by {cells // groups} h": cell | {"n": up_to(groups), "h": up_to(cells // groups)},
        f"{members:,} h by {cells // members} seeds": cell | {"h": up_to(members), "seed": up_to(cells // members)},
        f"{cells:,} seeds, all but 5 excluded": cell | {"seed": up_to(cells), "after": "[[exclude]]\nseed.min = 6"},
        f"{members:,} calls of a function": {"before": 'experiment = "lab.py:f"', "x": up_to(members)},
    }
    header("plan", "time", "memory")
    for name, study in studies.items():
        usage = oodsweep("plan", write_study(folder, **study), "--out", folder / "none")
        row(name, f"{usage.seconds:.1f} s", f"{usage.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    small = "--small" in sys.argv
    with tempfile.TemporaryDirectory() as scratch:
        neighbours(Path(scratch), *((300, 50) if small else (2500, 750)))
        largest_grids(Path(scratch), 100 if small else 1)

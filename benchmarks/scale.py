"""Time and memory of every command, from ten cells to a million, and of the largest draws. `scale.py [grids|draws]`"""

import json
import sys
import tempfile
from pathlib import Path

from measuring import header, oodsweep, python, row

from oodsweep.detectors.registry import MEASURES

DETECTORS = ["ed", "sed", "manhattan", "md", "minmax_fraction", "minmax_distance", "knn", "knn(k=5)", "lof", "lof(k=5)"]
TEN = {"n": 50, "d": 5, "h": 1, "detector": DETECTORS}
MANY = TEN | {"n": [25, 50, 75, 100], "d": [2, 5, 10, 15, 20], "h": [1, 2, 4, 8, 16]}
GRIDS = {"10": TEN, "100,000": MANY | {"seed": list(range(100))}, "1,000,000": MANY | {"seed": list(range(1000))}}


def write(path, grid, n_test=1000):
    lines = [f"grid.{axis} = {json.dumps(values)}" for axis, values in grid.items()]
    path.write_text("\n".join([*lines, f"settings.n_test = {n_test}"]))
    return path


def describe(usage):
    return (
        f"{usage.seconds:.2f} s, {usage.peak_bytes / 1e6:,.0f} MB" if usage.seconds > 0.5 else f"{usage.seconds:.2f} s"
    )


def commands(study, out):
    run = ["run", study, "--out", out]
    yield from {"run": run, "run again": run, "plan": ["plan", *run[1:]], "--help": ["--help"]}.items()
    yield from ((name, [name, out]) for name in ("status", "show", "plot", "report", "export"))
    yield "export to Parquet", ["export", out, "--out", out / "results.parquet"]
    (out / "results.zarr/.zmetadata").unlink()
    yield "collect", ["collect", out]


def grids(folder):
    columns = []
    for name, grid in GRIDS.items():
        study, out = write(folder / "study.toml", grid, n_test=100), folder / name
        found = {label: describe(oodsweep(*command)) for label, command in commands(study, out)}
        found["open_results()"] = describe(python("-c", f"import oodsweep; oodsweep.open_results({str(out)!r})"))
        columns.append(found | {"files": sum(path.is_file() for path in out.rglob("*"))})
    header("command", *(f"{name} cells" for name in GRIDS))
    for label in columns[0]:
        row(label, *(column[label] for column in columns))


def draws(folder):
    header("n = 50,000", "run", "plan")
    for label, d, detectors in [("all but abof", 1000, sorted(MEASURES.keys() - {"abof"})), ("knn", 10_000, "knn")]:
        study = write(folder / f"{d}.toml", {"n": 50_000, "d": d, "h": 8, "detector": detectors})
        plan = json.loads(oodsweep("plan", study, "--out", folder / str(d), "--json").output)
        expected = f"{plan['core_seconds']:.0f} core-s, {plan['peak_bytes'] / 1e6:,.0f} MB"
        row(f"d = {d:,}, {label}", describe(oodsweep("run", study, "--out", folder / str(d))), expected)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["grids", "draws"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"grids": grids, "draws": draws}[part](Path(scratch))

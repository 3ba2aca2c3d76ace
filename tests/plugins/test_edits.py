"""A small project is edited at random, and a resumed run always gives what its text says."""

import warnings

import numpy as np
import pytest
import xarray as xr

import oodsweep

FILES = {
    "lab.py": """
import functools, os, sys
from pathlib import Path
import numpy as np
HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "lib"))
import inserted
ON_IMPORT = int((HERE / "on_import.txt").read_text())

@functools.cache
def cached():
    return int(np.loadtxt(HERE / "cached.txt"))

def make(enclosed):
    return lambda: enclosed
closure = make({closure})

def f(x, default={default}):
    import lazy
    optional = HERE / "optional.txt"
    return dict(
        code=x + 10 * default + 100 * closure() + 1000 * f.attribute + 10000 * otherwise,
        helpers=inserted.VALUE + 10 * lazy.value(),
        data=ON_IMPORT + 10 * cached() + 100 * int((HERE / f"cell{{x}}.txt").read_text()),
        found=len(os.listdir(HERE / "folder")) + 10 * optional.exists(),
    )
f.attribute = {attribute}

def unrelated():
    return {unrelated}  # {comment}

if __name__ == "__main__":
    otherwise = 0
else:
    otherwise = {otherwise}
""",
    "lib/inserted.py": "VALUE = {inserted}",
    "lazy.py": "def value():\n    from lib import deep\n    return deep.VALUE",
    "lib/deep.py": "VALUE = {deep}",
    "on_import.txt": "{on_import}",
    "cached.txt": "{cached}",
    "cell0.txt": "{cell0}",
    "cell1.txt": "{cell1}",
    "cell2.txt": "{cell2}",
}
IDLE = ["unrelated", "comment"]
KNOBS = ["closure", "default", "attribute", "otherwise", "inserted", "deep", "on_import", "cached"]
KNOBS += ["listed", "optional", "cell0", "cell1", "cell2", *IDLE]
VARIABLES = ["code", "helpers", "data", "found"]


def write(project, knobs):
    for name, template in FILES.items():
        project.write(name, template.format(**knobs))
    for number in range(3):
        (project.path / "folder" / str(number)).unlink(missing_ok=True)
    for number in range(knobs["listed"] + 1):
        project.write(f"folder/{number}", "")
    (project.path / "optional.txt").unlink(missing_ok=True)
    if knobs["optional"] == 1:
        project.write("optional.txt", "")


def by_hand(knobs, x):
    code = x + 10 * knobs["default"] + 100 * knobs["closure"] + 1000 * knobs["attribute"] + 10000 * knobs["otherwise"]
    data = knobs["on_import"] + 10 * knobs["cached"] + 100 * knobs[f"cell{x}"]
    return [code, knobs["inserted"] + 10 * knobs["deep"], data, knobs["listed"] + 1 + 10 * (knobs["optional"] == 1)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_every_resumed_result_is_that_of_a_fresh_folder(project, sweep, seed):
    rng = np.random.default_rng(seed)
    knobs = dict.fromkeys(KNOBS, 0)
    tables = {"experiment": "lab.py:f", "settings": {"variables": VARIABLES}}
    write(project, knobs)
    xs = [0, 1, 2]
    sweep({"x": xs}, "out", **tables)
    for knob in rng.permutation(KNOBS):
        knobs[knob] = 1 if knob == "optional" else int(rng.integers(1, 3))
        write(project, knobs)
        if knob in IDLE:
            assert oodsweep.plan({"grid": {"x": xs}, **tables}, "out")["to_compute"] == 0
        xs = sorted(rng.choice(3, 2, replace=False).tolist())
        resumed = sweep({"x": xs}, "out", **tables)[VARIABLES]
        assert resumed.to_dataarray().values.T.tolist() == [by_hand(knobs, x) for x in xs], knob
    xr.testing.assert_equal(resumed, sweep({"x": xs}, **tables)[VARIABLES])


def test_plan_names_the_file_and_a_moved_study_keeps_its_cells(project, cli, monkeypatch):
    """With the real command and worker processes, and a helper that only the driver's path leads to."""
    lab = """
        from pathlib import Path
        import numpy as np
        import helper
        def f(x): return helper.scale(x) + np.load(Path(__file__).with_name("w.npy"))
        """
    project.write("lab.py", lab)
    project.write("study.toml", 'experiment = "lab.py:f"\n[grid]\nx = [1, 2]')
    np.save(project.path / "w.npy", 10)
    monkeypatch.syspath_prepend(project.write("../lib/helper.py", "def scale(x): return x * 2").parent)
    cli("run study/study.toml --out study/out --workers 1")
    project.path = project.path.rename(project.path.with_name("moved"))

    def why():
        return oodsweep.plan(project.path / "study.toml", project.path / "out")["why"]

    assert why() == {}
    np.save(project.path / "w.npy", 20)
    assert why() == {"w.npy changed": 2}
    np.save(project.path / "w.npy", 10)
    project.edit("../lib/helper.py", "2", "100")
    assert why() == {"helper.py (imported by f) changed": 2}


@pytest.mark.parametrize("axis", ["detector", "generator"])
def test_a_detectors_or_a_generators_data_file(project, sweep, axis):
    lab = """
        import numpy as np
        class detector:
            def fit(self, X): self.w = np.load("w.npy")
            def outlierness(self, Q): return self.w * np.linalg.norm(Q, axis=1)
        def generator(rng, n, d): return np.load("w.npy") * rng.standard_normal((n, d))
        """
    project.write("lab.py", lab)
    grid = {"n": 20, "d": 2, "h": [1, 2], "detector": "ed", axis: f"lab.py:{axis}"}
    thresholds = []
    for w in (1, 3):
        np.save("w.npy", w)
        thresholds.append(sweep(grid, "out", settings={"n_test": 20}).threshold)
        assert oodsweep.plan({"grid": grid, "settings": {"n_test": 20}}, "out")["to_compute"] == 0
    xr.testing.assert_allclose(thresholds[1], 3 * thresholds[0])


def test_a_cell_whose_file_changed_under_it_is_not_reused(project, sweep):
    lab = """
        import os, pathlib
        def f(x):
            value = int(pathlib.Path("w.txt").read_text())
            os.system("echo 3 > w.txt")
            return value
        """
    project.write("lab.py", lab)
    project.write("w.txt", "2")
    with warnings.catch_warnings(action="ignore"):
        sweep({"x": 1}, "out", experiment="lab.py:f")
    assert sweep({"x": 1}, "out", experiment="lab.py:f").value.item() == 3

"""Users' own detectors, generators and functions."""

import os

import numpy as np
import oracles
import pytest
import xarray as xr
from pyod.models.ecod import ECOD
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline

import oodsweep
from oodsweep.detectors import KNN

MYLAB = '''
"""My lab's code."""
import os
import numpy as np
from helpers import centre

class MyScore:
    def __init__(self, alpha=1):
        self.alpha = alpha
    def fit(self, X):
        self.mean = centre(X)
        X[:] = 0  # which must not reach other detectors
    def outlierness(self, Q):
        return np.linalg.norm(Q - self.mean, axis=1) ** self.alpha

def raises(train, queries):
    raise KeyError("my bug")
def nan(train, queries):
    return np.full(len(queries), np.nan)
def wide(train, queries):
    return queries
def exits(train, queries):
    raise SystemExit(3)
def near_only(train, queries):
    assert queries.mean() < 10
    return abs(queries).sum(axis=1)
def pid(train, queries):
    return np.full(len(queries), os.getpid())

def box(rng, n, d, width=1):
    return rng.uniform(-width, width, (n, d))
def power(base, exponent):
    return {"value": base ** exponent, "sum": base + exponent}
'''
CELL = {"n": 60, "d": 4, "h": 3, "seed": 7}
SETTINGS = {"n_test": 50, "calibration": "train"}


@pytest.fixture(autouse=True)
def mylab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "helpers.py").write_text("def centre(X):\n    return X.mean(axis=0)\n")
    (tmp_path / "mylab.py").write_text(MYLAB)
    return tmp_path / "mylab.py"


def rows():
    rng = np.random.default_rng(7)
    return rng.standard_normal((60, 4)), rng.standard_normal((50, 4)), rng.standard_normal((50, 4)) + 1.5


def test_plugins_on_worker_processes():
    forest = "sklearn.ensemble:IsolationForest(n_estimators=50)"
    broken = [f"mylab.py:{name}" for name in ("raises", "nan", "wide", "exits")]
    detectors = ["mylab.py:MyScore(alpha=2)", forest, "pyod.models.ecod:ECOD", "pyod.models.knn:KNN"]
    detectors += ["mylab.py:pid", "ed", *broken]
    with pytest.warns(UserWarning, match="4 cells failed"):
        ds = oodsweep.run({"grid": CELL | {"detector": detectors}, "settings": SETTINGS}, workers=1)
    assert ds.status.values.ravel().tolist() == ["done"] * 6 + ["failed"] * 4
    ds = ds.squeeze([axis for axis in ds.auroc.dims if axis != "detector"])
    assert ds.threshold.sel(detector="mylab.py:pid").max() != os.getpid()
    train, *tests = rows()
    model = IsolationForest(n_estimators=50, random_state=7).fit(train)
    ecod = ECOD().fit(train)
    for label, score in {
        detectors[0]: lambda rows: oracles.ed(train, rows) ** 2,
        forest: lambda rows: -model.score_samples(rows),
        detectors[2]: lambda rows: np.concatenate([ecod.decision_function(row[None]) for row in rows]),
        "ed": lambda rows: oracles.ed(train, rows),
    }.items():
        oracles.assert_metrics(ds.sel(detector=label), *map(score, tests), {"train": score(train)})
    assert (ds.auroc.sel(detector=[*detectors[:2], "pyod.models.knn:KNN"]) > 0.8).all()


def test_a_failure_keeps_its_traceback_and_costs_no_other_h(sweep, cli):
    grid = CELL | {"h": [1, 100], "detector": [f"mylab.py:{name}" for name in ("near_only", "raises", "nan", "wide")]}
    with pytest.warns(UserWarning, match="7 cells failed"):
        assert sweep(grid, "out").status.squeeze().values[:, 0].tolist() == ["done", "failed"]
    status = cli("status out")
    for cause in ("2 failed: KeyError: 'my bug'", "nan gave a score that is NaN", "wide returned the shape (60, 4)"):
        assert cause in status
    assert 'raise KeyError(\\"my bug\\")' in cli("status out --json")


@pytest.mark.parametrize(
    ("file", "old", "new", "changed_part"),
    [
        ("mylab.py", "import os", "# a comment\n\nimport   os", None),
        ("mylab.py", "My lab's code.", "Another docstring.", None),
        ("mylab.py", "** self.alpha", "* self.alpha", "the code of MyScore"),
        ("helpers.py", "mean", "max", "helpers.py (imported by MyScore)"),
        ("mylab.py", "base + exponent", "base - exponent", None),
    ],
)
def test_an_edit_recomputes_the_plugins_cells_and_no_others(sweep, mylab, file, old, new, changed_part):
    grid = CELL | {"detector": ["ed", "mylab.py:MyScore(alpha=2)"]}
    before = sweep(grid, "out")
    (path := mylab.with_name(file)).write_text(path.read_text().replace(old, new))
    assert oodsweep.plan({"grid": grid}, "out")["why"] == ({f"{changed_part} changed": 1} if changed_part else {})
    changed = (sweep(grid, "out").threshold != before.threshold).any(["calibration", "tpr"])
    assert changed.values.ravel().tolist() == [False, bool(changed_part)]


def test_objects(sweep):
    def distance(train, queries):
        return oracles.ed(train, queries)

    pipeline = make_pipeline(PCA(4), LocalOutlierFactor(n_neighbors=10))
    detectors = ["ed", distance, "lof", pipeline, "knn(k=3, reduce='max')", KNN(k=3)]
    ds = sweep(CELL | {"detector": detectors}, "out", settings=SETTINGS)
    ed, own, lof, theirs, *_ = ds.auroc.values.ravel()
    assert (own, theirs) == pytest.approx((ed, lof))
    assert ds.detector.values[[1, -1]].tolist() == ["distance", "knn(k=3)"]
    assert oodsweep.plan({"grid": CELL | {"detector": detectors}, "settings": SETTINGS}, "out")["to_compute"] == 0


def test_an_objects_state_and_closure_are_part_of_its_key(sweep):
    def scaled(factor):
        return lambda train, queries: factor * abs(queries).sum(axis=1)

    ds = sweep(CELL | {"detector": [scaled(1), scaled(2)]}, "out")
    first, second = (ds.threshold.isel(detector=i, drop=True) for i in range(2))
    xr.testing.assert_allclose(second, 2 * first)
    assert oodsweep.plan({"grid": CELL | {"detector": [scaled(2), scaled(3)]}}, "out")["to_compute"] == 1


def test_a_generator(sweep):
    grid = CELL | {"generator": ["uniform", "mylab.py:box", "mylab.py:box(width=3)"], "f_corr": 1, "g_corr": [0, 0.5]}
    ours, same, wider = sweep(grid | {"detector": ["md", "knn"]}).auroc.values
    np.testing.assert_allclose(same, ours, atol=0.02)  # the same distribution, dealt in another order
    assert (wider < ours).all()


def test_a_function_over_its_own_axes(sweep):
    tables = {"experiment": "mylab.py:power", "settings": {"variables": ["value", "sum"]}}
    with pytest.warns(UserWarning, match="1 cells failed .ZeroDivisionError"):
        ds = sweep({"base": [0, 2], "exponent": [-1, 3]}, "out", **tables)
    np.testing.assert_array_equal(ds.value, [[np.nan, 0], [0.5, 8]])
    assert ds["sum"].sel(base=2, exponent=3) == 5
    assert oodsweep.plan({"grid": {"exponent": [3, 4], "base": 2}, **tables}, "out")["to_compute"] == 1


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("mylab.py:MyScor", "did you mean 'MyScore'"),
        ("mylab.py:MyScore(alfa=2)", "did you mean 'alpha'"),
        ("missing.py:MyScore", "No such file"),
        ("no_such_package:X", "there is no module"),
        ("sklearn.preprocessing:StandardScaler", "no way to score rows"),
        ("fractions:Fraction", "is not a detector"),
    ],
)
def test_a_bad_plugin_is_refused_at_once(label, message):
    with pytest.raises(oodsweep.InputError, match=message):
        oodsweep.plan({"grid": CELL | {"detector": label}})

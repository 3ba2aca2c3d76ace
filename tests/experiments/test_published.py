"""The thesis's published values, from the studies that ship."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import thesis

from oodsweep.studies import shipped


def published(name, figure=""):
    table = pd.read_csv(Path(thesis.__file__).parent / "published" / f"{name}.csv")
    return table[table.figure.str.startswith(figure)].replace({"generator": {"mvn": "gaussian"}})


def study_of(table, figure):
    """Narrow a shipped study to the cells of a table, which have to be among its own."""
    study = tomllib.loads(shipped()[f"fig{figure.replace('.', '-')}"].read_text())
    for axis, values in study["grid"].items():
        if axis in table:
            wanted = table[axis].unique().tolist()
            assert isinstance(values, dict) or set(wanted) <= set(np.atleast_1d(values).tolist())
            study["grid"][axis] = wanted
    return study


def test_figure_3_10(sweep):
    table = published("roc_seed0")
    ds = sweep({"n": 1000, "d": 250, "h": 8, "detector": list(table.detector)}, settings=thesis.SETTINGS)
    found = thesis.metrics_from_percentiles(ds).auroc.squeeze()
    np.testing.assert_allclose(found, table.auroc_from_curve, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("figure", "tolerance"), [("3.11", 1e-6), ("3.13", 1e-6), ("3.14", 0.01), ("3.18", 0.01)])
def test_detection(sweep, figure, tolerance):
    table = published("detection", figure)
    ds = thesis.metrics_from_percentiles(sweep(**study_of(table, figure) | {"settings": thesis.SETTINGS}))
    found = np.array([thesis.ours(ds, row) for _, row in table.iterrows()])
    np.testing.assert_allclose(found.mean(axis=1), table["mean"], rtol=0, atol=tolerance)
    np.testing.assert_allclose(found.std(axis=1, ddof=1), table["std"], rtol=0, atol=tolerance)


def test_overlap(sweep):
    ds = sweep(**study_of(table := published("overlap"), "3.22"))
    found = np.array([thesis.ours(ds, row) for _, row in table.iterrows()])
    np.testing.assert_allclose(found.mean(axis=1), table["mean"], rtol=0, atol=1e-6)


def test_estimation_within_seed_noise(sweep):
    ds = sweep(**study_of(table := published("estimation"), "3.25"))
    found = np.array([thesis.ours(ds, row) for _, row in table.iterrows()])
    standard_error = np.sqrt((found.var(axis=1, ddof=1) + table["std"] ** 2) / 5)
    assert (abs(found.mean(axis=1) - table["mean"]) < 3 * standard_error).all()


def test_leave_one_out_mends_the_thresholds_of_knn_and_md(sweep):
    ds = sweep({"n": 2500, "d": 750, "h": 8, "seed": thesis.SEEDS, "detector": ["knn", "md"]})
    sensitivity = ds.sensitivity.sel(tpr=0.95)
    assert (sensitivity.sel(calibration="train") < 0.005).all()
    assert (abs(sensitivity.sel(calibration="loo") - 0.95) <= 0.02).all()

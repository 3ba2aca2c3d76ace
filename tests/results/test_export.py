import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results import export as module
from oodsweep.results.export import export

READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}


@pytest.mark.parametrize("suffix", READERS)
def test_a_table_written_in_blocks_has_each_cell_once(detection, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(module, "_BLOCK", 250)
    left_out = export(detection, path := tmp_path / f"a.{suffix}")
    expected = detection[["status", "auroc", "aupr_in", "seconds"]].to_dataframe(detection.status.dims).reset_index()
    pd.testing.assert_frame_equal(READERS[suffix](path), expected, check_dtype=False, rtol=1e-14, atol=0)
    assert left_out == ["score_quantile", "sensitivity"]
    assert max(map(len, module._frames(detection[["auroc"]]))) <= 250


def test_further_axes_become_columns(detection, corner, tmp_path):
    export(detection, tmp_path / "a.csv", ["auroc", "sensitivity"], sel=corner)
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table)[-5:] == ["calibration", "tpr", "status", "auroc", "sensitivity"]
    np.testing.assert_allclose(table.sensitivity, detection.sensitivity.sel(corner).values.ravel())


def test_features_have_a_row_for_each_class(features, tmp_path):
    assert export(features, tmp_path / "a.csv") == []
    table = pd.read_csv(tmp_path / "a.csv")
    assert len(table) == features.auroc.size
    assert set(table.query("class_status == 'undefined'").label) == {"eel"}


def test_csv_labels_are_not_formulas(stored, tmp_path):
    export(stored("own").assign_coords(label=["=1+1", " @a", 'a, "b"']).rename(loss="+y"), tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    assert table.label.unique().tolist() == ["'=1+1", "' @a", 'a, "b"']
    assert list(table) == ["x", "label", "status", "'+y"]


@pytest.mark.parametrize("name", ["detection", "features", "wide"])
def test_netcdf_holds_everything(stored, tmp_path, name):
    assert export(stored(name), tmp_path / "a.nc") == []
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "a.nc"), stored(name).compute())


def test_a_failed_export_keeps_the_old_file(stored, tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("no space left")

    (path := tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", full_disk)
    with pytest.raises(OSError, match="no space"):
        export(stored("own"), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "metrics", "message"),
    [
        ("a.xlsx", (), r"\.csv or \.parquet or \.nc"),
        ("", (), "is a folder"),
        ("a.csv", ["sensitivity", "score_quantile"], "different axes"),
        ("a.nc", (), r"\[netcdf\]"),
    ],
)
def test_bad_calls(detection, tmp_path, monkeypatch, name, metrics, message):
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    with pytest.raises(InputError, match=message):
        export(detection, tmp_path / name, metrics)

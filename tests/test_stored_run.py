"""Run folders that releases wrote have to open and resume. Never rewrite one; add a folder for a new format."""

import shutil
import tomllib
from pathlib import Path

import pytest
import xarray as xr
from sklearn.metrics import roc_auc_score

import oodsweep
from oodsweep.detectors.registry import BUILT_INS

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(path.name for path in STORED.glob("*.zip")))
def folder(request, tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["detection", "overlap", "estimation", "features"])
def run(request, folder):
    return folder / request.param


def study_of(run):
    return tomllib.loads((run / "study-copy.toml").read_text())


def test_the_dataset_opens_and_the_memo_holds_all_of_it(run, cli):
    stored = oodsweep.open_results(run)
    assert "done" in stored.status
    shutil.rmtree(run / "results.zarr")
    cli(f"collect {run.name}")
    xr.testing.assert_equal(oodsweep.open_results(run), stored)


def test_it_resumes_with_the_numbers_of_a_fresh_run(run, sweep, request):
    """So a change that moves a built-in's numbers has to raise its version, which outdates the stored ones."""
    study = study_of(run)
    plan = oodsweep.plan(study, run)
    if "format-1" in request.node.name and run.name in ("detection", "features"):  # their thresholds have changed
        assert plan["to_compute"] == plan["cells"] - plan["excluded"]
    else:
        assert all("version of" in why for why in plan["why"])
    study["grid"]["seed"].append(9)
    resumed, fresh = sweep(**study, out=run), sweep(**study)
    xr.testing.assert_allclose(resumed.drop_vars("seconds"), fresh.drop_vars("seconds"), rtol=1e-8, atol=1e-12)


def test_the_rankings_and_train_thresholds_of_format_1_still_hold(tmp_path, sweep):
    shutil.unpack_archive(STORED / "format-1.zip", tmp_path)
    stored, fresh = oodsweep.open_results(tmp_path / "detection"), sweep(**study_of(tmp_path / "detection"))
    same = [
        ds[["auroc", "threshold"]].sel(calibration="train").drop_sel(detector=["irwd", "rmd"]) for ds in (stored, fresh)
    ]
    xr.testing.assert_allclose(*same, rtol=1e-8, atol=1e-12)


def test_every_detector_is_pinned(tmp_path):
    shutil.unpack_archive(max(STORED.glob("*.zip")), tmp_path)
    pinned = [study_of(tmp_path / run)["grid"]["detector"] for run in ("detection", "features")]
    assert set(BUILT_INS) <= {*pinned[0], *pinned[1]}


def test_opening_a_folder_changes_nothing(run, cli):
    def contents():
        return {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}

    before = contents()
    cli(f"status {run.name}")
    cli(f"show {run.name}")
    assert contents() == before


def test_the_stored_row_scores_give_the_stored_auroc(tmp_path):
    shutil.unpack_archive(STORED / "format-2.zip", tmp_path)
    rows = oodsweep.scores(run=tmp_path / "features", detector="vim")
    auroc = oodsweep.open_results(tmp_path / "features").overall_auroc.sel(detector="vim").item()
    assert roc_auc_score(rows.set != "known", rows.score) == pytest.approx(auroc)


def test_a_newer_format_is_refused_untouched(folder):
    memo = folder / "overlap/memo.sqlite"
    memo.write_bytes(newer := (content := memo.read_bytes())[:63] + b"\x63" + content[64:])
    with pytest.raises(oodsweep.InputError, match="has format 99"):
        oodsweep.run(study_of(memo.parent), memo.parent)
    assert memo.read_bytes() == newer

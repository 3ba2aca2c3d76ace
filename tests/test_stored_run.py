"""Run folders that releases wrote have to open and resume. Never rewrite one; add a folder for a new format."""

import shutil
import tomllib
from pathlib import Path

import pytest
import xarray as xr

import oodsweep
from oodsweep.detectors.registry import MEASURES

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


def test_it_resumes_with_the_numbers_of_a_fresh_run(run, sweep):
    """So a change that moves a built-in's numbers has to raise its version, which outdates the stored ones."""
    study = study_of(run)
    assert all("version of" in why for why in oodsweep.plan(study, run)["why"])
    study["grid"]["seed"].append(9)
    resumed, fresh = sweep(**study, out=run), sweep(**study)
    xr.testing.assert_allclose(resumed.drop_vars("seconds"), fresh.drop_vars("seconds"), rtol=1e-8, atol=1e-12)


def test_every_detector_is_pinned(folder):
    assert set(MEASURES) <= set(study_of(folder / "detection")["grid"]["detector"])


def test_a_newer_format_is_refused_untouched(folder):
    memo = folder / "overlap/memo.sqlite"
    memo.write_bytes(newer := (content := memo.read_bytes())[:63] + b"\x63" + content[64:])
    with pytest.raises(oodsweep.InputError, match="has format 99"):
        oodsweep.run(study_of(memo.parent), memo.parent)
    assert memo.read_bytes() == newer

"""Merging and pruning run folders."""

import io
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import oodsweep
from oodsweep.detectors.measures.neighbours import NearestNeighbours
from oodsweep.results.store import memo
from oodsweep.results.store.scores import stored_scores

GRID = {"n": 20, "d": 3, "h": [1, 2], "seed": [0, 1], "detector": ["ed", "knn"]}
FORMAT_1 = Path(__file__).parents[1] / "stored/format-1.zip"


def contents(*folders):
    return {file: file.read_bytes() for folder in folders for file in Path(folder).rglob("*") if file.is_file()}


def to_compute(grid, out):
    return oodsweep.plan({"grid": grid}, out)["to_compute"]


def test_a_merge_adds_cells_changes_no_source_and_can_be_repeated(sweep, cli):
    first, second = sweep(GRID, "a"), sweep(GRID | {"seed": [1, 2]}, "b")
    sources = contents("a", "b")
    assert "Added 12 cells" in cli("merge a b --out both")
    xr.testing.assert_equal(oodsweep.open_results("both"), first)
    merged = contents("both")
    assert "Added 0 cells" in cli("merge b a both --out both")
    assert contents("both") == merged
    assert contents("a", "b") == sources
    whole = sweep(GRID | {"seed": [0, 1, 2]}, "both")
    xr.testing.assert_equal(whole, xr.concat([first, second.sel(seed=[2])], "seed"))  # the seconds too


def test_a_merge_fills_in_failed_cells_and_never_brings_a_failure(sweep, cli, monkeypatch):
    sound = sweep(GRID, "sound")
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="4 cells failed"):  # noqa: PT031
        patch.setattr(NearestNeighbours, "scores", lambda *_: 1 / 0)
        sweep(GRID, "failed")
    assert "Added 0 cells" in cli("merge failed --out sound")
    assert "Added 4 cells" in cli("merge sound --out failed")
    for folder in ("sound", "failed"):
        xr.testing.assert_equal(oodsweep.open_results(folder).auroc, sound.auroc)


@pytest.mark.parametrize("fault", ["missing", "damaged", "interrupted"])
def test_a_merge_is_all_or_nothing(sweep, cli, monkeypatch, fault):
    for seed, folder in enumerate(["out", "a", "b"]):
        last = sweep(GRID | {"seed": seed}, folder)
    before, source = Path("out/memo.sqlite").read_bytes(), Path("b/memo.sqlite")
    if fault == "missing":
        source.unlink()
    elif fault == "damaged":
        source.write_bytes(source.read_bytes().replace(last.threshold.values.ravel()[0].tobytes(), bytes(8)))
    else:
        block = memo.Memo.block

        def failing(self, *arguments):
            if self.path == source:
                raise OSError("the disk went away")
            return block(self, *arguments)

        monkeypatch.setattr(memo, "PAGE", 1)  # so that the first source's cells are written by then
        monkeypatch.setattr(memo.Memo, "block", failing)
    assert "Error" in cli("merge a b --out out", expect=1 if fault == "interrupted" else 2)
    assert Path("out/memo.sqlite").read_bytes() == before


def test_a_merge_takes_format_1(sweep, cli):
    shutil.unpack_archive(FORMAT_1, ".")
    before = contents("overlap", "detection")
    cli("merge detection overlap --out both")
    assert contents("overlap", "detection") == before
    xr.testing.assert_equal(oodsweep.open_results("both"), oodsweep.open_results("detection"))
    study = tomllib.loads(Path("overlap/study-copy.toml").read_text())
    xr.testing.assert_equal(sweep(**study, out="both"), oodsweep.open_results("overlap"))


def test_row_scores_follow_their_cells(sweep, cli):
    rows = np.random.default_rng(0).normal(size=(3, 30, 4))
    for name, part in zip(("train", "known", "unknown"), rows, strict=True):
        np.save(name, part)
    tables = {"experiment": "features", "data": {"x": {name: f"{name}.npy" for name in ("train", "known", "unknown")}}}
    cells = [{"representation": "x", "detector": detector} for detector in ("ed", "knn")]
    for cell in cells:
        sweep(cell, cell["detector"], **tables)
    cli("merge knn --out ed")
    sweep({"detector": ["ed", "knn"]}, "ed", **tables)
    np.testing.assert_equal(stored_scores("ed", cells[1]), stored_scores("knn", cells[1]))
    sweep(cells[1], "ed", **tables)
    cli("prune ed --yes")
    assert stored_scores("ed", cells[1])


def test_prune_says_what_it_would_drop_and_asks(sweep, cli, monkeypatch):
    sweep(GRID, "out")
    monkeypatch.setattr(NearestNeighbours, "version", 99)
    kept = sweep(GRID | {"h": 1}, "out")
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    said = cli("prune out")
    assert "4  not in the study's grid" in said
    assert "2  outdated" in said
    assert to_compute(GRID, "out") == 2
    assert "Dropped 6 cells" in cli("prune out")
    assert to_compute(GRID, "out") == 4
    xr.testing.assert_identical(oodsweep.open_results("out"), kept)
    assert "Nothing was dropped" in cli("prune out")
    assert "not a run folder" in cli("prune nowhere", expect=2)


def subsets(*values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


grids = st.fixed_dictionaries({"n": subsets(3, 9), "h": subsets(1, 2), "detector": subsets("ed", "md", "knn")})


@settings(max_examples=6)
@given(st.lists(st.tuples(grids, subsets(0.9, 0.95)), min_size=2, max_size=3))
def test_prune_never_drops_a_cell_that_the_study_uses(sweep, cli, tmp_path_factory, history):
    out = tmp_path_factory.mktemp("out")
    for grid, tpr in history:
        study = {"grid": grid | {"d": 3}, "settings": {"tpr": tpr, "n_test": 20}}
        last = sweep(**study, out=out)
    cli(f"prune {out} --yes")
    assert oodsweep.plan(study, out)["to_compute"] == 0
    shutil.rmtree(out / "results.zarr")
    xr.testing.assert_identical(oodsweep.open_results(out), last)


@pytest.mark.parametrize("name", ["detection", "features"])
def test_prune_keeps_a_format_1_folder_whole(cli, name):
    shutil.unpack_archive(FORMAT_1, ".")
    before = oodsweep.open_results(name)
    cli(f"merge overlap --out {name}")
    assert "Dropped" in cli(f"prune {name} --yes")
    shutil.rmtree(f"{name}/results.zarr")
    xr.testing.assert_equal(oodsweep.open_results(name), before)


FRAGILE = "def f(x):\n    half = x / 2\n    return 1 / (half - 1)\n"


def test_debug_opens_a_failed_cell_and_then_runs_the_mended_code(lab):
    (lab.path / "lab.py").write_text(FRAGILE)
    lab.write(cells=4)
    lab.call("run", "--workers", 1, expect=1)
    before = (lab.out / "memo.sqlite").read_bytes()
    command = [sys.executable, "-m", "oodsweep", "debug", lab.out, "--pdb"]
    session = subprocess.run(command, input="p half * 123\nq\n", capture_output=True, text=True)
    assert session.returncode == 1
    assert "ZeroDivisionError" in session.stderr
    assert "x=2" in session.stdout
    assert "123.0" in session.stdout
    (lab.path / "lab.py").write_text(FRAGILE.replace("- 1", "+ 3"))
    assert "value: 0.25" in lab.call("debug", "--sel", "x=2")
    assert (lab.out / "memo.sqlite").read_bytes() == before


def test_debug_gives_the_numbers_of_the_run(sweep, cli):
    found = sweep(GRID | {"k": [2, 5], "detector": ["md", "knn(k=$k)"], "n": "$d + $k - 2"}, "out")
    auroc = found.auroc.sel(k=5, h=2, seed=1, detector="knn(k=$k)").item()
    assert f"auroc: {auroc:.6f}".rstrip("0") in cli("debug out --sel k=5 --sel h=2 --sel seed=1 --sel detector=knn")
    assert "undefined: the covariance is singular" in cli("debug out --sel k=2 --sel detector=md")

"""The dataset never shows a value under the wrong label, whoever is rebuilding it."""

import json
import logging
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import xarray as xr
from running import CELLS

import oodsweep
from oodsweep.results.store import dataset
from oodsweep.results.store.lock import RunLock, holder

GRID = {"n": 20, "d": 3, "h": [1, 2], "detector": ["ed", "knn"]}


@pytest.fixture
def out(sweep, tmp_path):
    sweep(GRID, tmp_path / "out")
    return tmp_path / "out"


def test_a_run_waits_for_a_reader_that_is_rebuilding_the_store(sweep, out, monkeypatch):
    shutil.rmtree(out / "results.zarr")
    half_written, run_waits = threading.Event(), threading.Event()
    read_region, wait_for_vacancy = dataset._read_region, RunLock._wait_for_vacancy

    def paused(*arguments):
        half_written.set()
        assert run_waits.wait(60)
        return read_region(*arguments)

    monkeypatch.setattr(dataset, "_read_region", paused)
    monkeypatch.setattr(RunLock, "_wait_for_vacancy", lambda lock: run_waits.set() or wait_for_vacancy(lock))
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(oodsweep.open_results, out)
        assert half_written.wait(60)
        after = sweep(GRID | {"h": [1, 2, 3]}, out)
    xr.testing.assert_equal(reader.result().sel(h=[1, 2]), after.sel(h=[1, 2]))
    with xr.open_zarr(out / "results.zarr") as stored:
        xr.testing.assert_equal(stored, after)


def test_a_run_leaves_the_draft_of_an_export_alone(sweep, out):
    (export := out / ".results.0123abcd.draft.csv").touch()
    (killed := out / ".results.0123abcd.draft.zarr").mkdir()
    sweep(GRID, out)
    assert export.exists()
    assert not killed.exists()


@pytest.mark.parametrize(
    "opener", [lambda out: oodsweep.open_results(out, lazy=True), lambda out: xr.open_zarr(out / "results.zarr")]
)
def test_a_store_that_was_opened_lazily_refuses_another_grids_values(sweep, out, opener):
    lazy = opener(out)
    sweep(GRID | {"h": [2, 9]}, out)
    with pytest.raises(RuntimeError, match="checksum"):
        lazy.auroc.sel(h=1).load()


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.filterwarnings("ignore:.*(Zarr V3 specification|Zarr format 3)")
def test_the_returned_dataset_can_be_saved(out, tmp_path, zarr_format):
    found = oodsweep.open_results(out)
    found.to_zarr(tmp_path / "copy.zarr", zarr_format=zarr_format)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "copy.zarr").load(), found)


def test_small_chunks_hold_the_same_values(sweep, monkeypatch):
    grid = GRID | {"seed": [0, 1, 2], "n": [3, 20], "detector": ["md", "ed", "knn"]}
    tables = {"exclude": [{"seed": 1, "detector": "ed"}]}
    whole = sweep(grid, **tables)
    monkeypatch.setattr(dataset, "CHUNK_BYTES", 2000)
    xr.testing.assert_equal(sweep(grid, **tables).drop_vars("seconds"), whole.drop_vars("seconds"))


def test_a_read_only_folder_with_no_store_can_be_shown(lab, out):
    def read_only(*command):  # root ignores permission bits, but not a mount
        mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
        return lab.spawn("unshare", "-rm", "sh", "-c", mount, out, *command).wait()

    if not shutil.which("unshare") or read_only("true").code:
        pytest.skip("cannot make a read-only mount here")
    expected = lab.call("show")
    shutil.rmtree(out / "results.zarr")
    assert read_only(sys.executable, "-m", "oodsweep", "show", out) == (0, expected)


def test_a_lock_counts_in_its_own_folder_only(out, tmp_path):
    with RunLock(out / "driver.lock"):
        copy = shutil.copytree(out, tmp_path / "copy")
        assert holder(out / "driver.lock")["pid"] == os.getpid()
        assert holder(copy / "driver.lock") is None
        assert holder(out.rename(tmp_path / "moved") / "driver.lock")["pid"] == os.getpid()


@pytest.mark.slow
def test_cancel_on_a_copy_spares_the_original(lab, cli):
    lab.order(hold=10)
    run = lab.start("run", "--workers", 1, "--no-fuse")
    lab.wait_for(run, lambda: lab.done() == 10)
    shutil.copytree(lab.out, lab.path / "copy", ignore=shutil.ignore_patterns("*.draft*"))
    assert "Nothing was running" in cli("cancel copy")
    lab.order(hold=None)
    assert run.wait().code == 0
    lab.assert_finished(CELLS)


@pytest.mark.parametrize(("level", "shown"), [(logging.WARNING, False), (logging.INFO, True)])
def test_the_callers_logging_gets_the_level_that_it_asked_for(sweep, tmp_path, caplog, level, shown):
    caplog.set_level(level)
    caplog.handler.setLevel(logging.NOTSET)
    sweep(GRID, tmp_path)
    assert any(record.name == "oodsweep" for record in caplog.records) == shown
    assert (tmp_path / "logs/driver.log").read_text()
    assert logging.getLogger("oodsweep").level == logging.NOTSET


def test_a_folder_keeps_the_code_that_made_it(sweep, tmp_path):
    import datetime
    import hashlib

    texts = [f"def score(train, queries):\n    return queries.{name}(axis=1)\n" for name in ("max", "min")]
    before = datetime.date.today()
    for text in texts:
        (tmp_path / "lab.py").write_text(text)
        found = sweep(GRID | {"detector": f"{tmp_path}/lab.py:score"}, tmp_path / "out")
        (plugin,) = json.loads(found.attrs["plugins"])
        assert plugin["sha256"] == {"lab.py": hashlib.sha256(text.encode()).hexdigest()}
        assert (tmp_path / "out/sources" / plugin["fingerprint"] / "lab.py").read_text() == text
    assert {file.read_text() for file in tmp_path.glob("out/sources/*/lab.py")} == set(texts)
    assert before <= datetime.date.fromisoformat(found.attrs["date"]) <= datetime.date.today()

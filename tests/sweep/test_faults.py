"""Whatever happens to a local run, finished cells are kept and the same command completes it."""

import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import xarray as xr
from running import CELLS, MOST_CELLS, assert_closed_to_strangers, open_lab, undisturbed, wait_for

import oodsweep
from oodsweep.results.store.lock import STALE_SECONDS, RunLock

TWO = "--workers", 2


@pytest.fixture(scope="module")
def finished_folder(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("finished")) as lab:
        oodsweep.run(lab.study, lab.out, workers=1, quiet=True)
        return lab.out


@pytest.fixture
def finished(lab, finished_folder):
    shutil.copytree(finished_folder, lab.out)
    return lab


def held_run(lab):
    """Start a run, and wait until ten cells are stored and both workers are in the middle of another."""
    lab.order(hold=10)
    run = lab.start("run", *TWO, "--no-fuse")
    lab.wait_for(run, lambda: lab.done() == 10 and len(lab.calls()) == 12)
    return run


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("how", ["kill", "ctrl-c", pytest.param("cancel", marks=pytest.mark.slow)])
def test_a_stopped_run_loses_only_the_cells_in_flight(lab, how):
    run = held_run(lab)
    if how == "kill":
        run.process.kill()
    elif how == "ctrl-c":
        run.signal_group(signal.SIGINT)
    else:
        assert f"process {run.process.pid}" in lab.call("cancel")
    code, output = run.wait()
    assert code == (-signal.SIGKILL if how == "kill" else 130), output
    assert "Traceback" not in output
    wait_for(lambda: not run.family())
    lab.order(hold=None)
    lab.call("run", *TWO, "--no-fuse")
    lab.assert_finished()
    assert {x for x, count in lab.calls().items() if count > 1} == {10, 11}


@pytest.mark.slow
@pytest.mark.parametrize("processes", [2, 3, 4, 5])
def test_ctrl_c_while_the_cluster_starts(lab, processes):
    lab.order(hold=0)
    run = lab.start("run", *TWO)
    lab.wait_for(run, lambda: len(run.family()) >= processes)
    run.signal_group(signal.SIGINT)
    code, output = run.wait()
    assert (code, output.splitlines()[-1]) == (130, "Interrupted."), output
    assert "Traceback" not in output
    wait_for(lambda: not run.family())
    lab.assert_tidy()


KILL_AT_FILE_OPERATION = """
import itertools, os, re, sys
count = itertools.count()
def hook(event, arguments):
    if event == {event!r} and re.search("draft.zarr|renameat2", str(arguments)) and next(count) == {number}:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
"""


@pytest.mark.slow
def test_twenty_kills_never_show_half_a_dataset(lab):
    rng = random.Random(0)
    lab.order(pace=0.05)
    started = time.monotonic()
    lab.call("run", *TWO)
    duration = time.monotonic() - started
    # While the draft is written, just before the swap, and just after it.
    swaps = [*(("open", rng.randrange(20)) for _ in range(4)), ("ctypes.dlsym", 0), ("shutil.rmtree", 0)]
    moments = [*swaps, *(rng.uniform(0, duration) for _ in range(14))]
    rng.shuffle(moments)
    cells = shown = CELLS
    for moment in moments:
        lab.write(cells := cells + 8)
        stored = lab.done()
        if isinstance(moment, tuple):
            lab.call("run", *TWO, before=KILL_AT_FILE_OPERATION.format(event=moment[0], number=moment[1]), expect=-9)
            allowed = [cells if moment[0] == "shutil.rmtree" else shown]
        else:
            run = lab.start("run", *TWO)
            time.sleep(moment)
            run.process.kill()
            assert run.wait().code in (0, -9), run.output
            allowed = [shown, cells]
        wait_for(lambda: not lab.commands[-1].family())
        shown = lab.dataset().sizes["x"]
        assert shown in allowed
        xr.testing.assert_equal(lab.dataset(), undisturbed().isel(x=slice(shown)))
        assert lab.done() >= stored
    lab.call("run", *TWO)
    lab.assert_finished(cells)


@pytest.mark.parametrize("fault", ["segfault", pytest.param("hog", marks=pytest.mark.slow)])
def test_a_cell_that_kills_its_worker_fails_alone(lab, fault):
    lab.order(**{fault: 7})
    small_machine = "import resource; resource.setrlimit(resource.RLIMIT_RSS, (800_000_000,) * 2)"
    assert "1 failed: its worker died" in lab.call("run", *TWO, before=small_machine, expect=1)
    lab.assert_failed_alone(7)


@pytest.mark.slow
def test_a_crashing_detector_costs_no_other_cell_of_its_task(tmp_path):
    (plugin := tmp_path / "bad.py").write_text("import os\ndef crash(train, queries):\n    os.kill(os.getpid(), 11)")
    grid = {"n": 30, "d": 3, "h": [1, 2], "detector": ["ed", "md"]}
    sound = oodsweep.run({"grid": grid}, tmp_path / "sound", workers=1)
    grid["detector"].insert(1, f"{plugin}:crash")
    with pytest.warns(UserWarning, match="2 cells failed .its worker died"):
        found = oodsweep.run({"grid": grid}, tmp_path / "out", workers=1)
    xr.testing.assert_equal(found.drop_isel(detector=1).drop_vars("seconds"), sound.drop_vars("seconds"))


def test_a_running_driver_admits_no_second_driver_and_no_stranger(lab):
    run = held_run(lab)
    with pytest.raises(oodsweep.InputError, match=f"in use by another driver .process {run.process.pid} "):
        oodsweep.run(lab.study, lab.out)
    assert json.loads(lab.call("status", "--json"))["driver"]["pid"] == run.process.pid
    assert_closed_to_strangers(run.family(), at_least=5)  # the scheduler, two nannies and two workers
    lab.order(hold=None)
    assert run.wait().code == 0
    lab.assert_finished()


def test_cancel_tidies_up_after_a_killed_driver(lab):
    run = held_run(lab)
    run.process.kill()
    run.wait()
    assert (lab.out / "driver.lock").exists()
    assert "Nothing was running" in lab.call("cancel")
    lab.assert_tidy()


ANOTHER_HOST = "import socket; socket.gethostname = lambda: 'elsewhere'"


@pytest.mark.slow
def test_a_driver_on_another_host_is_respected_and_can_be_cancelled(lab):
    run = held_run(lab)
    assert "in use by another driver" in lab.call("run", before=ANOTHER_HOST, expect=2)
    assert "Stopped the driver" in lab.call("cancel", before=ANOTHER_HOST)
    assert "the run was cancelled" in run.wait().output
    assert lab.done() == 10


@pytest.mark.parametrize(("age", "job"), [(STALE_SECONDS + 1, None), (5, "7")])
def test_the_claim_of_a_dead_driver_on_another_host_is_taken_over(tmp_path, monkeypatch, age, job):
    lock = tmp_path / "driver.lock"
    lock.write_text(json.dumps({"host": "elsewhere", "machine": "elsewhere", "pid": 1, "job": job}))
    os.utime(lock, (time.time() - age,) * 2)
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("waited for a heartbeat"))
    with RunLock(lock, job_is_over=lambda job: job == "7"):
        assert json.loads(lock.read_text())["pid"] == os.getpid()


def test_a_disk_that_fills_up_keeps_the_stored_cells(finished):
    finished.write(MOST_CELLS)
    size = (finished.out / "memo.sqlite").stat().st_size + 4096
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    assert "disk full" in finished.call("run", *TWO, before=limit, expect=1)
    assert CELLS <= finished.done() < MOST_CELLS
    oodsweep.run(finished.study, finished.out, workers=1, quiet=True)
    finished.assert_finished(MOST_CELLS)
    assert min(finished.calls()) == CELLS


def test_a_read_only_folder_is_reported_and_can_still_be_read(finished):
    def read_only(*command):  # root ignores permission bits, but not a mount
        mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
        return finished.spawn("unshare", "-rm", "sh", "-c", mount, finished.out, *command).wait()

    if not shutil.which("unshare") or read_only("true").code:
        pytest.skip("cannot make a read-only mount here")
    finished.write(CELLS + 1)
    code, output = read_only(sys.executable, "-m", "oodsweep", "run", finished.study, "--out", finished.out)
    assert (code, output.count("\n")) == (1, 1), output
    assert "Read-only file system" in output
    assert f"{CELLS} done" in read_only(sys.executable, "-m", "oodsweep", "status", finished.out).output


@pytest.mark.parametrize("damage", ["truncated", "page", "number", "empty"])
def test_a_damaged_memo_is_left_untouched(finished, damage):
    memo = finished.out / "memo.sqlite"
    sound, number = memo.read_bytes(), undisturbed().value.sel(x=5).values.tobytes()
    memo.write_bytes(
        {
            "truncated": sound[: len(sound) // 2],
            "page": sound[:-4096] + b"\xff" * 4096,
            "number": sound.replace(number, bytes(8)),
            "empty": b"",
        }[damage]
    )
    before = contents(finished.out)
    with pytest.raises(oodsweep.InputError, match=r"damaged.*left untouched"):
        oodsweep.run(finished.study, finished.out)
    assert contents(finished.out) == before


@pytest.mark.parametrize("victim", ["", "value", "value/0", ".zattrs", ".zmetadata"])
@pytest.mark.parametrize("damage", ["deleted", "garbled"])
def test_a_deleted_or_damaged_store_is_rebuilt(finished, victim, damage):
    target = finished.out / "results.zarr" / victim
    if damage == "garbled":
        for file in contents(target) if target.is_dir() else [target]:
            file.write_bytes(b"garbage")
    elif target.is_dir():
        shutil.rmtree(target)
    else:
        target.unlink()
    oodsweep.run(finished.study, finished.out)
    finished.assert_finished()
    assert not finished.calls()


def test_the_store_is_replaced_where_folders_cannot_be_exchanged(finished, monkeypatch):
    monkeypatch.setattr("oodsweep._core.atomic.ctypes", SimpleNamespace(CDLL=lambda _: None))
    finished.write(CELLS - 1)
    oodsweep.run(finished.study, finished.out)
    finished.assert_finished(CELLS - 1)


@pytest.mark.parametrize("name", ["results.zarr", "memo.sqlite"])
@pytest.mark.parametrize("used", [False, True])
def test_a_foreign_file_is_refused_untouched(lab, finished_folder, name, used):
    if used:
        shutil.copytree(finished_folder, lab.out, ignore=shutil.ignore_patterns(name))
    lab.out.mkdir(exist_ok=True)
    if name == "results.zarr":  # with the names of our own arrays
        xr.Dataset({"value": ("x", [1.0])}).to_zarr(lab.out / name, zarr_format=2)
    else:
        with closing(sqlite3.connect(lab.out / name)) as database:
            database.execute("CREATE TABLE precious (x)")
    before = contents(lab.out)
    with pytest.raises(oodsweep.InputError, match=f"{name} (was not written by|is not an) oodsweep"):
        oodsweep.run(lab.study, lab.out)
    assert contents(lab.out) == before

"""Whatever a cell does, it harms no other cell, and neither its caller nor its machine."""

import asyncio
import json
import os
import signal
import sys
import time
import warnings
from concurrent.futures import Future, ProcessPoolExecutor

import numpy as np
import pytest
from running import CELLS, wait_for
from threadpoolctl import threadpool_info, threadpool_limits

import oodsweep
from oodsweep.sweep.runner import crew
from oodsweep.sweep.worker import Packer

TWO = "--workers", 2


def write_function(lab, source, cells=3):
    (lab.path / "lab.py").write_text(source)
    lab.write(cells)


def test_finished_cells_are_stored_and_a_hung_one_is_named_and_overtaken(lab):
    lab.write(200)
    lab.order(hang=100)
    run = lab.start("run", *TWO, before="import oodsweep.sweep.runner.progress as p; p.LONG_SECONDS = 1")
    lab.wait_for(run, lambda: lab.done() == 199)
    log = lab.out / "logs" / "driver.log"
    lab.wait_for(run, lambda: "x=100" in log.read_text())
    (running,) = json.loads(lab.call("status", "--json"))["running"]
    assert (running["cell"], running["worker"][:6]) == ("x=100", "tls://")
    assert running["seconds"] > 0.9
    assert f"{running['worker']}: x=100" in lab.call("status")
    lab.order(hang=None)
    assert run.wait().code == 0
    lab.assert_finished(200)
    assert set(lab.calls().values()) == {1}


@pytest.mark.slow
def test_slow_settings_of_one_draw_run_side_by_side(tmp_path):
    def meet(train, queries, me):
        """Return only once all three settings have started."""
        (tmp_path / f"started-{me}").touch()
        while not all(os.access(tmp_path / f"started-{other}", os.F_OK) for other in range(3)):
            time.sleep(0.05)
        return queries[:, 0]

    detectors = [lambda train, queries, me=me: meet(train, queries, me) for me in range(3)]
    study = {"grid": {"n": 20, "d": 2, "h": [1, 2], "detector": detectors}}
    assert (oodsweep.run(study, tmp_path / "out", workers=3, quiet=True, timeout=200).status == "done").all()


@pytest.mark.parametrize("fault", ["hang", pytest.param("grip", marks=pytest.mark.slow)])
def test_a_timeout_fails_the_hung_cell_alone(lab, fault):
    lab.order(**{fault: 7})
    assert "1 failed: it timed out after 2 s" in lab.call("run", *TWO, "--timeout", 2, expect=1)
    lab.assert_failed_alone(7)


def test_a_timeout_on_a_cluster_that_is_not_ours_leaves_its_workers_alive(lab, threads):
    lab.order(hang=7)
    lab.write(timeout=1)
    with pytest.warns(UserWarning, match="1 cells failed .it timed out after 1 s"):
        oodsweep.run(lab.study, lab.out, threads, quiet=True)
    lab.order(hang=None)
    lab.assert_failed_alone(7)
    assert threads.submit(abs, -1).result() == 1


@pytest.mark.slow
def test_loading_a_plugin_does_not_count_and_what_it_opens_serves_every_cell(lab):
    write_function(
        lab,
        "import sqlite3, time\n"
        "time.sleep(3)\n"
        "database = sqlite3.connect(':memory:')  # for this thread only\n"
        "def f(x):\n"
        "    return database.execute('SELECT ?', [x]).fetchone()[0]\n",
    )
    lab.call("run", "--workers", 1, "--no-fuse", "--timeout", 2)
    assert lab.dataset().value.values.tolist() == [0, 1, 2]


@pytest.mark.parametrize("option", [{"timeout": 0}, {"timeout": float("nan")}, {"timeout": "soon"}, {"gpus": -1}])
def test_bad_limits_are_refused(lab, option):
    with pytest.raises(oodsweep.InputError, match=next(iter(option))):
        oodsweep.run(lab.study, lab.out, **option)


@pytest.fixture
def frozen_once(lab, monkeypatch):
    """A lab whose cell 0 stops its worker at the first attempt, and whose cell 1 holds the GIL for a while."""
    write_function(
        lab,
        "import ctypes, os, signal\n"
        "def f(x):\n"
        "    if x == 0 and not os.access(__file__ + '.frozen', os.F_OK):\n"
        "        os.mkdir(__file__ + '.frozen')\n"
        "        os.kill(os.getpid(), signal.SIGSTOP)\n"
        "    if x == 1:\n"
        "        ctypes.PyDLL(None).sleep(4)\n"
        "    return x\n",
    )
    monkeypatch.setattr(crew, "SILENCE_SECONDS", 1)
    return lab


@pytest.mark.slow
def test_a_worker_whose_nanny_is_silent_too_is_given_up(frozen_once, monkeypatch):
    lab = frozen_once
    lab.write(1)
    abandoned = []

    def abandon(running, worker):
        abandoned.append(worker)
        running.adjust(2, ())  # as a batch cluster submits another job

    monkeypatch.setattr(crew, "NANNY_SECONDS", 1)
    monkeypatch.setattr(crew, "call_beside_tasks", lambda *_, **__: Future())
    monkeypatch.setattr("oodsweep.cluster.local._RunningLocal.abandon", abandon)
    assert oodsweep.run(lab.study, lab.out, workers=2, quiet=True).status.item() == "done"
    assert len(abandoned) == 1


@pytest.mark.slow
def test_a_frozen_worker_is_replaced_but_not_one_that_holds_the_gil(frozen_once):
    lab = frozen_once
    assert oodsweep.run(lab.study, lab.out, workers=2, quiet=True).value.values.tolist() == [0, 1, 2]
    log = (lab.out / "logs" / "driver.log").read_text()
    assert log.count("had stopped, and is replaced") == log.count("died") == 1


@pytest.mark.slow
def test_a_function_that_always_crashes_stops_the_run(lab):
    write_function(lab, "import os\ndef f(x):\n    os.kill(os.getpid(), 9)", cells=1000)
    with pytest.warns(UserWarning, match=r"cells failed .its worker died.*, and 99\d cells are still pending"):
        oodsweep.run(lab.study, lab.out, workers=2, quiet=True)
    assert "nothing succeeds" in (lab.out / "logs" / "driver.log").read_text()


@pytest.mark.slow
def test_a_study_that_kills_every_worker_as_it_loads_stops_the_run(lab):
    write_function(lab, f"import os\nif os.getpid() != {os.getpid()}:\n    os._exit(1)\ndef f(x):\n    return x")
    with pytest.raises(oodsweep.RunError, match="died while loading the study"):
        oodsweep.run(lab.study, lab.out, workers=2, quiet=True, timeout=60)


def test_a_cell_can_use_multiprocessing_and_its_warnings_are_logged_once_each(lab):
    write_function(
        lab,
        "import multiprocessing, warnings\n"
        "def square(x):\n"
        "    return x * x\n"
        "def f(x):\n"
        "    warnings.warn('always the same')\n"
        "    warnings.warn(f'only at {x}')\n"
        "    with multiprocessing.Pool(2) as pool:\n"
        "        return sum(pool.map(square, range(x + 1)))\n",
        cells=4,
    )
    long_tmpdir = lab.path / ("t" * 80)
    long_tmpdir.mkdir()
    assert "always the same" not in lab.call("run", *TWO, TMPDIR=str(long_tmpdir))
    assert lab.dataset().value.values.tolist() == [0, 1, 5, 14]
    log = (lab.out / "logs" / "driver.log").read_text()
    assert [log.count(text) for text in ("always the same", "only at 0", "only at 3")] == [1, 1, 1]
    assert "Warning at x=3" in log


@pytest.mark.slow
def test_a_function_from_a_script_can_hand_its_helpers_to_multiprocessing(tmp_path):
    def square(x):
        return x * x

    def f(x):
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(square, x).result()

    assert oodsweep.run({"experiment": f, "grid": {"x": [3]}}, tmp_path, workers=1, quiet=True).value.item() == 9


@pytest.mark.parametrize("how", ["cancel", pytest.param("kill", marks=pytest.mark.slow)])
def test_a_cells_subprocesses_end_with_the_run(lab, how):
    write_function(lab, "import subprocess\ndef f(x):\n    return subprocess.call(['sh', '-c', 'sleep 600; true'])")
    run = lab.start("run", "--workers", 1)

    def has_sleeper():
        return any(process.as_dict(["name"])["name"] == "sleep" for process in run.family())

    lab.wait_for(run, has_sleeper)
    if how == "cancel":
        lab.call("cancel")
    else:
        run.signal_group(signal.SIGKILL)
    run.wait()
    wait_for(lambda: not run.family())


@pytest.mark.parametrize("error", [asyncio.CancelledError, KeyboardInterrupt, SystemExit, GeneratorExit])
def test_any_exception_fails_only_its_cell(sweep, error):
    def f(x):
        if x == 50:
            raise error
        return x

    with pytest.warns(UserWarning, match=f"^1 cells failed .*{error.__name__}"):
        found = sweep({"x": range(100)}, experiment=f)
    assert found.value.sum() == sum(range(100)) - 50


def test_a_run_in_this_process_leaves_its_settings_as_they_were(sweep):
    def f(x):
        time.sleep(0.002 * (x % 5))  # so that batches overlap
        return x

    show = warnings.showwarning
    with threadpool_limits(3, "blas"):
        before = threadpool_info()
        sweep({"x": range(CELLS)}, experiment=f, fuse=False)
        assert threadpool_info()[: len(before)] == before
    assert warnings.showwarning is show


def test_a_large_plugin_travels_once_to_a_worker(sweep, monkeypatch):
    weights = np.random.default_rng(0).random(2_000_000)
    sent = []
    pack = Packer.pack

    def measured(*arguments):
        parcel = pack(*arguments)
        sent.append(len(parcel.body) + sum(map(len, parcel.plugins.values())))
        return parcel

    monkeypatch.setattr(Packer, "pack", measured)
    grid = {"n": 20, "d": 2, "h": 1, "seed": range(6), "detector": [lambda train, rows: rows @ weights[:2]]}
    assert (sweep(grid, fuse=False).status == "done").all()
    assert len(sent) > 6
    assert weights.nbytes < sum(sent) < 1.1 * weights.nbytes


def test_a_worker_that_has_forgotten_the_run_is_told_of_it_again(sweep):
    def f(x):
        if x == 5:
            sys.modules["oodsweep.sweep.worker.calls"]._runs.clear()  # as another run on the same cluster may
        return x

    assert sweep({"x": range(10)}, experiment=f, fuse=False).value.values.tolist() == list(range(10))

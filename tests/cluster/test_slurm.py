"""Runs on a real Slurm. `slurm-sandbox`, beside this file, starts one."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from running import CELLS, assert_closed_to_strangers, open_lab, wait_for

import oodsweep
from oodsweep.cluster.batch.queue import ROLES, Queue
from oodsweep.results.store.arrays import ArrayStore
from oodsweep.results.store.status import run_status

pytestmark = pytest.mark.slurm

SLURM = {"kind": "slurm", "jobs": 2, "cores": 1, "memory": "1GB", "walltime": "00:10:00", "driver_memory": "1GB"}


SLOW_DETECTOR = """
import os, time

class Slow:
    def __init__(self, number):
        self.number = number

    def fit(self, X):
        with open("calls", "a") as calls:
            print(self.number, file=calls)
        while not os.access(f"go-{self.number}", os.F_OK):
            time.sleep(0.05)

    def outlierness(self, Q):
        return Q.sum(axis=1)
"""


def finished_parts(lab):
    with ArrayStore(lab.out / "parts.sqlite") as parts:
        return list(parts.shelves())


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture(scope="module", autouse=True)
def _slurm_answers():
    try:
        subprocess.run(["sinfo"], capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        give_up = pytest.fail if os.environ.get("OODSWEEP_REQUIRE_SLURM") == "1" else pytest.skip
        give_up(f"no Slurm answers ({error}); tests/cluster/slurm-sandbox starts one")


def jobs(lab, role, *states):
    """List the ids of a lab's jobs in these states; by default, those that have not ended."""
    chosen = [f"--states={','.join(states)}"] if states else []
    return slurm("squeue", "-h", "-o%i", f"--name={Queue('slurm', lab.out).name(role)}", *chosen).split()


@contextmanager
def slurm_lab(path, out="out"):
    with open_lab(path, out) as lab:
        lab.write(**SLURM)
        try:
            yield lab
            assert not [job for role in ROLES for job in jobs(lab, role)]
        finally:
            lab.close()
            for role in ROLES:
                slurm("scancel", f"--name={Queue('slurm', lab.out).name(role)}")


@pytest.fixture
def lab(tmp_path):
    with slurm_lab(tmp_path) as lab:
        yield lab


def held_run(lab, workers=2, **env):
    """Start a run, and wait until ten cells are stored and every worker is in the middle of another."""
    lab.order(hold=10)
    run = lab.start("run", "--no-fuse", **env)
    lab.wait_for(run, lambda: lab.done() == 10 and len(lab.calls()) == 10 + workers)
    return run


def processes_of(job):
    found = (process for process in psutil.process_iter(["environ"]) if process.info["environ"])
    return [process for process in found if process.info["environ"].get("SLURM_JOB_ID") == job]


def wait_for_driver_jobs(lab):
    wait_for(lambda: not jobs(lab, "driver"), every=1)


def test_cancelled_running_jobs_are_replaced_and_no_cell_is_blamed(lab):
    lab.write(**SLURM | {"jobs": 1})
    run = held_run(lab, workers=1)
    for attempt in (2, 3, 4):  # as often as would fail a guilty cell
        slurm("scancel", *jobs(lab, "worker"))
        lab.order(hold=0)
        lab.wait_for(run, lambda n=attempt: lab.calls().total() == 10 + n)
    lab.order(hold=None)
    assert run.wait().code == 0, run.output
    lab.assert_finished()
    assert (lab.out / "logs/driver.log").read_text().count("with its job") == 3


def test_cancelled_pending_jobs_are_replaced(lab):
    lab.write(**SLURM, directives=["--hold"])
    run = lab.start("run")
    first = lab.wait_for(run, lambda: len(found := jobs(lab, "worker", "PENDING")) == 2 and found)
    assert "worker, pending, JobHeldUser" in lab.call("status")
    slurm("scancel", *first)
    second = lab.wait_for(run, lambda: len(found := jobs(lab, "worker", "PENDING")) == 2 and found)
    slurm("scontrol", "release", second[0])  # the other never starts, and the run does not wait for it
    assert run.wait().code == 0, run.output
    lab.assert_finished()


def test_jobs_are_released_as_the_work_runs_out(lab):
    lab.order(hold=CELLS - 1)
    run = lab.start("run", "--no-fuse")
    lab.wait_for(run, lambda: lab.done() == CELLS - 1 and len(jobs(lab, "worker")) == 1)
    assert len(jobs(lab, "worker", "all")) >= 2
    lab.order(hold=None)
    assert run.wait().code == 0, run.output
    lab.assert_finished()


def test_worker_jobs_that_reach_their_time_limit_are_replaced(lab):
    lab.write(**SLURM | {"jobs": 1, "walltime": "00:01:00"})
    run = held_run(lab, workers=1)
    lab.wait_for(run, lambda: jobs(lab, "worker", "TIMEOUT"))
    lab.order(hold=None)
    assert run.wait().code == 0, run.output
    lab.assert_finished()


def test_cells_that_take_most_of_a_job_each_get_a_whole_one(lab):
    lab.write(3, **SLURM | {"jobs": 1, "walltime": "00:01:00"})
    lab.order(pace=38)
    lab.call("run")
    lab.assert_finished(3)


def test_a_hung_cell_is_named_and_timed_out(lab):
    lab.write(**SLURM | {"jobs": 1, "cores": 2, "timeout": 15})
    lab.order(hold=CELLS - 1)
    run = lab.start("run")
    lab.wait_for(run, lab.done)
    lab.wait_for(run, lambda: [cell["cell"] for cell in run_status(lab.out)["running"]] == [f"x={CELLS - 1}"])
    assert run.wait().code == 1, run.output
    lab.assert_failed_alone(CELLS - 1)


def test_slow_cells_of_one_draw_spread_over_jobs_and_each_is_stored_when_done(lab):
    (lab.path / "slow.py").write_text(SLOW_DETECTOR)
    grid = {"n": 20, "d": 2, "h": 1, "number": [0, 1, 2, 3], "detector": "slow.py:Slow(number=$number)"}
    tables = {"grid": grid, "settings": {"calibration": "train"}, "cluster": SLURM | {"cores": 2}}
    lines = [f"{table}.{key} = {json.dumps(value)}" for table in tables for key, value in tables[table].items()]
    lab.study.write_text("\n".join(lines))
    run = lab.start("run")
    lab.wait_for(run, lambda: len(lab.calls()) == 4)  # all at once, since none is let go yet
    for number in range(3):
        (lab.path / f"go-{number}").touch()
    lab.wait_for(run, lambda: lab.done() == 3)
    lab.call("cancel")
    assert lab.done() == 3


def test_the_finished_parts_of_a_features_cell_survive_a_killed_driver(lab):
    rng = np.random.default_rng(0)
    for name, rows in {"train": 100, "known": 20}.items():
        np.savez(lab.path / name, rng.normal(size=(600 * rows, 32)), np.repeat(np.arange(600), rows))
    data = {"x": {"train": str(lab.path / "train.npz"), "known": str(lab.path / "known.npz"), "unknown_labels": [0]}}
    study = {"experiment": "features", "grid": {"detector": "lof"}, "data": data}
    tasks = oodsweep.plan(study, lab.out, cluster=SLURM)["tasks"]
    run = lab.spawn(sys.executable, "-c", f"import oodsweep; oodsweep.run({study}, {str(lab.out)!r}, cluster={SLURM})")
    lab.wait_for(run, lambda: (lab.out / "parts.sqlite").exists() and finished_parts(lab))
    run.signal_group(signal.SIGKILL)
    run.wait()
    assert oodsweep.plan(study, lab.out, cluster=SLURM)["tasks"] < tasks
    resumed = oodsweep.run(study, lab.out, cluster=SLURM, quiet=True)
    fresh = oodsweep.run(study, lab.path / "fresh", workers=1, quiet=True)
    xr.testing.assert_allclose(resumed.drop_vars("seconds"), fresh.drop_vars("seconds"), rtol=1e-9)


def test_a_submitted_driver_carries_on_past_its_time_limit_until_a_round_makes_no_progress(lab):
    lab.write(**SLURM | {"jobs": 1, "walltime": "00:01:00"})
    lab.order(hold=10)
    lab.call("submit", "--no-fuse")
    wait_for_driver_jobs(lab)
    assert len(jobs(lab, "driver", "all")) == 2
    assert "no cell was finished in a whole round" in lab.call("status")
    assert (lab.dataset().status == "done").sum() == 10
    lab.assert_tidy()


def test_a_submitted_run_finishes_in_a_later_round_whatever_its_paths(tmp_path):
    with slurm_lab(tmp_path / "a b;$(touch PWNED) 'é' \"q\" #", out="%j `touch PWNED` &*") as lab:
        lab.write(**SLURM | {"driver_walltime": "00:01:00"})
        lab.order(hold=10)
        lab.call("submit", "--no-fuse")
        lab.study.write_text("edited since")
        wait_for(lambda: len(jobs(lab, "driver", "all")) == 2, every=1)
        lab.order(hold=None)
        wait_for_driver_jobs(lab)
        lab.assert_finished()
        assert not list(tmp_path.rglob("PWNED"))


def test_a_killed_driver_is_cleared_up_by_the_same_command(lab):
    lab.write(**SLURM, directives=["--hold"])
    lab.order(hold=10)
    run = lab.start("run", "--no-fuse")
    old = lab.wait_for(run, lambda: len(found := jobs(lab, "worker")) == 2 and found)
    slurm("scontrol", "release", old[0])
    lab.wait_for(run, lambda: lab.done() == 10)
    run.signal_group(signal.SIGKILL)
    run.wait()
    assert old[1] in jobs(lab, "worker")
    assert list(lab.out.glob(".keys*/*.pem"))
    lab.order(hold=None)
    lab.write(**SLURM)
    lab.call("run", "--no-fuse")
    lab.assert_finished()
    assert {x for x, count in lab.calls().items() if count > 1} == {10}


def test_a_killed_driver_job_on_another_host_is_taken_over_by_a_local_run(lab):
    lab.order(hold=10)
    lab.call("submit", "--no-fuse")
    wait_for(lambda: lab.done() == 10)
    lock = lab.out / "driver.lock"
    record = json.loads(lock.read_text())
    os.kill(record["pid"], signal.SIGKILL)
    wait_for_driver_jobs(lab)
    lock.write_text(json.dumps(record | {"machine": "elsewhere"}))
    lab.order(hold=None)
    lab.call("run", "--local", before="import oodsweep.results.store.lock as c; c.STALE_SECONDS = 1e9")
    lab.assert_finished()
    assert all(lab.calls()[x] == 1 for x in range(10))


def test_a_local_run_is_finished_on_slurm_from_python(lab):
    lab.order(hold=10)
    run = lab.start("run", "--workers", 1, "--no-fuse")
    lab.wait_for(run, lambda: lab.done() == 10)
    run.signal_group(signal.SIGINT)
    run.wait()
    lab.order(hold=None)
    lab.write()
    handler = signal.getsignal(signal.SIGINT)
    oodsweep.run(lab.study, lab.out, cluster=SLURM | {"interface": "lo", "cores": 2}, quiet=True)
    assert signal.getsignal(signal.SIGINT) is handler
    assert jobs(lab, "worker", "all")
    lab.assert_finished()
    assert all(lab.calls()[x] == 1 for x in range(10))


def test_workers_find_the_driver_by_its_host_name(tmp_path):
    several_machines = (
        "import socket, distributed.comm.utils as dask;"
        "socket.gethostbyname = lambda name: '127.0.1.1'; dask.get_ip = lambda: '127.0.0.1'"
    )
    with slurm_lab(tmp_path, out="back\\slash%j") as lab:
        lab.call("run", before=several_machines)
        lab.assert_finished()
        assert any(f"tls://{socket.gethostname()}:" in log.read_text() for log in lab.out.glob("logs/worker-*"))


def test_a_detection_study_gives_the_numbers_of_a_local_run(lab):
    study = {"grid": {"n": [20, 60], "d": [5, 40], "h": [1, 4], "seed": [0, 1], "detector": ["md", "knn", "irwd"]}}
    there = oodsweep.run(study, lab.out, cluster=SLURM)
    here = oodsweep.run(study, lab.path / "here", workers=1)
    xr.testing.assert_allclose(there.drop_vars("seconds"), here.drop_vars("seconds"), rtol=1e-9)


def test_a_queued_driver_shows_in_status_and_keeps_others_out_until_cancelled(lab, tmp_path):
    with slurm_lab(tmp_path / "other") as other:
        for each in (lab, other):
            each.write(**SLURM, directives=["--hold"])
            each.call("submit")
        (job,) = jobs(lab, "driver")
        status = lab.call("status")
        assert f"{CELLS} pending" in status
        assert f"Job {job}: driver, pending" in status
        for command in (["submit"], ["run"], ["run", "--local"]):
            assert f"in use by another driver (job {job}" in lab.call(*command, expect=2)
        assert job in lab.call("cancel")
        assert not jobs(lab, "driver")
        assert jobs(other, "driver")
        other.call("cancel")


def test_cancel_stops_a_running_driver_job_and_its_workers(lab):
    lab.order(hold=10)
    lab.call("submit", "--no-fuse")
    wait_for(lambda: lab.done() == 10 and len(jobs(lab, "worker", "RUNNING")) == 2)
    assert sorted(job["role"] for job in json.loads(lab.call("status", "--json"))["jobs"]) == [
        "driver",
        *["worker"] * 2,
    ]
    lab.call("cancel")
    assert lab.done() == 10
    lab.assert_tidy()


def test_a_run_is_closed_to_strangers_and_ends_its_jobs_on_ctrl_c(lab):
    lab.write(**SLURM | {"jobs": 1, "cores": 2})
    run = held_run(lab)
    (job,), (keys,) = jobs(lab, "worker"), lab.out.glob(".keys*")
    assert keys.stat().st_mode & 0o077 == 0
    assert_closed_to_strangers([*run.family(), *processes_of(job)], at_least=5)
    run.signal_group(signal.SIGINT)
    code, output = run.wait()
    assert code == 130
    assert "Traceback" not in output
    lab.assert_tidy()


def test_a_failing_squeue_is_not_an_empty_queue(lab):
    (stand_in := lab.path / "bin/squeue").parent.mkdir()
    stand_in.write_text(
        f'#!/bin/sh\n[ -e down ] || exec {shutil.which("squeue")} "$@"\necho >>down\necho "timed out" >&2\nexit 1'
    )
    stand_in.chmod(0o755)
    run = held_run(lab, PATH=f"{stand_in.parent}:{os.environ['PATH']}")
    (down := lab.path / "down").touch()
    lab.wait_for(run, lambda: len(down.read_text()) >= 3)
    down.unlink()
    lab.order(hold=None)
    assert run.wait().code == 0, run.output
    assert lab.calls().total() == CELLS
    assert len(jobs(lab, "worker", "all")) == 2


@pytest.mark.parametrize("fault", ["segfault", "hog"])
def test_a_cell_that_kills_its_worker_fails_alone(lab, fault):
    lab.write(**SLURM | {"jobs": 1, "cores": 2, "memory": "800MB"})
    lab.order(**{fault: 7})
    assert "1 failed: its worker died" in lab.call("run", expect=1)
    lab.assert_failed_alone(7)


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("run", {"queue": "no such; $(place)"}, "invalid partition specified: no such; $(place)"),
        ("submit", {"queue": "nowhere"}, "invalid partition specified: nowhere"),
        ("run", {"setup": ["modul load python"]}, "modul: command not found"),
    ],
)
def test_a_cluster_that_cannot_start_says_why(lab, command, options, words):
    lab.write(**SLURM | options)
    assert words in lab.call(command, expect=1)
    lab.assert_tidy()


def test_status_shows_why_a_driver_job_did_not_start(lab):
    lab.write(**SLURM, setup=["modul load python"])
    lab.call("submit")
    wait_for_driver_jobs(lab)
    assert "modul: command not found" in lab.call("status")


def test_workers_with_another_oodsweep_are_refused(lab):
    copy = shutil.copytree(Path(oodsweep.__file__).parent, lab.path / "other/oodsweep")
    (copy / "extra.py").write_text("pass")
    lab.write(**SLURM | {"jobs": 1}, setup=[f"export PYTHONPATH={shlex.quote(str(copy.parent))}"])
    assert "refused: its version of oodsweep is" in lab.call("run", expect=1)
    assert not lab.calls()

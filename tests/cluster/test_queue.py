"""The logic of batch jobs, against a fake queue and on a clock of its own."""

import json
import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest

from oodsweep import RunError
from oodsweep.cluster.base import Loss
from oodsweep.cluster.batch import commands, queue
from oodsweep.cluster.batch.queue import Queue
from oodsweep.cluster.batch.site import Batch
from oodsweep.cluster.batch.supervisor import Demand, Supervisor, WorkerJob
from oodsweep.cluster.batch.worker_jobs import WorkerJobs
from oodsweep.results.store.folder import RunFolder
from oodsweep.sweep import submission

TIMED_OUT = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"


class FakeSlurm:
    """Stands in for sbatch, squeue and scancel. A fault is (program, message, whether it acts all the same)."""

    def __init__(self):
        self.jobs, self.faults, self.cluster, self.environment = {}, [], "", {}

    def run(self, command, env, **_):
        program, self.environment = command[0], env
        options = dict(word.partition("=")[::2] for word in command if word.startswith("--"))
        fault = next((fault for fault in self.faults if fault[0] == program), None)
        answer = getattr(self, program)(command, options) if fault is None or fault[2] else ""
        if fault:
            self.faults.remove(fault)
        return subprocess.CompletedProcess(command, bool(fault), answer, fault[1] if fault else "")

    def sbatch(self, _, options):
        self.jobs[number := str(len(self.jobs) + 1)] = SimpleNamespace(name=options["--job-name"], state="PENDING")
        return f"{number};{self.cluster}\n" if self.cluster else f"{number}\n"

    def visible(self, options):
        return self.jobs if options.get("--clusters", "") == self.cluster else {}

    def squeue(self, _, options):
        lines = [f"{number}|{job.name}|{job.state}|59:00|None" for number, job in self.visible(options).items()]
        return "\n".join([f"CLUSTER: {self.cluster}", *lines] if self.cluster else lines)

    def scancel(self, command, options):
        for number in self.visible(options).keys() & set(command):
            self.jobs[number].state = "CANCELLED"

    def states(self):
        return [job.state for job in self.jobs.values()]


@pytest.fixture
def slurm(monkeypatch):
    fake = FakeSlurm()
    monkeypatch.setattr(commands, "subprocess", SimpleNamespace(run=fake.run, TimeoutExpired=TimeoutError))
    monkeypatch.setattr(queue, "time", SimpleNamespace(sleep=lambda _: None))
    return fake


class Run:
    """A supervisor whose work could use two jobs."""

    def __init__(self, folder):
        self.now = 0.0
        self.supervisor = Supervisor(Batch("slurm", jobs=2), Queue("slurm", folder), str, clock=lambda: self.now)
        self.supervisor.closing.wait = lambda seconds: setattr(self, "now", self.now + seconds)
        self.supervisor.demand = Demand(9, frozenset())

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.supervisor.step()
        return [job.job.id for job in self.supervisor.live()]


@pytest.fixture
def run(slurm, tmp_path):
    return Run(tmp_path)


@pytest.mark.parametrize("queued_anyway", [False, True])
@pytest.mark.parametrize("squeue_too", [False, True])
def test_a_first_submission_that_times_out_gives_one_job(slurm, run, queued_anyway, squeue_too):
    slurm.faults = [("sbatch", TIMED_OUT, queued_anyway), *[("squeue", "Socket timed out", False)] * 2 * squeue_too]
    assert run.wait(20) == ["1", "2"]
    assert slurm.states() == ["PENDING"] * 2


def test_a_job_that_turns_up_after_it_was_submitted_again_is_cancelled(slurm, run):
    run.wait(5)
    slurm.sbatch([], {"--job-name": slurm.jobs["1"].name})
    assert run.wait(10) == ["1", "2"]
    assert slurm.states() == ["PENDING", "PENDING", "CANCELLED"]


def test_a_refused_request_stops_the_run_at_once(slurm, run):
    slurm.faults = [("sbatch", "invalid partition specified", False)]
    with pytest.raises(RunError, match="invalid partition"):
        run.wait(1)


def test_a_scheduler_that_never_answers_stops_the_run_in_the_end(slurm, run):
    slurm.faults = [("sbatch", TIMED_OUT, False)] * 1000
    with pytest.raises(RunError, match="Socket timed out"):
        run.wait(1000)
    assert 600 < run.now < 1000


@pytest.mark.parametrize("queued_anyway", [False, True])
def test_a_successor_is_queued_once_though_sbatch_times_out(slurm, tmp_path, queued_anyway):
    folder = RunFolder(tmp_path)
    folder.order.write_text(json.dumps({"cluster": {"kind": "slurm"}, "script": ""}))
    submission._queue_round(folder, lambda _: False)
    is_this_job = submission._this_job(Queue("slurm", tmp_path))
    slurm.faults = [("sbatch", TIMED_OUT, queued_anyway)]
    assert submission._queue_round(folder, is_this_job) == "2"
    assert len(slurm.jobs) == 2


def test_lost_jobs_are_replaced_and_spare_ones_released(slurm, run):
    run.wait(5)
    slurm.jobs["1"].state = "PREEMPTED"
    assert run.wait(10) == ["2", "3"]
    run.supervisor.live()[0].abandoned = True
    assert run.wait(5) == ["3", "4"]
    run.supervisor.demand = Demand(1, frozenset())
    assert run.wait(1) == ["3"]
    assert slurm.states() == ["PREEMPTED", "CANCELLED", "PENDING", "CANCELLED"]


def test_idle_time_counts_from_running(slurm, run):
    run.wait(5)
    slurm.jobs["1"].state = "CONFIGURING"
    run.wait(1200)
    slurm.jobs["1"].state = "RUNNING"
    assert run.wait(500) == ["1", "2"]
    assert run.wait(200) == ["2", "3"]


def test_jobs_on_another_cluster_are_listed_and_cancelled(slurm, run, tmp_path):
    slurm.cluster = "far"
    assert run.wait(60) == ["1", "2"]
    assert Queue.used_by(tmp_path).clear("worker") == {"1", "2"}
    assert slurm.states() == ["CANCELLED"] * 2
    assert Queue.used_by(tmp_path) is None


def test_a_closing_run_cancels_its_jobs_though_squeue_is_down(slurm, run):
    run.wait(5)
    slurm.faults = [("squeue", "Socket timed out", False)]
    run.supervisor.close()
    assert slurm.states() == ["CANCELLED"] * 2


@pytest.mark.parametrize(
    ("state", "seconds_left", "loss"),
    [
        ("RUNNING", 900, Loss.DIED),
        ("OUT_OF_MEMORY", 900, Loss.DIED),
        ("PREEMPTED", 900, Loss.TAKEN_AWAY),
        ("TIMEOUT", 900, Loss.TIME_LIMIT),
        ("RUNNING", -5, Loss.TIME_LIMIT),
        ("COMPLETING", 900, None),
    ],
)
def test_why_a_worker_was_lost(tmp_path, state, seconds_left, loss):
    jobs = WorkerJobs(Batch("slurm"), tmp_path, SimpleNamespace(client=None))
    lost = jobs._supervisor.polled - 1
    jobs._homes["w"] = WorkerJob("job", queue.Job("1", "worker", state), lost, ends=lost + seconds_left)
    assert jobs.why_lost("w", lost) is loss


def test_the_environment_cannot_outrank_the_script(slurm, run, tmp_path, monkeypatch):
    for name, value in {"TIMELIMIT": "1", "PARTITION": "theirs", "ACCOUNT": "site", "CLUSTERS": "far"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    script = Batch("slurm", queue="mine").job_script(tmp_path)
    assert "theirs" not in script
    assert {"#SBATCH --account=site", "#SBATCH --clusters=far"} <= set(script.splitlines())
    assert "export SBATCH_ACCOUNT=site\n" in submission.driver_script(Batch("slurm"), tmp_path)
    run.wait(1)
    assert not [name for name in slurm.environment if name.startswith("SBATCH_")]


def test_dasks_configuration_does_not_reach_the_script(tmp_path):
    import dask

    plain = Batch("slurm").job_script(tmp_path)
    with dask.config.set({"jobqueue.slurm.job-cpu": 99, "jobqueue.slurm.job-mem": "1T"}):
        assert Batch("slurm").job_script(tmp_path) == plain


@pytest.mark.parametrize(
    ("kind", "line"),
    [("slurm", "gres=gpu:2"), ("pbs", "ngpus=2"), ("sge", "gpu=2"), ("lsf", "num=2"), ("htcondor", "gpus = 2")],
)
def test_only_workers_ask_for_gpus(tmp_path, kind, line):
    site = Batch(kind, gpus=2)
    assert line in site.job_script(tmp_path)
    assert line not in submission.driver_script(site, tmp_path)
    assert all(len(Queue(kind, tmp_path).name(role)) <= 15 for role in queue.ROLES)


def stand_in(folder, program, text):
    (file := folder / program).write_text(f"#!/bin/sh\n{text}")
    file.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def test_htcondor_runs_a_script_file_in_which_a_comment_is_harmless(tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    monkeypatch.setenv("PATH", stand_in(tmp_path, "condor_submit", "cat >description; echo '7.0 - 7.0'"))
    site = Batch("htcondor", setup=("echo $(echo one)  # a comment", "echo two"), python="true")
    job = Queue("htcondor", tmp_path).submit("worker", site.job_script(tmp_path), tmp_path / "logs/w.log", bool)
    description = (tmp_path / "logs/description").read_text()
    assert job.id == "7"
    assert description.endswith("executable = w.sh\nqueue\n")
    assert "getenv" not in description
    subprocess.run([tmp_path / "logs/w.sh"], check=True)
    assert (tmp_path / "logs/worker-TAG.log").read_text() == "one\ntwo\n"


@pytest.mark.skipif(sys.platform != "linux", reason="names the interface lo")
def test_cancel_stops_the_driver_though_squeue_is_down(lab):
    stand_in(lab.path, "sbatch", f"touch {shlex.quote(str(lab.path / 'queued'))}; echo 1")
    stand_in(lab.path, "scancel", f'echo "$@" >{shlex.quote(str(lab.path / "cancelled"))}')
    path = stand_in(lab.path, "squeue", "echo 'Socket timed out' >&2; exit 1")
    lab.write(kind="slurm", interface="lo")
    run = lab.start("run", PATH=path)
    lab.wait_for(run, (lab.path / "queued").exists)
    said = lab.call("cancel", PATH=path, expect=1)
    assert "Stopped the driver" in said
    assert "jobs may be left" in said
    assert run.wait().code == 130
    assert (lab.path / "cancelled").read_text() == "1\n"

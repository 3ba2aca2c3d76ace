"""The `[cluster]` table and the job scripts, without a batch scheduler."""

import json
import subprocess
import sys

import pytest

import oodsweep
from oodsweep.cluster.batch.queue import Job, Queue
from oodsweep.cluster.sites import choose_site

TABLE = {"queue": "short", "account": "lab", "cores": 4, "memory": "8GiB", "walltime": "1-02:30:00"}


@pytest.mark.parametrize(
    ("kind", "directive", "lines"),
    [
        ("slurm", "--qos=low", ["-p short", "-A lab", "--cpus-per-task=4", "--mem=8G", "-t 26:30:00", "#SBATCH --qos"]),
        ("pbs", "-V", ["-q short", "-A lab", "ncpus=4:mem=8192MB", "walltime=26:30:00", "#PBS -V"]),
        ("sge", "-pe smp 4", ["-q short", "-P lab", "h_rt=26:30:00", "#$ -pe smp 4", "#$ -S /bin/bash"]),
        ("lsf", "-x", ["-q short", '-P "lab"', "-n 4", "-W 26:30\n", "#BSUB -x"]),
        ("htcondor", "nice_user=True", ["accounting_group = lab", "request_cpus = 4", "#CONDOR nice_user=True"]),
    ],
)
def test_the_job_script(lab, kind, directive, lines):
    table = TABLE | {
        "kind": kind,
        "directives": directive,
        "setup": ["module load x", "echo $(id)"],
        "interface": "ib0",
    }
    script = oodsweep.plan(lab.study, lab.out, cluster=table | ({"queue": None} if kind == "htcondor" else {}))[
        "job_script"
    ]
    for line in [
        *lines,
        "module load x",
        "--nthreads 1",
        "--nworkers 4",
        "--interface ib0",
        Queue(kind, lab.out).name("worker"),
    ]:
        assert line in script
    assert not lab.out.exists()


def test_paths_reach_the_job_as_text(tmp_path, monkeypatch):
    (folder := tmp_path / "a b;$(touch PWNED) 'q' \"%j\" \\ `id`").joinpath("logs").mkdir(parents=True)
    (python := folder / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$PWD" "$DASK_CONFIG"')
    python.chmod(0o755)
    monkeypatch.chdir(folder)
    script = choose_site({"kind": "slurm", "python": str(python)}).job_script(folder)
    subprocess.run(["bash"], input=script, text=True, check=True, cwd=tmp_path)
    assert (folder / "logs/worker-TAG.log").read_text() == f"{folder}\n{folder}/.keys-TAG/dask.json\n"


@pytest.mark.parametrize("header", ["", "[cluster]\n"])
def test_a_cluster_file_replaces_the_studys_table(lab, header):
    lab.write(kind="pbs", queue="home")
    (file := lab.path / "site.toml").write_text(f'{header}kind = "Slurm"\njobs = 3\ncores = 2\nwalltime = 00:01:00')
    plan = json.loads(lab.call("plan", "--cluster", file, "--json"))
    assert (plan["cores"], plan["cannot_fit"]) == (6, [])
    assert "#SBATCH -t 00:01:00" in plan["job_script"]
    assert "home" not in plan["job_script"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "slurn"}, "did you mean 'slurm'"),
        ({"wall_tim": "1:00"}, "did you mean 'walltime'"),
        ({"walltime": "1h"}, "should be a duration"),
        ({"walltime": "00:00:00"}, "should be a duration"),
        ({"memory": 4000}, "with its unit"),
        ({"memory": "lots"}, "memory"),
        ({"jobs": 0}, "jobs"),
        ({"queue": "a\nrm x"}, "one line"),
        ({"kind": "htcondor", "queue": "a"}, "no queue"),
        ({"memory": "100MB"}, "24 cells need more memory.*raise memory in"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_submitted(lab, monkeypatch, options, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(oodsweep.InputError, match=message):
        oodsweep.run(lab.study, lab.out, cluster={"kind": "slurm"} | options)


def test_a_cell_longer_than_a_job_is_reported(tmp_path):
    study = {"grid": {"n": 40_000, "d": 500, "h": [1, 2], "detector": "abof"}}
    (misfit,) = oodsweep.plan(study, tmp_path, cluster={"kind": "slurm", "walltime": "1"})["cannot_fit"]
    assert "raise walltime" in misfit


@pytest.mark.parametrize("command", ["run", pytest.param("submit", marks=pytest.mark.slow)])
def test_no_sbatch(lab, command):
    lab.write(kind="slurm", interface="lo" if sys.platform == "linux" else "lo0")
    assert "there is no sbatch here" in lab.call(command, expect=1, PATH="")
    assert Queue.used_by(lab.out) is None
    lab.assert_tidy()


@pytest.mark.parametrize(
    ("kind", "program", "listing"),
    [
        ("pbs", "qstat", "Job id Name User\\n---\\n12.server {name:.16} me 0 Q\\n13.server other me 0 Q"),
        ("sge", "qstat", "job-ID prior name\\n---\\n   12 0.5 {name:.10} me qw\\n   13 0.5 other me r"),
        ("lsf", "bjobs", "JOBID USER STAT\\n12 me RUN normal a b {name} Jan 2\\n13 me RUN normal a b other Jan 2"),
        ("htcondor", "condor_q", "12.0 {name}\\n13.0 other"),
    ],
)
def test_only_the_runs_own_jobs_are_read_from_a_listing(tmp_path, monkeypatch, kind, program, listing):
    queue = Queue(kind, tmp_path)
    (stand_in := tmp_path / program).write_text(f"#!/bin/sh\nprintf '{listing.format(name=queue.name('worker'))}'")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert queue.jobs() == [Job("12", "worker")]


def test_the_local_path_does_not_import_the_batch_machinery(lab):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    imported = lab.call("run", "--workers", 1, before=report).split()
    assert "oodsweep.sweep.runner" in imported
    assert not {"oodsweep.cluster.batch.site"} & set(imported)

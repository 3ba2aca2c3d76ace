import math
import resource
import subprocess
import sys

import pytest

from oodsweep.cluster.limits import cgroup_memory_limit
from oodsweep.cluster.local import Local

VERSION_1 = "memory/slurm/job_7/memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/memory.max": 4000, "slurm/job_7/step_0/memory.max": "max"}, 4000),
        ("0::/a/b", {"memory.max": 3000, "a/b/memory.max": 5000, "a/other/memory.max": 1}, 3000),
        ("5:cpu,cpuacct:/x\n4:memory:/slurm/job_7/step_0\n0::/", {VERSION_1: 2000}, 2000),
        ("0::/", {}, math.inf),
    ],
)
def test_the_memory_limit_is_the_lowest_of_this_processs_control_groups(tmp_path, membership, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_memory_limit(tmp_path) == limit


def test_a_local_run_plans_within_that_limit(monkeypatch):
    monkeypatch.setattr("oodsweep.cluster.limits.cgroup_memory_limit", lambda: 1234)
    assert Local().capacity().memory == 1234


@pytest.mark.slow
def test_a_local_cluster_may_open_as_many_files_as_the_system_allows(tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    script = f"""
import resource, oodsweep
resource.setrlimit(resource.RLIMIT_NOFILE, (30, {hard}))
oodsweep.run({{"experiment": lambda x: x, "grid": {{"x": range(9)}}}}, "out", workers=3)
"""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script], cwd=tmp_path, check=True, timeout=240)

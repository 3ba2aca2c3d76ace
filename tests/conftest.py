import itertools
import shlex

import pytest
from hypothesis import HealthCheck, settings
from running import open_lab
from threadpoolctl import threadpool_limits

import oodsweep
from oodsweep.cluster.dask_internals import close_http

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """Tests run side by side, and threads that spin for a busy core slow them all."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture
def lab(tmp_path):
    with open_lab(tmp_path) as lab:
        yield lab


@pytest.fixture(scope="module")
def threads():
    """A Dask cluster inside this process: quick to use, and its warnings are errors too."""
    from distributed import Client

    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(processes=False, n_workers=1, threads_per_worker=2, set_as_default=False, **options) as client:
        # With no host of its own, such a cluster serves its logs on the machine's address.
        client.run_on_scheduler(lambda dask_scheduler: close_http(dask_scheduler))
        client.run(lambda dask_worker: close_http(dask_worker))
        yield client


@pytest.fixture
def sweep(threads, tmp_path):
    """Run a study, given as its tables, in a new folder or in `out`."""
    names = itertools.count()

    def run(grid, out=None, fuse=True, **tables):
        return oodsweep.run({"grid": grid, **tables}, out or tmp_path / f"{next(names)}", threads, fuse=fuse)

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Give a command line, in this process and in `tmp_path`; check its exit status and return what it printed."""
    from oodsweep import cli

    monkeypatch.chdir(tmp_path)

    def call(line, expect=0):
        assert cli.call(shlex.split(line)) == expect, "".join(capsys.readouterr())
        return "".join(capsys.readouterr())

    return call

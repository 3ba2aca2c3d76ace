"""Clusters that the user started."""

import pytest
from distributed import Client, LocalCluster, Security

import oodsweep

QUIET = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@pytest.fixture
def client():
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", **QUIET) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_client_is_used_and_left_running(lab, client):
    oodsweep.run(lab.study, lab.out, client, quiet=True)
    lab.assert_finished()
    assert client.cluster.workers[0].state.executed_count > 0
    assert client.submit(abs, -1).result() == 1


def test_a_scheduler_address_is_used_and_left_running(lab, client):
    lab.call("run", "--scheduler", client.scheduler.address)
    lab.assert_finished()
    assert client.cluster.workers[0].state.executed_count > 0
    assert client.submit(abs, -1).result() == 1


@pytest.mark.slow
def test_a_scheduler_file_with_tls_from_dasks_configuration(lab):
    security = Security.temporary()
    (cert := lab.path / "cert.pem").write_text(security.tls_client_cert)
    (key := lab.path / "key.pem").write_text(security.tls_client_key)
    settings = {"CA_FILE": cert, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    env = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(file) for name, file in settings.items()}
    with LocalCluster(n_workers=1, security=security, **QUIET) as cluster, Client(cluster) as client:
        client.write_scheduler_file(file := str(lab.path / "scheduler.json"))
        assert "cannot connect" in lab.call("run", "--scheduler", file, expect=1)
        lab.call("run", "--scheduler", file, **env)
        assert client.submit(abs, -1).result() == 1
    lab.assert_finished()


def test_a_missing_scheduler_file_is_not_waited_for(lab):
    with pytest.raises(oodsweep.InputError, match="neither an address nor a Dask scheduler file"):
        oodsweep.run(lab.study, lab.out, str(lab.path / "scheduler.json"))


def test_a_worker_with_another_oodsweep_is_refused(lab, client, monkeypatch):
    monkeypatch.setattr("oodsweep.sweep.worker.calls.own_code", lambda: "0.0.1")
    with pytest.raises(oodsweep.RunError, match=r"refused: its version of oodsweep is 0\.0\.1"):
        oodsweep.run(lab.study, lab.out, client)
    assert not lab.calls()


def test_a_worker_with_another_version_of_a_plugins_library_is_refused(lab, client, monkeypatch):
    versions = iter([{"faiss": "1.0"}, {"faiss": "2.0"}])  # the driver asks first
    monkeypatch.setattr("oodsweep.plugins.Plugin.versions", lambda self: next(versions, {"faiss": "2.0"}))
    with pytest.raises(oodsweep.RunError, match=r"refused: its faiss is 2\.0, but the driver's is 1\.0"):
        oodsweep.run(lab.study, lab.out, client)
    assert not lab.calls()

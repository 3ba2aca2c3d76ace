import importlib.util

import pytest
import xarray as xr

import oodsweep
from oodsweep._core.devices import default_device
from oodsweep.cluster import gpus
from oodsweep.cluster.sites import choose_site


def test_each_device_takes_the_workers_that_its_memory_holds(monkeypatch):
    monkeypatch.setattr(gpus, "require_device", lambda _: None)
    monkeypatch.setattr(gpus, "device_bytes", {"cuda:0": 6.5e9, "cuda:1": 1e9}.get)
    seats = [gpus.take_seat(gpus.GpuSeat(gpus.device_names(2), rank)) for rank in range(8)]
    assert seats == ["cuda:0", "cuda:1", "cuda:0", None, "cuda:0", None, None, None]


def test_a_missing_device_is_an_error(lab, threads):
    with pytest.raises(oodsweep.InputError, match=r"the device 'cuda:\d+' (is missing|needs torch)"):
        oodsweep.run(lab.study, lab.out, threads, gpus=64)
    assert not lab.calls()


@pytest.mark.parametrize(
    ("table", "choice", "timeout", "count"),
    [
        ({"gpus": 2, "timeout": 5}, {}, 5, 2),
        ({"gpus": 2, "timeout": 5}, {"workers": 1, "gpus": 0}, 5, 0),
        ({"kind": "slurm", "gpus": 2}, {"timeout": 3}, 3, 2),
        ({"kind": "slurm", "gpus": 2, "timeout": 5}, {"local": True}, 5, 0),
    ],
)
def test_options_replace_the_table(table, choice, timeout, count):
    capacity = choose_site(table, **choice).capacity()
    assert (capacity.timeout, capacity.gpus) == (timeout, count)


@pytest.mark.extras
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_workers_get_their_device_and_the_results_stay_the_same(sweep, monkeypatch):
    monkeypatch.setattr(gpus, "device_names", lambda count: ("cpu",) * count)
    has_device = sweep({"x": [0, 1]}, experiment=lambda x: float(default_device() == "cpu"), cluster={"gpus": 1})
    assert has_device.value.all()
    assert default_device() is None
    grid = {"n": 600, "d": 40, "h": 3, "detector": ["knn", "lof"]}
    xr.testing.assert_equal(sweep(grid, cluster={"gpus": 1}).drop_vars("seconds"), sweep(grid).drop_vars("seconds"))

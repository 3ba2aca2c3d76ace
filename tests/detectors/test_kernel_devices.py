"""Candidates from torch, on its CPU device and on a GPU if there is one: the results must be NumPy's to the bit."""

import sys

import numpy as np
import pytest

from oodsweep._core import devices
from oodsweep.detectors import make_detector
from oodsweep.detectors._kernels import on_device, search
from oodsweep.detectors._kernels.search import neighbours, other_neighbours
from oodsweep.detectors.rows import Queries, Training
from oodsweep.errors import InputError

ROWS = {
    "plain": lambda rng: rng.normal(size=(700, 40)),
    "ties": lambda rng: rng.integers(0, 2, (700, 14)).astype(float),
    "copies": lambda rng: np.tile(rng.normal(size=(14, 20)), (50, 1)),
    "beyond float32": lambda rng: rng.normal(size=(700, 20)) + 1e6 * rng.integers(0, 3, (700, 1)),
    "huge queries": lambda rng: rng.normal(size=(700, 20)) * np.where(np.arange(700) > 690, 1e60, 1)[:, None],
}


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    monkeypatch.setattr(on_device, "MOST_BYTES", 2**19)  # many tiles
    return request.param


@pytest.mark.extras
@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("k", [5, 200])
def test_neighbours_are_numpys(device, kind, k):
    rng = np.random.default_rng(0)
    rows = ROWS[kind](rng)
    queries = Queries(rows[600:], [0, 0.5, 1e3], rng.normal(size=rows.shape[1]))
    found, expected = (
        [*other_neighbours(train, k), *neighbours(train, queries, k)]
        for train in (Training(rows[:600], device=device), Training(rows[:600]))
    )
    for ours, numpys in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, numpys)


@pytest.mark.extras
@pytest.mark.parametrize("label", ["knn", "lof", "abof(k=8)", "deep_knn", "nnguide"])
def test_detectors_use_the_device_alone(device, label, monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 30))
    options = {"head": (rng.normal(size=(4, 30)), np.zeros(4))} if label == "nnguide" else {}
    expected = make_detector(label, **options).fit(rows[:400])
    scores = expected.outlierness(rows[400:])
    monkeypatch.delattr("oodsweep.detectors._kernels.candidates.Shortlists")
    monkeypatch.delattr(search, "_search_widely")
    found = make_detector(label, device=device, **options).fit(rows[:400])
    np.testing.assert_array_equal(found.outlierness(rows[400:]), scores)
    np.testing.assert_array_equal(found.loo_scores_, expected.loo_scores_)


@pytest.mark.extras
def test_the_users_lower_precision_is_set_aside_and_restored(device, monkeypatch):
    import torch

    # Few CPUs act on the setting, so the test also looks at it during the search.
    matmul = torch.backends.cuda.matmul if device == "cuda" else torch.backends.mkldnn.matmul
    seen = set()
    prepare = on_device.Products.left
    monkeypatch.setattr(on_device.Products, "left", lambda *args: seen.add(matmul.fp32_precision) or prepare(*args))
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(700, 256)) + 10 * rng.normal(size=(2, 256))[np.arange(700) % 2]
    expected = other_neighbours(Training(rows), 5)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            found = other_neighbours(Training(rows, device=device), 5)
        assert seen == {"ieee"}
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_array_equal(found.rows, expected.rows)


@pytest.mark.extras
@pytest.mark.parametrize(("name", "message"), [("cuda:99", "is missing"), ("gpu", "a device is"), ("meta", "a device")])
def test_a_missing_device_is_an_error(name, message):
    pytest.importorskip("torch")
    with pytest.raises(InputError, match=message):
        make_detector("knn", device=name).fit(np.eye(20))
    with pytest.raises(InputError, match=message):
        devices.set_default_device(name)
    assert devices.default_device() is None


def test_a_device_without_torch_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="needs torch"):
        make_detector("knn", device="cuda").fit(np.eye(20))


@pytest.mark.parametrize("budget", [2**24, 2**30])
@pytest.mark.parametrize(("d", "count"), [(16, 5), (2048, 60), (512, 1100), (50_000, 14)])
def test_a_tile_fits_the_budget(budget, d, count):
    height, width = on_device.tile_shape(budget, d, count, 10**6)
    rows = 4 * d * (height + width)
    products_and_bounds = 3 * 4 * height * width
    assert budget / 4 < rows + products_and_bounds + 12 * count * height <= budget

"""Our AUROC equals pytorch-ood's for every detector that both have, on a network trained on real digits."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from oodsweep.detectors import make_detector
from oodsweep.detectors.registry import HEAD_MEASURES

pytestmark = pytest.mark.extras

PEERS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/peers.py"))
VARIANTS = {"energy(temperature=3)": {"t": 3}, "gen(gamma=0.5, top=3)": {"gamma": 0.5, "M": 3}, "vim(dim=8)": {"d": 8}}


@pytest.fixture(scope="module")
def network():
    """Return the hidden layer's training rows, their classes, its head, its test rows, and which are unknown."""
    images, digits = load_digits(return_X_y=True)
    is_train = (np.arange(len(digits)) % 2 == 0) & (digits < 6)
    # The penalty keeps probabilities above 1e-7, at which pytorch-ood clips them.
    model = MLPClassifier((40,), alpha=1.0, max_iter=2000, random_state=0).fit(images[is_train] / 16, digits[is_train])
    hidden = np.maximum(images / 16 @ model.coefs_[0] + model.intercepts_[0], 0).astype(np.float32)
    hidden += np.random.default_rng(0).uniform(0, 0.02, hidden.shape).astype(np.float32)  # dead units are singular
    head = (model.coefs_[1].T.astype(np.float32), model.intercepts_[1].astype(np.float32))
    return hidden[is_train], digits[is_train], head, hidden[1::2], digits[1::2] >= 6


@pytest.mark.parametrize("label", [*PEERS["PYTORCH_OOD"], *VARIANTS])
def test_auroc_equals_pytorch_oods(label, network):
    train, classes, head, test, is_unknown = network
    name = label.partition("(")[0]
    options = {"head": head} if name in HEAD_MEASURES else {}
    ours = make_detector(label, **options).fit(train, classes).outlierness(test)
    theirs = PEERS["pytorch_ood"](name, train, classes, head, **VARIANTS.get(label, {}))(test)
    assert roc_auc_score(is_unknown, ours) == pytest.approx(roc_auc_score(is_unknown, theirs), abs=1e-4)


def test_every_head_detector_is_compared():
    assert set(HEAD_MEASURES) <= set(PEERS["PYTORCH_OOD"])


def test_a_torch_layer_is_a_head_and_a_tensor_is_not_aliased(network):
    import torch

    train, classes, _, test, _ = network
    layer = torch.nn.Linear(train.shape[1], 6)
    rows = torch.tensor(train, dtype=torch.float64)
    detector = make_detector("nnguide", head=(layer.weight, layer.bias)).fit(rows, torch.tensor(classes))
    expected = detector.outlierness(test)
    rows.zero_()
    np.testing.assert_array_equal(detector.outlierness(test), expected)

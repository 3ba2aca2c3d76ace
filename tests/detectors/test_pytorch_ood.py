"""Our AUROC equals pytorch-ood's for every detector that both have, on a network trained on real digits."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from oodsweep.detectors import make_detector
from oodsweep.detectors.registry import HEAD_MEASURES

pytestmark = pytest.mark.extras

# Our label: their class, what it scores, and its parameters besides the head.
PEERS = {
    "msp": ("MaxSoftmax", "logits", {}),
    "max_logit": ("MaxLogit", "logits", {}),
    "entropy": ("Entropy", "logits", {}),
    "energy": ("EnergyBased", "logits", {}),
    "energy(temperature=3)": ("EnergyBased", "logits", {"t": 3}),
    "gen": ("GEN", "logits", {"M": 100}),
    "gen(gamma=0.5, top=3)": ("GEN", "logits", {"gamma": 0.5, "M": 3}),
    "kl_matching": ("KLMatching", "logits", {}),
    "react": ("ReAct", "feature_maps", {"percentile": 0.9}),
    "ash": ("ASH", "feature_maps", {"variant": "ash-b", "percentile": 0.9}),
    "scale": ("SCALE", "feature_maps", {"percentile": 0.85}),
    "dice": ("DICE", "features", {"p": 0.9}),
    "vim(dim=8)": ("ViM", "features", {"d": 8}),
    "she": ("SHE", "features", {}),
    "nnguide": ("NNGuide", "features", {"k": 10}),
    "fdbd": ("fDBD", "features", {}),
    "nci": ("NCI", "features", {"alpha": 0.001}),
    "deep_knn": ("KNN", "features", {"k": 50}),
    "mdp": ("Mahalanobis", "features", {}),
    "rmd": ("RMD", "features", {}),
}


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


def their_scores(label, train, classes, head, test):
    import inspect

    import torch
    from pytorch_ood import detector

    name, kind, params = PEERS[label]
    layer = torch.nn.Linear(*head[0].shape[::-1]).requires_grad_(False)
    layer.weight[:], layer.bias[:] = map(torch.tensor, head)
    inputs = {"logits": layer, "features": torch.nn.Identity(), "feature_maps": lambda rows: rows[:, :, None, None]}
    offered = dict.fromkeys(["model", "encoder", "backbone"]) | {"w": layer.weight, "b": layer.bias}
    offered["head"] = torch.nn.Sequential(torch.nn.Flatten(), layer) if kind == "feature_maps" else layer
    peer = getattr(detector, name)
    peer = peer(**{key: offered[key] for key in inspect.signature(peer).parameters if key in offered}, **params)
    if peer.requires_fit:
        getattr(peer, f"fit_{kind}")(inputs[kind](torch.tensor(train)), torch.tensor(classes))
    return getattr(peer, f"predict_{kind}")(inputs[kind](torch.tensor(test))).numpy()


@pytest.mark.parametrize("label", PEERS)
def test_auroc_equals_pytorch_oods(label, network):
    train, classes, head, test, is_unknown = network
    options = {"head": head} if label.partition("(")[0] in HEAD_MEASURES else {}
    ours = make_detector(label, **options).fit(train, classes).outlierness(test)
    theirs = their_scores(label, train, classes, head, test)
    assert roc_auc_score(is_unknown, ours) == pytest.approx(roc_auc_score(is_unknown, theirs), abs=1e-4)


def test_every_head_detector_is_compared():
    assert set(HEAD_MEASURES) <= {label.partition("(")[0] for label in PEERS}


def test_a_torch_layer_is_a_head_and_a_tensor_is_not_aliased(network):
    import torch

    train, classes, _, test, _ = network
    layer = torch.nn.Linear(train.shape[1], 6)
    rows = torch.tensor(train, dtype=torch.float64)
    detector = make_detector("nnguide", head=(layer.weight, layer.bias)).fit(rows, torch.tensor(classes))
    expected = detector.outlierness(test)
    rows.zero_()
    np.testing.assert_array_equal(detector.outlierness(test), expected)

from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from typer.testing import CliRunner

import oodsweep
from oodsweep.cli.features import app
from oodsweep.errors import InputError
from oodsweep.generators.energy import energy_shares
from oodsweep.generators.files import FeatureFile, read_features, write_features

X, Y = load_digits(return_X_y=True)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("train.npz", X[:1000], Y[:1000])
    np.savez("test.npz", X[1000:1100], Y[1000:1100])


def run(arguments):
    return CliRunner().invoke(app, ["train-subspaces", *arguments.split()], catch_exceptions=False)


def read(path):
    return read_features(FeatureFile(path))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train.npz test.npz --out .", "would be overwritten"),
        ("train.npz narrow.npy --out out", r"narrow\.npy: has 3 features"),
        ("narrow.npy sampled.npy --out out", r"sampled\.npy: is sampled already"),
        ("bare.npy test.npz --out out", r"bare\.npy: has no labels"),
        ("train.npz test.npz --out out --hold-out 10", r"train\.npz: unknown class '10'"),
    ],
)
def test_bad_calls(arguments, cause):
    for name, rows in {"bare": X[:1000], "narrow": X[:, :3], "sampled": X[:, :6].reshape(-1, 3, 2) / 7}.items():
        np.save(name, rows)
    with pytest.raises(InputError, match=cause):
        run(arguments)


@pytest.mark.extras
def test_head_and_loss_follow_the_definition():
    import torch

    from oodsweep.generators.subspaces import SubspaceHead, subspace_loss

    head, features = SubspaceHead(64, 10), X[:20] - 5
    directions = head.directions.numpy()
    np.testing.assert_allclose(directions @ directions.T, np.eye(10), atol=1e-5)
    assert not list(head.parameters())
    cosines = np.abs(features @ directions.T) / np.linalg.norm(features, axis=1, keepdims=True)
    loss = subspace_loss(head(torch.tensor(features).float()), torch.tensor(Y[:20]))
    assert loss.item() == pytest.approx(-log_softmax(cosines, axis=1)[range(20), Y[:20]].mean(), rel=1e-5)
    with pytest.raises(InputError, match="at least 10 dimensions"):
        SubspaceHead(9, 10)


@pytest.mark.extras
def test_training_draws_each_class_onto_a_line():
    printed = run("train.npz test.npz --out out --samples 5").stdout
    train, test = read("out/train.npz"), read("out/test.npz")
    assert (train.rows.shape, test.rows.shape) == ((1000, 64), (100, 64, 5))
    assert test.labels.tolist() == Y[1000:1100].astype(str).tolist()
    assert (test.rows.std(axis=2) > 0).all()
    before, after = (
        np.mean([share[0] for share in energy_shares(rows, train.labels).values()]) for rows in (X[:1000], train.rows)
    )
    assert before < 0.9 < 0.95 < after
    assert f"(mean) {before:.3f} {after:.3f}" in " ".join(printed.split())


@pytest.mark.extras
def test_only_the_seed_and_the_known_classes_decide_the_result():
    np.savez("known.npz", X[:1000][Y[:1000] < 8], Y[:1000][Y[:1000] < 8])
    run("train.npz test.npz --epochs 2 --out a --hold-out 8 --hold-out 9")
    run("known.npz test.npz --epochs 2 --out b")
    run("known.npz test.npz --epochs 2 --out c --seed 1")
    assert Path("a/test.npz").read_bytes() == Path("b/test.npz").read_bytes()
    assert not np.allclose(read("b/test.npz").rows, read("c/test.npz").rows)
    assert read("b/test.npz").space != read("c/test.npz").space
    assert len(read("a/train.npz").rows) == 1000
    assert read("a/train.npz").trained_on
    assert not read("a/test.npz").trained_on
    assert read("a/test.npz").fitted_classes == tuple("01234567")


@pytest.mark.extras
def test_a_class_that_the_input_was_learnt_from_stays_on_record():
    write_features("learnt.npz", X[:1000], Y[:1000], fitted_classes=["9"])
    run("learnt.npz test.npz --epochs 0 --out out --hold-out 8 --hold-out 9")
    assert read("out/test.npz").fitted_classes == tuple("012345679")


@pytest.mark.extras
def test_sampled_training_rows_are_marked_and_cannot_be_tested_on():
    np.savez("copy.npz", X[:500], Y[:500])
    assert "copy.npz holds rows of train.npz" in run("train.npz copy.npz --epochs 0 --out out --hold-out 9").stdout
    data = {"lines": {"train": "out/train.npz", "known": "out/copy.npz", "unknown_labels": [9]}}
    with pytest.raises(InputError, match="trained on these very rows"):
        oodsweep.plan({"experiment": "features", "grid": {"detector": "subspace"}, "data": data})


@pytest.mark.extras
def test_sampling_turns_on_dropout_and_nothing_else():
    from torch import nn

    from oodsweep.generators.subspaces import plain_features, sample_features

    backbone = nn.Sequential(nn.BatchNorm1d(64), nn.Dropout(0.5))
    plain, sampled = plain_features(backbone, X[:9]), sample_features(backbone, X[:9], samples=40)
    np.testing.assert_allclose(sampled.max(axis=2), 2 * plain)
    np.testing.assert_array_equal(sampled.min(axis=2), 0)
    np.testing.assert_array_equal(sample_features(backbone, X[:9], samples=3), sampled[..., :3])

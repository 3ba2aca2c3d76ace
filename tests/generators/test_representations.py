"""A `[data.*]` table: its splits, its head, and the leaks that it refuses."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from oodsweep.errors import InputError, UndefinedError
from oodsweep.generators.files import write_features
from oodsweep.generators.heads import read_head, write_head
from oodsweep.generators.leaks import count_shared_rows
from oodsweep.generators.representations import Representation

CLASSES = ("1", "2", "10")
Y = np.tile([1, 2, 10, 11], 50)
CENTRES = 9 * np.eye(4)
TRAIN, TEST, VALIDATION, OTHER = np.random.default_rng(0).standard_normal((4, 200, 4)) + np.tile(CENTRES, (50, 1))


@pytest.fixture(autouse=True)
def _files(folder):
    for name, rows in {"train": TRAIN, "test": TEST, "validation": VALIDATION}.items():
        np.savez(f"{name}.npz", x=rows, y=Y)
    np.save("other.npy", OTHER)


def read(**entries):
    table = {"unknown_labels": [11]} | ({} if "file" in entries else {"train": "train.npz", "known": "test.npz"})
    return Representation.read(table | entries, "[data.a]", Path.cwd())


def test_a_split_has_every_part_without_the_held_out_class():
    found = read(unknown={"far": "other.npy"}, groups={"hard": "held_out"}, validation="validation.npz", head="probe")
    split = pickle.loads(pickle.dumps(found)).split(None, 0)
    assert isinstance(split.train, np.memmap)
    assert found.classes == tuple(split.classes) == split.head_classes == CLASSES
    assert split.classes["10"].tolist() == np.flatnonzero(Y == 10).tolist()
    np.testing.assert_array_equal(split.known, TEST[Y != 11])
    np.testing.assert_array_equal(split.known, TEST[split.known_rows])
    np.testing.assert_array_equal(split.unknown["held_out"], TEST[Y == 11])
    np.testing.assert_array_equal(split.unknown["far"], OTHER[split.unknown_rows["far"]])
    np.testing.assert_array_equal(split.validation, VALIDATION[Y != 11])
    assert split.validation_labels.tolist() == split.known_labels.tolist() == Y[Y != 11].astype(str).tolist()
    assert found.groups == {"held_out": "hard"}
    assert found.sizes[:3] == (200, 4, 600)


def test_one_file_is_split_by_the_seed_within_each_class():
    found = read(file="train.npz", test_share=0.2)
    split = found.split(None, 0)
    training = np.concatenate(list(split.classes.values()))
    assert sorted([*training, *split.known_rows]) == np.flatnonzero(Y != 11).tolist()
    assert pd.Series(split.known_labels).value_counts().to_dict() == dict.fromkeys(CLASSES, 10)
    assert Y[split.unknown_rows["held_out"]].tolist() == [11] * 10
    np.testing.assert_array_equal(split.known, TRAIN[split.known_rows])
    assert found.split(5, 0, 0.2).known_rows.tolist() == split.known_rows.tolist()
    assert found.split(None, 1).known_rows.tolist() != split.known_rows.tolist()


@given(seed=st.integers(0, 99), n=st.sampled_from([None, 7, 20]), one_file=st.booleans())
def test_contamination_replaces_rows_by_training_rows_of_other_known_classes(seed, n, one_file):
    found = read(file="train.npz") if one_file else read()
    clean, some, more = (found.split(n, seed, share) for share in (0, 0.15, 0.58))
    for name, rows in clean.classes.items():
        foreign = [set(split.classes[name]) - set(rows) for split in (some, more)]
        assert list(map(len, foreign)) == [len(rows) * 15 // 100, len(rows) * 58 // 100]
        assert len(set(more.classes[name])) == len(rows)
        assert foreign[0] <= foreign[1]
        assert not {int(name), 11} & set(Y[list(foreign[1])])
        assert not (one_file and foreign[1] & set(more.known_rows))


def test_a_lone_known_class_is_contaminated_by_the_held_out_rows_that_are_not_tested():
    np.savez("odds.npz", X=TRAIN, y=np.arange(200) < 20)
    found = read(file="odds.npz", unknown_labels=[True])
    split = found.split(None, 0, 0.05)
    outliers = {row for row in split.classes["False"] if row < 20}
    assert len(outliers) == 6
    assert not outliers & set(split.unknown_rows["held_out"])
    with pytest.raises(UndefinedError, match=r"needs 63 rows .* there are 14"):
        found.split(None, 0, 0.5)


@pytest.mark.parametrize(
    ("entries", "n", "contamination"),
    [
        ({}, None, 0),
        ({}, 50, 0),
        ({}, 49, 0),
        ({}, None, 0.1),
        ({"unknown_labels": 1}, None, 0),
        ({"file": "test.npz"}, None, 0),
    ],
)
def test_it_knows_whether_the_seed_matters(entries, n, contamination):
    found = read(**entries)
    drawn = {repr(found.split(n, seed, contamination).classes) for seed in range(5)}
    assert found.draws(n, contamination) == (len(drawn) > 1)


def test_each_file_is_described_in_a_line():
    table = pd.DataFrame(TRAIN, columns=list("abcd")).assign(Class=Y, id=range(200))
    table.to_csv("train.csv", index=False)
    np.savez("test.npz", x=np.vstack([TRAIN[:3], TEST[3:]]), y=Y)
    write_head("head.npz", CENTRES[:3])
    found = read(train={"path": "train.csv", "labels": "class", "ignore": "id"}, unknown="other.npy", head="head.npz")
    assert found.descriptions == (
        "train.csv: 200 rows, 4 features, 4 classes in 'Class'; left out: 'id'",
        "test.npz: 200 rows, 4 features, 4 classes in 'y'; duplicates of rows in train.csv: 3",
        "other.npy: 200 rows, 4 features, no labels",
        "head.npz: a head of 3 classes over 4 features",
    )
    np.testing.assert_array_equal(found.read_queries("train.csv").rows, TRAIN)
    np.savez("twins.npz", x=np.vstack([TRAIN[2:], TRAIN[-2:]]), y=Y)
    assert read(file="twins.npz").descriptions[0].endswith("duplicates of earlier rows: 2")


def test_a_file_may_be_touched_during_a_run_but_not_changed():
    found = read()
    Path("train.npz").touch()
    assert len(found.split(None, 0).train) == 200
    np.savez("train.npz", x=OTHER[:100], y=Y[:100])
    with pytest.raises(InputError, match=r"train\.npz has changed since the run began"):
        found.split(None, 0)


@pytest.mark.parametrize(
    "rows",
    [
        TRAIN,
        TRAIN[::-1],
        TRAIN.astype(np.float32),
        np.vstack([TRAIN[:50], TEST[50:]]),
        np.vstack([TRAIN, *(TEST + i / 99 for i in range(20))]),
    ],
    ids=["the same", "reordered", "rounded", "a quarter", "among many"],
)
def test_training_rows_are_not_tested_on(rows):
    np.savez("test.npz", x=rows, y=np.resize(Y, len(rows)))
    with pytest.raises(InputError, match=r'test\.npz: .* rows are the same as rows of .*train\.npz.*file = "\.\.\."'):
        read()


@given(seed=st.integers(0, 10**6), width=st.integers(1, 12), sizes=st.tuples(*[st.integers(30, 400)] * 2))
def test_counts_that_repeat_by_chance_are_no_leak(seed, width, sizes):
    rng = np.random.default_rng(seed)
    train, test = (rng.poisson(0.4, (size, width)).astype(float) for size in sizes)
    seen = set(map(tuple, train))
    assert count_shared_rows("train", train, "test", test) == sum(tuple(row) in seen for row in test)
    with pytest.raises(InputError, match="the same as rows of train"):
        count_shared_rows("train", train, "test", train)


def test_a_copy_with_the_digits_that_r_writes_is_a_leak():
    pd.DataFrame(TRAIN).assign(label=Y).to_csv("copy.csv", float_format="%.15g")
    with pytest.raises(InputError, match="200 of its 200 rows are the same"):
        read(known="copy.csv")


def test_rows_that_differ_beyond_float32_are_no_duplicates():
    assert count_shared_rows("train", TRAIN + 1e12, "test", TEST + 1e12) == 0


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"known": "train.npz"}, "test_share"),
        ({"validation": "train.npz"}, "thresholds need rows of their own"),
        ({"validation": "test.npz"}, "thresholds need rows of their own"),
        ({"unknown": "other.npy", "validation_unknown": "other.npy"}, "tuned on"),
        ({"validation": "other.npy"}, r"other\.npy: has no labels"),
        ({"file": "train.npz", "known": "test.npz"}, "needs train and known, or one file"),
        ({"test_share": 0.3}, "test_share splits one file"),
        ({"file": "train.npz", "test_share": 30}, "less than 1"),
        ({"unknown_labels": []}, "at least one unknown set"),
        ({"unknown": {"known": "other.npy"}}, "cannot be called 'known'"),
        ({"groups": {"near": ["heldout"]}}, "did you mean 'held_out'"),
        ({"groups": {"near": "held_out", "far": "held_out"}}, "in the groups 'near' and 'far'"),
        ({"head": "prob"}, "did you mean 'probe'"),
        ({"train": {"path": "train.npz", "label": "y"}}, "did you mean 'labels'"),
    ],
)
def test_bad_tables(entries, cause):
    with pytest.raises(InputError, match=cause):
        read(**entries)


@pytest.mark.parametrize("held_out", [[11], 1])
def test_a_class_that_the_features_were_learnt_with_is_not_unknown(held_out):
    write_features("train.npz", TRAIN, Y, fitted_classes=[1, 2, 10])
    assert read().classes == CLASSES
    write_features("train.npz", TRAIN, Y, fitted_classes=[11])
    with pytest.raises(InputError, match=r"learnt with the class '11'.*--hold-out 11"):
        read(unknown_labels=held_out)


def test_nor_is_it_in_a_file_of_its_own():
    write_features("birds.npz", OTHER, ["bird"] * 200, fitted_classes=[1, "bird"])
    with pytest.raises(InputError, match=r"birds\.npz: .*learnt with the class 'bird'"):
        read(unknown="birds.npz")


def test_rows_that_the_features_were_trained_on_are_not_tested_on():
    write_features("train.npz", TRAIN, Y, trained_on=True)
    assert read().classes == CLASSES
    with pytest.raises(InputError, match="trained on these very rows"):
        read(file="train.npz")


def test_a_head_reads_back():
    write_head("head.npz", CENTRES[:3], [1, 2, 3], classes=[2.0, 1, "10"], space="resnet")
    save_file({"fc.weight": CENTRES[:3], "fc.bias": np.arange(1.0, 4)}, "head.safetensors")
    for head in map(read_head, ["head.safetensors", "head.npz"]):
        assert head.weight.tolist() == CENTRES[:3].tolist()
        assert head.bias.tolist() == [1, 2, 3]
    assert head.classes == ("2", "1", "10")


def test_the_rows_of_a_head_are_the_known_classes_by_value():
    write_head("head.npz", CENTRES[:3])
    found = read(head="head.npz")
    assert found.split(None, 0).head_classes == CLASSES
    write_head("head.npz", CENTRES[[0, 2, 1]])
    with pytest.raises(InputError, match=r"head\.npz: its rows fit the classes sorted as text \(1, 10, 2"):
        read(head="head.npz")
    write_head("head.npz", CENTRES[[0, 2, 1]], classes=[1, 10, 2])
    assert read(head="head.npz").split(None, 0).head_classes == ("1", "10", "2")
    assert read(head="head.npz").digests != found.digests


def test_the_head_of_a_published_model_has_classes_of_its_own():
    write_head("head.npz", OTHER, space="resnet")
    assert read(head="head.npz").split(None, 0).head_classes is None
    write_head("head.npz", CENTRES[:3], classes=["cat", "dog", "owl"], space="resnet")  # as many as ours
    with pytest.raises(InputError, match="lacks the class '1'"):
        read(head="head.npz")


def test_logits_are_those_of_the_known_classes():
    with pytest.raises(InputError, match="logit for the held-out class '11'"):
        read(head="identity")
    found = read(head="identity", unknown_labels=[], unknown="other.npy")
    assert found.split(None, 0).head_classes == (*CLASSES, "11")


@pytest.mark.parametrize(
    ("arrays", "entries", "cause"),
    [
        ({"weight": CENTRES, "bias": np.zeros(4)}, {}, "logit for the held-out class '11'"),
        ({"weight": CENTRES[:2], "bias": np.zeros(2)}, {}, "logits for 2 classes, but 3 are known"),
        ({"weight": CENTRES[:3], "bias": np.zeros(3)}, {"unknown_labels": 1}, "the seed cannot draw"),
        ({"weight": CENTRES[:3, :3], "bias": np.zeros(3)}, {}, r"shape \(3, 3\), but .* has 4 features"),
        ({"weight": CENTRES[:3].T, "bias": np.zeros(3)}, {}, r"not \(classes, features\)"),
        ({"weight": CENTRES[:3], "bias": [0, np.nan, 0]}, {}, "bias should hold finite numbers"),
        ({"weight": CENTRES[:3], "bias": np.zeros(3), "classes": [1, 2, 3]}, {}, "lacks the class '10'"),
        ({"weights": CENTRES[:3], "bias": np.zeros(3)}, {}, "did you mean 'weights'"),
    ],
)
def test_bad_heads(arrays, entries, cause):
    np.savez("head.npz", **arrays)
    with pytest.raises(InputError, match=rf"head\.npz: .*{cause}"):
        read(head="head.npz", **entries)

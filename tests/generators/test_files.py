import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

from oodsweep.errors import InputError
from oodsweep.generators.files import (
    FeatureFile,
    Features,
    check_same_space,
    content_digest,
    read_features,
    write_features,
)

X = np.random.default_rng(0).standard_normal((4, 3))
Y = np.array([3, 10, 3, -1])
CLASSES = ["3", "10", "3", "-1"]


pytestmark = pytest.mark.usefixtures("folder")


def read(path, **keys):
    return read_features(FeatureFile(path, **keys))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["x.npz", "packed.npz", "x.npy", "x.parquet", "lists.parquet"])
def test_every_format_keeps_values_and_type(name, dtype):
    rows = X.astype(dtype)
    np.savez("x.npz", class_names=np.array(["a", "b"]), targets=Y, anything=rows)
    np.savez_compressed("packed.npz", rows, Y)
    np.save("x.npy", rows)
    np.save("y.npy", Y)
    pd.DataFrame(rows, columns=list("abc"), index=[9, 7, 5, 3]).assign(Label=Y).to_parquet("x.parquet")
    pd.DataFrame({"embedding": list(rows), "label": Y}).set_index("label").to_parquet("lists.parquet")
    features = read(name, labels="y.npy" if name == "x.npy" else None)
    np.testing.assert_array_equal(features.rows, rows, strict=True)
    assert features.labels.tolist() == CLASSES
    assert isinstance(features.rows, np.memmap) == (name in ("x.npz", "x.npy"))


@pytest.mark.parametrize("rows", [np.asfortranarray(X), X.astype(">f8"), (X * 1e9).astype(int), X[..., None], X[:, :1]])
def test_other_layouts_give_native_floats(rows):
    np.savez("x.npz", rows)
    features = read("x.npz")
    np.testing.assert_array_equal(features.rows, rows.astype(float), strict=True)
    assert features.labels is None


@pytest.mark.parametrize("labels", [Y, Y.astype("float32"), Y.astype(str), Y.astype(bytes), Y[:, None]])
def test_whole_numbers_are_one_class_in_any_type(labels):
    np.savez("x.npz", X, labels)
    assert read("x.npz").labels.tolist() == CLASSES


@pytest.mark.parametrize(("name", "header"), [("y.txt", ""), ("y.csv", ""), ("y.csv", "Label")])
def test_labels_in_a_text_file(name, header):
    np.save("x.npy", X)
    np.savetxt(name, Y, header=header)
    assert read("x.npy", labels=name).labels.tolist() == CLASSES


def test_keys_settle_an_ambiguous_archive():
    np.savez("x.npz", raw=X, scaled=2 * X, ids=np.arange(4), y=Y)
    features = read("x.npz", features="scaled", labels="y")
    assert (features.rows.tolist(), features.labels.tolist()) == ((2 * X).tolist(), CLASSES)


@pytest.mark.parametrize(
    ("arrays", "keys", "cause"),
    [
        ({"a": X, "b": X}, {}, r'several matrices \(a \(4, 3\), b \(4, 3\)\).*features = "a"'),
        ({"x": X, "a": Y, "b": Y}, {}, "several vectors"),
        ({"y": Y}, {}, "no matrix"),
        ({"train": X}, {"features": "trian"}, "did you mean 'train'"),
        ({"x": X, "y": Y}, {"features": "y"}, r"shape \(4,\)"),
        ({"x": X, "y": Y[:3]}, {}, "4 rows, but 3 labels"),
        ({"x": X, "y": X}, {"labels": "y"}, r"labels of shape \(4, 3\)"),
        ({"x": X, "y": [1, 2, np.nan, 1]}, {}, "row 2 has no label"),
        ({"x": np.ones((4, 8, 8), np.uint8)}, {}, "look like images"),
        ({"x": X[:0]}, {}, r"shape \(0, 3\)"),
        ({"x": X.astype(complex)}, {}, "not real numbers"),
        ({"x": np.where(X[2, 1] == X, np.nan, X)}, {}, "row 2, column 1 .* NaN"),
    ],
)
def test_bad_archives(arrays, keys, cause):
    np.savez("x.npz", **arrays)
    with pytest.raises(InputError, match=rf"^x\.npz: .*{cause}"):
        read("x.npz", **keys)


def test_infinity_is_located_beyond_the_first_block():
    rows = np.zeros((5000, 1000), np.float16)
    rows[4999, 7] = np.inf
    np.save("x.npy", rows)
    with pytest.raises(InputError, match="row 4999, column 7"):
        read("x.npy")


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize("name", ["labels.npz", "rows.npz", "rows.npy", "plain.npy"])
def test_pickles_are_never_loaded(name, tmp_path):
    objects = np.full(4, Tripwire())
    np.savez("labels.npz", X, objects)
    np.savez_compressed("rows.npz", objects)
    np.save("rows.npy", objects)
    (tmp_path / "plain.npy").write_bytes(pickle.dumps(Tripwire()))
    with pytest.raises(InputError, match=f"{name}: .*pickled"):
        read(name)


@pytest.mark.parametrize(("name", "cause"), [("x.npz", "damaged"), ("x.npy", "cut short"), ("x.parquet", "Parquet")])
def test_half_a_file(name, cause, tmp_path):
    np.savez("x.npz", X)
    np.save("x.npy", X)
    pd.DataFrame(X, columns=list("abc")).to_parquet("x.parquet")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(name)


def test_bad_paths():
    with pytest.raises(InputError, match=r"x\.npz: No such file"):
        read("x.npz")
    with pytest.raises(InputError, match=r"x\.pkl: unknown file type"):
        read("x.pkl")
    np.savez("x.npz", X)
    with pytest.raises(InputError, match="no columns or header"):
        read("x.npz", ignore="id")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (Features(X[:, :2]), "has 2 features, but train has 3"),
        (Features(X, columns=("a", "c", "b")), "another order: feature 2 is 'c', but 'b' in train"),
        (Features(X, space="bert"), "comes from bert, but train from tfidf"),
    ],
)
def test_files_that_cannot_be_compared(other, cause):
    alike = {"train": Features(X, columns=("a", "b", "c"), space="tfidf"), "sampled": Features(X[..., None])}
    check_same_space(alike)
    with pytest.raises(InputError, match=f"test: .*{cause}"):
        check_same_space(alike | {"test": other})


def test_digest_follows_content_and_keys_but_not_names():
    np.savez("x.npz", a=X, b=X)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    files = [FeatureFile("x.npz"), FeatureFile("x.npz", "a"), FeatureFile("x.npz", None, "a"), FeatureFile("x.npy")]
    labelled = content_digest(FeatureFile("x.npy", labels="y.npy"))
    assert len({labelled, *map(content_digest, files)}) == 5
    moved = FeatureFile(shutil.copy("x.npy", "u.npy"), labels=shutil.copy("y.npy", "v.npy"))
    assert content_digest(moved) == labelled
    np.save("v.npy", Y + 1)
    assert content_digest(moved) != labelled


def test_a_feature_file_can_be_sent_to_workers_and_used_as_a_key(tmp_path):
    file = FeatureFile(str(tmp_path), "x", "y")
    assert pickle.loads(pickle.dumps(file)) in {FeatureFile(tmp_path, "x", "y")}


def test_written_features_read_back(tmp_path):
    write_features(tmp_path / "new/x.npz", X.astype("float16"), Y.astype(object), space="bert")
    features = read("new/x.npz")
    np.testing.assert_array_equal(features.rows, X.astype("float16"), strict=True)
    assert (features.labels.tolist(), features.space) == (CLASSES, "bert")


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    write_features(tmp_path / "x.npz", X)
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_features(tmp_path / "x.npz", 2 * X)
    assert [path.name for path in tmp_path.iterdir()] == ["x.npz"]
    assert read("x.npz").rows.tolist() == X.tolist()

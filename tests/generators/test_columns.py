"""Only features are scored: a column of classes or row numbers is left out, or the user is asked about it."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_iris

from oodsweep.errors import InputError
from oodsweep.generators.files import FeatureFile, check_same_space, read_features

pytestmark = pytest.mark.usefixtures("folder")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 4))
Y = np.arange(60) % 3
CLASSES = Y.astype(str).tolist()
NUMBERS = RNG.permutation(90)[:60] + 1  # as a shuffled split leaves them
TABLE = pd.DataFrame(X, columns=list("abcd"))


def read(path="x.csv", like=None, **keys):
    return read_features(FeatureFile(path, **keys), like)


def saved(table, **options):
    table.to_csv("x.csv", **{"index": False} | options)


def assert_clean(found, labels=CLASSES):
    np.testing.assert_array_equal(found.rows, X)
    assert (None if found.labels is None else found.labels.tolist()) == labels


@pytest.mark.parametrize("name", ["Class", "target", "Type", "y", "quality", "V5"])
@pytest.mark.parametrize("at", [0, 2, 4])
def test_a_column_of_numeric_classes_is_not_scored(name, at):
    table = TABLE.copy()
    table.insert(at, name, Y)
    saved(table)
    with pytest.raises(InputError, match=f"column '{name}' may hold classes; write labels = \"{name}\""):
        read()
    assert_clean(read(labels=name))
    assert_clean(read(ignore=name), None)
    assert read(labels=False).rows.shape == (60, 5)


@pytest.mark.parametrize("rows", [X, (X * 9).round()])
def test_the_last_column_without_a_header_is_not_scored(rows):
    np.savetxt("x.csv", np.c_[rows, Y], delimiter=",")
    with pytest.raises(InputError, match='column 5 may hold classes; write labels = "5"'):
        read()
    np.testing.assert_array_equal(read(labels=5).rows, rows)


@pytest.mark.parametrize(("place", "rows"), [("first", np.c_[Y, X]), ("last", np.c_[X, Y])])
def test_the_class_column_of_an_array_is_not_scored(place, rows):
    np.save("x.npy", rows)
    with pytest.raises(InputError, match=rf"{place} column .* labels = false"):
        read("x.npy")
    assert read("x.npy", labels=False).rows.shape == (60, 5)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("coarse_label", Y // 2),
        ("noisy_label", np.sort(Y)),
        ("code", 7 - Y),
        ("Type", Y // 2),
        ("Type", 2 * Y + (X[:, 0] > 0)),
        ("is_anomaly", 0),
    ],
)
def test_a_second_column_of_classes_is_not_scored(name, values):
    saved(TABLE.assign(label=Y, **{name: values}))
    with pytest.raises(InputError, match=rf"'{name}' looks like more labels.*ignore = \[\"{name}\"\]"):
        read()
    assert_clean(read(ignore=[name]))


@pytest.mark.parametrize("name", ["", "rownames", "...1", "Unnamed: 0", "Unnamed: 0.1"])
@pytest.mark.parametrize("index", [NUMBERS, np.arange(60) % 20, [f"car {i}" for i in NUMBERS]])
def test_the_index_that_pandas_or_r_saves_is_dropped(name, index):
    saved(TABLE.assign(label=Y).set_axis(index), index=True, index_label=name)
    found = read()
    assert_clean(found)
    assert found.left_out == (name,)


@pytest.mark.parametrize("index", [NUMBERS, [f"car {i}" for i in NUMBERS]])
def test_the_row_names_of_write_table_have_no_name_in_the_header(index):
    saved(TABLE.assign(label=Y).set_axis(index), index=True, index_label=False, sep=" ")
    assert_clean(read())


@pytest.mark.parametrize("name", ["X", "ImageId", "id", "Sample code number", "anything"])
def test_other_row_numbers_are_asked_about(name):
    saved(TABLE.assign(label=Y).set_axis(NUMBERS), index=True, index_label=name)
    with pytest.raises(InputError, match=rf"'{name}' is an index.*ignore = \[\"{name}\"\]"):
        read()
    assert_clean(read(ignore=name.lower()))
    assert_clean(read(features=list("abcd")))
    assert read(features=True).rows.shape == (60, 5)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(load_digits().data[:60].astype(int)).add_prefix("pixel"),
        pd.DataFrame(RNG.integers(256, size=(60, 40))),
        pd.DataFrame(RNG.poisson(1, (60, 4)), columns=["cat", "type", "grid", "index"]),
        pd.DataFrame({"X": X[:, 0], "Y": X[:, 1], "income": RNG.permutation(99_999)[:60], "smokes": Y == 1}),
        pd.DataFrame({"small": Y % 2 + (X[:, 0] > 0), "large": 2**24 + Y // 2 + (X[:, 1] > 0)}),
        pd.DataFrame(RNG.integers(1, 9, (60, 4)), columns=["y", "row", "passenger_class", "body_mass_index"]),
    ],
    ids=["digits", "pixels", "counts", "mixed", "large", "names"],
)
def test_ordinary_whole_numbers_beside_labels_are_features(table):
    saved(table.assign(Class=Y))
    assert read(labels="Class").rows.tolist() == table.astype(float).to_numpy().tolist()


def test_pixels_and_ages_need_no_labels():
    saved(TABLE.assign(age=np.arange(60) // 3 + 30))
    assert read().rows.shape == (60, 5)
    saved(pd.DataFrame(load_digits().data[:60].astype(int)).add_prefix("pixel"))
    assert read().rows.shape == (60, 64)


def test_a_named_column_among_pixels_is_not_scored():
    saved(pd.DataFrame(load_digits().data[:60].astype(int)).add_prefix("pixel").assign(character=Y))
    with pytest.raises(InputError, match="'character' may hold classes"):
        read()


def test_counts_and_a_dead_unit_need_no_labels():
    saved(pd.DataFrame(RNG.integers(4, size=(60, 3)), columns=["rooms", "floors", "cars"]))
    assert read().rows.shape == (60, 3)
    np.savetxt("x.csv", X * [1, 0, 1, 1])
    assert read().rows.shape == (60, 4)


@pytest.mark.parametrize(("names", "index"), [([0, 1, 3, 4], True), (range(4), True), (range(5), False)])
def test_the_default_names_of_pandas_above_whole_numbers(names, index):
    rows = np.random.default_rng(0).integers(50, size=(60, len(names)))
    saved(pd.DataFrame(rows, columns=names), index=index)
    assert read(labels=False).rows.tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        ([0, 1, 3, 4], X),
        ([0, 1, 3, 4], (X * 9).astype(int)),
        ([900, 902, 904, 906], X),
        ([400, 500, 600, 700], RNG.integers(9000, size=(60, 4))),
        ([400.5, 402.5, 404.5, 406.5], np.sort(X)),
        (np.linspace(1, 0.1, 10).round(2), RNG.random((60, 10))),
    ],
)
def test_a_header_of_numbers_is_not_a_row(names, rows):
    saved(pd.DataFrame(rows, columns=names))
    with pytest.raises(InputError, match="could be a header or a row; say which with header = true"):
        read()
    first = read(header=True, labels=False)
    assert first.rows.tolist() == read(like=first).rows.tolist() == rows.tolist()
    assert len(read(header=False, labels=False).rows) == 61


@pytest.mark.parametrize("name", ["label", "Class"])
def test_a_name_among_numbers_marks_the_header(name):
    saved(pd.DataFrame(X, columns=[400.5, 402.5, 404.5, 406.5]).assign(**{name: Y}))
    assert_clean(read(labels=name))
    assert len(read(labels=False).rows) == 60


@given(seed=st.integers(0, 10**6), width=st.integers(1, 30), fmt=st.sampled_from(["%.18e", "%.17g", "%.3f"]))
def test_savetxt_loses_no_row(seed, width, fmt):
    np.savetxt("x.txt", np.random.default_rng(seed).standard_normal((40, width)), fmt)
    np.testing.assert_array_equal(read("x.txt").rows, np.loadtxt("x.txt", ndmin=2))


def test_the_default_names_of_pandas_above_fractions_that_a_spreadsheet_trimmed():
    Path("x.csv").write_text("0,1\n2,0.5\n0.25,3\n")
    assert read().rows.tolist() == [[2, 0.5], [0.25, 3]]


def test_a_first_row_with_a_missing_value_is_no_header():
    Path("x.csv").write_text("?,0.5,1.5\n0.1,0.2,0.3\n0.3,0.2,0.1\n")
    with pytest.raises(InputError, match="line 1, column 1 holds '\\?'"):
        read()


@pytest.mark.parametrize(("width", "labels"), [(4, "4"), (4, "5"), (3, "4"), (4, 4)])
@pytest.mark.parametrize("names", [["Iris-setosa", "b", "c"], [0, 1, 2]])
def test_a_uci_file_names_its_labels_by_number(width, labels, names):
    iris = load_iris()
    classes = [str(names[code]) for code in iris.target]
    table = pd.DataFrame(iris.data[:, :width]).assign(c=classes)
    Path("iris.data").write_text(table.to_csv(index=False, header=False) + "\n")
    found = read("iris.data", labels=labels)
    assert found.rows.tolist() == iris.data[:, :width].tolist()
    assert found.labels.tolist() == classes


def test_a_number_that_fits_two_columns_is_asked_about():
    np.savetxt("x.csv", np.c_[X[:, :3], Y[::-1] // 2, Y], delimiter=",")
    with pytest.raises(InputError, match=r'count from 1.*labels = "5"'):
        read(labels="4")
    assert set(read(labels="4", features=[1, 2, 3, 5]).labels) == {"0", "1"}
    with pytest.raises(InputError, match="numbered 1 to 5"):
        read(labels="9")


def test_few_whole_numbers_are_likelier_the_labels_than_many():
    ages = RNG.integers(20, 80, 60)
    np.savetxt("x.csv", np.c_[X[:, :3], ages, Y], delimiter=",")
    train = read(labels="4")
    assert train.labels.tolist() == CLASSES
    np.savetxt("x.csv", np.c_[X[:, :3], ages, Y][:3], delimiter=",")  # too few rows to tell
    assert read(like=train).labels.tolist() == CLASSES[:3]


def test_other_columns_are_not_compared():
    saved(TABLE.set_axis(["age", "height", "sleep", "weight"], axis=1))
    train = read()
    saved(TABLE.set_axis(["Age", "height", "sleep", "income"], axis=1))
    with pytest.raises(InputError, match=r"feature 4 is 'income', but 'weight' in train.*ignore"):
        check_same_space({"train": train, "test": read(like=train)})
    check_same_space({"train": train, "test": read(like=train, features=True)})


def test_names_may_differ_only_in_case():
    saved(TABLE.set_axis(["t", "T", "Mass", "v"], axis=1).assign(label=Y))
    assert read().columns == ("t", "T", "mass", "v")
    np.testing.assert_array_equal(read(ignore="T").rows, X[:, [0, 2, 3]])


@pytest.mark.parametrize("header", [True, False])
def test_other_files_follow_the_training_file(header):
    saved(TABLE.assign(id=NUMBERS, Class=Y), header=header)
    train = read(labels="Class", ignore="id") if header else read(labels=6, ignore=5)
    assert_clean(read(like=train))
    assert_clean(read(like=train, labels=False), None)
    saved(TABLE, header=header)
    assert_clean(read(like=train), None)


def test_the_key_of_an_array_names_no_column():
    np.savez("train.npz", x=X, y=Y)
    saved(TABLE.set_axis(list("wxyz"), axis=1).assign(label=Y))
    assert_clean(read(like=read("train.npz")))


@pytest.mark.parametrize(
    "write",
    [
        lambda: pd.DataFrame({"target": Y}).to_csv("y.csv", index=False),
        lambda: pd.DataFrame({"target": Y}, NUMBERS).to_csv("y.csv"),
        lambda: pd.DataFrame({"id": NUMBERS, "Class": Y}).to_csv("y.csv", index=False),
        lambda: pd.Series(Y).to_csv("y.csv", index=False),
        lambda: pd.Series(Y).to_csv("y.csv"),
        lambda: np.savetxt("y.csv", Y),
    ],
)
def test_labels_in_a_table_of_their_own(write):
    saved(pd.DataFrame(X))
    write()
    assert_clean(read(labels="y.csv"))


def test_labels_that_do_not_line_up_are_refused():
    saved(TABLE.assign(id=NUMBERS))
    pd.DataFrame({"target": Y[1:]}).to_csv("y.csv", index=False)
    with pytest.raises(InputError, match="60 rows, but 59 labels"):
        read(labels="y.csv", ignore="id")
    pd.DataFrame({"id": NUMBERS[::-1], "target": Y}).to_csv("y.csv", index=False)
    with pytest.raises(InputError, match="another order"):
        read(labels="y.csv", ignore="id")


@pytest.mark.parametrize("name", ["x.parquet", "x.jsonl"])
def test_an_embedding_beside_its_text(name):
    table = pd.DataFrame({"text": "some words", "length": NUMBERS, "embedding": X.round(5).tolist(), "label": Y})
    table.to_parquet("x.parquet")
    table.to_json("x.jsonl", orient="records", lines=True)
    found = read(name)
    np.testing.assert_array_equal(found.rows, X.round(5))
    assert found.summary == "60 rows, 4 features, 3 classes in 'label'; left out: 'text', 'length'"
    table.assign(other=X.tolist()).to_parquet("x.parquet")
    with pytest.raises(InputError, match='features = "embedding"'):
        read("x.parquet")
    assert_clean(read("x.parquet", features="other"))
    table.rename(columns={"label": "category"}).to_parquet("x.parquet")
    with pytest.raises(InputError, match="'category' may hold classes"):
        read("x.parquet")


def test_text_beside_features_is_asked_about_and_may_be_long():
    content = TABLE.assign(label=Y, text=["word " * 30_000, *"a" * 59]).to_csv(index=False)
    Path("x.csv.gz").write_bytes(gzip.compress(content.encode()))
    with pytest.raises(InputError, match=re.escape('leave it out with ignore = ["text"]')):
        read("x.csv.gz")
    assert_clean(read("x.csv.gz", ignore="text"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"labels": True}, "labels should name"),
        ({"header": "yes"}, "should be true or false"),
        ({"features": []}, "names no column"),
        ({"ignore": ["lable"]}, "did you mean 'label'"),
        ({"features": ["a", "label"], "labels": "label"}, "both in features and as labels"),
    ],
)
def test_bad_keys(keys, cause):
    saved(TABLE.assign(label=Y))
    with pytest.raises(InputError, match=rf"^x\.csv: .*{cause}"):
        read(**keys)

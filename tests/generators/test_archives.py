"""Files that other libraries write."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy import io, sparse

from oodsweep.errors import InputError
from oodsweep.generators.files import FeatureFile, read_features

pytestmark = pytest.mark.usefixtures("folder")

X = np.random.default_rng(0).standard_normal((6, 3)).astype(np.float32)
Y = np.array([0, 1, 1, 0, 2, 2])
NAMES = ["cat", "dog", "dog", "cat", "émeu", "émeu"]


def read(path, **keys):
    return read_features(FeatureFile(path, **keys))


def write_hdf5(path, labels=Y, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("train/features", data=X, **options)
        file["train/labels"] = labels


def write_matlab_73(path):
    """Follow MATLAB's layout: a header of 512 bytes, then HDF5 with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"] = X.T
        file["y"] = Y[None].astype(float)
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_arff(path):
    rows = [",".join(map(repr, [*row, label])) for row, label in zip(X.tolist(), Y.tolist(), strict=True)]
    attributes = [*(f"@attribute {name} real" for name in "abc"), "@ATTRIBUTE 'Class' {0,1,2}"]
    Path(path).write_text("\n".join(["% a comment", "@relation test", *attributes, "@data", *rows]))


WRITERS = {
    "odds.mat": lambda path: io.savemat(path, {"X": X, "y": Y[:, None].astype(float)}),
    "row.mat": lambda path: io.savemat(path, {"X": X, "y": Y, "count": 6}),
    "sparse.mat": lambda path: io.savemat(path, {"fea": sparse.csc_array(X), "gnd": Y}),
    "large.mat": write_matlab_73,
    "x.h5": write_hdf5,
    "packed.hdf5": lambda path: write_hdf5(path, compression="gzip"),
    "x.safetensors": lambda path: save_file({"embeddings": X, "labels": Y}, path),
    "x.arff": write_arff,
    "tokens.npz": lambda path: np.savez(path, X[:, None, :], Y),
    "pooled.npz": lambda path: np.savez(path, X[:, :, None, None], Y),
    "ids.npz": lambda path: np.savez(path, x=X, class_id=Y, ids=np.arange(6)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_rows_and_labels(name):
    WRITERS[name](name)
    found = read(name)
    np.testing.assert_array_equal(found.rows, X)
    assert found.labels.tolist() == Y.astype(str).tolist()
    assert isinstance(found.rows, np.memmap) == (name in ("large.mat", "x.h5") or name.endswith(".npz"))


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_named(name):
    WRITERS[name](name)
    Path(name).write_bytes(Path(name).read_bytes()[:50])
    with pytest.raises(InputError, match=f"^{name}: "):
        read(name)


def test_labels_of_text():
    write_hdf5("x.h5", NAMES)
    io.savemat("cells.mat", {"X": X, "y": np.array(NAMES, object)})
    io.savemat("chars.mat", {"X": X, "y": NAMES})
    for name in ("x.h5", "cells.mat", "chars.mat"):
        assert read(name).labels.tolist() == NAMES


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_array])
def test_a_sparse_matrix(kind):
    rows = np.where(X > 0, X, 0)
    sparse.save_npz("x.npz", kind(rows))
    np.save("y.npy", Y)
    assert read("x.npz").labels is None
    found = read("x.npz", labels="y.npy")
    np.testing.assert_array_equal(found.rows, rows, strict=True)
    assert found.labels.tolist() == Y.astype(str).tolist()


def test_a_sparse_matrix_that_cannot_be_held_is_refused_at_once():
    sparse.save_npz("x.npz", sparse.coo_array((10**7, 10**7)))
    with pytest.raises(InputError, match="800,000 GB as dense rows"):
        read("x.npz")


def test_hdf5_whose_values_are_elsewhere_is_refused():
    Path("raw").touch()
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=X, external="raw")
    with pytest.raises(InputError, match="stored in other files"):
        read("x.h5")


def test_parquet_with_gaps_in_a_nullable_column():
    pd.DataFrame({"a": pd.array([True, None]), "b": [0.5, 1.5]}).to_parquet("x.parquet")
    with pytest.raises(InputError, match="row 1, column 'a' is empty"):
        read("x.parquet")


@pytest.mark.extras
def test_tensors():
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    rows = torch.tensor(X, requires_grad=True)
    for content in ({"x": rows, "y": torch.tensor(Y)}, (rows, torch.tensor(Y)), {"x": rows, "y": Y.tolist()}):
        torch.save(content, "x.pt")
        np.testing.assert_array_equal(read("x.pt").rows, X, strict=True)
        assert read("x.pt").labels.tolist() == Y.astype(str).tolist()
    halves = rows.detach().bfloat16()
    torch.save(halves, "x.pt")
    torch.save(torch.tensor(Y), "y.pt")
    save_file({"x": halves}, "x.safetensors")
    for name in ("x.pt", "x.safetensors"):
        assert read(name, labels="y.pt").rows.tolist() == halves.float().tolist()


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.extras
def test_a_tensor_file_runs_no_code():
    torch = pytest.importorskip("torch")
    torch.save({"x": torch.tensor(X), "other": Tripwire()}, "x.pt")
    with pytest.raises(InputError, match="holds more than tensors"):
        read("x.pt")


def test_whole_numbers_may_be_sampled_features(folder):
    rows = np.arange(60).reshape(5, 4, 3)
    np.save(folder / "x.npy", rows)
    assert read_features(FeatureFile(folder / "x.npy")).rows.tolist() == rows.tolist()

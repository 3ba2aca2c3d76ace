"""A large file is converted once for a machine, and the copy is never stale, public or unbounded."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oodsweep.errors import InputError
from oodsweep.generators import files
from oodsweep.generators._formats import cache
from oodsweep.generators.files import FeatureFile, read_features

X = np.random.default_rng(0).standard_normal((2500, 3))
TABLE = pd.DataFrame(X, columns=list("abc")).assign(label=np.arange(2500) % 3)


@pytest.fixture(autouse=True)
def parses(folder, monkeypatch):
    """Keep files of any size, and list each time that pandas reads one."""
    calls = []
    read_csv = pd.read_csv
    monkeypatch.setattr(files, "_SMALLEST_CACHED", 0)
    monkeypatch.setattr(pd, "read_csv", lambda *args, **options: calls.append(1) or read_csv(*args, **options))
    TABLE.to_csv("x.csv")
    return calls


def read(path="x.csv", **keys):
    return read_features(FeatureFile(path, **keys))


def test_readers_at_the_same_time_share_one_conversion(parses):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: read(), range(4)))
    found.append(read(Path("x.csv").rename("moved.csv")))
    assert len(parses) == 1
    for each in found:
        assert isinstance(each.rows, np.memmap)
        np.testing.assert_array_equal(each.rows, X)
        assert each.labels.tolist() == TABLE.label.astype(str).tolist()
        assert (each.columns, each.label_name, each.left_out) == (("a", "b", "c"), "label", ("",))


def test_other_content_or_keys_give_other_rows():
    read()
    assert read(ignore="a").rows.shape == (2500, 2)
    before = Path("x.csv").stat()
    TABLE.iloc[::-1].to_csv("x.csv")
    os.utime("x.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("x.csv").stat().st_size == before.st_size
    np.testing.assert_array_equal(read().rows, X[::-1])


def test_a_file_that_changes_while_it_is_read_is_not_kept(monkeypatch):
    read_csv = pd.read_csv

    def edit_and_read(*args, **options):
        TABLE.iloc[:99].to_csv("x.csv")
        return read_csv(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(pd, "read_csv", edit_and_read)
        with pytest.raises(InputError, match="changed while it was read"):
            read()
    TABLE.to_csv("x.csv")
    np.testing.assert_array_equal(read().rows, X)


@pytest.mark.parametrize("rows", [X, np.asfortranarray(X), X[:, None, :]])
def test_a_mapped_file_is_not_copied(rows):
    np.savez("x.npz", rows)
    read("x.npz")
    found = read(Path("x.npz").rename("moved.npz"))
    np.testing.assert_array_equal(found.rows, X)
    assert Path(found.rows.filename).name == "moved.npz"
    assert sum(path.stat().st_size for path in cache.cache_folder().iterdir()) < X.nbytes / 10


def test_integers_and_compressed_arrays_are_mapped_too():
    pixels = (abs(X) * 50).astype(np.uint8)
    np.save("x.npy", pixels)
    np.savez_compressed("x.npz", pixels.astype(np.float32))
    for name in ("x.npy", "x.npz") * 2:
        assert isinstance(read(name).rows, np.memmap)
        np.testing.assert_array_equal(read(name).rows, pixels.astype(np.float32), strict=True)


@pytest.mark.parametrize("pattern", ["*.npy", "*.npz"])
def test_a_copy_that_was_cut_short_is_made_again(pattern, parses):
    read()
    (path,) = cache.cache_folder().glob(pattern)
    os.truncate(path, 300)
    np.testing.assert_array_equal(read().rows, X)
    assert len(parses) == 2


def test_only_a_private_folder_is_used(parses):
    read()
    assert cache.cache_folder().stat().st_mode & 0o777 == 0o700
    cache.cache_folder().chmod(0o777)
    np.testing.assert_array_equal(read().rows, X)
    assert len(parses) == 2


def test_what_was_used_longest_ago_makes_room(monkeypatch, parses):
    monkeypatch.setattr(cache, "MOST_BYTES", 150_000)  # two copies of two columns, with their labels
    for name in "abaca":
        read(ignore=name)
        time.sleep(0.01)  # longer than a tick of the file system's clock
    assert len(parses) == 3
    assert sum(path.stat().st_size for path in cache.cache_folder().iterdir()) < 150_000
    monkeypatch.setattr(cache, "MOST_BYTES", 1000)
    np.testing.assert_array_equal(read().rows, X)

"""The memo and the array stores, on disks whose locks cannot be trusted."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodsweep import InputError, RunError
from oodsweep.results.store import database
from oodsweep.results.store.arrays import ArrayStore, Shelf
from oodsweep.results.store.blocks import Block, Computed, Key
from oodsweep.results.store.memo import Memo
from oodsweep.results.store.schema import Schema

SCHEMA = Schema({"value": []}, {})


def block(x):
    return Block(Key(str(x), "{}"), (Key("{}", "{}"),), SCHEMA, Computed(b"\0", bytes(8), np.float64(x).tobytes()))


def values(memo):
    return [numbers.item() for _, numbers in memo.read([entry.id for entry in memo.index()])]


@pytest.fixture
def path(tmp_path):
    with Memo(tmp_path / "memo.sqlite", write=True) as memo:
        memo.append(map(block, range(3)))
    return tmp_path / "memo.sqlite"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def writer_on_another_node(path):
    """A writer in the middle of a transaction, whose locks no other process sees."""
    with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as writer:
        writer.execute("PRAGMA cache_size = 1")  # so that pages reach the file before the commit
        writer.execute("DELETE FROM blocks WHERE id = 1")
        writer.execute("INSERT INTO layout VALUES (1, ?)", [bytes(1_000_000)])
        yield writer


def test_a_reader_leaves_a_live_writers_journal_alone(path, writer_on_another_node):
    before = contents(path.parent)
    assert "memo.sqlite-journal" in before
    with Memo(path) as memo:
        assert values(memo) == [0, 1, 2]
    assert contents(path.parent) == before
    writer_on_another_node.commit()
    with Memo(path) as memo:
        memo.verify()
        assert values(memo) == [1, 2]


def test_the_next_writer_rolls_back_a_killed_ones_journal(path, writer_on_another_node, tmp_path_factory):
    killed = shutil.copytree(path.parent, tmp_path_factory.mktemp("killed") / "run")
    with Memo(killed / path.name, write=True) as memo:
        memo.append([block(7)])
        assert values(memo) == [0, 1, 2, 7]


def test_a_reader_cannot_write(path):
    with Memo(path) as memo, pytest.raises(RunError, match="readonly"):
        memo.append([block(7)])


NO_LOCKS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
static int pass_on(const char *name, int file, int command, void *argument) {
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) return errno = ENOSYS, -1;
    return ((int (*)(int, int, ...))dlsym(RTLD_NEXT, name))(file, command, argument);
}
int plain(int f, int c, void *a) __asm__("fcntl");
int plain(int f, int c, void *a) { return pass_on("fcntl", f, c, a); }
int large(int f, int c, void *a) __asm__("fcntl64");
int large(int f, int c, void *a) { return pass_on("fcntl64", f, c, a); }
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc and LD_PRELOAD")
def test_a_disk_without_locks(lab):
    library = lab.path / "nolocks.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=NO_LOCKS, text=True, check=True)
    plain_sqlite = "import sqlite3; sqlite3.connect('plain.db').execute('CREATE TABLE t (x)')"
    assert "disk I/O error" in lab.spawn(sys.executable, "-c", plain_sqlite, LD_PRELOAD=str(library)).wait().output
    lab.call("run", "--workers", 1, LD_PRELOAD=str(library))
    assert "24 done" in lab.call("status", LD_PRELOAD=str(library))
    lab.assert_finished()


def test_an_sqlite_that_cannot_serialize(tmp_path, monkeypatch):
    class Old(sqlite3.Connection):
        serialize = deserialize = None

    connect = sqlite3.connect
    monkeypatch.setattr(database.sqlite3, "connect", lambda *args, **options: connect(*args, factory=Old, **options))
    with Memo(tmp_path / "memo.sqlite", write=True) as memo:
        memo.append([block(1)])
        assert values(memo) == [1]


def test_arrays_come_back_under_their_own_files_only(tmp_path):
    shelf = Shelf("cell", "", {"w.npy": "1"})
    with ArrayStore(tmp_path / "scores.sqlite", write=True) as store:
        store.put([(shelf, {"score": np.array([1.5, 2.5]), "name": np.array(["a"])})])
        assert store.get(shelf)["score"].tolist() == [1.5, 2.5]
        assert store.get(shelf._replace(files={"w.npy": "2"})) is None
    store.path.write_bytes(store.path.read_bytes().replace(np.float64(2.5).tobytes(), bytes(8)))
    with ArrayStore(store.path) as damaged, pytest.raises(InputError, match="damaged"):
        damaged.get(shelf)


labels = st.lists(st.integers(0, 4), min_size=1, unique=True)


@given(labels, labels, labels, labels, st.permutations(["a", "b", "c"]), st.integers(1, 3))
def test_a_schema_finds_what_xarray_selects(rows, columns, wanted_rows, wanted_columns, names, count):
    import xarray as xr

    dims = {"a": [], "b": ["row", "column"], "c": ["column"]}
    stored = Schema(dims, {"row": rows, "column": columns})
    wanted = Schema({name: dims[name] for name in names[:count]}, {"row": wanted_rows, "column": wanted_columns})
    vector = np.arange(stored.width) * 1.5
    dataset = xr.Dataset({name: (dims[name], array) for name, array in stored.unpack(vector).items()}, stored.coords)
    try:
        chosen = [dataset[name].sel({dim: wanted.coords[dim] for dim in dims[name]}) for name in wanted.dims]
    except KeyError:
        assert stored.columns(wanted) is None
    else:
        assert vector[stored.columns(wanted)].tolist() == [x for array in chosen for x in np.ravel(array)]

"""The files that a plug-in reads are observed, and its results count while those are unchanged."""

import importlib
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oodsweep.plugins import current_digests, files_read

HEAD = """
import functools, glob, multiprocessing, os, shutil, tempfile, threading, warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
HERE = Path(__file__).parent
def read(name="w.txt"): return int((HERE / name).read_text())
"""
READERS = {
    "each time": "def f(x): return x * read()",
    "from the working directory": "def f(x): return x * int(Path('w.txt').read_text())",
    "loadtxt": "def f(x): return x * np.loadtxt(HERE / 'w.txt')",
    "pandas": "import pandas as pd\ndef f(x): return x * pd.read_csv(HERE / 'w.txt', header=None).iat[0, 0]",
    "a writable memory map": "def f(x): return x * (int(np.memmap(HERE / 'w.txt')[0]) - ord('0'))",
    "through a temporary copy": """
def f(x):
    with tempfile.TemporaryDirectory() as folder: return x * read(shutil.copy("w.txt", folder))""",
    "on import": "W = read()\ndef f(x): return x * W",
    "into a cache": "load = functools.cache(read)\ndef f(x): return x * load()",
    "into a dict": "SEEN = {}\ndef f(x):\n    if not SEEN: SEEN['w'] = read()\n    return x * SEEN['w']",
    "into a global": "W = None\ndef f(x):\n    global W\n    W = W or read()\n    return x * W",
    "into a default": "def f(x, seen=[]):\n    if not seen: seen.append(read())\n    return x * seen[0]",
    "into a class": "class C: w = 0\ndef f(x):\n    C.w = C.w or read()\n    return x * C.w",
    "into an array": "W = np.zeros(1)\ndef f(x):\n    if not W[0]: W[0] = read()\n    return x * W[0]",
    "in a lazy import": "def f(x):\n    import constants\n    return x * constants.W",
    "in a thread": "def f(x):\n    with ThreadPoolExecutor() as pool: return x * pool.submit(read).result()",
    "in a thread of library code": """
def f(x):
    with ThreadPoolExecutor() as pool: return x * int(pool.submit(Path.read_text, HERE / "w.txt").result())""",
    "in a forked process": """
def f(x):
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        return x * pool.apply(read)""",
    "in the background": "LATER = ThreadPoolExecutor().submit(read)\ndef f(x): return x * LATER.result()",
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_an_edited_data_file(project, reader):
    project.write("lab.py", HEAD + reader)
    project.write("constants.py", "from pathlib import Path\nW = int(Path('w.txt').read_text())")
    project.write("w.txt", "2")
    assert project.run([1, 2]) == [2, 4]
    assert project.run([1, 2, 3]) == [2, 4, 6]
    assert project.computed == [3]
    assert project.dependencies() in ({"w.txt"}, {"./w.txt"})
    project.write("w.txt", "9")
    assert project.run([3, 2, 1, 4]) == [27, 18, 9, 36]


POOLS = {
    "joblib": "import joblib\ndef f(x): return joblib.Parallel(2)(joblib.delayed(g)(x) for _ in 'ab')[0]",
    "spawn": "def f(x):\n    with multiprocessing.get_context('spawn').Pool(1) as pool: return pool.apply(g, [x])",
}


@pytest.mark.parametrize("pool", [POOLS["joblib"], pytest.param(POOLS["spawn"], marks=pytest.mark.slow)], ids=POOLS)
def test_a_pool_of_new_processes(project, pool):
    project.write("lab.py", HEAD + "load = functools.cache(read)\ndef g(x): return x * load() + 0\n" + pool)
    project.write("w.txt", "2")
    assert project.run([1, 2]) == project.run([1, 2]) == [2, 4]
    assert project.computed == []
    project.write("w.txt", "9")
    assert project.run([2]) == [18]
    project.edit("lab.py", "+ 0", "+ 1")
    assert project.run([2]) == [19]


def test_a_log_that_rotates_is_no_input(project):
    start = "import logging.handlers\nlog = logging.handlers.RotatingFileHandler('a.log', maxBytes=999)\n"
    project.write("lab.py", start + "def f(x):\n    log.emit(logging.makeLogRecord({}))\n    log.close()")
    project.run()
    assert project.dependencies() == set()


def test_an_input_counts_though_the_cell_starts_a_program(project):
    project.write("w.txt", "2")
    time.sleep(0.05)  # so that the file is older than the call
    project.write("lab.py", HEAD + "def f(x): return os.system('true') + read()")
    project.run()
    assert project.dependencies() == {"w.txt"}


def test_a_file_that_one_cell_read_counts_for_that_cell_alone(project):
    project.write("lab.py", HEAD + "def f(x): return np.load(HERE / f'{x}.npy').item()")
    for x in (1, 2, 3):
        np.save(f"{x}.npy", x)
    project.run([1, 2, 3])
    np.save("1.npy", 7)
    assert project.run([1, 2, 3]) == [7, 2, 3]
    assert project.computed == [1]


def test_copying_a_model_does_not_make_its_file_count_for_others(project):
    model = "import copy\nclass Model: pass\ndef fit(): return copy.deepcopy(Model()), read()\n"
    project.write("lab.py", HEAD + model + "def other(): return 0")
    project.write("w.txt", "2")
    reader = project.plugin("lab.py:fit")
    other = project.plugin("lab.py:other")
    reader.call()
    other.call()
    assert list(files_read([reader])) == ["w.txt"]
    assert files_read([other]) == {}


def test_what_a_model_read_counts_for_all_its_later_cells_and_no_other_plugin(project):
    project.write("lab.py", HEAD + "def make(name): return read(name)")
    first, second = (project.plugin(f"lab.py:make(name='{name}')") for name in ("a.txt", "b.txt"))
    for plugin in (first, second):
        project.write(plugin.params["name"], "1")
        plugin.call()
    with first.watching():
        pass
    assert [list(files_read([plugin])) for plugin in (first, second)] == [["a.txt"], ["b.txt"]]


def test_a_file_that_an_installed_package_caches_is_never_taken_for_current(project, install):
    install(
        "shelf", "import functools, pathlib\n@functools.cache\ndef load(p): return int(pathlib.Path(p).read_text())"
    )
    project.write("lab.py", "import shelf\ndef f(x): return x * shelf.load('w.txt')")
    project.write("w.txt", "2")
    project.run()
    project.write("w.txt", "3")
    project.run()
    assert project.computed == [1, 2]
    importlib.import_module("shelf").load.cache_clear()  # as on a new worker
    assert project.run() == [3, 6]
    project.run()
    assert project.computed == []


@pytest.mark.parametrize(
    "body",
    [
        "try: return read()\n    except FileNotFoundError: return 0",
        "try: return np.loadtxt('w.txt')\n    except OSError: return 0",
        "return read() if (HERE / 'w.txt').exists() else 0",
        "return 5 * os.path.isfile('w.txt')",
        "return sum(map(read, glob.glob('*.txt')))",
        "return 5 * len(glob.glob(str(HERE / '**' / '*.txt'), recursive=True))",
        "return 5 * len(list(HERE.glob('*.txt')))",
        "return 5 * len(list(HERE.rglob('*.txt')))",
        "return 5 * ('w.txt' in os.listdir())",
        "return 5 * ('w.txt' in next(os.walk(HERE))[2])",
    ],
)
def test_a_file_that_comes_and_goes(project, tmp_path, monkeypatch, body):
    project.write("lab.py", f"{HEAD}def f(x):\n    {body}")
    assert project.run([1]) == [0]
    if "HERE" in body:
        monkeypatch.chdir(tmp_path)
    project.run([1])
    assert project.computed == []
    file = project.write("w.txt", "5")
    assert project.run([1]) == [5]
    file.unlink()
    assert project.run([1]) == [0]


@pytest.mark.parametrize("search", ["glob.glob('*.txt')", "list(HERE.glob('*.txt'))"])
def test_a_file_that_a_pattern_does_not_match_does_not_count(project, search):
    project.write("lab.py", f"{HEAD}def f(x): return len({search})")
    project.run()
    project.write("plot.png", "")
    project.run()
    assert project.computed == []


@pytest.mark.parametrize(
    "body",
    [
        "with open('log', 'a') as log: print(x, file=log)",
        "np.save('scratch.npy', x); np.load('scratch.npy')",
        "Path('count').write_text(str(read('count') + 1 if Path('count').exists() else 1))",
        "Path('draft').write_text(str(x)); os.replace('draft', 'final'); read('final')",
        "with tempfile.TemporaryDirectory() as d: os.system(f'echo 1 > {d}/n'); read(f'{d}/n')",
        "os.system(f'echo {x} > result'); read('result')",
        "os.path.exists(f'{x}.out') or os.system(f'echo 1 > {x}.out')",
        "import pyarrow as pa; pa.OSFile('best.pt', 'wb').close(); Path('best.pt').read_bytes()",
        "os.makedirs('logs/today', exist_ok=True)",
        "with open('w.txt', 'r+') as file: file.write(str(x))",
        "Path('/proc/self/status').read_text(); Path(np.__file__).read_text(); import wave",
        "with warnings.catch_warnings(action='always'): warnings.formatwarning('!', UserWarning, __file__, 2)",
    ],
)
def test_its_own_output_and_the_systems_files_do_not_count(project, body):
    project.write("w.txt", "0")
    project.write("lab.py", f"{HEAD}def f(x):\n    {body}")
    project.run()
    assert project.dependencies() == set()


@pytest.mark.parametrize("reads_again", [False, True])
def test_a_file_that_is_edited_while_a_cell_runs(project, reads_again):
    project.write("lab.py", HEAD + f"def f(x):\n    read()\n    x()\n    return {reads_again} and read()")
    project.write("w.txt", "1")
    plugin = project.plugin()
    with subprocess.Popen("read line; echo 2 > w.txt", shell=True, stdin=subprocess.PIPE) as editor:
        plugin.call_cell({"x": editor.communicate})
    files = files_read([plugin])
    assert current_digests(files, project.path) != files
    project.write("w.txt", "1")
    assert (current_digests(files, project.path) == files) is not reads_again


def test_two_threads_share_a_cache_and_not_their_other_files(project):
    lab = """
load = functools.cache(read)
def f(x, filled, done):
    if x == 1:
        load("w.txt"); filled.set(); done.wait(60)
    else:
        filled.wait(60); load("w.txt")
def g(x, both):
    both.wait(); read(f"{x}.txt"); both.wait()
"""
    project.write("lab.py", HEAD + lab)
    for name in ("w", 1, 2):
        project.write(f"{name}.txt", "1")
    events = {"filled": threading.Event(), "done": threading.Event()}

    def cell(plugin, x, shared):
        plugin.call_cell({"x": x} | shared)
        names = set(files_read([plugin]))
        shared.get("done", threading.Event()).set()
        return names

    with ThreadPoolExecutor(2) as pool:
        both = {"both": threading.Barrier(2, timeout=60)}
        assert list(pool.map(cell, [project.plugin("lab.py:g")] * 2, [1, 2], [both] * 2)) == [{"1.txt"}, {"2.txt"}]
        assert list(pool.map(cell, [project.plugin()] * 2, [1, 2], [events] * 2)) == [{"w.txt"}] * 2


@pytest.mark.parametrize("reader", ["each time", "into a cache"])
def test_another_working_directory(project, monkeypatch, reader):
    project.write("lab.py", HEAD.replace("HERE / name", "Path(name)") + READERS[reader])
    project.write("w.txt", "2")
    project.run()
    monkeypatch.chdir(project.write("../elsewhere/w.txt", "3").parent)
    assert project.run() == [3, 6]


def test_a_link_that_is_pointed_elsewhere(project):
    project.write("lab.py", HEAD + READERS["each time"])
    for number in (2, 3):
        (project.path / "w.txt").unlink(missing_ok=True)
        (project.path / "w.txt").symlink_to(project.write(f"{number}.txt", str(number)))
        assert project.run([1]) == [number]


def test_a_study_that_is_copied_with_its_files_keeps_its_cells(project, tmp_path, monkeypatch):
    fixed = project.write("../fixed/c.txt", "100").resolve()
    lab = f"""
import importlib
def f(x):
    near = importlib.import_module("helper").W + int(Path("a.txt").read_text()) + len(list(HERE.glob("*.txt")))
    return near + read("../data/b.txt") + read("{fixed}")
"""
    project.write("lab.py", HEAD + lab)
    project.write("helper.py", "W = 1000")
    project.write("a.txt", "1")
    project.write("../data/b.txt", "10")
    assert project.run([1]) == [1112]
    for folder in ("study", "data"):
        shutil.copytree(tmp_path / folder, tmp_path / "cluster" / "deep" / folder)
    project.write("a.txt", "2")
    project.write("../data/b.txt", "20")
    project.path = tmp_path / "cluster" / "deep" / "study"
    monkeypatch.chdir(project.path)
    project.run([1])
    assert project.computed == []
    project.write("../data/b.txt", "30")
    assert project.run([1]) == [1132]


@pytest.mark.parametrize("name", ["'{path}'", "(HERE / 'where').read_text()", "os.environ['WHERE']"])
def test_a_copy_that_still_reads_the_originals_file(project, tmp_path, monkeypatch, name):
    original = project.write("w.txt", "2")
    project.write("where", str(original))
    monkeypatch.setenv("WHERE", str(original))
    project.write("lab.py", f"{HEAD}def f(x): return read({name.format(path=original)})")
    project.run()
    project.path = shutil.copytree(project.path, tmp_path / "copy")
    original.write_text("3")
    assert project.run() == [3, 3]

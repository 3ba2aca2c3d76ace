"""A plug-in's key follows the code that it can reach, wherever that lies, and nothing else."""

import importlib
import os
import pickle
import py_compile
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import oodsweep
from oodsweep.plugins import files_read

HELPER = "def scale(x):\n    return x * 2\n"
INSERT = "sys.path.insert(0, os.path.dirname(__file__) + '/../lib')"
IMPORTS = {
    "at the top": "import helper\ndef f(x): return helper.scale(x)",
    "in the function": "def f(x):\n    import helper\n    return helper.scale(x)",
    "by a computed name": "import importlib\ndef f(x): return importlib.import_module('hel' + 'per').scale(x)",
    "by __import__": "def f(x): return __import__('helper').scale(x)",
}
BY_PATH = {
    "inserted at the top": f"import os, sys\n{INSERT}\nfrom helper import scale\ndef f(x): return scale(x)",
    "inserted in a call": f"import os, sys\ndef f(x):\n    {INSERT}\n    import helper\n    return helper.scale(x)",
    "from a spec": """
        from importlib.util import module_from_spec, spec_from_file_location
        spec = spec_from_file_location("anything", "../lib/helper.py")
        helper = module_from_spec(spec)
        spec.loader.exec_module(helper)
        def f(x): return helper.scale(x)
        """,
    "kept in sys.modules": """
        import importlib.util, sys
        def f(x):
            if "anything" not in sys.modules:
                spec = importlib.util.spec_from_file_location("anything", "../lib/helper.py")
                sys.modules["anything"] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(sys.modules["anything"])
            import anything
            return anything.scale(x)
        """,
    "by runpy": "import runpy\ndef f(x): return runpy.run_path('../lib/helper.py')['scale'](x)",
}


def assert_follows_the_helper(project, file):
    """Edit it within the second, keeping its size and time, under bytecode that Python would trust."""
    assert project.run([1, 2]) == [2, 4]
    assert project.run([1, 2]) == [2, 4]
    assert project.computed == []
    path = project.path / file
    py_compile.compile(path)
    before = path.stat()
    project.edit(file, "x * 2", "x * 9")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run([1, 2, 3]) == [9, 18, 27]
    project.edit(file, "    return", '    """A docstring."""\n\n    # A comment.\n    return')
    project.run([1, 2, 3])
    assert project.computed == []


@pytest.mark.parametrize("lab", IMPORTS.values(), ids=IMPORTS)
@pytest.mark.parametrize("file", ["helper.py", "../lib/helper.py"])
@pytest.mark.parametrize("notebook_has_it", [False, True])
def test_an_imported_helper(project, monkeypatch, lab, file, notebook_has_it):
    project.write("lab.py", lab)
    folder = project.write(file, HELPER).resolve().parent
    if notebook_has_it or folder != project.path:
        monkeypatch.syspath_prepend(folder)
    theirs = importlib.import_module("helper") if notebook_has_it else None
    assert_follows_the_helper(project, file)
    assert sys.modules.get("helper") is theirs
    assert "lab" not in sys.modules


@pytest.mark.parametrize("lab", BY_PATH.values(), ids=BY_PATH)
def test_a_helper_that_the_code_finds_itself(project, lab):
    project.write("lab.py", lab)
    project.write("../lib/helper.py", HELPER)
    before = (list(sys.path), list(sys.meta_path), os.stat)
    assert_follows_the_helper(project, "../lib/helper.py")
    assert (sys.path, sys.meta_path, os.stat) == before


@pytest.mark.parametrize("given", ["lab.py:f", "pkg.entry:f", "pkg:f"])
def test_an_editable_package(project, monkeypatch, given):
    """Setuptools serves one through a finder of its own, from a folder that is on no path."""
    project.write("lab.py", "from pkg.entry import f")
    init = project.write("../src/pkg/__init__.py", "from .entry import f")
    project.write("../src/pkg/entry.py", "def f(x):\n    from .inner import helper\n    return helper.scale(x)")
    project.write("../src/pkg/inner/helper.py", HELPER)

    class Finder:
        def find_spec(self, name, path=None, target=None):
            return importlib.util.spec_from_file_location(name, init) if name == "pkg" else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder()])
    assert project.run(given=given) == [2, 4]
    project.edit("../src/pkg/inner/helper.py", "2", "100")
    assert project.run([1, 2, 3], given) == [100, 200, 300]


@pytest.mark.parametrize("lab", IMPORTS.values(), ids=IMPORTS)
def test_another_folder_on_the_path(project, monkeypatch, lab):
    project.write("lab.py", lab)
    monkeypatch.syspath_prepend(project.write("../v1/helper.py", HELPER).parent)
    assert project.run() == [2, 4]
    monkeypatch.syspath_prepend(project.write("../v2/helper.py", HELPER.replace("2", "3")).parent)
    assert project.run() == [3, 6]


def test_a_folder_that_a_call_puts_ahead_of_a_known_helper(project):
    project.write("lab.py", BY_PATH["inserted in a call"])
    project.write("helper.py", "def scale(x): return 0")
    project.write("../lib/helper.py", HELPER)
    assert_follows_the_helper(project, "../lib/helper.py")


@pytest.mark.parametrize("statement", ["import optional", "optional = importlib.import_module('optional')"])
def test_an_optional_import_that_appears(project, statement):
    lab = f"""
        import importlib
        def f(x):
            try:
                {statement}
            except ImportError:
                return x
            return optional.scale(x)
        """
    project.write("lab.py", lab)
    assert project.run() == [1, 2]
    project.run()
    assert project.computed == []
    project.write("optional.py", HELPER)
    assert project.run() == [2, 4]


LAB = """
    import math
    from dataclasses import dataclass
    FACTOR = 2
    TABLE = {}

    def register(function):
        TABLE[function.__name__] = function
        return function

    @register
    def offset(): return 10

    class Base:
        def shift(self): return 100

    @dataclass
    class Model(Base):
        size: int = 1000

    def inner(x, power=1): return math.prod([x, FACTOR]) ** power

    def f(x): return f.sign * inner(x) + sum(g() for g in TABLE.values()) + Model().shift() + Model().size + extra
    f.sign = 1

    def unrelated(x): return 7

    if __name__ == "__main__":
        print(f(8))
    else:
        extra = 0
    """


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("FACTOR = 2", "FACTOR = 3", 1113),
        ("return 10\n", "return 20\n", 1122),
        ("return 100", "return 200", 1212),
        ("= 1000", "= 2000", 2112),
        ("power=1", "power=2", 1114),
        ("sign = 1", "sign = -1", 1108),
        ("extra = 0", "extra = 5", 1117),
        ("def unrelated", "@register\ndef more(): return 50\ndef unrelated", 1162),
        ("def unrelated", "def sum(values): return 0\ndef unrelated", 1102),
        ("def unrelated", "def inner(x): return 0\ndef unrelated", 1110),
        ("def unrelated(x)", "def unrelated(x=TABLE.clear())", 1102),
    ],
)
def test_an_edit_of_anything_reachable_recomputes(project, old, new, value):
    project.write("lab.py", LAB)
    assert project.run([1]) == [1112]
    project.edit("lab.py", old, new)
    assert project.run([1]) == [value]


@pytest.mark.parametrize(
    "added",
    [
        "def other(x): return f(x) + 1",
        "def x(): pass\ndef power(): pass",
        "import numpy as np\nLIMIT = 2 * FACTOR\ndef other(x): return np.minimum(x, LIMIT)",
        "import functools\n@functools.lru_cache(maxsize=3)\ndef other(x): return globals()[x]",
        "@dataclass(frozen=True)\nclass Other(Base):\n    p: float = 2.0\n    def fit(self, X): pass",
        "def other():\n    import helper",
        '"""A string."""',
    ],
)
def test_unrelated_code_recomputes_nothing(project, added):
    project.write("lab.py", LAB)
    project.write("helper.py", HELPER)
    project.run()
    project.edit("lab.py", "def unrelated(x): return 7", added)
    project.edit("lab.py", "f(8)", "f(9)")
    project.run()
    assert project.computed == []


@pytest.mark.parametrize(
    "f",
    [
        "def f(x): return globals()['sca' + 'le'](x)",
        "def f(x): return eval('sca' + 'le')(x)",
        "import sys\ndef f(x): return getattr(sys.modules[__name__], 'sca' + 'le')(x)",
        "def f(x):\n    import lab\n    return getattr(lab, 'sca' + 'le')(x)",
        "def f(x):\n    import back\n    return back.call(x)",
        "import sys\ndef f(x):\n    sys.path.append('far')\n    import back_far\n    return back_far.call(x)",
        "import pickle\ndef f(x): return pickle.loads(b'clab\\nscale\\n.')(x)",
        "def __getattr__(name):\n    if name != 'f': raise AttributeError\n    return scale",
    ],
)
def test_code_that_is_reached_by_a_computed_name(project, f):
    project.write("lab.py", HELPER + f)
    for file in ("back.py", "far/back_far.py"):
        project.write(file, "import lab\ndef call(x): return lab.scale(x)")
    assert_follows_the_helper(project, "lab.py")


def test_a_class_that_registers_itself(project):
    lab = """
        KINDS = []
        class Base:
            def __init_subclass__(cls): KINDS.append(cls)
        def f(x): return len(KINDS)
        """
    project.write("lab.py", lab)
    assert project.run([1]) == [0]
    project.edit("lab.py", "def f", "class New(Base): pass\ndef f")
    assert project.run([1]) == [1]


def test_a_librarys_version_counts(project, install):
    project.write("lab.py", "def f(x):\n    import shelf\n    return x")
    install("shelf", "", "1.0")
    assert project.plugin().versions() == {"shelf": "shelf-1.0"}
    project.run()
    install("shelf", "", "1.1")
    project.run()
    assert project.computed == [1, 2]


def test_a_module_that_a_library_generates_does_not_count(project, install):
    generated = project.write("../generated/stub.py", "")
    install("shelf", f"import sys\nsys.path.append({str(generated.parent)!r})\nimport stub")
    project.write("lab.py", "def f(x):\n    import shelf\n    return x")
    project.run()
    assert project.dependencies() == set()


def test_equal_texts_in_two_folders_are_not_equal_if_they_look_beside_them(project):
    for folder, number in (("a", 1), ("b", 2)):
        project.write(f"{folder}/lab.py", "def f(x):\n    with open(__file__[:-6] + 'w.txt') as w: return int(*w)")
        project.write(f"{folder}/w.txt", str(number))
    assert project.run([1], "a/lab.py:f") + project.run([1], "b/lab.py:f") == [1, 2]


def test_two_threads_each_import_their_own_helper(project):
    for folder, factor in (("a", "2"), ("b", "3")):
        lab = "def f(x):\n    x.wait()\n    import helper\n    x.wait()\n    return helper.scale(1)"
        project.write(f"{folder}/lab.py", lab)
        project.write(f"{folder}/helper.py", HELPER.replace("2", factor))
    plugins = [project.plugin(f"{folder}/lab.py:f") for folder in "ab"]
    barrier = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda plugin: plugin.call(barrier), plugins)) == [2, 3]
    assert "helper" not in sys.modules


@pytest.mark.parametrize("lab", list(IMPORTS.values())[:2])
def test_code_travels_to_a_worker_that_has_no_such_files(project, monkeypatch, lab):
    project.write("lab.py", lab.replace("helper", "pkg.helper"))
    library = project.write("../lib/pkg/helper.py", HELPER).parent.parent
    with monkeypatch.context() as driver:
        driver.syspath_prepend(library)
        plugin = project.plugin()
    assert plugin.sources == {"lab.py": lab.replace("helper", "pkg.helper"), "pkg/helper.py": HELPER}
    assert list(plugin.context) == ["the code of f", "pkg/helper.py (imported by f)"]
    shutil.rmtree(library)
    project.write("lab.py", "def f(x): return 0")
    project.plugin()  # which replaces the modules that this process had loaded
    copy = pickle.loads(pickle.dumps(plugin))
    assert copy == plugin
    assert copy.call(4) == 8
    assert files_read([copy]) == {}


def test_a_file_is_imported_once_for_all_its_labels(project):
    project.write("lab.py", "print(file=open('imports', 'a'))\ndef f(x, k=0): return k\ndef g(x): return 9")
    project.edit("lab.py", "print(file=open('imports', 'a'))", "with open('imports', 'a') as file: file.write('.')")
    assert [project.plugin(f"lab.py:f(k={k})").call(0) for k in range(3)] == [0, 1, 2]
    assert project.plugin("lab.py:g").call(0) == 9
    assert (project.path / "imports").read_text() == "."


def test_a_file_may_have_the_name_of_a_standard_module(project):
    project.write("random.py", "import random\ndef f(x): return random.Random(x).randrange(1, 2)")
    assert project.run(given="random.py:f") == [1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("def f(:", "SyntaxError"), ("import nowhere", "No module named 'nowhere'"), ("raise SystemExit", "SystemExit")],
)
def test_a_broken_file_is_refused_and_leaves_nothing_behind(project, text, message):
    project.write("lab.py", text)
    before = list(sys.path)
    with pytest.raises(oodsweep.InputError, match=f"cannot load lab.py:f: .*{message}"):
        project.plugin()
    assert sys.path == before
    project.write("lab.py", "def f(x): return x")
    assert project.run() == [1, 2]


@pytest.mark.parametrize("given", ["pkg/inner/core.py:f", "pkg/inner/__init__.py:f", "pkg.inner:f"])
def test_a_file_in_a_package_with_relative_imports(project, given):
    project.write("pkg/__init__.py", "")
    project.write("pkg/constants.py", "FACTOR = 2")
    project.write("pkg/inner/__init__.py", "from .core import f")
    project.write("pkg/inner/core.py", "from ..constants import FACTOR\ndef f(x): return FACTOR * x")
    assert project.run(given=given) == [2, 4]
    project.edit("pkg/constants.py", "2", "3")
    assert project.run(given=given) == [3, 6]

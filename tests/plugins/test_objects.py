"""Functions, classes and instances that are passed as they are: equal keys only for equal numbers."""

import functools
import importlib
import itertools
import os
import random
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import numpy as np
import pytest

import oodsweep
from oodsweep.plugins import find_plugin

SHELF = """
    import functools
    def make_score(p): return lambda x: x ** (1 / p)
    def make_class(p): return type("Made", (), {"p": p})
    def pick(first): return (lambda x: x + 1) if first else (lambda x: x - 1)
    def times(factor):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(x): return factor * function(x)
            return wrapper
        return decorate
    def score(x): return score.sign * x
    score.sign = 1
    """


@pytest.fixture
def shelf(project, install):
    install("shelf", SHELF)
    return importlib.import_module("shelf")


def test_what_an_installed_factory_makes(project, shelf):
    assert project.run([4], shelf.make_score(1)) + project.run([4], shelf.make_score(inf)) == [4, 1]
    assert project.run([4], shelf.pick(True)) + project.run([4], shelf.pick(False)) == [5, 3]
    assert project.run([4], shelf.times(2)(lambda x: x)) + project.run([4], shelf.times(3)(lambda x: x)) == [8, 12]
    assert project.plugin(shelf.make_class(1)).fingerprint != project.plugin(shelf.make_class(2)).fingerprint
    project.run([4], shelf.make_score(1))
    assert project.computed == []


def test_a_functions_attribute(project, shelf):
    def score(x):
        return score.sign * x

    for function in (score, shelf.score):
        function.sign = 1
        assert project.run([4], function) == [4]
        function.sign = -1
        assert project.run([4], function) == [-4]
    plugin = project.plugin(lambda x, score=shelf.score: score(x))
    shelf.score.sign = 1  # as a worker has it
    assert plugin.call(4) == -4


def test_values_that_compare_equal_have_other_keys(project):
    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, frozenset({1}), {1: 1}, 0.0, -0.0, np.float32(1), np.ones(1)]
    values += [np.ones((1, 1)), np.ones(1, np.int64), np.ones(1, object), np.add, np.subtract, len, max, Path("1")]
    values += [functools.partial(max, 1), functools.partial(max, 2), np.random.default_rng(1), np.random.default_rng(2)]
    keys = [project.plugin(lambda x, value=value: value).fingerprint for value in values]
    assert len(set(keys)) == len(values)
    assert keys == [project.plugin(lambda x, value=value: value).fingerprint for value in values]


def test_an_optional_import_is_not_run(project):
    def f(x):
        try:
            import cupy
        except ImportError:
            return x
        return cupy

    assert project.run(given=f) == [1, 2]


def test_a_module_that_a_function_imports_when_it_runs(project, monkeypatch):
    def f(x):
        from helper import FACTOR

        return FACTOR * x

    monkeypatch.syspath_prepend(project.write("../lib/helper.py", "FACTOR = 2").parent)
    importlib.import_module("helper")
    assert project.run(given=f) == [2, 4]
    project.edit("../lib/helper.py", "2", "3")
    assert project.run(given=f) == [3, 6]


def test_a_modules_function_runs_as_it_is_in_memory(project, monkeypatch):
    text = "import functools\nFACTOR = 2\n@functools.cache\ndef factor(): return FACTOR\ndef f(x): return factor() * x"
    monkeypatch.syspath_prepend(project.write("mine.py", text).parent)
    mine = importlib.import_module("mine")
    assert project.run(given=mine.f) == [2, 4]
    mine.FACTOR = 3
    assert project.run(given=mine.f) == [3, 6]


def test_a_data_file_in_an_objects_cache(project):
    @functools.cache
    def load():
        return int(Path("w.txt").read_text())

    class Loader:
        def __call__(self, x):
            if not hasattr(Loader, "w"):
                Loader.w = int(Path("w.txt").read_text())
            return x * Loader.w

    for function, number in itertools.product((lambda x: x * load(), Loader()), (2, 3)):
        project.write("w.txt", str(number))
        assert project.run(given=function) == [number, 2 * number]


def test_no_cell_sees_what_another_did_to_the_object(project):
    seen = []

    def f(x):
        seen.append(x)
        return len(seen)

    assert project.run([1, 2, 3], f) == [1, 1, 1]


def test_the_global_random_streams_are_the_workers_own(project):
    from random import gauss

    from numpy.random import normal
    from scipy.stats import norm

    def f(x):
        np.random.seed(x)  # noqa: NPY002
        random.seed(x)
        return norm.rvs(), normal(), gauss()  # noqa: NPY002

    assert project.run([1, 2], f) == [f(1), f(2)]
    project.run([1, 2], f)
    assert project.computed == []


def test_an_objects_label_tells_it_from_others(tmp_path):
    from sklearn.preprocessing import FunctionTransformer

    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def apply(self, x, offset=0):
            return self.factor * x + offset

    def square(x):
        return x * x

    labels = {
        "Scale(factor=2).apply": Scale(2).apply,
        "square(x=3)": functools.partial(square, x=3),
        "FunctionTransformer(func=square)": FunctionTransformer(square),
    }
    assert [find_plugin(given, tmp_path)[0] for given in labels.values()] == list(labels)


def test_a_dataclass(project):
    @dataclass
    class Scale:
        factor: float = 2.0
        notes: list[str] = field(default_factory=list)

        def __call__(self, x):
            return self.factor * x

    assert project.run([1], Scale()) + project.run([1], Scale(3)) + project.run([1], Scale()) == [2, 3, 2]
    assert project.computed == []
    assert "class Scale" in project.plugin(Scale).sources["Scale.py"]


def test_an_object_that_cannot_travel_is_refused(project):
    lock = threading.Lock()
    with pytest.raises(oodsweep.InputError, match="cannot be sent to the workers"):
        project.plugin(lambda x: lock)


SCRIPT = """
import dataclasses, enum, sys, typing
from pathlib import Path
from oodsweep.plugins import find_plugin
{imports}
class Kind(enum.Enum):
    A, B, C = "abc"
@dataclasses.dataclass
class Detector(typing.Generic[typing.TypeVar("T")]):
    held: object
    names: frozenset = frozenset([*"abcdef", *Kind])
    kind: Kind = Kind.A
    def fit(self, X): return self.held
for seed in (0, 1):
    print(find_plugin(Detector({held}), Path())[1].fingerprint)
"""
TORCH = "(torch.manual_seed(seed), torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).bfloat16())[1]"


@pytest.mark.parametrize(
    ("imports", "held"),
    [
        ("import numpy as np", "np.random.default_rng(seed)"),
        pytest.param(
            "from scipy import spatial, stats", "(stats.chi2, spatial.KDTree([[seed]]))", marks=pytest.mark.slow
        ),
        pytest.param("import numba", "(seed, numba.njit(lambda x: x))", marks=pytest.mark.slow),
        pytest.param("import torch", TORCH, marks=pytest.mark.extras),
    ],
)
def test_a_seeded_object_has_one_key_in_every_process(tmp_path, imports, held):
    command = [sys.executable, "-c", SCRIPT.format(imports=imports, held=held)]
    first, second = (
        subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": salt}).split()
        for salt in "12"
    )
    assert first == second
    assert first[0] != first[1]

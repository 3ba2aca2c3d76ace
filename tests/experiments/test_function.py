"""Sweeps of a user's own function."""

import asyncio
import functools
import json
import math

import numpy as np
import pytest
import xarray as xr

import oodsweep
from oodsweep.experiments import load_study
from oodsweep.sweep.grid import expand

TYPES = [bool, int, float, str, type(None)]


def kind_of(x):
    return TYPES.index(type(x))


def to_compute(function, grid, out, **settings):
    return oodsweep.plan({"experiment": function, "grid": grid, "settings": settings}, out)["to_compute"]


@pytest.mark.parametrize(
    ("values", "labels", "passed"),
    [
        ([1, 0.5, 1.0], ["1", "0.5", "1.0"], [int, float, float]),
        ([2, 0.5, math.inf], [0.5, 2.0, math.inf], [float, int, float]),
        ([True, False, True], [False, True], [bool, bool]),
        ([True, 1], ["True", "1"], [bool, int]),
        ([None, 3], ["None", "3"], [type(None), int]),
        (["1", 1, "$HOME"], ["1", "1 #2", "$HOME"], [str, int, str]),
        ([2**70, 1], [str(2**70), "1"], [int, int]),
        (np.array([2, 1]), [1, 2], [int, int]),
    ],
)
def test_each_value_is_a_cell_and_is_passed_as_it_is_written(sweep, values, labels, passed):
    ds = sweep({"x": values}, experiment=kind_of)
    assert repr(ds.x.values.tolist()) == repr(labels)
    assert [TYPES[int(ds.value.sel(x=label))] for label in labels] == passed
    stored = json.loads(ds.attrs["study"]) | {"experiment": kind_of}
    assert expand(load_study(stored)).layout.axes == {"x": labels}


def test_a_float_never_gets_the_result_of_an_integer(sweep, tmp_path):
    sweep({"x": [1, 0.5]}, tmp_path / "out", experiment=kind_of)
    assert TYPES[int(sweep({"x": [1.0, 0.5]}, tmp_path / "out", experiment=kind_of).value.sel(x=1))] is float


def spectrum(x):
    return {"loss": x / 2 if x else None, "extra": "not asked for"} | ({"values": [x, None, 3 * x]} if x < 2 else {})


VARIABLES = {"loss": {}, "values": {"rank": [1, 2, 3]}}


def test_arrays_none_and_missing_keys(sweep):
    ds = sweep({"x": [0, 1, 2]}, experiment=spectrum, settings={"variables": VARIABLES})
    assert (ds.status == "done").all()
    np.testing.assert_array_equal(ds.loss, [np.nan, 0.5, 1])
    assert ds["values"].dims == ("x", "rank")
    np.testing.assert_array_equal(ds["values"], [[0, np.nan, 0], [1, np.nan, 3], [np.nan] * 3])


def test_reordering_or_removing_a_variable_recomputes_nothing(sweep, tmp_path):
    grid = {"x": [0, 1, 2]}
    whole = sweep(grid, tmp_path / "out", experiment=spectrum, settings={"variables": VARIABLES})
    for variables in (dict(reversed(VARIABLES.items())), ["loss"], {"values": VARIABLES["values"]}):
        assert to_compute(spectrum, grid, tmp_path / "out", variables=variables) == 0
        resumed = sweep(grid, tmp_path / "out", experiment=spectrum, settings={"variables": variables})
        xr.testing.assert_equal(resumed[list(variables)], whole[list(variables)])
    assert to_compute(spectrum, grid, tmp_path / "out", variables={"values": {"rank": [3, 2, 1]}}) == 3


def test_a_masked_number_is_nan(sweep):
    ds = sweep({"x": [0, 4]}, experiment=lambda x: np.ma.masked_equal([x], 0).mean())
    np.testing.assert_array_equal(ds.value, [np.nan, 4])


def scaled(x, factor=2, mode=None):
    return x * factor


def test_a_default_that_becomes_an_axis_keeps_its_cells(sweep, tmp_path):
    sweep({"x": [1, 2]}, tmp_path, experiment=scaled)
    assert to_compute(scaled, {"mode": [None], "factor": [2, 3], "x": [1, 2]}, tmp_path) == 2
    assert to_compute(scaled, {"x": [1, 2], "factor": 2.0}, tmp_path) == 2


def test_a_parameter_of_the_label_that_becomes_an_axis_keeps_its_cells(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.py").write_text("def add(x, y=0):\n    return x + y\n")
    sweep({"x": [1, 2]}, "out", experiment="sums.py:add(y=5)")
    assert to_compute("sums.py:add", {"x": [1, 2], "y": [0, 5]}, "out") == 2


def test_a_wrappers_own_default_is_not_taken_for_that_of_what_it_wraps():
    @functools.wraps(scaled)
    def tenfold(x, factor=10):
        return scaled(x, factor)

    keys = [
        expand(load_study({"experiment": tenfold, "grid": {"x": 1} | more})).layout.members
        for more in ({}, {"factor": 2})
    ]
    assert keys[0] != keys[1]


def test_tied_and_own_axes(sweep):
    def size(n, d):
        return np.zeros((n, d)).size

    ds = sweep({"ratio": [0.5, 2], "n": "$ratio * $d", "d": [2, 4]}, experiment=size)
    assert ds.value.dims == ("d", "ratio")
    assert ds.value.values.tolist() == [[2, 8], [8, 32]]


def test_a_function_that_takes_any_name_gets_every_axis(sweep):
    ds = sweep({"N": 1, "n": [2, 3]}, experiment=lambda **axes: 10 * axes["N"] + axes["n"])
    assert ds.value.values.tolist() == [[12, 13]]


def fails(x, how):
    if x == 0:
        return 1.0
    if how == "cancelled":
        raise asyncio.CancelledError
    return {"array": [1.0, 2.0], "text": "3", "complex": 1j, "dict": {"loss": 1}}[how]


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("cancelled", "CancelledError"),
        ("array", r"the shape \(2,\) for value"),
        ("text", "has to be real numbers"),
        ("complex", "has to be real numbers"),
        ("dict", r"set \[settings\] variables = \['loss'\]"),
    ],
)
def test_a_bad_call_fails_its_own_cell(sweep, how, reason):
    with pytest.warns(UserWarning, match=reason):
        ds = sweep({"x": [-1, 0], "how": how}, experiment=fails)
    assert ds.status.values.ravel().tolist() == ["failed", "done"]


@pytest.mark.parametrize(
    ("grid", "variables", "message"),
    [
        ({"x": 1, "factr": 2}, "value", "did you mean 'factor'"),
        ({"factor": 2}, "value", "missing a required argument: 'x'"),
        ({"x": math.nan}, "value", "equals nothing"),
        ({"x": "$HOME/data"}, "value", "put it in a list"),
        ({"x": [[1, 2]]}, "value", "should be a valid"),
        ({"x": 1}, ["x"], "cannot name an axis"),
        ({"x": 1}, {"a": {"x": [1]}}, "cannot name an axis"),
        ({"x": 1}, ["status"], "cannot name"),
        ({"x": 1}, [], "at least one"),
        ({"x": 1}, {"a": {"i": [1, 1]}}, "each of them once"),
        ({"x": 1}, {"a": {"i": [1]}, "b": {"i": [2]}}, "names two different things"),
        ({"x": 1}, {"a": [1, 2]}, "takes {}"),
    ],
)
def test_refusals(tmp_path, grid, variables, message):
    with pytest.raises(oodsweep.InputError, match=message):
        to_compute(scaled, grid, tmp_path, variables=variables)

"""Axes of the user's own, tied axes, and ranges."""

import json
import math
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import oodsweep
from oodsweep._core.expressions import Expression
from oodsweep.experiments import load_study
from oodsweep.sweep.grid import expand

GRID = {"n": 20, "d": 4, "h": 1, "detector": "ed"}
KNN = {"detector": ["md", "knn(k=$k)"], "k": [1, 5, 10]}


def grid_of(grid, **tables):
    return expand(load_study({"grid": GRID | grid, **tables}))


def layout(grid, **tables):
    return grid_of(grid, **tables).layout


@pytest.mark.parametrize(
    ("axis", "given", "labels"),
    [
        ("d", {"start": 10, "stop": 1000, "num": 5, "log": True}, [10, 32, 100, 316, 1000]),
        ("d", {"start": 3, "stop": 1, "num": 9, "log": True}, [1, 2, 3]),
        ("d", {"start": 1, "stop": 11, "num": 4}, [1, 4, 8, 11]),
        ("h", {"start": 1, "stop": 8, "num": 4, "log": True}, [1.0, 2.0, 4.0, 8.0]),
        ("h", {"start": 1e-4, "stop": 0.1, "num": 4, "log": True}, [1e-4, 1e-3, 1e-2, 0.1]),
        ("h", {"start": 0, "stop": 0.3, "num": 4}, [0.0, 0.1, 0.2, 0.3]),
        ("k", {"start": 1, "stop": 10, "num": 3, "log": True}, [1, 3, 10]),
        ("k", {"start": 1.0, "stop": 100, "num": 3, "log": True}, [1.0, 10.0, 100.0]),
        ("k", range(9, 0, -4), [1, 5, 9]),
    ],
)
def test_ranges(axis, given, labels):
    assert repr(layout(KNN | {axis: given}).axes[axis]) == repr(labels)


def test_a_repeated_label_is_dropped():
    assert layout(KNN | {"detector": ["ed", "knn(k=$k)", "ED", "knn(k = $k)"]}).axes["detector"] == ["ed", "knn(k=$k)"]


def test_a_label_keeps_its_name_and_the_key_has_the_value(sweep, tmp_path):
    ds = sweep(GRID | KNN, tmp_path / "out").drop_vars("seconds")
    assert ds.auroc.dims[-2:] == ("detector", "k")
    assert len(grid_of(KNN).members) == 4
    typed = {"detector": ["knn(k=1)", "knn(k=5)", "knn"]}
    assert oodsweep.plan({"grid": GRID | typed}, tmp_path / "out")["to_compute"] == 0
    np.testing.assert_array_equal(ds.auroc.sel(detector="knn(k=$k)").squeeze(), sweep(GRID | typed).auroc.squeeze())


@pytest.mark.parametrize(
    ("written", "own", "typed"),
    [
        ({"detector": " KNN( K = $K )"}, {"k": 3}, {"detector": "knn(k=3)"}),
        ({"detector": "knn(k=$n // 10, reduce=$how)"}, {"how": "max"}, {"detector": "knn(k=2, reduce='max')"}),
        ({"detector": "knn(reduce='m$rest')"}, {"rest": "ax"}, {"detector": "knn(reduce='max')"}),
        ({"detector": "md(shrinkage=0.1 * $k)"}, {"k": 3}, {"detector": "md(shrinkage=0.3)"}),
        ({"detector": "ed(normalize=$unit)"}, {"unit": True}, {"detector": "ed(normalize=True)"}),
        ({"generator": "student_t(df=$df)"}, {"df": 3}, {"generator": "student_t(df=3)"}),
        ({"n": "$m + 1"}, {"m": "$ratio * $d", "ratio": 2.6}, {"n": 11}),
        ({"h": "sqrt($d)"}, {}, {"h": 2}),
        ({"f_var": "$m / $d", "d": 6, "g_var": 2}, {"m": 2}, {"f_var": 0.34, "d": 6, "g_var": 2}),
    ],
)
def test_references_give_the_cell_that_typing_the_value_would(written, own, typed):
    found = layout(written | own)
    expected = layout(typed)
    assert (found.groups, found.members) == (expected.groups, expected.members)


def test_a_tied_axis_is_a_coordinate_over_the_axes_that_it_uses(sweep):
    ds = sweep(GRID | {"d": [2, 6], "ratio": [0.5, 3], "n": "$ratio * $d"})
    assert "n" not in ds.dims
    assert ds.n.dims == ("d", "ratio")
    assert ds.n.values.tolist() == [[1, 6], [3, 18]]
    assert ds.auroc.sel(d=6, ratio=3).item() == sweep(GRID | {"d": 6, "n": 18}).auroc.item()


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ({"k": {"min": 5}}, 16),
        ({"detector": "knn", "k": 1}, 4),
        ({"detector": "KNN(k = $k)"}, 12),
        ({"detector": "knn(k=5)"}, 4),
        ({"n": {"max": 8}}, 18),
        ({"n": [4, 16], "detector": "md"}, 6),
    ],
)
def test_exclusions_see_own_and_tied_axes(rule, count):
    grid = KNN | {"d": [2, 4], "ratio": [2, 4], "n": "$ratio * $d"}
    assert layout(grid, exclude=[rule]).excluded.sum() == count


def test_a_fault_in_an_excluded_cell_does_not_count(sweep):
    grid = GRID | {"d": [2, 3, 4], "n": "12 / ($d - 2)", "k": [0, 2], "detector": "knn(k=$k)"}
    ds = sweep(grid, exclude=[{"d": 2}, {"k": 0}]).squeeze()
    np.testing.assert_array_equal(ds.n, [np.nan, 12, 6])
    assert (ds.status == "done").values.tolist() == [[False, False], [False, True], [False, True]]


def test_a_tied_axis_may_serve_only_an_exclusion_or_the_plot():
    grid = {"n": [4, 8], "ratio": "$n / $d"}
    assert layout(grid, exclude={"ratio": {"max": 1}}).excluded.sum() == 1
    assert layout(grid, plot={"x": "ratio"}).derived["ratio"].labels == [[1], [2]]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"k": [1, 2]}, r"unknown key in \[grid\] 'k'"),
        ({"fcorr": "1 / $d"}, "did you mean 'f_corr'"),
        ({"n": "2 * $dd"}, r"unknown axis '\$dd'; did you mean '\$d'"),
        ({"detector": "knn(k=$k)"}, r"unknown axis '\$k'"),
        ({"n": "$detector"}, r"unknown axis '\$detector'"),
        ({"n": "$d * d"}, r"an axis is written \$d"),
        ({"n": "2 * $d", "d": "$n / 2"}, "cycle: (n, which needs d|d, which needs n), which needs"),
        ({"n": "$n"}, "cycle: n, which needs n"),
        ({"n": "$d ** 9 ** 9 ** 9"}, "at d=4: it overflows"),
        ({"h": "1e308 * $d"}, "at d=4: it overflows"),
        ({"n": "$d - 3", "d": [3, 4]}, "at d=3: n = 0 should be greater than or equal to 1"),
        ({"n": "1 / ($d - 4)"}, "at d=4: it divides by zero"),
        ({"h": "(-$d) ** 0.5"}, "at d=4: it has no real value"),
        ({"n": "2 * $size", "size": "big"}, "at size=big: 'big' is not a number"),
        ({"n": "'a' * 10 ** 10 * $d"}, "'a' is not a number"),
        ({"n": "$d.real"}, "an expression may hold"),
        ({"n": "open($d)"}, "unknown function 'open'"),
        ({"n": "$d +"}, "not arithmetic"),
        ({"n": "-" * 900 + "$d"}, "deep|not arithmetic"),
        ({"n": ["$d", "2 * $d"]}, "one expression"),
        ({"detector": "knn(k=$k)", "k": [0, 1]}, r"at detector=knn\(k=\$k\), k=0: knn: k = 0 should be"),
        ({"detector": "knn(k=$tpr)", "tpr": 1}, "'tpr' cannot name an axis"),
        ({"d": {"start": 0, "stop": 9, "num": 3, "log": True}}, "above 0"),
        ({"d": {"start": 1, "stop": 9, "log": True}}, "needs num"),
        ({"d": {"start": 1, "stop": 9, "num": 3, "step": 2}}, "both a step and a num"),
        ({"d": {"start": 1, "stop": 9, "step": 0.5}}, "d = 1.5"),
        (KNN | {"k": {"start": 10**400, "stop": 10**400 + 1, "step": 0.5}}, "overflows"),
        ({"f_corr": {"start": 0, "stop": 2}}, "f_corr = 2"),
        ({"seed": range(1_500_001)}, "1,500,001 values of seed"),
        ({"d": range(1, 7001), "h": "$d"}, "40,000,000 pairs"),
    ],
)
def test_refusals(grid, message):
    with pytest.raises(oodsweep.InputError, match=message):
        layout(grid)


def test_excluded_values_of_a_huge_axis_are_not_resolved():
    grid = grid_of({"seed": {"start": 0, "stop": 2_500_000}}, exclude={"seed": {"min": 3}})
    assert [group.value.seed for group in grid.groups] == [0, 1, 2]


def test_the_stored_study_gives_the_same_grid_and_any_one_cell():
    grid = KNN | {"d": {"start": 2, "stop": 8, "num": 3, "log": True}, "ratio": [0.5, 2], "n": "$ratio * $d"}
    first = layout(grid, exclude={"k": np.int64(5), "d": range(1, 3)})
    stored = json.loads(first.attrs["study"])
    again = expand(load_study(stored)).layout
    assert again.to_bytes() == first.to_bytes()
    cell = {axis: labels[-1] for axis, labels in first.axes.items()}
    alone = expand(load_study(stored), only=cell).layout
    assert alone.groups == [first.groups[first.group_of.flat[-1]]]
    assert alone.members == [first.members[first.member_of.flat[-1]]]


def test_growing_an_own_axis_equals_a_fresh_run(sweep, tmp_path):
    grid = GRID | KNN | {"d": [2, 4], "n": "$k + 5 * $d"}
    sweep(grid | {"k": 5}, tmp_path / "out")
    resumed, fresh = (sweep(grid, out).drop_vars("seconds") for out in (tmp_path / "out", None))
    xr.testing.assert_equal(resumed, fresh)


ARITHMETIC = st.recursive(
    st.sampled_from(["$a", "$b", "2", "0.1", "7"]),
    lambda inner: st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "//", "%"]), inner).map(
        lambda parts: f"({' '.join(parts)})"
    ),
    max_leaves=6,
)


@settings(max_examples=100)
@given(ARITHMETIC, st.integers(-5, 5), st.integers(-50, 50))
def test_arithmetic_is_that_of_pythons_fractions(text, a, tenths):
    code = text.replace("0.1", "F(1, 10)").replace("2", "F(2)").replace("7", "F(7)").replace("$", "")
    try:
        expected = eval(code, {"F": Fraction, "a": Fraction(a), "b": Fraction(tenths, 10)})
    except ZeroDivisionError:
        with pytest.raises(oodsweep.InputError, match="divides by zero"):
            Expression.parse(text).evaluate({"a": a, "b": tenths / 10})
    else:
        assert math.isclose(Expression.parse(text).evaluate({"a": a, "b": tenths / 10}), expected, abs_tol=1e-12)


WORDS = ["$d", "$n", "$k", "$", "**", "*", "/", "-", "%", "(", ")", "[", "]", ",", "9", "1e308", "0", "1j", "'", "None"]
WORDS += ["log(", "min(", "round(", "exp(", "True", "1e999"]


@settings(max_examples=300)
@given(st.sampled_from(["n", "h", "f_corr", "k", "detector"]), st.lists(st.sampled_from(WORDS), max_size=6))
def test_any_expression_is_planned_or_refused(axis, words):
    text = "".join(words)
    with suppress(oodsweep.InputError):
        assert layout(KNN | {axis: f"md(shrinkage={text} * $k)" if axis == "detector" else f"$d * {text}"}).groups

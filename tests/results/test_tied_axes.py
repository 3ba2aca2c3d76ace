"""Tied axes, and the values that only a user's own axes have, in every view."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._slices import one_cell, select
from oodsweep.results._slices.labels import labels
from oodsweep.results.export import export
from oodsweep.results.plots import heatmap, trend
from oodsweep.results.tables import show

ONE = {"detector": "md", "k": 1}


def table(ds, **options):
    return pd.read_csv(io.StringIO(show(ds, "auroc", format="csv", **options)))


@pytest.fixture
def means(tied):
    """The mean over seeds of each cell of `ONE`."""
    return tied.auroc.isel(detector=0, k=0).mean("seed").to_dataframe().reset_index()


@pytest.mark.parametrize(
    ("name", "axis", "wanted", "found"),
    [
        ("tied", "detector", "MD(shrinkage=1e-3)", ["md(shrinkage=0.001)"]),
        ("tied", "detector", "knn(k=$k)", ["knn(k=$k)"]),
        ("tied", "detector", "knn, md", ["knn(k=$k)", "knn(k=9)", "md(shrinkage=0.001)"]),
        ("odd_values", "flag", "true", ["True"]),
        ("odd_values", "flag", False, ["False"]),
        ("odd_values", "p", "inf", ["inf"]),
        ("odd_values", "limit", None, ["None"]),
        ("odd_values", "limit", [1.0, 1], ["1.0", "1"]),
    ],
)
def test_values_are_taken_as_a_study_spells_them(stored, name, axis, wanted, found):
    assert labels(select(stored(name), {axis: wanted})[axis]) == found


def test_a_tied_axis_selects_its_cells(tied, means, tmp_path):
    assert select(tied, {"rows": 40}).d.values.tolist() == [20]
    export(tied, tmp_path / "a.csv", sel={"n": 20})
    exported = pd.read_csv(tmp_path / "a.csv")
    assert set(zip(exported.d, exported.ratio, exported.n, strict=True)) == {(10, 2, 20), (40, 0.5, 20)}
    assert len(exported) == 2 * tied.auroc.isel(d=0, ratio=0).size

    found = table(tied, rows="d", sel=ONE | {"n": 20})
    assert found["mean"].tolist() == pytest.approx(means.query("n == 20").auroc.tolist())
    assert found.ratio.tolist() == [2, 0.5]
    cell, _ = one_cell(select(tied, {"n": 20}))
    assert cell["d"] * cell["ratio"] == 20


@pytest.mark.parametrize(
    "rows", [["n"], ["ratio", "n"], ["d", "n"], ["n", "d", "ratio"], ["d", "ratio"], ["rows", "n"]]
)
def test_each_cell_stands_once_whatever_roles_its_axes_have(tied, means, rows):
    found = table(tied, rows=rows, sel=ONE).sort_values(["d", "ratio"])
    np.testing.assert_allclose(found[["d", "ratio", "n", "mean"]], means[["d", "ratio", "n", "auroc"]])


def test_a_mean_at_each_value_of_a_tied_axis(tied, means):
    found = table(tied, rows="n", mean="ratio", sel=ONE)
    np.testing.assert_allclose(found.set_index("n")["mean"], means.groupby("n").auroc.mean())


def test_a_table_names_the_tied_values(tied):
    lines = show(tied, rows="d", columns="k", sel={"detector": "md", "ratio": 2}).splitlines()
    assert [line.split()[:3] for line in lines[2:4]] == [["d", "n", "rows"], ["10", "20", "20"]]
    assert "n=5" in show(tied, rows="detector", sel={"d": 10, "ratio": 0.5})


def test_a_tied_axis_as_x_gives_each_line_its_own_places(tied, means):
    (ax,) = trend(tied, x="n", lines="ratio", sel=ONE).axes
    for line, (_, cells) in zip(ax.lines, means.groupby("ratio"), strict=True):
        np.testing.assert_allclose(line.get_xydata(), cells[["n", "auroc"]])
    assert ax.get_xlabel() == "n"
    assert trend(tied, x="n", sel={"k": 1}).notes == []
    assert heatmap(tied, x="n", y="d", sel=ONE).axes[0].images[0].get_array().count() == 6


def test_a_caption_gives_a_tied_axis_its_value_or_its_formula(tied):
    ds = tied.assign_coords(h=tied.d**0.5).assign_attrs(study=json.dumps({"grid": {"h": "$d ** 0.5"}}))
    assert "h=d ** 0.5" in trend(ds, x="k", panels="d").get_supxlabel()
    assert "h=4.472," in trend(ds, x="k", sel={"d": 20}).get_supxlabel()


def test_a_computed_value_is_shown_rounded_and_selected_so(tied):
    ds = tied.assign_coords(h=tied.d**0.5)
    assert show(ds, rows="detector", columns="h").splitlines()[2].split()[1:] == ["h=3.162", "h=4.472", "h=6.325"]
    assert select(ds, {"h": "4.472"}).d.values.tolist() == [20]
    assert table(ds, rows="h").h[0] == pytest.approx(10**0.5, rel=1e-15)

    close = tied.assign_coords(h=1 + tied.d / 3e6)
    assert len(set(show(close, rows="detector", columns="h").splitlines()[2].split())) == 4
    with pytest.raises(InputError, match="unknown value of h"):
        select(close, {"h": "1"})


def test_defaults_pass_over_labels_and_axes_that_would_only_repeat(benchmark):
    assert "detector=knn(k=$k)" in show(benchmark, rows="k", columns="unknown_set")
    assert "k=1" not in show(benchmark, rows="unknown_set", sel={"detector": "md"})
    assert "k=" not in show(benchmark, rows="unknown_set", tune="k", sel={"detector": "md"})


def test_a_baseline_that_pairs_with_nothing_is_refused(benchmark):
    with pytest.raises(InputError, match="no cell differs from one at unknown_group=far"):
        show(benchmark, versus="unknown_group=far")


def test_cells_that_share_a_tied_value_are_not_merged_in_silence(tied):
    with pytest.raises(InputError, match="several values of d give one coarse"):
        show(tied.assign_coords(coarse=tied.d // 30), rows="coarse")
    with pytest.raises(InputError, match="no cell has all"):
        show(tied, sel={"n": 80, "d": 10})


def test_exports_carry_tied_axes_and_groups(tied, benchmark, tmp_path):
    export(tied, tmp_path / "a.parquet")
    found = pd.read_parquet(tmp_path / "a.parquet")
    assert (found.n == found.d * found.ratio).all()
    export(benchmark.assign_coords(unknown_group=("unknown_set", ["=1", "far", "far", ""])), tmp_path / "a.csv")
    assert set(pd.read_csv(tmp_path / "a.csv").unknown_group.dropna()) == {"'=1", "far"}
    export(tied, tmp_path / "a.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "a.nc"), tied.compute())


def test_infinity_has_a_place_on_x_and_an_array_result_has_an_axis(stored):
    ds = stored("odd_values")
    (ax,) = trend(ds, x="p", lines="flag", panels=(), sel={"rank": 2, "limit": "None"}).axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "2", "inf"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), ds.spectrum.sel(flag=True, rank=2, limit="None"))
    (ax,) = trend(ds, x="rank", sel={"flag": True, "p": np.inf, "limit": 1}).axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), ds.spectrum.sel(flag=True, p=np.inf, limit="1"))


def test_a_boolean_can_be_the_baseline(stored):
    ds = stored("odd_values").sel(p=[2], limit=["1"])
    found = pd.read_csv(io.StringIO(show(ds, rows="rank", versus="flag=false", format="csv")))
    np.testing.assert_allclose(found["mean"], ds.spectrum.diff("flag").values.ravel())

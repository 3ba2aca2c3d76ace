"""Errors, differences, means, ranks and tuning, read from the CSV table and compared with pandas and SciPy."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from oodsweep.errors import InputError
from oodsweep.results._delong import auroc_error, difference_error
from oodsweep.results._slices import row_errors
from oodsweep.results.tables import show

KNN = "knn(k=$k)"


def table(ds, metric=(), *, rows, **options):
    text = show(ds, metric, rows=rows, format="csv", **options)
    return pd.read_csv(io.StringIO(text)).set_index(rows)


def simulated(values, *dims):
    """Make a finished run of two detectors from an array over the detector and `dims`."""
    auroc = xr.DataArray(values, dims=["detector", *dims])
    coords = {dim: np.arange(auroc.sizes[dim]) for dim in dims} | {"detector": ["ed", "md"]}
    return xr.Dataset({"auroc": auroc, "status": xr.full_like(auroc, "done", object)}, coords)


def half_width(test):
    return np.ptp(test.confidence_interval()) / 2


@pytest.mark.parametrize(
    ("error", "expected"),
    [("sd", stats.tstd), ("se", stats.sem), ("ci95", lambda values: half_width(stats.ttest_1samp(values, 0)))],
)
def test_errors_are_those_of_the_seeds_present(detection, corner, error, expected):
    found = table(detection, rows="detector", sel=corner | {"d": 50}, error=error)
    for detector, count in {"ed": 3, "knn": 2}.items():
        values = detection.auroc.sel(corner | {"d": 50, "detector": detector}).squeeze().dropna("seed").values
        assert found.loc[detector].tolist() == pytest.approx(["auroc", values.mean(), expected(values), count])


@given(st.integers(2, 12), st.integers(0, 2**16))
def test_an_interval_of_differences_is_that_of_the_paired_t_test(seeds, seed):
    ed, md = np.random.default_rng(seed).uniform(size=(2, seeds))
    found = table(simulated([ed, md], "seed"), rows="detector", versus="detector=md", error="ci95")
    mean, error = found.loc["ed", ["mean", "error"]]
    assert found.index.tolist() == ["ed"]
    assert (mean - error, mean + error) == pytest.approx(stats.ttest_rel(ed, md).confidence_interval())


def test_intervals_from_three_seeds_cover_the_truth_19_times_in_20():
    rng = np.random.default_rng(0)
    shared = rng.normal(0.8, 0.05, (4000, 3))
    values = shared + rng.normal([[[0.01]], [[0]]], 0.005, (2, 4000, 3))
    found = table(simulated(values, "trial", "seed"), rows="trial", versus={"detector": "md"}, error="ci95")
    assert (abs(found["mean"] - 0.01) < found["error"]).mean() == pytest.approx(0.95, abs=0.01)


def test_a_pair_needs_both_its_cells_and_the_baseline_need_not_be_selected(detection, corner):
    found = table(detection, rows="d", sel=corner | {"detector": "md"}, versus="detector=KNN")
    assert found["count"].tolist() == [3, 2, 0, 0]
    values = detection.auroc.sel(corner | {"d": 50, "seed": [0, 1]})
    assert found.loc[50, "mean"] == pytest.approx((values.sel(detector="md") - values.sel(detector="knn")).mean())


def test_an_axis_is_averaged_within_each_seed_and_never_in_part(detection, corner):
    found = table(detection, rows="detector", sel=corner, mean="d")
    by_seed = detection.auroc.sel(corner | {"detector": "ed"}).mean("d")
    assert found.loc["ed", ["mean", "error"]].tolist() == pytest.approx(
        [by_seed.values.mean(), by_seed.values.std(ddof=1)]
    )
    assert found["count"].tolist() == [3, 0, 2, 3, 3]
    text = show(detection, sel=corner, mean="d")
    assert "undefined" in text
    assert "Averaged over d (10, 50, 250, 1000)." in text


def test_a_mean_passes_over_what_is_excluded_for_all_detectors():
    ds = simulated([[[0.1, 0.3, np.nan]] * 2, [[0.5, 0.7, np.nan], [0.5, np.nan, np.nan]]], "n", "d")
    ds["status"] = ds.status.where(ds.auroc.notnull(), "excluded")
    found = table(ds, rows=["detector", "n"], mean="d")
    np.testing.assert_allclose(found["mean"], [0.2, 0.2, 0.6, np.nan])


def test_a_mean_over_classes_passes_over_those_held_out(benchmark):
    found = table(benchmark, "auroc", rows="unknown_set", mean="label", sel={"detector": "md", "k": 1})
    expected = benchmark.auroc.sel(detector="md", k=1, label=[0, 1]).mean(["label", "seed", "representation"])
    np.testing.assert_allclose(found["mean"], expected)


@pytest.mark.parametrize(("metric", "ascending"), [("auroc", False), ("fpr95_in", True)])
def test_detectors_are_ranked_before_any_averaging(tied, metric, ascending):
    ds = tied.assign({metric: tied[metric].round(1)})  # for ties
    found = table(ds, metric, rows="detector", rank=True, mean=["d", "ratio", "k"])
    ranks = ds[metric].to_series().unstack("detector").rank(axis="columns", ascending=ascending)
    by_seed = ranks.groupby("seed").mean()[found.index]
    np.testing.assert_allclose(found[["mean", "error"]].T, [by_seed.mean(), by_seed.std()])


def test_a_rank_is_among_all_selected_detectors_though_one_is_shown(tied):
    text = show(tied, rows="d", columns="k", rank=True, sel={"ratio": 2})
    assert "the best of 3 detectors" in text
    assert "Axes left to fix: detector." in text


def best_k(ds, detector):
    return ds.validation_auroc.sel(detector=detector).mean("seed").idxmax("k").item()


def test_tuning_takes_the_best_value_on_validation_rows_and_names_it(benchmark):
    found = table(benchmark, "overall_auroc", rows="detector", tune="k", sel={"unknown_set": "b"})
    for detector in benchmark.detector.values:
        values = benchmark.overall_auroc.sel(detector=detector, k=best_k(benchmark, detector), unknown_set="b")
        assert found.loc[detector, "mean"] == pytest.approx(values.mean())
    assert found.loc[KNN, "k"] == best_k(benchmark, KNN)
    assert np.isnan(found.loc["md", "k"])
    lines = show(benchmark, tune="k", columns="unknown_group").splitlines()
    assert next(line for line in lines if line.startswith(KNN)).endswith(f"k={best_k(benchmark, KNN):.0f}")


def test_test_rows_have_no_say_in_tuning(benchmark):
    upside_down = benchmark.assign(overall_auroc=1 - benchmark.overall_auroc)
    choices = [table(ds, rows="detector", tune="k")["k"] for ds in (benchmark, upside_down)]
    pd.testing.assert_series_equal(*choices)


def test_a_value_that_lacks_a_seed_is_not_chosen(benchmark):
    ds = benchmark.compute().copy(deep=True)
    ds.validation_auroc.loc[{"detector": KNN, "k": 25}] = [[2, 2, np.nan]]
    assert set(table(ds, rows="detector", tune="k").loc[KNN, "k"]) == {best_k(ds.sel(k=[1, 5]), KNN)}


def test_two_axes_are_tuned_together(benchmark):
    found = table(benchmark, rows="unknown_set", tune=["k", "detector"])
    best = benchmark.validation_auroc.mean("seed").squeeze(drop=True).to_series().idxmax()
    assert tuple(found.loc["a", ["detector", "k"]]) == best


def test_a_group_is_the_mean_of_its_sets(benchmark):
    found = table(benchmark, "overall_auroc", rows="unknown_group", sel={"detector": "md", "k": 1})
    near = benchmark.overall_auroc.sel(detector="md", k=1, unknown_set=["a", "c"]).mean("unknown_set")
    assert found.index.tolist() == ["near", "far"]
    assert found.loc["near", ["mean", "error"]].tolist() == pytest.approx([near.values.mean(), near.values.std(ddof=1)])


@pytest.fixture
def unseeded(monkeypatch):
    """A features run without seeds, what its folder holds, and each detector's known and unknown scores."""
    rng = np.random.default_rng(0)
    sets = np.repeat(["known", "a", "b"], [200, 100, 150])
    shared = rng.normal(size=len(sets)) + 1.5 * (sets != "known")
    rows = {name: shared + rng.normal(0, noise, len(sets)) for name, noise in {"ed": 0.7, "md": 0.3}.items()}
    layout = {"unknown_sets": ["a", "b"], "set_sizes": [200, 100, 150], "file_row": range(450), "classes": ["cat"]}
    layout = {name: np.array(values) for name, values in layout.items()} | {"known_classes": np.zeros(200, int)}
    folder = {name: layout | {"score": scores} for name, scores in rows.items()}
    monkeypatch.setattr(row_errors, "stored_scores", lambda _, cell: folder.get(cell["detector"]))

    def split(detector, name):
        return rows[detector][sets == "known"], rows[detector][sets == name]

    def auroc(known, unknown):
        return roc_auc_score([0] * len(known) + [1] * len(unknown), np.concatenate([known, unknown]))

    ds = xr.Dataset(coords={"representation": ["bert"], "detector": list(rows), "unknown_set": ["a", "b"]})
    for name, measure in {"overall_auroc": auroc, "overall_auroc_se": auroc_error}.items():
        ds[name] = tuple(ds.coords), [[[measure(*split(detector, s)) for s in "ab"] for detector in rows]]
    ds["status"] = ds["class_status"] = ("representation", "detector"), [["done", "done"]]
    ds.encoding["source"] = "run/results.zarr"
    return ds, folder, split


def test_without_seeds_errors_come_from_the_test_rows(unseeded):
    ds, _, split = unseeded
    options = {"rows": "unknown_set", "sel": {"detector": "ed"}}
    assert table(ds, **options, columns="detector")["error"].isna().all()
    alone = table(ds, "overall_auroc", **options, error="se")
    assert alone.loc["b", "error"] == pytest.approx(auroc_error(*split("ed", "b")))
    paired = table(ds, **options, versus="detector=md", error="ci95")
    assert paired.loc["b", "error"] == pytest.approx(1.959964 * difference_error(*split("ed", "b"), *split("md", "b")))


def test_the_error_of_a_mean_over_sets_knows_that_they_share_the_known_rows(unseeded):
    ds, _, split = unseeded
    rng = np.random.default_rng(1)
    known = rng.integers(200, size=(1500, 200))
    differences = []
    for name, size in {"a": 100, "b": 150}.items():
        unknown = rng.integers(size, size=(1500, size))
        ed, md = (
            stats.mannwhitneyu(outliers[unknown], inliers[known], axis=1).statistic / (200 * size)
            for inliers, outliers in (split("ed", name), split("md", name))
        )
        differences.append(ed - md)
    found = table(ds, rows="detector", versus="detector=md", mean="unknown_set")
    assert found.loc["ed", "error"] == pytest.approx(np.mean(differences, axis=0).std(), rel=0.05)


def test_other_rows_are_not_paired_and_other_scores_are_refused(unseeded):
    ds, folder, _ = unseeded
    with pytest.raises(InputError, match="not those of this dataset"):
        show(ds.assign(overall_auroc=ds.overall_auroc - 0.1), versus="detector=md")
    folder["ed"]["file_row"] = folder["ed"]["file_row"][::-1]
    text = show(ds, versus="detector=md")
    assert "differ in their test rows" in text
    assert "± 0" not in text
    del folder["md"]
    assert "not in a run folder" in show(ds, versus="detector=md")


def test_seeds_that_draw_nothing_are_no_replicates(unseeded, benchmark):
    repeated = unseeded[0].expand_dims(seed=[0, 1, 2])
    assert "±" not in show(repeated, rows="detector")
    assert "DeLong" in show(repeated, versus="detector=md")

    mixed = benchmark.compute().copy(deep=True)
    mixed.overall_auroc.loc[{"detector": "md"}] = 0.1
    found = table(mixed, rows="detector", sel={"k": 1, "unknown_set": "a"}, columns="representation")
    assert found["error"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("detection", {"error": "ci"}, "did you mean 'ci95'"),
        ("detection", {"versus": "md"}, "AXIS=VALUE"),
        ("detection", {"versus": "seed=0"}, "paired by seed"),
        ("detection", {"versus": "detector=md", "sel": {"detector": "md"}}, "nothing to compare"),
        ("detection", {"versus": "tpr=0.95"}, "unknown axis 'tpr'"),
        ("tied", {"versus": "detector=knn"}, "one value of detector"),
        ("detection", {"mean": "d", "rows": "d"}, "two roles"),
        ("detection", {"rank": True, "metric": "score_quantile"}, "cannot be ranked"),
        ("detection", {"rank": True, "mean": "detector"}, "cannot be ranked"),
        ("detection", {"tune": "d"}, "validation_auroc"),
        ("benchmark", {"tune": "unknown_set"}, "does not depend on it"),
        ("benchmark", {"rows": "unknown_group", "sel": {"unknown_set": "d"}}, "value of unknown_group"),
        ("benchmark", {"tune": "seed"}, "luckiest"),
    ],
)
def test_bad_calls(stored, name, options, message):
    with pytest.raises(InputError, match=message):
        show(stored(name), **options)


def test_tuning_without_validation_rows_names_the_keys(benchmark):
    with pytest.raises(InputError, match="validation_unknown"):
        show(benchmark.assign(validation_auroc=benchmark.validation_auroc * np.nan), tune="k")

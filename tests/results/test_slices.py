import numpy as np
import pytest

from oodsweep.errors import InputError
from oodsweep.results._slices import Request, Statistics, one_cell, select, summarise
from oodsweep.results._slices.labels import labels
from oodsweep.results._slices.metrics import default_metric

IRWD = "irwd(n_proj=100, seed=42)"


def take(ds, metric, *shown):
    return summarise(Request(ds, metric, None, Statistics(), shown), *shown)[0]


@pytest.mark.parametrize(
    ("axis", "wanted", "found"),
    [
        ("h", "8", ["8"]),
        ("h", " 8.0 , 1e0", ["1", "8"]),
        ("h", np.array([4, 4]), ["4"]),
        ("f_corr", 0.3, ["0.3"]),
        ("detector", "IRWD( seed=42,n_proj = 100 )", [IRWD]),
        ("detector", f"md,{IRWD},KNN", ["md", IRWD, "knn"]),
        ("detector", ["knn(k=5)", "ed"], ["knn(k=5)", "ed"]),
    ],
)
def test_values_match_however_they_are_spelled(detection, axis, wanted, found):
    assert labels(select(detection, {axis.upper(): wanted})[axis]) == found


def test_an_exact_label_wins_over_one_in_another_case(detection):
    ds = detection.assign_coords(generator=["a", "A"])
    assert labels(select(ds, {"generator": "A"})["generator"]) == ["A"]


@pytest.mark.parametrize(
    ("sel", "message"),
    [
        ({"detektor": "ed"}, "did you mean 'detector'"),
        ({"detector": "ed,kkn"}, "'kkn'; did you mean 'knn'"),
        ({"h": 7}, "choose from 1, 4, 8"),
        ({"h": []}, "no value of h"),
    ],
)
def test_a_bad_selection_says_what_there_is(detection, sel, message):
    with pytest.raises(InputError, match=message):
        select(detection, sel)


@pytest.mark.parametrize(("name", "metric"), [("detection", "auroc"), ("overlap", "iou"), ("own", "loss")])
def test_the_default_metric(stored, name, metric):
    assert default_metric(stored(name)) == metric


def test_only_seeds_are_averaged(detection):
    part = take(detection, "sensitivity", "detector", "d")
    usual = {"generator": "gaussian", "n": "100", "h": "4", "f_corr": "0", "calibration": "train", "tpr": "0.95"}
    assert part.pinned == usual
    cells = detection.sensitivity.sel(generator="gaussian", n=100, h=4, f_corr=0, calibration="train", tpr=0.95)
    table = cells.to_series().groupby(["detector", "d"])
    np.testing.assert_allclose(part.mean.to_series().sort_index(), table.mean())
    np.testing.assert_allclose(part.error.to_series().sort_index(), table.std())


def test_missing_seeds_are_counted_and_explained(detection):
    part = take(detection, "auroc", "detector", "d")
    assert part.partial.to_series().loc[lambda short: short].index.tolist() == [("knn", 50)]
    assert part.missing_note == "Missing values: 6 undefined, 1 pending. Means over fewer than 3 seeds: 1."


def test_a_shown_seed_is_not_averaged(detection, corner):
    ds = select(detection, corner | {"d": 10, "detector": "ed"})
    np.testing.assert_array_equal(take(ds, "auroc", "seed").mean, ds.auroc.values.ravel())


def test_pins_move_to_where_the_results_are(detection):
    ds = detection.assign(auroc=detection.auroc.where((detection.h == 8) & (detection.generator == "uniform")))
    assert take(ds, "auroc", "detector", "d").pinned == {"generator": "uniform", "n": "1000", "h": "8", "f_corr": "0"}


def test_tiny_and_infinite_values_keep_their_meaning(stored):
    ds = stored("overlap")
    assert take(ds, "iou", "n", "d").error.sel(n=10, d=10).item() == pytest.approx(2**0.5 * 1e-200, abs=0)
    part = take(ds, "log10_iou", "n", "d")
    assert part.mean.sel(n=10, d=1) == -np.inf
    assert part.error.sel(n=10, d=1).isnull()


def test_one_cell_is_a_finished_one(detection):
    cell, note = one_cell(select(detection, {"detector": "md", "d": 1000, "h": 8}))
    assert detection.status.sel(cell) == "done"
    assert (type(cell["n"]), type(cell["detector"])) == (int, str)
    assert note.startswith("Axes left to fix: generator, n, f_corr, seed.")

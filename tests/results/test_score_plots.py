import numpy as np
import pytest
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results.score_plots import score_panels, score_plot

THRESHOLDS = {"calibration": ["train", "loo"], "tpr": [0.95, 0.99]}


def simulated_scores(**cell):
    rows = {"train": [0, 1, 2.0], "loo": [np.nan] * 3, "known": [1, 2, 3, 5.0], "unknown": [4, 6.0]}
    variables = {name: (f"{name}_row", values) for name, values in rows.items()}
    variables["threshold"] = ("calibration", "tpr"), [[1.9, 1.98], [np.nan, np.nan]]
    return xr.Dataset(variables, THRESHOLDS, cell)


def marks(roc):
    return {line.get_label(): line.get_xydata()[0].tolist() for line in roc.lines if "threshold" in line.get_label()}


def test_a_cells_scores():
    figure = score_plot(simulated_scores(h=8.0, detector="md"), sel={"tpr": 0.99})
    histogram, boxes, roc, precision_recall = figure.axes
    assert [label.get_text() for label in boxes.get_yticklabels()] == ["train", "known", "unknown"]
    assert [line.get_xdata()[0] for line in histogram.lines] == [1.98]
    assert (roc.get_title(), precision_recall.get_title()) == ("AUROC 0.875", "AUPR 0.950")
    assert marks(roc) == {"best threshold": [0, 0.75], "train threshold, TPR 0.99": [0, 0.25]}
    assert histogram.collections[0].get_segments()[0][0, 0] == 3
    assert "h=8, detector=md, n_test=4" in figure.get_supxlabel()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_panels_differ_only_in_their_axis_and_say_what_is_missing(detection):
    asked = []

    def scores(**cell):
        asked.append(cell)
        return simulated_scores(**cell)

    ds = detection.assign(status=detection.status.where(detection.detector != "knn(k=5)", "excluded"))
    figure = score_panels(ds, scores, panels="detector", sel={"n": 100, "d": 250, "f_corr": 0.3, "tpr": 0.99})
    figure.draw_without_rendering()
    assert [cell.pop("detector") for cell in asked] == ["ed", "knn", "irwd(n_proj=100, seed=42)"]
    assert asked[0] == asked[1] == asked[2]
    assert [(ax.get_title(), ax.texts[0].get_text()) for ax in figure.axes if ax.texts] == [("md", "undefined")]
    assert figure.notes[0].startswith("Axes left to fix: generator, h, seed.")
    assert "outlier_shape=identity" in figure.get_supxlabel()
    assert "detector" not in figure.get_supxlabel()


def test_real_features_have_a_curve_for_each_unknown_set(benchmark):
    def scores(**cell):
        sets = ["known", "known", "a", "b", "c", "c"]
        variables = {"score": ("row", [1, 3, 2, 4, 0, 5.0]), "threshold": (tuple(THRESHOLDS), np.ones((2, 2)))}
        return xr.Dataset(variables, THRESHOLDS | {"set": ("row", sets)}, cell)

    ds = benchmark.assign_coords(THRESHOLDS)
    _, boxes, roc, _ = score_panels(ds, scores).axes
    assert [label.get_text() for label in boxes.get_yticklabels()] == ["known", "a", "b", "c"]
    assert roc.get_title() == "AUROC 0.500 to 1.000"
    titles = [ax.get_title() for ax in score_panels(ds, scores, panels="unknown_group").axes if ax.get_title()]
    assert titles == ["unknown_group=near", "AUROC 0.500", "unknown_group=far", "AUROC 1.000"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("detection", {"panels": ["detector", "d", "h"]}, "60 panels"),
        ("pending", {"panels": "d"}, "is done"),
        ("benchmark", {"panels": "label"}, "cannot be chosen by label"),
        ("benchmark", {"sel": {"label": 1}}, "cannot be chosen by label"),
    ],
)
def test_bad_calls(stored, name, options, message):
    with pytest.raises(InputError, match=message):
        score_panels(stored(name), simulated_scores, **options)


def test_a_tied_axis_is_named_and_can_have_the_panels(tied):
    ds = tied.assign_coords(THRESHOLDS)
    figure = score_panels(ds, simulated_scores, panels="n", sel={"d": 10})
    assert [ax.get_title() for ax in figure.axes[::3]] == ["n=5, ratio=0.5", "n=20, ratio=2"]
    assert "rows=20" in figure.get_supxlabel()

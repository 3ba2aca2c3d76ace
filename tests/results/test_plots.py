import io

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr

from oodsweep.errors import InputError
from oodsweep.results._drawing.styles import styles
from oodsweep.results.plots import classes, heatmap, trend
from oodsweep.results.score_plots import score_plot


def looks(*detectors):
    return styles(xr.DataArray(list(detectors), name="detector"))


def test_any_dataset_has_a_trend(any_dataset):
    figure = trend(any_dataset)
    figure.draw_without_rendering()
    drawn = any(np.isfinite(line.get_ydata()).any() for ax in figure.axes for line in ax.lines)
    assert drawn == bool((any_dataset["status"] == "done").any())


def test_a_trend_draws_means_and_deviations(detection, corner):
    figure = trend(detection, sel=corner | {"detector": "ed"})
    (ax,) = figure.axes
    values = detection.auroc.sel(corner | {"detector": "ed"}).squeeze()
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [values.d, values.mean("seed")])
    np.testing.assert_allclose(np.ptp(ax.collections[0].get_segments(), axis=1)[:, 1], 2 * values.std("seed", ddof=1))
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_yscale()) == ("d", "log", "linear")
    assert not figure.notes


def test_pinned_axes_and_missing_seeds_are_stated(detection):
    figure = trend(detection, panels=())
    assert figure.notes[0].startswith("Axes left to fix: generator, n, h, f_corr.")
    assert "generator=gaussian, n=100, h=4, f_corr=0" in figure.get_supxlabel()
    assert "1 pending" in figure.notes[1]
    assert "1 pending" in figure.get_supxlabel().replace("\n", " ")
    (hollow,) = (line for line in figure.axes[0].lines if line.get_markerfacecolor() == "white")
    assert hollow.get_xdata().tolist() == [50]


def test_values_over_decades_get_a_log_scale_even_beside_an_empty_panel(stored):
    ds = stored("overlap")
    ds = ds.assign(mse=(ds.iou.clip(0.5) / ds.n**2).where(ds.d > 1))
    figure = trend(ds, "mse", x="n", panels="d")
    figure.draw_without_rendering()
    assert [ax.get_yscale() for ax in figure.axes] == ["log", "log"]
    assert trend(ds, "mse", log_y=False).axes[0].get_yscale() == "linear"


def test_a_detector_keeps_its_colour_and_variants_differ():
    first, second = looks("md", "knn", "knn(k=5)", "mine"), looks("mine", "lof", "knn(k=3)", "md")
    assert first["md"] == second["md"]
    assert first["mine"].color == second["mine"].color
    assert first["knn"].color == first["knn(k=5)"].color == second["knn(k=3)"].color
    assert first["knn"].linestyle != first["knn(k=5)"].linestyle
    assert len({look.color for look in looks("ed", "sed", "md", "mdp", "knn", "lof", "irwd", "abof").values()}) == 8


@pytest.mark.parametrize("options", [{"sel": {"detector": "md"}}, {"panels": "detector"}, {"x": "detector"}, {}])
def test_the_colour_holds_whatever_role_the_detector_has(detection, corner, options):
    ds = detection.sel({axis: [value] for axis, value in corner.items()}).sel(d=[10], detector=["md", "knn"])
    figure = trend(ds, **{"x": "d"} | options)
    assert figure.axes[0].lines[0].get_color() == looks("md")["md"].color


def test_a_heat_map_has_one_scale_and_greys_what_is_missing(detection):
    figure = heatmap(detection, x="d", y="n", sel={"detector": "ed,md", "h": 8, "f_corr": 0, "generator": "uniform"})
    ed, md = (ax.images[0] for ax in figure.axes[:2])
    expected = detection.auroc.sel(detector="ed", h=8, f_corr=0, generator="uniform").mean("seed").squeeze()
    np.testing.assert_allclose(ed.get_array(), expected)
    assert md.get_array().mask.tolist() == [[False, False, True, True], [False] * 4]
    assert ed.get_clim() == md.get_clim()


def test_a_heat_map_of_nothing_yet_draws(stored):
    figure = heatmap(stored("pending"), panels=())
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.axes[0].texts] == ["no values"]


def test_classes_get_a_point_each(features):
    figure = classes(features)
    figure.draw_without_rendering()
    assert [ax.get_title() for ax in figure.axes] == ["unknown_set=news", "unknown_set=chat"]
    expected = features.auroc.sel(representation="bert", detector="sed", unknown_set="news").mean("seed")
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), expected)
    assert figure.notes == ["Missing values: 4 undefined."]


def test_a_cells_scores():
    rows = {"train": [0, 1, 2.0], "loo": [np.nan] * 3, "known": [1, 2, 3, 5.0], "unknown": [4, 6.0]}
    scores = xr.Dataset(
        {name: (f"{name}_row", values) for name, values in rows.items()}
        | {"threshold": (("calibration", "tpr"), [[1.9, 1.98], [np.nan, np.nan]])},
        coords={"calibration": ["train", "loo"], "tpr": [0.95, 0.99]},
        attrs={"h": 8.0, "detector": "md"},
    )
    figure = score_plot(scores, sel={"tpr": 0.99})
    histogram, boxes, roc, precision_recall = figure.axes
    assert [label.get_text() for label in boxes.get_yticklabels()] == ["train", "known", "unknown"]
    assert [line.get_xdata()[0] for line in histogram.lines] == [1.98]
    assert (roc.get_title(), precision_recall.get_title()) == ("AUROC 0.875", "AUPR 0.950")
    assert "h=8, detector=md" in figure.get_supxlabel()
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [{"lines": "label"}, {"panels": "label"}, {"x": "label"}])
def test_labels_stay_text(stored, options):
    ds = stored("own").assign_coords(label=["$x_$", "_a", r"\$"])
    with mpl.rc_context({"svg.fonttype": "none"}):
        trend(ds, **options).savefig(svg := io.StringIO(), format="svg")
    for label in ds.label.values:
        assert f"{label}</text>" in svg.getvalue()


@pytest.mark.parametrize(("name", "magic"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("new/a.svg", b"<?xml")])
def test_formats(stored, tmp_path, name, magic):
    trend(stored("only_seeds")).save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)


@pytest.mark.parametrize(
    ("draw", "name", "options", "message"),
    [
        (trend, "detection", {"x": "tpr"}, "unknown axis 'tpr'"),
        (trend, "detection", {"x": "f_corr", "log_x": True, "panels": ()}, "positive values of f_corr"),
        (trend, "wide", {"panels": ["a", "b"]}, "1,200 panels"),
        (heatmap, "only_seeds", {}, "two axes"),
        (classes, "own", {}, "no value for each class"),
    ],
)
def test_bad_calls(stored, draw, name, options, message):
    with pytest.raises(InputError, match=message):
        draw(stored(name), **options)

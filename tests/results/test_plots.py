import io
import re

import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import LineCollection

from oodsweep.errors import InputError
from oodsweep.experiments.simulated.detection import DetectionSettings
from oodsweep.results._drawing.styles import styles
from oodsweep.results.plots import classes, energy, heatmap, trend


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
    assert len({look.marker for look in looks("knn", "lab.py:flaky", "vim", "energy", "gen", "msp").values()}) == 6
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


def test_each_metric_gets_panels_on_its_own_scale(detection, corner):
    ed = {"detector": "ed", "calibration": "train"}
    figure = trend(detection, ["auroc", "sensitivity"], x="d", panels="tpr", sel=corner | ed)
    figure.draw_without_rendering()
    assert [ax.get_ylabel() for ax in figure.axes] == ["Long auroc", "", "Long sensitivity", ""]
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim() != figure.axes[2].get_ylim()
    expected = detection.sensitivity.sel(corner | ed | {"tpr": 0.99}).mean("seed")
    line, target = figure.axes[3].lines
    np.testing.assert_allclose(line.get_ydata(), expected.squeeze())
    assert target.get_ydata() == [0.99, 0.99]
    assert len(heatmap(detection, ["auroc", "aupr_in"], x="d", y="h", panels=()).axes) == 4  # two colour bars


def test_no_metric_is_repeated_over_panels_unasked(detection, corner):
    figure = trend(detection, ["auroc", "sensitivity"], sel=corner)
    assert len(figure.axes) == 2
    assert figure.notes[0].startswith("Axes left to fix: calibration, tpr.")


def test_error_bars_stand_apart_and_in_sight_and_on_their_lines(detection, corner):
    figure = trend(detection, sel=corner | {"detector": "ed,knn"}, error="ci95")
    figure.draw_without_rendering()
    (ax,) = figure.axes
    bars = [bar for bar in ax.collections if isinstance(bar, LineCollection)]
    first, second = (bar.get_transform().transform(bar.get_segments()[0]) for bar in bars)
    assert abs(first[0, 0] - second[0, 0]) > figure.dpi / 72 * bars[0].get_linewidth()[0]
    assert ax.get_ylim()[0] < np.min(bars[0].get_segments(), axis=(0, 1))[1]
    assert [line.get_transform() for line in ax.lines[:2]] == [bar.get_transform() for bar in bars]
    assert ax.lines[0].get_xdata().tolist() == detection.d.values.tolist()


def test_differences_are_drawn_about_zero(detection, corner):
    values = detection.auroc.sel(corner).squeeze()
    expected = (values.sel(detector="md") - values.sel(detector="ed")).mean("seed")
    (ax,) = trend(detection, versus="detector=ed", sel=corner | {"detector": "md"}).axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert (ax.get_ylabel(), ax.lines[-1].get_ydata()) == ("Long auroc, minus ed", [0, 0])
    low, high = heatmap(detection, x="d", y="h", versus="detector=ed", panels=()).axes[0].images[0].get_clim()
    assert low == -high


@pytest.mark.parametrize(("metric", "sign"), [("auroc", 1), ("fpr95_in", -1)])
def test_of_many_classes_the_weakest_are_named(features, metric, sign):
    strength = xr.DataArray(np.random.default_rng(0).permutation(150), dims="label")
    ds = features.isel(label=[0] * 150).assign_coords(label=np.arange(150))
    figure = trend(ds.assign({metric: ds[metric] + sign * strength}), metric, x="label", panels=())
    names = [int(tick.get_text()) for tick in figure.axes[0].get_xticklabels()]
    assert names == np.argsort(strength.values)[:30].tolist()
    assert figure.axes[0].lines[0].get_linestyle() == "None"
    assert "30 weakest of 150" in figure.get_supxlabel().replace("\n", " ")


def test_without_a_role_for_the_class_a_trend_is_overall(benchmark):
    figure = trend(benchmark, x="unknown_group", tune="k")
    assert figure.axes[0].get_ylabel() == "Long overall_auroc"
    assert re.search(r"Chosen: k=\d+ for knn", figure.get_supxlabel().replace("\n", " "))


def test_a_size_is_kept_and_a_caption_can_be_left_to_the_paper(detection):
    for caption in (True, False):
        figure = trend(detection, panels=(), size=(3.3, 3.5), caption=caption)
        figure.draw_without_rendering()
        assert figure.get_size_inches().tolist() == [3.3, 3.5]
        assert figure.axes[0].get_position().width > 0.7
    assert figure.get_supxlabel() == ""
    assert "generator=gaussian" in figure.notes[-1]


@pytest.mark.parametrize(("f_corr", "shaped"), [(0, False), (0.3, True), ([0, 0.3], True)])
def test_a_caption_names_what_the_grid_does_not(detection, f_corr, shaped):
    caption = trend(detection, panels="f_corr", sel={"f_corr": f_corr}).get_supxlabel()
    assert ("outlier_shape=identity" in caption) == shaped
    assert f"n_test={DetectionSettings().n_test}" in caption
    ds = detection.expand_dims(outlier_shape=["same"]).assign_attrs(study='{"settings": {"N_test": 50}}')
    caption = trend(ds, panels=(), sel={"f_corr": f_corr}).get_supxlabel()
    assert re.findall(r"(?:outlier_shape|n_test)=\w+", caption) == ["outlier_shape=same", "n_test=50"]


def test_energy_is_the_mean_over_classes():
    figure = energy({"mine": {"a": [0.9, 0.1, 0], "one row": [1.0], "zero rows": [np.nan] * 3}})
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), [[1, 0.95], [2, 0.05]])
    assert figure.legends[0].texts[0].get_text() == "mine (95.0%)"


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
        (trend, "detection", {"size": (3, np.nan)}, "from 1 to 50 inches"),
        (heatmap, "only_seeds", {}, "two axes"),
        (classes, "own", {}, "no value for each class"),
    ],
)
def test_bad_calls(stored, draw, name, options, message):
    with pytest.raises(InputError, match=message):
        draw(stored(name), **options)

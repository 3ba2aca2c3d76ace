import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from oodsweep.results import report as module
from oodsweep.results._drawing.styles import styles
from oodsweep.results.report import report


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("OODSWEEP_REQUIRE_BROWSER") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a dataset's report. At the end, the page must have fetched nothing and complained of nothing."""
    page, path, requests, errors = browser.new_page(offline=True), tmp_path / "report.html", [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_report(ds, **options):
        report(ds, path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("#chart .xtitle")
        return page

    yield open_report
    page.close()
    assert (requests, errors) == ([path.as_uri()], [])


def traces(page):
    return {trace["name"]: trace for trace in page.evaluate("document.getElementById('chart').data")}


def choose(page, control, option):
    page.evaluate("() => { window.drawn = new Promise(done => chart.once('plotly_react', () => done())) }")
    page.select_option(control, label=option)
    page.evaluate("window.drawn")


def test_controls_choose_the_slice(visit, detection):
    page = visit(detection)
    assert page.locator("#counts li").all_inner_texts()[:2] == ["1,344 done", "72 undefined"]
    assert '"experiment": "detection"' in page.text_content("#study")
    assert traces(page)["md"]["y"][2:] == [None, None]
    assert traces(page)["md"]["line"]["color"] == styles(detection.detector)["md"].color
    assert traces(page)["knn"]["marker"]["symbol"][1].endswith("-open")
    assert "lack some seeds (hollow markers): 1." in page.inner_text("#note")

    choose(page, "#metric", "sensitivity")
    choose(page, "#x", "h")
    choose(page, "[name=calibration]", "loo")
    choose(page, "[name=d]", "250")
    at = {"generator": "gaussian", "n": 100, "d": 250, "f_corr": 0, "calibration": "loo", "tpr": 0.95}
    values, drawn = detection.sensitivity.sel(at | {"detector": "ed"}).squeeze(), traces(page)["ed"]
    assert drawn["x"] == [1, 4, 8]
    np.testing.assert_allclose(drawn["y"], values.mean("seed"), rtol=1e-6)
    np.testing.assert_allclose(drawn["error_y"]["array"], values.std("seed", ddof=1), rtol=1e-6)


def test_markup_stays_text(visit, stored, markup):
    page = visit(stored("own"), title=markup)
    assert markup in page.locator("#chart .legendtext").all_text_contents()
    assert page.inner_text("h1").startswith(markup)
    choose(page, "#x", "label")
    assert markup in page.locator("#chart .xtick").all_text_contents()
    assert page.locator("img").count() == 0


def test_features_open_on_the_distribution_over_classes(visit, features):
    page = visit(features)
    values = features.auroc.sel(detector="sed", unknown_set="news").mean("seed")
    assert traces(page)["sed"]["type"] == "box"
    np.testing.assert_allclose(traces(page)["sed"]["y"], values.values.ravel(), rtol=1e-6)
    choose(page, "[name=label]", "dog")
    assert traces(page)["sed"]["y"] == [0.25, 0.25]


def test_values_too_small_for_float32_survive(visit, stored):
    assert traces(visit(stored("overlap")))["10"]["y"][0] == pytest.approx(2e-200, abs=0)


def test_a_lone_seed_axis_is_drawn(visit, stored):
    assert traces(visit(stored("only_seeds")))[""]["x"] == [0, 1, 2]


def test_a_huge_variable_is_left_out_and_named(detection, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_MAX_VALUES", 10)
    assert report(detection, tmp_path / "a.html") == ["score_quantile", "sensitivity"]
    assert "Too large to embed: score_quantile, sensitivity." in (tmp_path / "a.html").read_text("utf-8")

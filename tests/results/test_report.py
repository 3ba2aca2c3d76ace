import io
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from oodsweep.results import report as module
from oodsweep.results._drawing.styles import styles
from oodsweep.results.report import report
from oodsweep.results.tables import show


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("OODSWEEP_REQUIRE_BROWSER") else pytest.skip)(f"there is no {name} on PATH")
    return path


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Open a dataset's report. At the end, the page must have fetched nothing and complained of nothing."""
    path = tmp_path / "report.html"
    pages = []
    requests = set()
    errors = []

    def open_report(ds, *, phone=False, **options):
        screen = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True} if phone else {}
        page = browser.new_page(offline=True, **screen)
        pages.append(page)
        page.on("request", lambda request: requests.add(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        report(ds, path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("#chart .xtitle")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert {url.partition("#")[0] for url in requests if not url.startswith("blob:")} == {path.as_uri()}
    assert errors == []


def traces(page):
    return {trace["name"]: trace for trace in page.evaluate("document.getElementById('chart').data")}


@contextmanager
def redrawn(page):
    page.evaluate("() => { window.drawn = new Promise(done => chart.once('plotly_react', () => done())) }")
    yield
    page.evaluate("window.drawn")


def choose(page, control, option):
    with redrawn(page):
        page.select_option(control, label=option)


def layout(page, expression):
    return page.evaluate(f"chart._fullLayout.{expression}")


def table(page):
    script = "[...document.getElementById('table').rows].map(row => [...row.cells].map(cell => cell.textContent))"
    heading, *rows = page.evaluate(script)
    return pd.DataFrame(rows, columns=heading).set_index(heading[0])


def download(page, control):
    with page.expect_download() as started:
        page.press(control, "Enter")
    return started.value.path()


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


@pytest.mark.slow
def test_features_open_on_the_distribution_over_classes(visit, features):
    page = visit(features)
    values = features.auroc.sel(detector="sed", unknown_set="news").mean("seed")
    assert traces(page)["sed"]["type"] == "box"
    np.testing.assert_allclose(traces(page)["sed"]["y"], values.values.ravel(), rtol=1e-6)
    choose(page, "[name=label]", "dog")
    assert traces(page)["sed"]["y"] == [0.25, 0.25]


@pytest.mark.slow
def test_values_too_small_for_float32_survive(visit, stored):
    assert traces(visit(stored("overlap")))["10"]["y"][0] == pytest.approx(2e-200, abs=0)


@pytest.mark.slow
def test_a_lone_seed_axis_is_drawn(visit, stored):
    assert traces(visit(stored("only_seeds")))[""]["x"] == [0, 1, 2]


def test_a_huge_variable_is_left_out_and_named(detection, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_MAX_VALUES", 10)
    assert report(detection, tmp_path / "a.html") == ["score_quantile", "sensitivity"]
    assert "Too large to embed: score_quantile, sensitivity." in (tmp_path / "a.html").read_text("utf-8")


def test_the_table_and_its_csv_give_each_value_or_the_reason(visit, detection):
    ds = detection.compute().copy(deep=True)
    for status, detector in {"failed": "ed", "excluded": "knn(k=5)"}.items():
        ds.status.loc[{"detector": detector, "d": 10}] = status
        ds.auroc.loc[{"detector": detector, "d": 10}] = np.nan
    ds.auroc.loc[{"detector": "knn", "d": 10}] = -np.inf
    ds.auroc.loc[{"detector": "knn", "d": 50, "seed": 1}] = np.nan
    sel = {"generator": "gaussian", "n": 100, "h": 4, "f_corr": 0}
    page = visit(ds, sel=sel)
    choose(page, "#error", "95% interval")

    found = table(page)
    assert found.loc["10", ["ed", "knn", "knn(k=5)"]].tolist() == ["failed", "-inf", "excluded"]
    assert found.loc["250", "md"] == "undefined"
    one_seed = ds.auroc.sel(sel | {"detector": "knn", "d": 50, "seed": 0}).item()
    assert found.loc["50", "knn"] == f"{one_seed:.3f} (1 of 3 seeds)"
    assert "1 failed, 2 undefined, 1 excluded. Infinite values, not drawn: 1." in page.text_content("#note")

    saved = pd.read_csv(download(page, "#download"))
    expected = pd.read_csv(io.StringIO(show(ds, rows="detector", columns="d", sel=sel, error="ci95", format="csv")))
    pd.testing.assert_frame_equal(saved[list(expected)], expected, rtol=1e-5)
    assert set(saved.reason.dropna()) == {"failed", "undefined", "excluded"}


@pytest.mark.slow
def test_a_tip_names_every_detector_at_its_place_in_full(visit, detection):
    ds = detection.isel(seed=[0]).assign(auroc=0 * detection.auroc.isel(seed=[0]) + 0.75)
    page = visit(ds)
    page.locator("#chart .point").first.hover(force=True)
    page.wait_for_selector("#chart .hoverlayer .legendtext")
    tips = page.locator("#chart .hoverlayer .legendtext").all_text_contents()
    assert tips == [f"{name}: 0.750" for name in ds.detector.values]


@pytest.mark.slow
def test_the_view_outlives_other_controls_and_a_reload(visit, detection):
    page = visit(detection)
    with redrawn(page):
        page.locator("#chart .legendtoggle").nth(1).click()
    for box in ("#log-x", "#log-y"):
        with redrawn(page):
            page.click(box)
    area = page.locator("#chart .nsewdrag").bounding_box()
    page.mouse.move(area["x"] + 50, area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + 300, area["y"] + 200, steps=3)
    page.mouse.up()
    page.wait_for_function("location.hash.includes('zoom.y')")

    def state():
        scales = [layout(page, f"{side}.{key}") for side in ("xaxis", "yaxis") for key in ("type", "range")]
        return scales, {name: trace["visible"] for name, trace in traces(page).items()}

    before = state()
    assert before[0][::2] == ["linear", "log"]
    assert before[1]["md"] == "legendonly"
    for control, option in [("#metric", "aupr_in"), ("#x", "detector"), ("#x", "d"), ("#metric", "auroc")]:
        choose(page, control, option)
    choose(page, "[name=h]", "8")
    assert state() == before

    numbers = table(page)
    page.reload()
    page.wait_for_selector("#chart .xtitle")
    assert state() == before
    pd.testing.assert_frame_equal(table(page), numbers)

    with redrawn(page):
        page.evaluate("location.hash = 'metric=nonsense&x=h&at.d=7&zoom.x.h.linear=a'")
    assert table(page).index.name == "h"


@pytest.mark.slow
def test_scales_and_the_saved_picture(visit, detection):
    page = visit(detection)
    choose(page, "#x", "generator")
    assert layout(page, "yaxis.range")[0] > 0.3

    choose(page, "#metric", "sensitivity")
    choose(page, "[name=tpr]", "0.99")
    assert [shape["y0"] for shape in page.evaluate("chart.layout.shapes")] == [0.99]
    assert layout(page, "yaxis.range")[1] > 0.99

    choose(page, "#x", "f_corr")
    with redrawn(page):
        page.click("#log-x")
    picture = page.evaluate("Plotly.toImage(chart, {format: 'svg', imageDataOnly: true})")
    for words in ("cannot show: 5.", "n_test=1000", "outlier_shape=identity"):
        assert words in re.sub("<[^>]*>", "", picture)


def test_a_tied_axis_as_x(visit, tied):
    ds = tied.assign_coords(h=tied.d**0.5).assign_attrs(study='{"grid": {"rows": "2 * $d"}}')
    page = visit(ds, phone=True)
    assert page.get_by_role("rowheader", name="4.472").bounding_box()["height"] < 30  # on one line
    choose(page, "#x", "n")
    choose(page, "#lines", "ratio")
    assert [trace["x"] for trace in traces(page).values()] == [[5, 10, 20], [20, 40, 80]]
    np.testing.assert_allclose(traces(page)["2"]["y"], tied.auroc.isel(detector=0, k=0, ratio=1).mean("seed"), 1e-6)
    assert table(page).index.tolist() == ["5", "10", "20", "40", "80"]
    assert "rows=2 * d" in page.text_content("#note")
    choose(page, "#x", "k")
    assert re.findall(r"rows=\d+", page.text_content("#note")) == ["rows=20"]


@pytest.mark.slow
@pytest.mark.parametrize("phone", [False, True])
def test_long_and_many_names_leave_the_plot_its_room(visit, stored, phone):
    names = {
        axis: [f"lab.py:{'Long' * 12}({axis}={i})" for i in range(size)] for axis, size in {"a": 60, "b": 20}.items()
    }
    page = visit(stored("wide").assign_coords(names), phone=phone)
    choose(page, "#lines", "b")
    area = page.locator("#chart .nsewdrag").bounding_box()
    assert area["height"] > 300
    assert area["width"] > 0.7 * page.locator("#chart").bounding_box()["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    page.locator("#chart .point").nth(1).hover(force=True)  # this name has no tick
    assert page.text_content("#chart .hoverlayer .legendtitletext", timeout=10_000) == names["a"][1]


@pytest.mark.slow
def test_a_finger_on_the_chart_scrolls_the_page(visit, detection):
    page = visit(detection, phone=True)
    page.locator("#chart .nsewdrag").scroll_into_view_if_needed()
    area = page.locator("#chart .nsewdrag").bounding_box()
    assert area["width"] > 280
    before = page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    x = area["x"] + 100
    for kind, y in [("touchStart", 250), ("touchMove", 200), ("touchMove", 100), ("touchMove", 50)]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": area["y"] + y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {before + 50}", timeout=10_000)


@pytest.mark.slow
def test_it_opens_in_firefox(detection, tmp_path):
    """Playwright drives only its own build of Firefox, so a script added to the page prints what it finds."""
    page = tmp_path / "report.html"
    report(detection, page)
    probe = """<script>setInterval(() => {
      const count = (selector) => document.querySelectorAll(selector).length;
      if (count("#chart .xtitle")) dump(`found ${count("#chart .point")} ${count("#table td")}\\n`);
    }, 100)</script>"""
    page.write_text(page.read_text("utf-8") + probe, "utf-8")
    profile = tmp_path / "profile"
    profile.mkdir()
    preferences = ["browser.dom.window.dump.enabled", "network.dns.disabled"]
    (profile / "user.js").write_text("".join(f'user_pref("{name}", true);\n' for name in preferences))
    command = [program("firefox-esr"), "--headless", "--offline", "--no-remote", "--profile", profile, page.as_uri()]
    environment = os.environ | {"HOME": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as firefox:
        watchdog = threading.Timer(120, firefox.kill)
        watchdog.start()
        found = next((line for line in firefox.stdout if line.startswith("found")), None)
        watchdog.cancel()
        firefox.terminate()
    assert found == "found 18 20\n"

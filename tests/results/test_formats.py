import io
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

from oodsweep.results.tables import show

AWKWARD = ["[1] a_b & 5% #1", r"*\input{x} ~^ <b> | $k$", 'a--b\n"c" `d\' {']
BENCHMARK = {"metric": ["overall_auroc", "overall_fpr95_in", "id_accuracy"], "columns": "unknown_group", "tune": "k"}


def latex_rows(text):
    body = text.partition("\\midrule\n")[2].partition("\n\\bottomrule")[0]
    return [[cell.strip() for cell in line.removesuffix(r"\\").split(" & ")] for line in body.splitlines()]


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_any_dataset_can_be_written(any_dataset, format):
    assert len(show(any_dataset, format=format).splitlines()) > 1


def test_several_metrics_stand_under_each_value_of_the_columns(benchmark):
    groups, headings, md = show(benchmark, **BENCHMARK).splitlines()[2:5]
    assert groups.split() == ["unknown_group=near", "unknown_group=far"]
    assert headings.split() == ["detector", *["overall_auroc", "overall_fpr95_in"] * 2, "id_accuracy", "tuned"]
    far = benchmark.overall_fpr95_in.sel(detector="md", k=1, unknown_set="b")
    assert re.split(" {2,}", md)[4] == f"{far.mean():.3f} ± {far.std(ddof=1):.3f}"


@pytest.mark.parametrize(("metric", "best"), [("auroc", "argmax"), ("fpr95_in", "argmin")])
def test_the_best_detector_is_bold_whichever_way_it_runs(tied, metric, best):
    options = {"sel": {"ratio": 2, "k": 1}, "format": "latex"}
    expected = getattr(tied[metric].sel(ratio=2, k=1).mean("seed"), best)("detector").values.tolist()
    down = list(zip(*latex_rows(show(tied, metric, rows="detector", columns="d", **options)), strict=True))
    across = latex_rows(show(tied, metric, rows="d", columns="detector", **options))
    for lines in (down[1:], [row[-3:] for row in across]):
        assert [["textbf" in cell for cell in line] for line in lines] == [
            [at == i for i in range(3)] for at in expected
        ]


def test_nothing_is_bold_where_neither_way_is_better(detection):
    assert "textbf" not in show(detection, "score_quantile", format="latex")


def test_latex_compiles_and_labels_stay_text(benchmark, stored, tmp_path):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("OODSWEEP_REQUIRE_LATEX") else pytest.skip)("there is no pdflatex on PATH")
    awkward = benchmark.assign_coords(detector=AWKWARD, representation=[AWKWARD[2]])
    tables = [
        show(awkward, **BENCHMARK, format="latex"),
        show(awkward, rows="k", columns="detector", versus="k=1", error="ci95", format="latex"),
        show(stored("detection"), format="latex"),
        show(stored("overlap"), ["iou", "log10_iou"], format="latex"),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\showoutput\begin{document}"
    (tmp_path / "a.tex").write_text("\n\n".join([preamble, *tables, r"\end{document}"]), "utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"], cwd=tmp_path, capture_output=True
    )
    log = (tmp_path / "a.log").read_text("latin-1")
    assert done.returncode == 0, log[-1500:]
    typeset = "".join(re.findall(r"(?m)^\.+\\\w+/\w+/\w+/\w+/[\d.]+ (\S)$", log))
    assert "b&5%#1" in typeset
    assert "[1]a" in typeset
    assert "input" in typeset


def test_markdown_has_one_cell_for_each_entry(benchmark):
    text = show(benchmark.assign_coords(detector=AWKWARD), **BENCHMARK, format="markdown")
    rows = [re.split(r"(?<!\\)\|", line) for line in text.splitlines() if line.startswith("|")]
    assert [len(row) for row in rows] == [9] * 5
    assert rows[3][1].strip() == r"\*\\input{x} \~^ \<b\> \| \$k\$"


def test_csv_is_long_and_pins_no_axis(detection, stored):
    text = show(detection, ["auroc", "aupr_in"], rows="detector", columns="d", sel={"n": 100, "h": 8}, format="csv")
    table = pd.read_csv(io.StringIO(text))
    assert list(table) == ["generator", "f_corr", "detector", "d", "metric", "mean", "error", "count"]
    assert len(table) == 2 * (2 * 2) * 5 * 4
    own = pd.read_csv(io.StringIO(show(stored("own"), format="csv")))
    assert "'=1+1" in set(own.label)
    assert len(show(stored("wide"), rows="a", sel={"c": True}, format="csv").splitlines()) == 1 + 60 * 20


def test_csv_names_the_compared_value_and_repeats_no_number(detection, corner):
    sel = corner | {"d": 10, "detector": "md"}
    text = show(detection, ["auroc", "sensitivity"], sel=sel, versus="detector=ed", format="csv")
    table = pd.read_csv(io.StringIO(text))
    assert set(table.detector) == {"md"}
    assert table.metric.tolist() == ["auroc"] + 4 * ["sensitivity"]
    assert table.tpr.isna().tolist() == [True] + 4 * [False]

import re

import pytest

from oodsweep.errors import InputError
from oodsweep.results.tables import show


def row(table, *stub):
    """The entries after the first row that starts with `stub`."""
    rows = (re.split(r" {2,}", line) for line in table.splitlines())
    return next(entries[len(stub) :] for entries in rows if tuple(entries[: len(stub)]) == stub)


def spelled(values):
    return f"{values.mean().item():.3f} ± {values.std(ddof=1).item():.3f}"


def test_any_dataset_has_a_bounded_table(any_dataset):
    first_table = show(any_dataset).split("\n\n")[0]
    assert 3 <= len(first_table.splitlines()) <= 50


def test_entries_are_means_and_deviations_or_say_why_not(detection, corner):
    table = show(detection, sel=corner)
    md = detection.auroc.sel(corner | {"detector": "md"})
    assert row(table, "detector") == ["d=10", "d=50", "d=250", "d=1000"]
    assert row(table, "md") == [spelled(md.sel(d=10)), spelled(md.sel(d=50)), "undefined", "undefined"]
    assert [entry.endswith("*") for entry in row(table, "knn")] == [False, True, False, False]
    assert row(table, "knn")[1].endswith(" (2 of 3)*")
    assert "* mean over fewer than 3 seeds" in table
    assert "left to fix" not in table


def test_pinned_and_thinned_axes_are_named(stored):
    table = show(stored("wide"), max_rows=8)
    assert "8 of the 60 values of a and 6 of the 20 values of b" in table
    assert "Axes left to fix: c. Shown at --sel c=True" in table


def test_named_axes_are_shown_whole(stored):
    table = show(stored("wide"), rows="a", columns="b")
    assert len(row(table, "59")) == 20
    assert "Showing" not in table


def test_metrics_with_different_axes_stand_side_by_side(detection, corner):
    cell = corner | {"d": 10, "detector": "ed"}
    table = show(detection, ["auroc", "sensitivity"], rows="calibration", sel=cell)
    values = detection.sel(cell | {"calibration": "loo", "tpr": 0.95})
    assert row(table, "loo") == [spelled(values.auroc), spelled(values.sensitivity)]
    assert "--sel tpr=0.95" in table


def test_features_list_overall_figures_and_weakest_classes(features):
    _, ranking, notes = show(features, sel={"unknown_set": "chat"}).split("\n\n")
    overall = features.overall_auroc.sel(representation="bert", detector="knn", unknown_set="chat")
    assert row(show(features, sel={"unknown_set": "chat"}), "bert", "knn")[0] == spelled(overall)
    assert row(ranking, "tfidf", "md")[0] == "dog: 0.250"
    assert "undefined on: eel" in notes


@pytest.mark.parametrize("metric", [(), "auroc"])
def test_a_table_without_classes_has_the_overall_figures(features, metric):
    options = {"rows": "detector", "columns": "unknown_set"}
    sed = features.sel(representation="bert", detector="sed", unknown_set="news")
    assert row(show(features, metric, **options), "sed")[0] == spelled(sed.overall_auroc)
    assert row(show(features, metric, **options, sel={"label": "cat"}), "sed")[0] == spelled(sed.auroc.sel(label="cat"))


def test_an_overall_figure_without_all_classes_says_so(features):
    assert row(show(features), "news", "tfidf", "md")[0] == "with undefined classes"


def test_the_weakest_class_by_an_error_rate_has_the_highest(features):
    ranking = show(features, "fpr95_in").split("\n\n")[1]
    assert row(ranking, "news", "bert", "sed")[0] == "fox: 1.000"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "aurok"}, "did you mean 'auroc'"),
        ({"rows": "d", "columns": "D"}, "two roles"),
    ],
)
def test_bad_calls(detection, options, message):
    with pytest.raises(InputError, match=message):
        show(detection, **options)

import tomllib

import numpy as np
import pytest

from oodsweep.results.figures import Plot
from oodsweep.studies import shipped

FIGURES = [name for name in shipped() if name.startswith("fig")]


def test_every_figure_of_the_chapter_is_shipped():
    assert {f"fig3-{number}" for number in range(1, 27)} <= set(FIGURES)


def shrunk(table):
    """Keep up to four values of each axis, and make n and d small."""
    table = {axis: values[:4] if isinstance(values, list) else values for axis, values in table.items()}
    for axis, least in {"n": 30, "d": 1}.items():
        if axis in table:
            table[axis] = np.unique(least + np.sqrt(table[axis]).astype(int) // 4).tolist()
    return table


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_a_small_version_runs_and_draws(name, sweep, cli, monkeypatch):
    study = tomllib.loads(shipped()[name].read_text("utf-8"))
    study["exclude"] = [shrunk(rule) for rule in study.get("exclude", [])]
    if "experiment" not in study:
        study["settings"]["n_test"] = 20
    sweep(shrunk(study.pop("grid")), "run", **study)
    drawn = []
    monkeypatch.setattr(Plot, "save", lambda figure, _: drawn.append(figure))
    assert "left to fix" not in cli("plot run")
    drawn[0].draw_without_rendering()
    assert all(ax.lines or ax.patches for ax in drawn[0].axes)

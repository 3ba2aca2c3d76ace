"""Studies as people write them, and as they mistype them."""

import copy
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oodsweep
from oodsweep.detectors import make_detector
from oodsweep.experiments import load_study
from oodsweep.studies import shipped
from oodsweep.sweep.grid import expand

GRID = {"n": 20, "d": 3, "h": 1, "detector": "ed"}
TEXT = '[grid]\nn = [20, 30]\nd = 3\nh = 1\ndetector = ["knn(k=5)"]\n[settings]\nn_test = 50\n'


def layout(grid, **tables):
    return expand(load_study({"grid": GRID | grid, **tables})).layout


@pytest.mark.parametrize(
    ("axis", "given", "labels"),
    [
        ("f_corr", {"start": 0, "stop": 0.3, "step": 0.1}, [0, 0.1, 0.2, 0.3]),
        ("f_corr", {"start": 1, "stop": 0.4, "step": -0.25}, [0.5, 0.75, 1]),
        ("seed", {"start": 0, "stop": 2}, [0, 1, 2]),
        ("n", np.array([30, 20, 30]), [20, 30]),
        ("seed", range(2), [0, 1]),
        ("detector", [" IRWD(Seed=42 ,n_proj=9)", "MinMax-Distance"], ["irwd(n_proj=9, seed=42)", "minmax_distance"]),
    ],
)
def test_axes(axis, given, labels):
    assert layout({axis: given}).axes[axis] == labels


@pytest.mark.parametrize(
    ("rules", "count"),
    [
        ([{"detector": "lof", "n": {"min": 20}}], 4),  # a bare name stands for its variants
        ([{"detector": "knn(k=10)"}], 3),
        ([{"n": {"min": 15, "max": 20}}, {"n": [10, 20], "detector": "ed"}], 5),
        ([{"n": 99}], 0),
    ],
)
def test_exclusions(rules, count):
    grid = {"n": [10, 20, 30], "detector": ["ed", "knn", "lof(k=5)", "lof(k=7)"]}
    assert layout(grid, exclude=rules).excluded.sum() == count


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.upper().encode(),
        f"# a title\n\n{TEXT}\n\n".replace(" = ", "\t=\t").replace("n_test", '"N test"').encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "clean.toml").write_text(TEXT)
    (tmp_path / "saved.toml").write_bytes(content)
    clean, saved = (expand(load_study(tmp_path / name)).layout for name in ("clean.toml", "saved.toml"))
    assert (saved.axes, saved.groups, saved.members) == (clean.axes, clean.groups, clean.members)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[settings]", "[setting]", "did you mean 'settings'"),
        ("h = 1", "h = 1\nfcorr = 0", "did you mean 'f_corr'"),
        ("h = 1", "", "needs a value or a list of values for h"),
        ("knn", "kkn", "did you mean 'knn'"),
        ("k=5", "kk=5", "did you mean 'k'"),
        ("k=5", "k=0", "k = 0 should be greater than or equal to 1"),
        ("k=5", "k=__import__('os').getpid()", "cannot read the parameters"),
        ("h = 1", "h = 1\nf_corr = 1.5", "f_corr = 1.5 should be less than or equal to 1"),
        ("h = 1", "h = nan", "finite"),
        ("d = 3", "d = 2.5", "d = 2.5"),
        ("d = 3", "d = true", "should be a number"),
        ("d = 3", "d = []", "the axis d is empty"),
        ("d = 3", "d = { start = 5, stop = 1 }", "the axis d is empty"),
        ("d = 3", "d = { start = 1, stop = 5, step = 0 }", "step of 0"),
        ("h = 1", "h = 1\nseed = { start = 1, stop = 100000000000 }", "200,000,000,000 cells"),
        ("n_test = 50", "calibration = 'lo'", "should be 'train', 'loo' or 'validation'"),
        ("n_test = 50", "[plot]\nline = 'n'", "did you mean 'lines'"),
        ("n_test = 50", "[[exclude]]\nm = 1", "unknown key in [[exclude]] 'm'"),
        ('"knn(k=5)"', "\u201cknn\u201d", "straight quotes"),
        ("d = 3", "d = 1000000\nseed = 0", "more memory"),
    ],
)
def test_a_bad_study_exits_with_2_before_any_cluster(cli, tmp_path, monkeypatch, old, new, message):
    monkeypatch.setattr("oodsweep.cluster.local.Local.start", lambda *_: pytest.fail("started a cluster"))
    text = TEXT.replace(old, new).replace("n = [20, 30]", "n = [20, 3000000]")
    (tmp_path / "bad.toml").write_text(text, encoding="utf-8")
    assert message in cli("run bad.toml", expect=2)


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_study_plans(cli, name):
    cli(f"init {name}")
    assert name in cli("init --list")
    copied = oodsweep.plan(f"{name}.toml")
    assert copied["cells"] - copied["excluded"] == oodsweep.plan(name)["to_compute"] > 0
    assert "exists already" in cli(f"init {name}", expect=2)


ODD = [None, True, -1, 0, 1, 2.5, 10**30, -(10**400), 1e308, float("nan"), "", " ", "ed", "3", "a:b", "x.py:f", "\0"]
ODD += [[], [[]], [1, "a"], [None], {}, {"start": 1}, {"min": "a"}, {"start": 0, "stop": 1e308, "step": 1e-308}]
ODD += ["overlap", "features", "slurm", "os:nothing", "os:sep", ":", "knn(k=1e400)", {"start": 1, "stop": 10**400}]
FULL = {
    "experiment": "detection",
    "grid": GRID | {"generator": "student_t(df=3)", "f_corr": {"start": 0, "stop": 1, "step": 0.5}, "g_corr": 0.1},
    "exclude": [{"detector": "ed", "n": {"min": 30}}],
    "settings": {"n_test": 5, "tpr": [0.9], "calibration": ["loo"], "quantiles": [0.5]},
    "plot": {"metric": "auroc", "panels": ["n"]},
    "cluster": {"kind": "slurm", "jobs": 1, "memory": "1GB", "walltime": "01:00:00", "setup": ["true"]},
}


def places(tree):
    for key, value in list(tree.items() if isinstance(tree, dict) else enumerate(tree)):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.parametrize("place", range(len(list(places(FULL)))))
def test_any_value_in_any_place_is_planned_or_refused(tmp_path, place):
    for odd in ODD:
        parent, key = list(places(study := copy.deepcopy(FULL)))[place]
        parent[key] = odd
        with suppress(oodsweep.InputError):
            assert oodsweep.plan(study, tmp_path)["cells"] > 0


def test_a_mangled_file_is_planned_or_refused(tmp_path):
    rng, sound, planned = random.Random(0), shipped()["fig3-14"].read_bytes(), 0
    for _ in range(400):
        content = bytearray(sound)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 3)] = rng.choices(b"[]{}()=,.\"'\n\\#-:09en \xff", k=rng.randint(0, 2))
        (tmp_path / "study.toml").write_bytes(content)
        with suppress(oodsweep.InputError):
            planned += oodsweep.plan(tmp_path / "study.toml", tmp_path)["cells"] > 0
    assert 0 < planned < 400


WORDS = ["knn", "md", "abof", "irwd", "(", ")", "=", ",", "k", "shrinkage", "seed", "'", "1", "-", ".", "e", "999", "["]
WORDS += ["]", "{", "}", "**", "None", "true", " ", "\n", "\\", "j", ":", "é", "(k=", "(shrinkage="]


@settings(max_examples=600)
@given(st.sampled_from(["", "knn(k=", "md(shrinkage="]), st.lists(st.sampled_from(WORDS), max_size=6), st.booleans())
def test_any_label_is_a_detector_or_refused(start, words, close):
    with suppress(oodsweep.InputError):
        assert make_detector(start + "".join(words) + ")" * close).measure().name

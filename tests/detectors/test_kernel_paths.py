"""The paths for shifts in any direction, streamed rows, many classes, few rows and copies, against the oracles."""

import subprocess
import sys
import tracemalloc

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from oodsweep import UndefinedError
from oodsweep.detectors import make_detector, row_source
from oodsweep.detectors._kernels import among_training, candidates, products, search
from oodsweep.detectors._kernels.alignments import Weighted, reserve_cosines, weighted_cosines
from oodsweep.detectors._kernels.search import neighbours, other_neighbours, reserve_neighbours
from oodsweep.detectors.measure import Fitted
from oodsweep.detectors.registry import MEASURES
from oodsweep.detectors.rows import Classes, Ladder, Queries, Training

LABELS = [name for name in MEASURES if name not in ("irwd", "rmd", "deep_knn")] + [
    "irwd(n_proj=30)",
    "minkowski(p=1.5)",
    "md(shrinkage=0.2)",
    "abof(k=7)",
    "knn(k=4, normalize=True)",
]


def fit(label, train):
    return Fitted(make_detector(label).measure(), train)


def stream(monkeypatch):
    monkeypatch.setattr(row_source, "HELD_NUMBERS", 0)
    monkeypatch.setattr(products, "HELD_COMPACT", 0)


def record(monkeypatch, module, name):
    """Return a list that gains the arguments of each call of a function."""
    calls = []
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


def assert_nearest(found, table, k):
    distance, rows = oracles.nearest(table, k)
    np.testing.assert_allclose(found[0], distance, rtol=1e-13)
    np.testing.assert_array_equal(found[1], rows)


def among_others(rows):
    return cdist(rows, rows) + np.diag(np.full(len(rows), np.inf))


@pytest.mark.parametrize("label", LABELS)
def test_shifts_follow_any_direction(label):
    rng = np.random.default_rng(0)
    train = rng.normal(size=(70, 20)) + 1
    rows = rng.normal(size=(15, 20))
    direction = rng.normal(size=20)
    shifts = [0, 0.3, -2, 40]
    expected = [oracles.score(label, train, rows + shift * direction) for shift in shifts]
    np.testing.assert_allclose(fit(label, Training(train)).score(Queries(rows, shifts, direction)), expected, rtol=1e-8)


@pytest.mark.parametrize("d", [2, 30])
def test_shifts_in_a_direction_share_one_search(d, monkeypatch):
    rng = np.random.default_rng(0)
    train = rng.normal(size=(2100, d))
    queries = Queries(rng.normal(size=(50, d)), [0, 1, 8], np.eye(d)[-1])
    again = record(monkeypatch, search, "_search_widely")
    found = neighbours(Training(train), queries, 5)
    for distance, rows, shifted in zip(*found, queries.shifted(), strict=True):
        assert_nearest((distance, rows), cdist(shifted, train), 5)
    assert not again


@pytest.mark.parametrize("label", LABELS)
def test_streamed_float16_rows_score_as_their_float64_copy(label, monkeypatch):
    stream(monkeypatch)
    monkeypatch.setattr("oodsweep.detectors.rows._BLOCK_NUMBERS", 150)
    rows = (np.random.default_rng(0).normal(size=(75, 9)) + 1).astype(np.float16)
    train = rows[:60]
    fitted = fit(label, Training(train))
    chosen = np.array([0, 7, 8, 59])
    loo = oracles.loo(label, train)
    np.testing.assert_allclose(fitted.score(Queries(rows[60:]))[0], oracles.score(label, train, rows[60:]), rtol=1e-8)
    np.testing.assert_allclose(fitted.loo(chosen), loo[chosen], rtol=1e-8)
    np.testing.assert_allclose(fitted.loo(), loo, rtol=1e-8)


@pytest.mark.parametrize("label", ["deep_knn", "mdp", "residual(per_class=False)", "sed(per_class=False)"])
def test_a_memory_map_is_never_copied_whole(label, tmp_path, monkeypatch):
    stream(monkeypatch)
    monkeypatch.setattr("oodsweep.detectors.rows._BLOCK_NUMBERS", 2**14)
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((40_000, 128), np.float32).astype(np.float16))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")

    def score(rows):
        train = Classes(rows, np.array_split(np.arange(len(rows)), 20))[0] if label == "mdp" else Training(rows)
        fitted = fit(label, train)
        return fitted.score(Queries(rows[:20])), fitted.loo(np.array([0, 5]))

    score(rows[:2000])  # compiles
    tracemalloc.start()
    try:
        score(rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * rows.size  # less than even a float32 copy


def test_small_classes_of_many_rows_are_not_held(monkeypatch):
    monkeypatch.setattr(row_source, "HELD_NUMBERS", 1000)
    rows = np.ones((300, 10), np.float16)
    assert Classes(rows, np.split(np.arange(300), 10))[0].normalized().source.streams
    assert not Classes(rows, np.split(np.arange(90), 3))[0].normalized().source.streams


def test_a_subset_is_searched_once_and_alone(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(300, 20))
    chosen = np.arange(0, 300, 30)
    searches = record(monkeypatch, candidates, "from_products")
    whole = record(monkeypatch, search, "among_training")
    fitted = fit("knn(k=5, normalize=True)", Training(rows))
    np.testing.assert_allclose(fitted.own(chosen), oracles.score("knn(k=5, normalize=True)", rows, rows[chosen]))
    np.testing.assert_allclose(fitted.loo(chosen), oracles.loo("knn(k=5, normalize=True)", rows)[chosen])
    assert [queries.n for _, queries, _ in searches] == [10]
    assert not whole


@pytest.mark.parametrize("growth", [1, 1e3])
def test_the_largest_of_a_ladder_leaves_the_candidates_of_the_others(growth, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(1700, 20))
    rows[1200:] *= growth  # which changes the scale of the bounds
    ladder = Ladder([10, 520, 600, 1200, 1700])
    searches = record(monkeypatch, among_training, "cheapest_products")
    for n in reversed(ladder.sizes):
        assert_nearest(other_neighbours(Training(rows[:n], ladder=ladder), 5), among_others(rows[:n]), 5)
    assert [train.n for train, _ in searches] == [1700, 600, 10]


def test_every_k_shares_one_search(monkeypatch):
    rng = np.random.default_rng(0)
    train = Training(rng.normal(size=(80, 20)))
    queries = Queries(rng.normal(size=(9, 20)))
    searches = record(monkeypatch, search, "_settle")
    for fitted in [fit(f"{name}(k={k})", train) for name in ("knn", "lof") for k in range(1, 31)]:
        fitted.own()
        fitted.loo()
        fitted.score(queries)
    assert len(searches) == 2


@given(
    kinds=st.integers(1, 40),
    n=st.integers(70, 200),
    d=st.sampled_from([1, 3, 15]),
    k=st.integers(1, 60),
    seed=st.integers(0, 2**16),
)
def test_copies_tie_to_the_lower_row(kinds, n, d, k, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-1, 2, (kinds, d))[rng.integers(0, kinds, n)] * rng.choice([-1.0, 1.0])
    queries = rng.integers(-1, 2, (70, d)).astype(float)
    chosen = np.arange(1, n, 2)
    assert_nearest(other_neighbours(Training(rows), k), among_others(rows), k)
    assert_nearest(other_neighbours(Training(rows), k, chosen), among_others(rows)[chosen], k)
    distance, found = neighbours(Training(rows), Queries(queries), k)
    assert_nearest((distance[0], found[0]), cdist(queries, rows), k)


def test_copies_need_no_search_in_float64(monkeypatch):
    rows = np.tile(np.random.default_rng(0).normal(size=(30, 40)), (50, 1))
    again = record(monkeypatch, search, "_search_widely")
    assert_nearest(other_neighbours(Training(rows), 10), among_others(rows), 10)
    assert not again


@pytest.mark.parametrize("kind", ["plain", "copies", "zeros", "far from the origin"])
@pytest.mark.parametrize("streamed", [False, True])
def test_weighted_cosines_share_the_product_of_a_normalised_search(kind, streamed, monkeypatch):
    if streamed:
        stream(monkeypatch)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2140, 24)) + 1e3 * (kind == "far from the origin")
    weights = rng.normal(size=2100)
    if kind == "copies":
        rows = rows[np.arange(2140) % 10]
        weights = weights[np.arange(2100) % 10]
    elif kind == "zeros":
        rows[::7] = 0
        rows = np.abs(rows)
        weights = -np.abs(weights)
    train = Training(rows[:2100])
    queries = Queries(rows[2100:])
    weighted = Weighted(lambda _: weights, 6)
    reserve_cosines(train, weighted)
    reserve_neighbours(train.normalized(), 9)
    searches = record(monkeypatch, candidates, "from_products")

    values = oracles.unit(rows[2100:]) @ oracles.unit(rows[:2100]).T * weights
    np.testing.assert_allclose(weighted_cosines(train, queries, weighted)[0], -np.sort(-values)[:, :6], atol=1e-13)
    distance, _ = neighbours(train.normalized(), queries.normalized(), 9)
    expected, _ = oracles.nearest(cdist(oracles.unit(rows[2100:]), oracles.unit(rows[:2100])), 9)
    np.testing.assert_allclose(distance[0], expected, rtol=1e-9)
    if kind == "plain":
        assert len(searches) == 1


@pytest.mark.parametrize("label", ["ed", "sed", "cosine", "correlation", "mdp", "rmd", "mdp(shrinkage=0.1)"])
@pytest.mark.parametrize("spread", [1, 1e5])
def test_many_classes_by_one_product(label, spread):
    rng = np.random.default_rng(0)
    classes = np.arange(120) % 8
    train = rng.normal(size=(120, 7)) + spread * rng.normal(size=(8, 7))[classes] + 5
    near_means = np.array([train[classes == c].mean(axis=0) for c in range(8)]) + 1e-3 * rng.normal(size=(8, 7))
    queries = np.vstack([train[:9] + rng.normal(size=(9, 7)), near_means, np.zeros((1, 7)), np.full((1, 7), 0.1)])
    trains = list(Classes(train, [np.flatnonzero(classes == c) for c in range(8)]))
    measure = make_detector(label).measure()
    found = measure.class_scores(trains, Queries(queries))
    np.testing.assert_allclose(found, oracles.class_scores(label, train, classes, queries), rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("shrinkage", [1e-7, 1e-3, 0.3, 1, "ledoit-wolf"])
def test_few_rows_of_many_columns(shrinkage):
    rng = np.random.default_rng(0)
    train = rng.normal(size=(12, 80)) * rng.uniform(0.1, 3, 80)
    train[5] = train[4]
    queries = np.vstack([rng.normal(size=(5, 80)), train[:3], train[:3] + 1e-4 * rng.normal(size=(3, 80))])
    label = f"md(shrinkage={shrinkage!r})"
    fitted = fit(label, Training(train))
    for shifts in ([0], [0, 2]):
        expected = [oracles.score(label, train, queries + shift) for shift in shifts]
        np.testing.assert_allclose(fitted.score(Queries(queries, shifts)), expected, rtol=1e-7)
    np.testing.assert_allclose(fitted.loo(), oracles.loo(label, train), rtol=1e-6)


def test_few_rows_need_no_square_matrix():
    rows = np.random.default_rng(0).normal(size=(10, 200_000))
    found = make_detector("md(shrinkage=1)").fit(rows[:8]).outlierness(rows[8:])
    expected = np.linalg.norm(rows[8:] - rows[:8].mean(axis=0), axis=1) / np.sqrt(rows[:8].var(axis=0, ddof=1).mean())
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("label", "kinds"), [("irwd", 1), ("abof", 1), ("abof", 2), ("abof(k=5)", 1), ("abof(k=5)", 8), ("rmd", 40)]
)
def test_a_measure_that_would_accept_any_row_is_undefined(label, kinds):
    rows = np.random.default_rng(0).normal(size=(kinds, 3))[np.arange(40) % kinds]
    with pytest.raises(UndefinedError, match=r"the same|three different|one class"):
        make_detector(label).fit(rows)


def test_irwd_takes_its_directions_from_the_cell_unless_a_seed_is_named():
    rows = np.random.default_rng(0).normal(size=(50, 4))

    def scores(measure):
        return Fitted(measure, Training(rows[:40])).score(Queries(rows[40:]))[0]

    unnamed = make_detector("irwd(n_proj=9)").measure()
    named = make_detector("irwd(n_proj=9, seed=1000003)").measure()
    fixed = oracles.irwd(rows[:40], rows[40:], 9, 1_000_003)
    np.testing.assert_allclose(scores(unnamed.for_cell(7)), oracles.irwd(rows[:40], rows[40:], 9, [1_000_003, 7]))
    np.testing.assert_allclose(scores(unnamed), fixed)
    np.testing.assert_allclose(scores(named.for_cell(7)), fixed)
    assert unnamed.params() != named.params()


@pytest.mark.slow
def test_each_cpu_model_has_a_cache_folder(tmp_path, monkeypatch):
    code = (
        "import numba, numpy; from oodsweep.detectors import make_detector, row_source;"
        "make_detector('ed').fit(numpy.eye(3)); print(numba.config.CACHE_DIR)"
    )
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(tmp_path)
        monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert len({index.parent for index in tmp_path.rglob("*add_powers*.nbi")}) == 2


@pytest.mark.parametrize(("kinds", "searched"), [(50, 50), (4200, 4200)])
def test_rows_that_are_mostly_copies_are_searched_one_of_each_kind(monkeypatch, kinds, searched):
    rng = np.random.default_rng(0)
    rows, queries = np.repeat(rng.normal(size=(kinds, 16)), 4200 // kinds, axis=0), rng.normal(size=(9, 16))
    sizes, settle = set(), search._settle
    monkeypatch.setattr(search, "_settle", lambda train, *rest: sizes.add(train.n) or settle(train, *rest))
    assert_nearest([found[:99] for found in other_neighbours(Training(rows), 90)], among_others(rows)[:99], 90)
    distance, found = neighbours(Training(rows), Queries(queries), 90)
    assert_nearest((distance[0], found[0]), cdist(queries, rows), 90)
    assert sizes == {searched}

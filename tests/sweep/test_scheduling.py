"""Which tasks run when, and with how many cores."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from virtual_cluster import CRASH, Blind, BlindFunction, Simulation, grid_of

from oodsweep.cluster.base import Capacity, Loss, Node
from oodsweep.experiments import load_study
from oodsweep.results.store.blocks import Status
from oodsweep.results.store.states import read_states
from oodsweep.sweep.grid import expand
from oodsweep.sweep.planner import make_plan
from oodsweep.sweep.scheduling import Scheduler

EXPERIMENTS = pytest.mark.parametrize("experiment", [Blind(), BlindFunction(1)], ids=["shared draw", "function"])


def plan_of(grid, capacity, **options):
    grid = expand(load_study({"grid": {"h": [1, 2], "detector": ["knn", "md"]} | grid}))
    return make_plan(grid, read_states(grid.layout, None), capacity, **options)


def test_tasks_are_draws_longest_first_and_the_shapes_of_a_seed_together():
    plan = plan_of({"n": [100, 900], "d": 50, "f_corr": 1, "g_corr": [0.1, 0.2], "seed": [0, 1]}, Capacity(2))
    draws = [plan.grid.groups[task.group].value for task in plan.tasks]
    assert [(draw.n, draw.seed) for draw in draws] == [(n, seed) for n in (900, 100) for seed in (0, 0, 1, 1)]
    assert {len(task.members) for task in plan.tasks} == {4}
    assert len(plan_of({"n": 100, "d": 50}, Capacity(2), fuse=False).tasks) == 4


def test_a_task_too_long_for_a_job_is_split():
    grid = {"n": 20000, "d": 500, "detector": ["abof", "abof(weighted=False)"]}
    (whole,) = plan_of(grid, Capacity(1)).tasks
    plan = plan_of(grid, Capacity(1, seconds=whole.cost.seconds * 2))
    assert [len(task.members) for task in plan.tasks] == [2, 2]
    assert not plan.misfits()


@pytest.mark.parametrize(("detectors", "tasks"), [(["ed", "knn"], 1), (["ed", "abof", "abof(weighted=False)"], 2)])
def test_a_lone_task_is_split_only_into_like_halves(detectors, tasks):
    assert len(plan_of({"n": 30000, "d": 500, "detector": detectors}, Capacity(2)).tasks) == tasks


@pytest.mark.parametrize(("groups", "room", "together", "cores"), [(4, 2, 2, 1), (3, 1.5, 1, 2), (1, 2, 1, 2)])
def test_tasks_share_out_memory_and_cores(groups, room, together, cores):
    grid = grid_of(Blind(guess=1, bytes=1e9), (groups, 1))
    plan = make_plan(grid, read_states(grid.layout, None), Capacity(2))
    node = Node("node", 2, room * plan.tasks[0].cost.bytes, ("a", "b"))
    scheduler = Scheduler(plan, print, print)
    assert [flight.threads for flight in scheduler.assign([node], 0)] == [cores] * together
    assert not scheduler.assign([node], 0)


# From here on, times are those of a virtual clock.


def test_slow_settings_of_one_draw_spread_over_idle_workers():
    run = Simulation(Blind(), np.full((1, 8), 8), workers=8)
    assert len({worker for _, worker in run.starts}) == len(run.starts) == 8
    assert run.now < 9


def test_a_finished_cell_does_not_wait_for_its_task():
    run = Simulation(Blind(), [[0.01, 8, 0.01, 8]], workers=1)
    assert list(run.finished.values()) == pytest.approx([0.5, 8.5, 8.5, 16.5], abs=0.6)


@EXPERIMENTS
def test_slow_cells_behind_instant_ones_run_side_by_side(experiment):
    assert Simulation(experiment, [[0] * 60 + [10] * 4], workers=4).now < 11.5


def test_groups_that_share_a_draw_stay_on_one_worker():
    run = Simulation(Blind(guess=0.1, kin_size=16), np.full((320, 1), 0.1), workers=16)
    draws = {(group // 16, worker) for (group, _), worker in run.starts}
    assert len(draws) < 40
    assert run.now < 3  # and the last four are shared out, or it would take 3.2 s


def test_few_draws_keep_many_workers_busy():
    assert Simulation(Blind(guess=1, kin_size=16), np.ones((32, 1)), workers=16).busy_share > 0.9


@pytest.mark.parametrize("workers", [64, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("order", ["shuffled", "ascending"])
def test_times_that_vary_a_hundredfold_keep_the_workers_busy(workers, order):
    seconds = 0.05 * 100 ** np.random.default_rng(0).random((1, 60 * workers))
    run = Simulation(BlindFunction(1), np.sort(seconds) if order == "ascending" else seconds, workers)
    assert len(run.starts) == len(run.finished) == seconds.size
    assert run.busy_share > 0.9


@EXPERIMENTS
def test_no_cell_starts_that_is_measured_not_to_fit_its_job(experiment):
    run = Simulation(experiment, np.full((1, 5), 78), workers=1, walltime=120)
    assert len(run.starts) == len(run.finished) == 5
    assert not run.losses


@EXPERIMENTS
def test_a_time_limit_fails_only_a_cell_that_had_a_whole_job(experiment):
    run = Simulation(experiment, [[10, 115, 10, 115, 10, 130, 10]], workers=1, walltime=120)
    assert run.failed == {(0, 5): "it takes longer than a whole job; raise it"}
    assert len(run.finished) == 6
    assert run.losses[Loss.TIME_LIMIT] >= 2


def test_times_in_the_memo_replace_the_estimate():
    seconds = np.array([[1] * 30 + [30]])

    def remember(states):
        states.seconds[:] = seconds

    assert Simulation(BlindFunction(1), seconds, workers=2).now > 44
    assert Simulation(BlindFunction(1), seconds, workers=2, prepare=remember).now < 32


def test_a_plan_expects_of_a_cell_what_its_like_has_taken():
    grid = grid_of(Blind(), (3, 2))
    states = read_states(grid.layout, None)
    states.status[0] = Status.DONE
    states.seconds[0] = [1, 7]
    assert make_plan(grid, states, Capacity(1)).summary()["core_seconds"] == 16


@EXPERIMENTS
def test_untried_cells_go_before_those_that_have_failed(experiment):
    def fail_first(states):
        states.status[0, :3] = Status.FAILED
        states.seconds[0, :3] = 50

    run = Simulation(experiment, np.ones((2, 5)), workers=1, prepare=fail_first)
    assert list(run.finished)[-3:] == [(0, 0), (0, 1), (0, 2)]


def test_a_run_stops_early_if_every_cell_crashes():
    run = Simulation(BlindFunction(1), np.full((1, 1000), CRASH), workers=2)
    assert run.scheduler.retries.hopeless
    assert run.failed
    assert run.losses[Loss.DIED] < 30


def test_a_run_goes_on_if_only_its_first_cells_crash():
    run = Simulation(BlindFunction(1), [[CRASH] * 100 + [0.1] * 100], workers=2)
    assert (len(run.failed), len(run.finished)) == (100, 100)


def test_one_crash_among_many_cells_is_found_in_few_deaths():
    seconds = np.full((1, 20_000), 1e-5)
    seconds[0, 12_345] = CRASH
    run = Simulation(BlindFunction(1), seconds, workers=2)
    assert list(run.failed) == [(0, 12_345)]
    assert run.losses[Loss.DIED] < 10


@given(
    seconds=arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=5),
        elements=st.sampled_from([0, 0.1, 3, 40, CRASH, math.inf]),
    ),
    experiment=st.sampled_from([Blind(), Blind(guess=5, kin_size=2), BlindFunction(1)]),
    workers=st.integers(1, 5),
    walltime=st.sampled_from([math.inf, 60]),
)
def test_the_guilty_cells_fail_and_all_others_finish_once(seconds, experiment, workers, walltime):
    run = Simulation(experiment, seconds, workers, walltime=walltime, timeout=45)
    guilty = {CRASH: "its worker died", math.inf: "it timed out"}
    for cell, cell_seconds in np.ndenumerate(seconds):
        if cell_seconds in guilty:
            assert run.failed.pop(cell).startswith(guilty[cell_seconds])
        else:
            del run.finished[cell]
    assert not run.failed
    assert not run.finished

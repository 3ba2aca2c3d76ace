"""Which tasks run when, and with how many cores."""

import pytest

from oodsweep.cluster.base import Capacity, Node, RunningCluster
from oodsweep.experiments import load_study
from oodsweep.results.store.states import read_states
from oodsweep.sweep.experiment import Cost
from oodsweep.sweep.grid import expand
from oodsweep.sweep.planner import make_plan
from oodsweep.sweep.runner import Runner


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


class OneNode(RunningCluster):
    def __init__(self, client, memory):
        self.client, self.memory = client, memory

    def nodes(self):
        return [Node("node", 2, self.memory, tuple(self.client.nthreads()) * 2)]


@pytest.mark.parametrize(("seeds", "room", "together", "cores"), [(4, 2, 2, 1), (3, 1.5, 1, 2), (1, 2, 1, 2)])
def test_tasks_share_out_memory_and_cores(threads, monkeypatch, seeds, room, together, cores):
    monkeypatch.setattr("oodsweep.experiments.simulated.detection.Detection.cost", lambda *_: Cost(1.0, 1e9))
    plan = plan_of({"n": 30, "d": 3, "seed": range(seeds)}, Capacity(2))
    submitted, submit = [], Runner._submit

    def spy(runner, tasks, worker, node, count):
        submit(runner, tasks, worker, node, count)
        submitted.append((len(runner._flights), count))

    monkeypatch.setattr(Runner, "_submit", spy)
    delivered = []
    Runner(plan, OneNode(threads, room * plan.tasks[0].cost.bytes), lambda group, _: delivered.append(group)).run(int)
    assert sorted(delivered) == list(range(seeds))
    assert max(flights for flights, _ in submitted) == together
    assert submitted[0][1] == cores

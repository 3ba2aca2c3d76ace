"""What an experiment's outcomes carry besides numbers: parts, row scores and times."""

from collections import Counter
from typing import ClassVar

import numpy as np
import pytest
from virtual_cluster import Blind

import oodsweep
from oodsweep.cluster.attached import Attached
from oodsweep.cluster.local import Local
from oodsweep.errors import RunError, UndefinedError
from oodsweep.plugins import find_plugin
from oodsweep.results.store.arrays import ArrayStore
from oodsweep.results.store.folder import RunFolder
from oodsweep.results.store.scores import stored_scores
from oodsweep.sweep.driver import plan_study, run_study
from oodsweep.sweep.experiment import Cost, Outcome
from oodsweep.sweep.parts import compute_cell, join_files
from oodsweep.sweep.study import Study


class Sums(Blind):
    """Member `m` adds up the parts 1 to `m`, each worth its number times the weight in a file. Member 0 is whole."""

    # The workers are threads of this process.
    computed: ClassVar = Counter()
    errors: ClassVar = {}

    def __init__(self, base, labels=("a",)):
        super().__init__()
        self.plugin = find_plugin(read_weight, base)[1]
        self.file = str(base / "weight")
        self.coords = {"label": list(labels)}

    def group(self, point):
        return super().group(point)._replace(plugins=(self.plugin,))

    def compute(self, group, members):
        yield Outcome([0], {"value": [-1]}, seconds=7, scores={"known": np.arange(3)})

    def parts(self, group, member):
        return [str(number) for number in range(1, member + 1)]

    def part_cost(self, group, part, members):
        return Cost(1 / int(part), 0)

    def compute_part(self, group, part, members):
        for position, member in enumerate(members):
            self.computed[member, part] += 1
            values = {"term": np.array(int(part) * self.plugin.call(self.file))}
            yield Outcome([position], self.errors.get((member, part), values), seconds=1)

    def merge(self, group, member, parts):
        if (member, "merge") in self.errors:
            raise self.errors[member, "merge"]
        terms = np.array([arrays["term"] for arrays in parts.values()])
        assert all(list(arrays) == ["term"] for arrays in parts.values())
        return Outcome([0], {"value": [terms.sum()]}, seconds=0.5, scores={"terms": terms})


def read_weight(file):
    with open(file) as weight:  # noqa: PTH123
        return float(weight.read())


@pytest.fixture
def sums(threads, tmp_path):
    Sums.computed.clear()
    Sums.errors.clear()
    (tmp_path / "weight").write_text("1")

    def run(members=(0, 2, 4), **options):
        study = Study("sums", Sums(tmp_path, **options), {"grid": {"g": 0, "m": list(members)}}, tmp_path)
        run_study(study, RunFolder(tmp_path / "out"), Attached(threads), quiet=True)
        return oodsweep.open_results(tmp_path / "out").squeeze("g")

    return run


def test_a_cell_is_the_merge_of_its_parts(sums, tmp_path):
    found = sums()
    assert found.value.values.tolist() == [-1, 3, 10]
    assert found.seconds.values.tolist() == [7, 2.5, 4.5]
    assert set(Sums.computed.values()) == {1}
    folder = RunFolder(tmp_path / "out")
    assert stored_scores(folder.path, {"g": 0, "m": 0})["known"].tolist() == [0, 1, 2]
    assert stored_scores(folder.path, {"g": 0, "m": 4})["terms"].tolist() == [1, 2, 3, 4]
    assert not folder.parts.exists()


def test_plan_and_run_say_what_was_read(sums, tmp_path, monkeypatch):
    monkeypatch.setattr(Sums, "describe", lambda _: ["weight: 1 row"])
    study = Study("sums", Sums(tmp_path), {"grid": {"g": 0, "m": 3}}, tmp_path)
    summary = plan_study(study, RunFolder(tmp_path / "out"), Local()).summary()
    assert (summary["read"], summary["distinct"], summary["tasks"]) == (["weight: 1 row"], 1, 3)
    sums()
    assert "weight: 1 row" in (tmp_path / "out" / "logs" / "driver.log").read_text()


def test_finished_parts_survive_a_stop(sums, tmp_path, monkeypatch):
    put = ArrayStore.put
    stored = []

    def stop_after_storing(store, items):
        if not stored:
            put(store, items[:3])
            stored.extend(items[:3])
        raise RunError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(ArrayStore, "put", stop_after_storing)
        with pytest.raises(RunError, match="stopped"):
            sums([9])
    Sums.computed.clear()
    assert sums([9]).value.item() == 45
    assert len(Sums.computed) == 9 - len(stored) < 9


@pytest.mark.parametrize(("change", "value", "redone"), [(None, 10, 0), ("file", 20, 4), ("schema", 10, 4)])
def test_a_stored_part_counts_only_for_the_same_files_and_schema(sums, tmp_path, change, value, redone):
    Sums.errors[4, "merge"] = OSError("try again")
    assert sums([4]).status.item() == "failed"
    Sums.errors.clear()
    Sums.computed.clear()
    if change == "file":
        (tmp_path / "weight").write_text("2.0")
    assert sums([4], labels="ab" if change == "schema" else "a").value.item() == value
    assert len(Sums.computed) == redone
    assert not (tmp_path / "out" / "parts.sqlite").exists()


def test_a_merged_cell_depends_on_the_files_of_its_parts(sums, tmp_path):
    assert sums([2]).value.item() == 3
    (tmp_path / "weight").write_text("2.0")
    assert sums([2]).value.item() == 6


def test_a_file_that_changes_between_two_parts_matches_neither_state():
    joined = join_files([{"a": "1", "b": "1"}, {"a": "2"}, {"a": "1", "c": "1"}])
    assert joined.pop("a") not in ("1", "2")
    assert joined == {"b": "1", "c": "1"}


@pytest.mark.parametrize(("error", "status"), [(UndefinedError("no"), "undefined"), (OSError("no"), "failed")])
def test_an_error_in_a_part_ends_its_cell_and_no_other(sums, error, status):
    Sums.errors[60, "1"] = error
    found = sums([2, 60])
    assert found.status.values.tolist() == ["done", status]
    assert found.value.values[0] == 3
    assert len(Sums.computed) < 60


def test_one_cell_in_this_process(sums, tmp_path):
    assert [compute_cell(Sums(tmp_path), 0, member).values["value"] for member in (0, 4)] == [[-1], [10]]
    Sums.errors[4, "2"] = ZeroDivisionError()
    with pytest.raises(ZeroDivisionError):
        compute_cell(Sums(tmp_path), 0, 4)
    assert list(Sums.computed.values()) == [2, 2, 1, 1]

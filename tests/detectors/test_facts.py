import numpy as np
import pytest

from oodsweep.detectors import facts
from oodsweep.detectors.facts import Timesheet, fact, query_fact
from oodsweep.detectors.measure import Measure, Size, timed
from oodsweep.detectors.rows import Queries, Training


class Clock:
    now = 0.0

    def spend(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(facts, "perf_counter", lambda: clock.now)
    return clock


@pytest.fixture
def train():
    return Training(np.eye(2))


@fact
def scatter(train, clock):
    clock.spend(60)


@fact
def factor(train, clock):
    scatter(train, clock)
    clock.spend(10)


def test_functions_of_one_name_do_not_share_a_value(train):
    def named_moments(value):
        def moments(*owners):
            return value

        return moments

    queries = Queries(np.eye(2))
    assert [fact(named_moments(value))(train) for value in (1, 2)] == [1, 2]
    assert [query_fact(named_moments(value))(train, queries) for value in (1, 2)] == [1, 2]


def test_a_facts_time_is_divided_among_all_that_it_serves(train, clock):
    sheet = Timesheet()
    for user, used in [("md", factor), ("mdp", factor), ("residual", scatter), ("md", factor), ("ed", None)]:
        with sheet.charging(user):
            clock.spend(1)
            if used:
                used(train, clock)
    seconds = {user: sheet.seconds(user) for user in ("md", "mdp", "residual", "ed")}
    assert seconds == {"md": 2 + 5 + 20, "mdp": 1 + 5 + 20, "residual": 1 + 20, "ed": 1}
    assert sum(seconds.values()) == clock.now


def test_a_fact_is_paid_for_under_one_sheet(train, clock):
    sheets = [Timesheet(), Timesheet()]
    for sheet, used in zip(sheets, (scatter, factor), strict=True):
        with sheet.charging("md"):
            used(train, clock)
    assert [sheet.seconds("md") for sheet in sheets] == [60, 10]


def test_a_fact_that_fails_is_paid_for_and_not_kept(train, clock):
    @fact
    def singular(train):
        clock.spend(4)
        raise ArithmeticError

    sheet = Timesheet()
    for user in "ab":
        with pytest.raises(ArithmeticError), sheet.charging(user):
            singular(train)
    assert [sheet.seconds(user) for user in "ab"] == [4, 4]


def test_results_wait_for_those_that_share_their_facts_but_not_behind_long_work(train, clock):
    class Costing(Measure):
        def __init__(self, seconds):
            self.seconds = seconds

        def work(self, size):
            return {"scatter": (60, 0), self: (self.seconds, 0)}

    def compute(measure):
        scatter(train, clock)
        clock.spend(measure.seconds)
        return measure.seconds

    family = [Costing(0.25), Costing(0.5), Costing(100)]
    reports = [(result, seconds, clock.now) for _, result, seconds in timed(family, Size(2, 2, 2, 2), compute)]
    assert reports == [(0.25, 30.25, 60.75), (0.5, 30.5, 60.75), (100, 120, 160.75)]

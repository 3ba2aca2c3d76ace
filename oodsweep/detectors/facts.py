"""Facts: what is computed about rows once and shared by all the measures that ask for it, and who pays for it."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from time import perf_counter
from typing import Any, NamedTuple, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def fact(compute: F) -> F:
    """Compute something about training rows once, for each set of further arguments."""

    @wraps(compute)
    def shared(owner: Any, *args: Hashable) -> Any:
        key = (shared, *args)
        if key not in owner.facts:
            owner.facts[key] = _establish(compute, owner, *args)
        return _use(owner.facts[key])

    return cast(F, shared)


def query_fact(compute: F) -> F:
    """Compute something about queries and a model once, and keep it while both live."""

    @wraps(compute)
    def shared(model: Any, queries: Any, *args: Hashable) -> Any:
        facts = queries.facts.setdefault(model, {})
        key = (shared, *args)
        if key not in facts:
            facts[key] = _establish(compute, model, queries, *args)
        return _use(facts[key])

    return cast(F, shared)


class _Bill:
    """The time of a piece of work, without that of the facts that it used."""

    __slots__ = ("facts", "payers", "seconds", "sheet")

    def __init__(self, sheet: object) -> None:
        self.sheet = sheet
        self.seconds = 0.0
        self.facts: set[_Bill] = set()
        self.payers = 0


class _Entry(NamedTuple):
    value: Any
    bill: _Bill | None
    """None if nobody was timing."""


class _Running(threading.local):
    bill: _Bill | None = None


_running = _Running()


class _Timer:
    """Moves the time of a `with` block from the bill that is running, if any, to one of its own."""

    def __init__(self, sheet: object) -> None:
        self.bill = _Bill(sheet)

    def __enter__(self) -> None:
        self._outer = _running.bill
        _running.bill = self.bill
        self._start = perf_counter()

    def __exit__(self, *error: object) -> None:
        elapsed = perf_counter() - self._start
        self.bill.seconds += elapsed
        _running.bill = self._outer
        if self._outer is not None:
            self._outer.seconds -= elapsed
            self._outer.facts.add(self.bill)  # also if it failed: the attempt took time


def _establish(compute: Callable[..., Any], *args: Any) -> _Entry:
    if _running.bill is None:
        return _Entry(compute(*args), None)
    timer = _Timer(_running.bill.sheet)
    with timer:
        return _Entry(compute(*args), timer.bill)


def _use(entry: _Entry) -> Any:
    running = _running.bill
    if running is not None and entry.bill is not None and entry.bill.sheet is running.sheet:
        running.facts.add(entry.bill)
    return entry.value


class Timesheet:
    """Measures the time of several users of facts, and divides that of each fact among those that used it.

    A fact that was computed before, or under another sheet, is free.

    >>> sheet = Timesheet()
    >>> with sheet.charging("knn"):
    ...     pass
    >>> sheet.seconds("knn") >= sheet.seconds("lof") == 0
    True
    """

    def __init__(self) -> None:
        self._mark = object()  # stands for the sheet in the facts' bills, which outlive it
        self._unread: list[tuple[Hashable, _Bill]] = []
        self._bills: dict[Hashable, set[_Bill]] = {}

    def charging(self, user: Hashable) -> _Timer:
        """Return a context manager that charges the time of its block to `user`. Threads may each have one."""
        timer = _Timer(self._mark)
        self._unread.append((user, timer.bill))
        return timer

    def seconds(self, user: Hashable) -> float:
        """Return a user's own time, and its share of each fact among the users so far. Call it outside the blocks."""
        while self._unread:
            payer, bill = self._unread.pop()
            _add(bill, self._bills.setdefault(payer, set()))
        return sum(bill.seconds / bill.payers for bill in self._bills.get(user, ()))


def _add(bill: _Bill, account: set[_Bill]) -> None:
    """Put a bill on a user's account, and those of the facts behind it."""
    account.add(bill)
    bill.payers += 1
    for used in bill.facts:
        if used not in account:
            _add(used, account)

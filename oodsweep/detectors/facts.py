"""Facts: what is computed about rows once, and shared by all the measures that ask for it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def fact(compute: F) -> F:
    """Compute something about training rows once, for each set of further arguments."""

    @wraps(compute)
    def shared(owner: Any, *args: Hashable) -> Any:
        if (key := (compute.__name__, *args)) not in owner.facts:
            owner.facts[key] = compute(owner, *args)
        return owner.facts[key]

    return cast(F, shared)


def query_fact(compute: F) -> F:
    """Compute something about queries and a model once, and keep it while both live."""

    @wraps(compute)
    def shared(model: Any, queries: Any, *args: Hashable) -> Any:
        facts = queries.facts.setdefault(model, {})
        if (key := (compute.__name__, *args)) not in facts:
            facts[key] = compute(model, queries, *args)
        return facts[key]

    return cast(F, shared)

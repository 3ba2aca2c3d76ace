"""The errors that users are meant to read, and the wording that they share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

_MOST_NAMES = 25


class InputError(ValueError):
    """A bad study, file or call. The command line exits with 2."""


class RunError(RuntimeError):
    """The cluster or the disk stopped a run; finished cells are kept. The command line exits with 1."""


class UndefinedError(ValueError):
    """The quantity has no value for these data, such as a Mahalanobis distance at n <= d."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a mistyped `name` of some `kind`, which is none of those `known`.

    Examples
    --------
    >>> print(unknown_name("detector", "kkn", ["knn", "lof"]))
    unknown detector 'kkn'; did you mean 'knn'? (choose from knn, lof)
    """
    names = [str(option) for option in known]
    if not names:
        return InputError(f"unknown {kind} {name!r} (there is none)")
    close = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f"; did you mean {close[0]!r}?" if close else ""
    more = ", ..." if len(names) > _MOST_NAMES else ""
    return InputError(f"unknown {kind} {name!r}{hint} (choose from {', '.join(names[:_MOST_NAMES])}{more})")


def last_line(reason: str) -> str:
    """Cut a `reason`, which may be a traceback, down to its cause."""
    return reason.strip().rpartition("\n")[2]


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional `module`, or name the command that installs the `extra` that has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'this needs {module} ({error}); in a clone of oodsweep, install it with: pip install ".[{extra}]"'
        ) from error

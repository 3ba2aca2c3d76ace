"""The errors that users are meant to read, and the wording that they share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A bad study, file or call. The command line exits with 2."""


class RunError(RuntimeError):
    """The cluster or the disk stopped a run; finished cells are kept. The command line exits with 1."""


class UndefinedError(ValueError):
    """The quantity has no value for these data, such as a Mahalanobis distance at n <= d."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a mistyped name.

    >>> print(unknown_name("detector", "kkn", ["knn", "lof"]))
    unknown detector 'kkn'; did you mean 'knn'? (choose from knn, lof)
    """
    names = [str(option) for option in known]
    close = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f"; did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(names[:25]) + (", ..." if len(names) > 25 else "")
    return InputError(f"unknown {kind} {name!r}{hint} ({f'choose from {listed}' if names else 'there is none'})")


def last_line(reason: str) -> str:
    """Cut a traceback down to its cause."""
    return reason.strip().rpartition("\n")[2]


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'this needs {module} ({error}); in a clone of oodsweep, install it with: pip install ".[{extra}]"'
        ) from error

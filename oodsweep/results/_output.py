"""What the files that a user asks for have in common."""

import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path

from oodsweep.errors import InputError

_FORMULA = re.compile(r"(?![+-]([\d.]+(e[+-]?\d+)?|inf)$)(\s*[=+\-@]|[\t\r])")


def destination(name: str | PathLike[str], formats: Collection[str]) -> tuple[Path, str]:
    """Return the path, with its folder made, and the format that its suffix names."""
    path = Path(name)
    suffix = path.suffix.lower().removeprefix(".")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if suffix not in formats:
        raise InputError(f"the name {path} must end in {' or '.join(f'.{known}' for known in formats)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path, suffix


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a label in a CSV file as a formula.

    >>> [spreadsheet_text(text) for text in ("=1+1", "knn(k=5)", "-1", "-1e-05")]
    ["'=1+1", 'knn(k=5)', '-1', '-1e-05']
    """
    return f"'{text}" if _FORMULA.match(text) else text

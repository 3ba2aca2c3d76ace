"""Check the name of a file that the user wants written."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

from oodsweep.errors import InputError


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

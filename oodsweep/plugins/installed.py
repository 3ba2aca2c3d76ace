"""Telling users' own files from installed ones, and finding modules without importing them."""

import hashlib
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import oodsweep

_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")
_PYTHON_FOLDERS = (
    sysconfig.get_path("stdlib") + os.sep,
    sysconfig.get_path("platstdlib") + os.sep,
    str(Path(oodsweep.__file__).parent) + os.sep,
    "<frozen ",
)


def is_installed_file(path: str) -> bool:
    """Say whether a file lies with Python, oodsweep or the installed packages.

    Parameters
    ----------
    path : str
        An absolute path, or the file name of a code object.
    """
    return path.startswith(_PYTHON_FOLDERS) or any(folder in path for folder in _PACKAGE_FOLDERS)


def is_library(spec: ModuleSpec) -> bool:
    """Say whether a top-level module is installed. One that is installed as editable is the user's own.

    Parameters
    ----------
    spec : ModuleSpec
        Where the module was found.
    """
    places = _places(spec)
    return bool(places) and all(is_installed_file(f"{place}/") or _owners(place) for place in places)


def library_version(spec: ModuleSpec) -> str:
    """Identify the release of an installed top-level module.

    Parameters
    ----------
    spec : ModuleSpec
        Where the module was found.
    """
    if spec.name == "oodsweep":
        return oodsweep.__version__
    return " ".join(_owners(place) or _code_digest(place) for place in _places(spec))


def locate(name: str, search_path: Sequence[str]) -> ModuleSpec | None:
    """Find a module as `import` would, without running it or its packages.

    Parameters
    ----------
    name : str
        The module's full name.
    search_path : sequence of str
        What stands for `sys.path`.
    """
    package, _, _ = name.rpartition(".")
    if package:
        parent = locate(package, search_path)
        folders = parent.submodule_search_locations if parent else None
        finders = filter(None, map(pkgutil.get_importer, folders or []))
        return next(filter(None, (finder.find_spec(name) for finder in finders)), None)
    for finder in sys.meta_path:
        if type(finder).__module__.startswith("oodsweep."):
            continue
        spec = finder.find_spec(name, search_path if finder is PathFinder else None)  # type: ignore[comparison-overlap]
        if spec is not None:
            return spec
    return None


def _places(spec: ModuleSpec) -> list[Path]:
    """Return the folders of a package, or the file of a plain module."""
    if spec.submodule_search_locations and not spec.has_location:
        return [Path(folder) for folder in spec.submodule_search_locations]
    if not spec.has_location or spec.origin is None:
        return []
    file = Path(spec.origin)
    return [file if spec.submodule_search_locations is None else file.parent]


@lru_cache(maxsize=1024)
def _owners(place: Path) -> str:
    """Name the distributions that put a package or a module where it is."""
    owners = []
    prefixes = (f"{place.name}/", f"{place.name},")
    for record in sorted(place.parent.glob("*.dist-info/RECORD")):
        listing = record.read_text(encoding="utf-8")
        if place.name in listing and any(line.startswith(prefixes) for line in listing.splitlines()):
            owners.append(record.parent.stem)
            if record.with_name("direct_url.json").exists():  # from a folder or a clone, whose version seldom moves
                owners.append(_code_digest(place))
    return " ".join(owners)


@cache
def _code_digest(place: Path) -> str:
    files = sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()[:8]

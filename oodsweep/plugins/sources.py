"""The user's modules as texts, in the form in which they travel to the workers."""

import importlib.util
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

from oodsweep.plugins.dependencies import Naming, absolute
from oodsweep.plugins.installed import is_library, locate
from oodsweep.plugins.syntax import Statements, read_statements


class Source(NamedTuple):
    """One of the user's modules: its full name, its file and its text."""

    name: str
    file: str
    text: str

    @classmethod
    def read(cls, name: str, file: str) -> "Source":
        """Read the module `name` from `file`."""
        return cls(name, file, importlib.util.decode_source(Path(file).read_bytes()))

    @property
    def statements(self) -> Statements:
        """Its syntax."""
        return read_statements(self.text)

    @property
    def is_package(self) -> bool:
        """Whether it is the `__init__.py` of a package."""
        return self.file.endswith("/__init__.py")

    @property
    def package(self) -> str:
        """Where its relative imports start."""
        return self.name if self.is_package else self.name.rpartition(".")[0]

    @property
    def short_file(self) -> str:
        """Its file, from the folder on the search path: `pkg/helper.py`."""
        depth = self.name.count(".") + 1 + self.is_package
        return "/".join(Path(self.file).parts[-depth:])


@dataclass(frozen=True)
class Code:
    """What a process needs to run a plug-in as the driver saw it.

    Parameters
    ----------
    home : str
        The plug-in's file, module or object. Later code with the same home replaces this.
    entry : str
        The module that holds it; empty for an object.
    modules : dict
        The user's modules that it is known to import, by name.
    folder : str or None
        Where its neighbours are.
    driver_path : tuple of str
        The driver's `sys.path`, without the installed packages.
    naming : Naming
        How the files that it reads are named.
    spelled : frozenset of str
        The absolute paths that stand in it.
    computes_imports : bool
        Whether it may import modules by a name that it does not spell out.
    """

    home: str
    entry: str
    modules: dict[str, Source]
    folder: str | None
    driver_path: tuple[str, ...]
    naming: Naming
    spelled: frozenset[str] = frozenset()
    computes_imports: bool = False


class Imports:
    """Follows import statements through the user's modules, without running any.

    Parameters
    ----------
    search_path : sequence of str
        What stands for `sys.path`.
    known : dict
        Modules that were read already, by name.
    """

    def __init__(self, search_path: Sequence[str], known: dict[str, Source]) -> None:
        self._search_path = list(search_path)
        self._sources: dict[str, Source | None] = dict(known)
        self._libraries: dict[str, ModuleSpec | None] = {}

    def follow(self, names: Iterable[str], stop: str = "") -> tuple[dict[str, Source], dict[str, ModuleSpec]]:
        """Return the user's modules and the installed packages that these imports lead to.

        Parameters
        ----------
        names : iterable of str
            Modules. Those that do not exist are passed over, as in `try: import cupy`.
        stop : str, optional
            A module whose own imports are not followed.
        """
        sources: dict[str, Source] = {}
        libraries: dict[str, ModuleSpec] = {}
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            top = name.partition(".")[0]
            if name in sources or top in sys.stdlib_module_names or top == "__main__":
                continue
            library = None if self._sources.get(name) else self._library(top)
            source = None if library else self._source(name)
            if library:
                libraries[top] = library
            elif source:
                sources[name] = source
                waiting += [] if name == stop else source.statements.imports(source.package)
        return sources, libraries

    def is_current(self, skip: Collection[str] = ()) -> bool:
        """Say whether each import, but for those in `skip`, would still find the same text, or still find none."""
        return all(self._find_source(name) == source for name, source in self._sources.items() if name not in skip)

    def _library(self, top: str) -> ModuleSpec | None:
        if top not in self._libraries:
            spec = locate(top, self._search_path)
            self._libraries[top] = spec if spec and is_library(spec) else None
        return self._libraries[top]

    def _source(self, name: str) -> Source | None:
        if name not in self._sources:
            self._sources[name] = self._find_source(name)
        return self._sources[name]

    def _find_source(self, name: str) -> Source | None:
        file = source_file(locate(name, self._search_path))
        return Source.read(name, file) if file else None


def source_file(spec: ModuleSpec | None) -> str | None:
    """Return the Python file of a module, if it has one.

    Parameters
    ----------
    spec : ModuleSpec or None
        Where the module was found.
    """
    if spec is None or spec.origin is None or not spec.origin.endswith(".py"):
        return None
    return absolute(spec.origin) if Path(spec.origin).is_file() else None

"""The driver's reading of a file or module that a label names: its code, and the key of each name in it."""

import os
import sys
import uuid
from dataclasses import replace
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from oodsweep._core.digests import digest
from oodsweep.errors import InputError
from oodsweep.plugins.dependencies import Naming, absolute
from oodsweep.plugins.installed import is_installed_file, is_library, library_version, locate
from oodsweep.plugins.plugin import Plugin
from oodsweep.plugins.sources import Code, Imports, Source
from oodsweep.plugins.stage import stage
from oodsweep.plugins.syntax import COMPUTED_IMPORTS, LOCATING_WORDS, Statements, imported_names
from oodsweep.plugins.watch import spelled_paths
from oodsweep.plugins.workspace import Workspace, keep_workspace

_MOST_PROGRAMS = 64
_programs: dict[tuple[Any, ...], "Program"] = {}


def find_program(source: str, base: Path) -> "Program":
    """Read a file or module, unless it and all that it imports are as they were the last time.

    Parameters
    ----------
    source : str
        What stands before the colon in a label.
    base : Path
        The study's folder, resolved.
    """
    key = (source, base, Path.cwd(), *stage.outer_path())
    program = _programs.pop(key, None)
    if program is None or not program.is_current():
        program = Program(source, base)
    _programs[key] = program
    if len(_programs) > _MOST_PROGRAMS:
        del _programs[next(iter(_programs))]
    return program


class Program:
    """A file or module, imported once to see which of the user's modules it loads, from wherever.

    Parameters
    ----------
    source : str
        What stands before the colon in a label.
    base : Path
        The study's folder, resolved.
    """

    def __init__(self, source: str, base: Path) -> None:
        start = _start(source, base)
        workspace = Workspace(start)
        workspace.load(lambda: workspace.table.import_module(start.entry))
        self._files = start.modules
        self._loaded = start.modules | workspace.unsent
        self._imports = Imports(workspace.table.search_path, self._loaded)
        self._parents = imported_names(start.entry, [], 0, "")
        modules, _ = self._imports.follow([*self._loaded, *self._parents])
        self._code = with_modules(start, modules)
        self._plugins: dict[str, Plugin] = {}
        workspace.adopt(self._code)
        keep_workspace(workspace)

    def is_current(self) -> bool:
        """Say whether reading it again would give the same."""
        try:
            same_file = all(Source.read(name, source.file) == source for name, source in self._files.items())
            return same_file and self._imports.is_current(skip=self._files)
        except OSError:
            return False

    def plugin(self, name: str, params: dict[str, Any]) -> Plugin:
        """Make the plug-in for one of its names.

        Parameters
        ----------
        name : str
            The name, which may have dots.
        params : dict
            The arguments in the label.
        """
        if name not in self._plugins:
            self._plugins[name] = self._first_plugin(name)
        return replace(self._plugins[name], params=params, token=uuid.uuid4().hex)

    def _first_plugin(self, name: str) -> Plugin:
        code = self._code
        entry = code.modules.get(code.entry)
        if entry is None:
            helpers, libraries = self._imports.follow([*self._loaded, *self._parents])
            own: list[Any] = [code.entry]
        else:
            statements = entry.statements.needed_by(name.partition(".")[0])
            helpers, libraries = self._reached(entry, statements)
            parts = [(statements, entry), *((helper.statements, helper) for helper in helpers.values())]
            if any(part.is_reflective or entry.name in part.imports(source.package) for part, source in parts):
                statements = entry.statements
                helpers, libraries = self._reached(entry, statements)
            own = module_key(entry, statements, code.naming.base)
        sources = [*filter(None, [entry]), *helpers.values()]
        return Plugin(
            name=name,
            params={},
            context=make_context(name, own, helpers, libraries, code.naming.base),
            sources={source.short_file: source.text for source in sources},
            code=code,
            libraries=tuple(sorted(libraries)),
        )

    def _reached(self, entry: Source, statements: Statements) -> tuple[dict[str, Source], dict[str, ModuleSpec]]:
        names = [*self._loaded, *self._parents, *statements.imports(entry.package)]
        helpers, libraries = self._imports.follow(names, stop=entry.name)
        del helpers[entry.name]
        return helpers, libraries


def make_context(
    name: str, own: Any, helpers: dict[str, Source], libraries: dict[str, ModuleSpec], base: str
) -> dict[str, str]:
    """Return the parts of a plug-in's key, under the names that `plan` gives them when they change.

    Parameters
    ----------
    name : str
        The plug-in's name.
    own : JSON value
        What stands for its own code.
    helpers, libraries : dict
        The user's modules and the installed packages that it imports.
    base : str
        The study's folder.
    """
    versions = {top: library_version(spec) for top, spec in libraries.items()}
    context = {f"the code of {name}": digest([own, versions])}
    for helper in helpers.values():
        context[f"{helper.short_file} (imported by {name})"] = digest(module_key(helper, helper.statements, base))
    return context


def with_modules(code: Code, modules: dict[str, Source]) -> Code:
    """Add modules to code, with what their texts say about the files that they will read.

    Parameters
    ----------
    code : Code
        Without them.
    modules : dict
        The user's modules that it imports.
    """
    words = set().union(*(source.statements.words for source in modules.values()))
    strings = set().union(*(source.statements.strings for source in modules.values()))
    return replace(
        code,
        modules=modules,
        naming=replace(code.naming, locates_itself=code.naming.locates_itself or bool(words & LOCATING_WORDS)),
        spelled=code.spelled | spelled_paths(strings),
        computes_imports=code.computes_imports or bool(words & COMPUTED_IMPORTS),
    )


def bare_code(home: str, base: Path, folder: Path | None = None) -> Code:
    """Describe the driver's surroundings, for code whose modules are still to be added.

    Parameters
    ----------
    home : str
        The plug-in's file, module or object.
    base : Path
        The study's folder, resolved.
    folder : Path, optional
        Where its neighbours are.
    """
    entries = [absolute(str(entry)) for entry in stage.outer_path()]
    return Code(
        home=f"{home} in {base}",
        entry="",
        modules={},
        folder=str(folder) if folder else None,
        driver_path=tuple(entry for entry in entries if not is_installed_file(entry + os.sep)),
        naming=Naming(str(base), str(Path.cwd())),
    )


def module_key(source: Source, statements: Statements, base: str) -> list[str]:
    """Return what stands for a module in a key. Equal texts in two folders may read other files beside them."""
    if statements.words & (LOCATING_WORDS | COMPUTED_IMPORTS):
        return [statements.digest, os.path.relpath(source.file, base)]
    return [statements.digest]


def _start(source: str, base: Path) -> Code:
    """Return the code of a file or module, as far as it is known before it has been imported."""
    if source.lower().endswith(".py"):
        file = (base / Path(source).expanduser()).resolve()
        name = file.stem.replace(".", "_")
        if name in sys.stdlib_module_names or name.startswith("__"):
            name = f"plugin_{name}"
        folder = file.parent
        if Source.read(name, str(file)).statements.imports_relatively:
            folder = next(parent for parent in file.parents[1:] if not (parent / "__init__.py").exists())
            name = ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
        code = replace(bare_code(str(file), base, folder), entry=name)
        return with_modules(code, {name: Source.read(name, str(file))})
    top = source.partition(".")[0]
    spec = locate(top, stage.outer_path())
    if top in sys.stdlib_module_names or (spec is not None and is_library(spec)):
        return replace(bare_code(source, base), entry=source)
    if locate(source, [str(base), *stage.outer_path()]) is None:
        raise InputError(f"there is no module {source!r}: install it, or name a file such as mylab.py:MyScore")
    return replace(bare_code(source, base, base), entry=source)

"""A private table of modules for each body of user code, which `sys.modules` shows only while that code runs.

A process outlives edits, studies use the same module names, and a notebook has imported its own copies. So nothing
of the user's is ever taken from `sys.modules`, or left there, and no bytecode cache is read.
"""

import builtins
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from oodsweep.plugins.installed import is_installed_file, is_library, locate
from oodsweep.plugins.observing import is_users_import, unobserved
from oodsweep.plugins.sources import Code, Source, source_file
from oodsweep.plugins.syntax import COMPUTED_IMPORTS


class ModuleTable:
    """The user's modules as one plug-in sees them. It is also the finder that loads them.

    Parameters
    ----------
    code : Code
        The texts that the driver sent, and where to look for others.
    on_unsent : callable
        Is called with the name, the spec (None if it is missing) and the source (None if it has none) of each of the
        user's modules that the driver did not send.

    Attributes
    ----------
    modules : dict
        The modules that are loaded.
    search_path : list of str
        Its `sys.path`, which the code may change.
    builtins : dict
        The builtins of its modules.
    """

    def __init__(self, code: Code, on_unsent: Callable[[str, ModuleSpec | None, Source | None], None]) -> None:
        self.code = code
        self.modules: dict[str, ModuleType] = {}
        self.search_path = _search_path(code)
        self.builtins = vars(builtins) | {"__import__": self._import}
        self.own_tops = {name.partition(".")[0] for name in code.modules}
        self.own_names: set[str] = set()
        self._judged = set(sys.stdlib_module_names) | {"oodsweep", "__main__", "__mp_main__"}
        self._on_unsent = on_unsent

    def loaded(self) -> list[ModuleType]:
        """Return its modules. It has to be entered."""
        with _stage.turn:
            modules = sys.modules if _stage.shown is self else self.modules
            return [modules[name] for name in sorted(self.own_names) if name in modules]

    def enter(self) -> None:
        """Show this table in `sys.modules` and `sys.path`, until `leave`."""
        _stage.enter(self)

    def leave(self) -> None:
        """Undo `enter`."""
        _stage.leave(self)

    def claim(self, name: str) -> None:
        """Make sure that, if `name` is the user's, importing it gives this table's copy."""
        top = name.partition(".")[0]
        if top in self._judged:
            return
        with unobserved():
            spec = locate(top, self.search_path) or getattr(sys.modules.get(top), "__spec__", None)
            if spec is None or not is_library(spec):
                _stage.reserve(self, top)
        self._judged.add(top)

    def claim_all(self) -> None:
        """Claim each of the user's modules that others have imported, for code that may ask for any of them."""
        for name, module in sys.modules.copy().items():
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if file and not is_installed_file(file):
                self.claim(name)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        """Find the module `name`, in the folders `path` of its package, if it is the user's. See `importlib.abc`."""
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or (top != name and top not in self.own_tops):
            return None
        with unobserved():
            return self._find(name, path)

    def _find(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path.copy() if not isinstance(finder, ModuleTable))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        file = source_file(spec)
        source = self.code.modules.get(name)
        if source and file and file != source.file and name != self.code.entry and Path(source.file).exists():
            source = None  # the code has changed `sys.path` since the driver looked
        if source is None:
            if spec is None and any(sent.startswith(f"{name}.") for sent in self.code.modules):
                spec = ModuleSpec(name, None, is_package=True)  # a folder with no __init__.py, on another machine
            elif spec is None:
                if is_users_import():
                    self._on_unsent(name, None, None)
                return None
            elif path is None and is_library(spec):
                return None
            source = Source.read(name, file) if file else None
            self._on_unsent(name, spec, source)
        self.own_tops.add(name.partition(".")[0])
        self.own_names.add(name)
        if source is None:
            return spec
        if any(word in source.text for word in COMPUTED_IMPORTS):
            self.claim_all()
        return spec_from_file_location(name, source.file, loader=_TextLoader(source, self.builtins))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Run an import statement against this table, though another thread may have shown another."""
        if level == 0:
            if name.partition(".")[0] in sys.stdlib_module_names:
                return builtins.__import__(name, globals, locals, fromlist, level)
            self.claim(name)
        _stage.enter(self, importing=True)
        try:
            return builtins.__import__(name, globals, locals, fromlist, level)
        finally:
            _stage.leave(self, importing=True)

    def import_module(self, name: str) -> ModuleType:
        """Import the module `name` into this table."""
        return self._import(name, fromlist=["__name__"])


def _search_path(code: Code) -> list[str]:
    """Put the plug-in's folder first, as for a script, but not ahead of the standard library."""
    own = _stage.outer_path()
    standard = [entry for entry in own if is_installed_file(f"{entry}/") and not entry.endswith("-packages")]
    folders = [code.folder] if code.folder else []
    return list(dict.fromkeys([*standard, *folders, *code.driver_path, *own]))


class _TextLoader(SourceFileLoader):
    """Runs a module from the text that was fingerprinted, so that an edit during a run cannot reach its results."""

    def __init__(self, source: Source, module_builtins: dict[str, Any]) -> None:
        super().__init__(source.name, source.file)
        self._text = source.text
        self._builtins = module_builtins

    def get_source(self, fullname: str) -> str:
        return self._text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class _Stage:
    """Decides which table `sys` shows. Threads run different tables at once, but take turns to import."""

    def __init__(self) -> None:
        self.turn = threading.Condition()
        self.shown: ModuleTable | None = None
        self._entered: list[ModuleTable] = []
        self._importing: list[tuple[ModuleTable, int]] = []
        self._hidden: dict[str, ModuleType] = {}
        self._outer_path = sys.path

    def outer_path(self) -> list[str]:
        with self.turn:
            return list(self._outer_path if self.shown else sys.path)

    def enter(self, table: ModuleTable, *, importing: bool = False) -> None:
        thread = threading.get_ident()
        with self.turn:
            while any(other is not table and owner != thread for other, owner in self._importing):
                self.turn.wait()
            self._entered.append(table)
            if importing:
                self._importing.append((table, thread))
            self._show(table)

    def leave(self, table: ModuleTable, *, importing: bool = False) -> None:
        with self.turn:
            self._entered.remove(table)
            if importing:
                self._importing.remove((table, threading.get_ident()))
                self.turn.notify_all()
            if self._importing:
                self._show(self._importing[-1][0])
            else:
                self._show(self._entered[-1] if self._entered else None)

    def reserve(self, table: ModuleTable, top: str) -> None:
        with self.turn:
            if top not in table.own_tops:
                table.own_tops.add(top)
                if self.shown is table:
                    self._hide(top)

    def _show(self, table: ModuleTable | None) -> None:
        if table is self.shown:
            return
        if self.shown is not None:
            self.shown.modules = {name: sys.modules.pop(name) for name in self.shown.own_names & sys.modules.keys()}
            self.shown.search_path = sys.path
            sys.modules.update(self._hidden)
            self._hidden.clear()
            sys.path = self._outer_path
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self.shown]
        self.shown = table
        if table is not None:
            for top in table.own_tops & sys.modules.keys():
                self._hide(top)
            sys.modules.update(table.modules)
            self._outer_path = sys.path
            sys.path = table.search_path
            sys.meta_path = [table, *sys.meta_path]  # a new list, since another thread may be going through the old

    def _hide(self, top: str) -> None:
        names = [top] if top in sys.modules else []
        if hasattr(sys.modules.get(top), "__path__"):
            names += [name for name in sys.modules.copy() if name.startswith(f"{top}.")]
        self._hidden |= {name: sys.modules.pop(name) for name in names}


_stage = _Stage()


def outer_path() -> list[str]:
    """Return `sys.path` as it is outside any plug-in."""
    return _stage.outer_path()


def shown_table() -> ModuleTable | None:
    """Return the table that `sys.modules` shows, if any."""
    return _stage.shown

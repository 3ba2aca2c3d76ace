"""A private table of modules for each body of user code, which `sys.modules` shows only while that code runs.

A process outlives edits, studies use the same module names, and a notebook has imported its own copies. So nothing
of the user's is ever taken from `sys.modules`, or left there, and no bytecode cache is read.
"""

import builtins
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from oodsweep.plugins.callers import is_loading_library, is_users_import
from oodsweep.plugins.dependencies import absolute
from oodsweep.plugins.installed import is_installed_file, is_library, locate
from oodsweep.plugins.observing import unobserved
from oodsweep.plugins.sources import Code, Source, source_file
from oodsweep.plugins.stage import stage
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
    own_names, own_tops : set of str
        The names of the modules that it has found, and the top-level names under which it hides others' modules.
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
        self._first_path = set(self.search_path)
        self._earlier_names = set(sys.modules)

    def claim(self, name: str) -> None:
        """Make sure that, if `name` is the user's, importing it gives this table's copy."""
        top = name.partition(".")[0]
        if top in self._judged:
            return
        with unobserved():
            spec = locate(top, self.search_path)
            if spec is None and top in self._earlier_names:
                spec = getattr(sys.modules.get(top), "__spec__", None)
            if spec is not None and not is_library(spec):
                stage.reserve(self, top)
        if spec is not None:
            self._judged.add(top)

    def claim_all(self) -> None:
        """Claim each of the user's modules that others have imported, for code that may ask for any of them."""
        for name, file in _module_files().items():
            if not is_installed_file(file):
                self.claim(name)

    def take_over(self, files: set[str]) -> None:
        """Make its own any module that the code ran from one of these `files`, and put in `sys.modules` itself."""
        for name, file in _module_files().items():
            if name not in self._earlier_names and not is_installed_file(file) and absolute(file) in files:
                self.own_names.add(name)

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
        sent = self.code.modules.get(name)
        if sent and not (spec and self._is_shadowed(sent, spec)):
            return self._own_spec(sent)
        if spec is None and any(other.startswith(f"{name}.") for other in self.code.modules):
            spec = ModuleSpec(name, None, is_package=True)  # a folder with no __init__.py, on another machine
        if spec is None:
            if is_users_import():
                self._on_unsent(name, None, None)
            return None
        # A package may, as it starts, import a module that it wrote to a temporary folder.
        if path is None and (is_library(spec) or (self._is_in_added_folder(spec) and is_loading_library())):
            return None
        file = source_file(spec)
        source = Source.read(name, file) if file else None
        self._on_unsent(name, spec, source)
        if source:
            return self._own_spec(source)
        self._note_own(name)
        return spec

    def _own_spec(self, source: Source) -> ModuleSpec | None:
        self._note_own(source.name)
        may_compute_imports = any(word in source.text for word in COMPUTED_IMPORTS)  # quicker than parsing
        if may_compute_imports and source.statements.words & COMPUTED_IMPORTS:
            self.claim_all()
        return spec_from_file_location(source.name, source.file, loader=_TextLoader(source, self.builtins))

    def _note_own(self, name: str) -> None:
        self.own_tops.add(name.partition(".")[0])
        self.own_names.add(name)

    def _is_shadowed(self, sent: Source, spec: ModuleSpec) -> bool:
        """Say whether the code has changed `sys.path` since the driver looked, so that the name leads elsewhere."""
        if sent.name == self.code.entry or source_file(spec) in (None, sent.file):
            return False
        return self._is_in_added_folder(spec) and Path(sent.file).exists()

    def _is_in_added_folder(self, spec: ModuleSpec) -> bool:
        file = source_file(spec) or ""
        root = file.removesuffix("/" + Source(spec.name, file, "").short_file)
        return any(absolute(str(folder)) == root for folder in sys.path if folder not in self._first_path)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Run an import statement against this table, though another thread may have shown another."""
        if level == 0:
            if name.partition(".")[0] in sys.stdlib_module_names:
                return builtins.__import__(name, globals, locals, fromlist, level)
            self.claim(name)
        stage.enter(self, importing=True)
        try:
            return builtins.__import__(name, globals, locals, fromlist, level)
        finally:
            stage.leave(self, importing=True)

    def import_module(self, name: str) -> ModuleType:
        """Import the module `name` into this table."""
        return self._import(name, fromlist=["__name__"])


def _module_files() -> dict[str, str]:
    modules = {name: module for name, module in sys.modules.copy().items() if type(module) is ModuleType}
    files = {name: vars(module).get("__file__") for name, module in modules.items()}
    return {name: file for name, file in files.items() if file}


def _search_path(code: Code) -> list[str]:
    """Put the plug-in's folder first, as for a script, but not ahead of the standard library."""
    own = stage.outer_path()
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

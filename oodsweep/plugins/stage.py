"""Swapping a plug-in's own modules and search path into `sys` while it runs, and out again."""

import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Protocol

from oodsweep.plugins.installed import is_installed_file


class Table(Protocol):
    """What can be shown: see `ModuleTable`."""

    modules: dict[str, ModuleType]
    search_path: list[str]
    own_tops: set[str]
    own_names: set[str]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None, /) -> ModuleSpec | None:
        """Find a module."""


class Stage:
    """Decides which table `sys` shows. Threads run different tables at once, but take turns to import."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._shown: Table | None = None
        self._entered: list[Table] = []
        self._importing: list[tuple[Table, int]] = []
        self._hidden: dict[str, ModuleType] = {}
        self._outer_path = sys.path
        self._shown_length = 0

    def outer_path(self) -> list[str]:
        """Return `sys.path` as it is outside any plug-in."""
        with self._turn:
            return list(self._outer_path if self._shown else sys.path)

    def enter(self, table: Table, *, importing: bool = False) -> None:
        """Show a `table` until `leave`. While it is `importing`, no other thread shows another."""
        thread = threading.get_ident()
        with self._turn:
            while any(other is not table and owner != thread for other, owner in self._importing):
                self._turn.wait()
            self._entered.append(table)
            if importing:
                self._importing.append((table, thread))
            self._show(table)

    def leave(self, table: Table, *, importing: bool = False) -> None:
        """Undo `enter` of the same `table`, with the same `importing`."""
        with self._turn:
            self._entered.remove(table)
            if importing:
                self._importing.remove((table, threading.get_ident()))
                self._turn.notify_all()
            if self._importing:
                self._show(self._importing[-1][0])
            else:
                self._show(self._entered[-1] if self._entered else None)

    def reserve(self, table: Table, top: str) -> None:
        """Hide others' copies of the module `top`, and of its submodules, whenever `table` is shown."""
        with self._turn:
            if top not in table.own_tops:
                table.own_tops.add(top)
                if self._shown is table:
                    self._hide(top)

    def modules_of(self, table: Table) -> list[ModuleType]:
        """Return the modules that a `table` has loaded."""
        with self._turn:
            modules = sys.modules if self._shown is table else table.modules
            return [modules[name] for name in sorted(table.own_names) if name in modules]

    def _show(self, table: Table | None) -> None:
        if table is self._shown:
            return
        if self._shown is not None:
            self._take_down(self._shown)
        self._shown = table
        if table is not None:
            self._put_up(table)

    def _put_up(self, table: Table) -> None:
        for top in table.own_tops & sys.modules.keys():
            self._hide(top)
        sys.modules.update(table.modules)
        self._outer_path = sys.path
        sys.path = table.search_path
        self._shown_length = len(sys.path)
        sys.meta_path = [table, *sys.meta_path]  # a new list, since another thread may be going through the old

    def _take_down(self, table: Table) -> None:
        table.modules = {name: sys.modules.pop(name) for name in table.own_names & sys.modules.keys()}
        sys.modules.update(self._hidden)
        self._hidden.clear()
        if len(sys.path) != self._shown_length:  # a package may have added a folder that it needs later
            added = [entry for entry in sys.path if entry not in self._outer_path]
            self._outer_path += [entry for entry in added if is_installed_file(f"{entry}/")]
        table.search_path = sys.path
        sys.path = self._outer_path
        sys.meta_path = [finder for finder in sys.meta_path if finder is not table]

    def _hide(self, top: str) -> None:
        names = [top] if top in sys.modules else []
        if hasattr(sys.modules.get(top), "__path__"):
            names += [name for name in sys.modules.copy() if name.startswith(f"{top}.")]
        self._hidden |= {name: sys.modules.pop(name) for name in names}


stage = Stage()

"""One loaded copy of the user's code, and the files that it holds something of."""

import importlib
import os
import threading
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from oodsweep.plugins import observing
from oodsweep.plugins.children import reports
from oodsweep.plugins.dependencies import IMPORTED, MISSING, add_digests, current_digest, file_digest
from oodsweep.plugins.importing import ModuleTable
from oodsweep.plugins.sources import Code, Source
from oodsweep.plugins.stage import stage
from oodsweep.plugins.state import Snapshot
from oodsweep.plugins.watch import Setting, Watch

_MOST_WORKSPACES = 16
_workspaces: dict[str, "Workspace"] = {}
_lock = threading.RLock()
_first_digest = cache(file_digest)  # a compiled module is never loaded anew


class Workspace:
    """The user's modules in this process. It serves until a file that they hold something of changes.

    Parameters
    ----------
    code : Code
        What to load.

    Attributes
    ----------
    table : ModuleTable
        Its modules.
    setting : Setting
        What its watches share.
    kept : Watch
        The dependencies of all later cells: what was read on import, in another thread or process, or into a cache.
    in_libraries : dict
        The dependencies that an installed package may have cached, which loading the modules anew cannot undo.
    unsent : dict
        The modules that were imported though `code` does not have them.
    accounts : dict
        A watch for each plug-in that has run here, with all that it has read.
    calls : list of Watch
        Those of the calls in progress.
    """

    def __init__(self, code: Code) -> None:
        importlib.invalidate_caches()
        self.table = ModuleTable(code, self._note_unsent)
        self.setting = Setting(code.naming, code.spelled, self._note_unpickling)
        self.kept = Watch(self.setting)
        self.table.builtins[observing.BACKGROUND_WATCH] = self.kept
        self.in_libraries: dict[str, str] = {}
        self.unsent: dict[str, Source] = {}
        self.accounts: dict[str, Watch] = {}
        self.calls: list[Watch] = []
        self._target: Any = None
        self._snapshot: Snapshot | None = None
        self._loading = threading.RLock()
        self._module_dependencies: set[str] = set()

    @property
    def code(self) -> Code:
        """What it runs."""
        return self.table.code

    def adopt(self, code: Code) -> None:
        """Take `code`, which has the modules that were loaded so far: keys cover those from now on."""
        self.table.code = code
        self.table.own_tops |= {name.partition(".")[0] for name in code.modules}
        self.setting.naming = code.naming
        self.setting.spelled |= code.spelled
        for name in self._module_dependencies:
            self.kept.digests.pop(name, None)

    def is_current(self) -> bool:
        """Say whether all that the modules may hold of files is what those files hold."""
        held = self.kept.digests | self.in_libraries
        base = self.code.naming.base
        return all(current_digest(name, base, self.code.driver_path) == found for name, found in held.items())

    def load(self, make: Callable[[], Any]) -> Any:
        """Return what `make` gives, calling it only once. What it reads counts for all cells."""
        with self._loading:
            if self._snapshot is None:
                with Call(self, Watch(self.setting), self.kept):
                    self._target = make()
                self._snapshot = Snapshot(stage.modules_of(self.table), self._target)
            return self._target

    def settle(self, watch: Watch) -> None:
        """Find out whether what the call of this `watch` read outlives it, or what another thread's has cached."""
        if reports.has_children:
            observing.hear_children()
            self._add_from_children(watch)
        readers = [call for call in self.calls.copy() if call.digests]
        if not readers:
            return
        with observing.unobserved(), self._loading:
            watch.finish()
            cached = watch.through_libraries & watch.digests.keys()
            self.in_libraries |= {name: watch.digests[name] for name in cached}
            if watch.python_files():
                self.table.take_over(watch.python_files())
            if self._has_stored_anything():
                for call in readers:
                    add_digests(self.kept.digests, call.digests)

    def _add_from_children(self, watch: Watch) -> None:
        """Let what a child read count for all later cells, since it may live on, unless this call wrote it."""
        written = watch.written | {use.path for use in watch.of_children if use.is_written}
        for use in watch.of_children:
            if use.path not in written:
                add_digests(self.kept.digests, use.digests)

    def _has_stored_anything(self) -> bool:
        """Say whether the modules' state has changed since this was last asked."""
        before = self._snapshot
        if before is None or not before.is_complete:
            return True
        self._snapshot = Snapshot(stage.modules_of(self.table), self._target)
        return not before.matches(self._snapshot)

    def _depend_on_all_sources(self) -> None:
        """Let cells depend on each module in full, since code has reached them in a way that no key shows."""
        for source in self.code.modules.values():
            self._depend_on(source.name, source.file, source.statements.digest)

    def _note_unpickling(self, module: str) -> None:
        """A pickle may name any class of the user's, also one that the plug-in's code never mentions."""
        self.table.claim(module)
        if module in self.code.modules:
            self._depend_on_all_sources()

    def _note_unsent(self, name: str, spec: ModuleSpec | None, source: Source | None) -> None:
        if source is not None:
            self.unsent[name] = source
            self.setting.learn(source.statements)
            self._depend_on(name, source.file, source.statements.digest)
            if not source.statements.imports(source.package).isdisjoint(self.code.modules):
                self._depend_on_all_sources()
        elif spec is None:
            self._depend_on_absence(name)
        elif spec.has_location:
            file = str(getattr(spec.loader, "archive", spec.origin))
            self._depend_on(name, file, _first_digest(Path(file)))

    def _depend_on(self, name: str, file: str, digest: str) -> None:
        folders = [folder for folder in self.code.driver_path if folder != self.code.folder]
        short_file = Source(name, file, "").short_file
        if any(Path(folder, short_file) == Path(file) for folder in folders):
            names = [IMPORTED + short_file]
        else:
            names = self.setting.naming.names(file, self.setting.spelled)
        add_digests(self.kept.digests, dict.fromkeys(names, digest))
        if file.endswith(".py"):
            self._module_dependencies.update(names)

    def _depend_on_absence(self, name: str) -> None:
        stem = name.replace(".", os.sep)
        own_folders = [folder for folder in self.table.search_path if folder not in self.code.driver_path]
        for short_file in (f"{stem}.py", f"{stem}/__init__.py"):
            self.kept.digests[IMPORTED + short_file] = MISSING
            for folder in filter(None, [self.code.folder, *own_folders]):
                self.kept.look_for(str(Path(folder, short_file)))


class Call:
    """A context in which the user's code runs: with its own modules, and observed.

    Parameters
    ----------
    workspace : Workspace
        Where it runs.
    watch : Watch
        Gets what it reads.
    account : Watch, optional
        Gets the same at the end, and remembers what earlier calls wrote.
    """

    def __init__(self, workspace: Workspace, watch: Watch, account: Watch | None = None) -> None:
        self._workspace = workspace
        self._watch = watch
        self._account = account
        if account is not None:
            watch.written = account.written

    def __enter__(self) -> None:
        stage.enter(self._workspace.table)
        self._workspace.calls.append(self._watch)
        self._outer = observing.start(self._watch)

    def __exit__(self, *_: object) -> None:
        try:
            self._workspace.settle(self._watch)
            if self._account is not None:
                add_digests(self._account.digests, self._watch.digests)
        finally:
            observing.stop(self._watch, self._outer)
            self._workspace.calls.remove(self._watch)
            stage.leave(self._workspace.table)


def open_workspace(code: Code, token: str) -> Workspace:
    """Return the workspace for a plug-in. Its first visit checks that an earlier run has left nothing stale.

    Parameters
    ----------
    code : Code
        The plug-in's code.
    token : str
        Tells this plug-in, and its copies, from the same one in another run.
    """
    with _lock, observing.unobserved():
        workspace = _workspaces.get(code.home)
        if workspace is None or workspace.code != code or not (token in workspace.accounts or workspace.is_current()):
            workspace = Workspace(code)
        keep_workspace(workspace)
        if token not in workspace.accounts:
            observing.retire_children()
            workspace.accounts[token] = Watch(workspace.setting)
            if code.computes_imports:
                workspace.table.claim_all()
        return workspace


def keep_workspace(workspace: Workspace) -> None:
    """Let a workspace replace the earlier one of its home, for `open_workspace` to find.

    Parameters
    ----------
    workspace : Workspace
        The latest.
    """
    with _lock:
        earlier = _workspaces.pop(workspace.code.home, workspace)
        workspace.in_libraries = earlier.in_libraries | workspace.in_libraries
        _workspaces[workspace.code.home] = workspace
        if len(_workspaces) > _MOST_WORKSPACES:
            del _workspaces[next(iter(_workspaces))]

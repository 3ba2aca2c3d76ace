"""Reading a module without running it: what it imports, and which of its statements a name can depend on."""

import ast
import re
import symtable
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from oodsweep._core.digests import digest

_MAIN_TESTS = {"__name__ == '__main__'", "'__main__' == __name__"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# With these, code reaches names that it does not spell out.
_REFLECTIVE_BUILTINS = {"globals", "locals", "eval", "exec"}
COMPUTED_IMPORTS = {"import_module", "__import__", "instantiate", "locate", "resolve_name", "run_module"}
_REFLECTIVE_WORDS = COMPUTED_IMPORTS | {"sys.modules", "vars()", "exec_module", "run_path", "getmodule", "f_globals"}
_REFLECTIVE_WORDS |= {"__globals__", "__subclasses__", "__init_subclass__", "metaclass"}
LOCATING_WORDS = {"__file__", "__path__", "__spec__", "resources", "pkgutil", "inspect"}
"""With these, code can find the files beside it."""
# Calls and decorators that make a value and leave no other trace.
_HARMLESS = {"abstractmethod", "cache", "cached_property", "classmethod", "contextmanager", "dataclass", "field"}
_HARMLESS |= {"float", "frozenset", "guvectorize", "inference_mode", "jit", "lru_cache", "njit", "no_grad", "property"}
_HARMLESS |= {"range", "setter", "staticmethod", "total_ordering", "vectorize"}


class Statements:
    """Top-level statements of one module, without comments, layout, docstrings or the `__main__` block.

    Parameters
    ----------
    text : str
        The whole module.
    nodes : list of ast.stmt
        Some or all of its statements.
    """

    def __init__(self, text: str, nodes: list[ast.stmt]) -> None:
        self._text = text
        self._nodes = nodes

    @cached_property
    def digest(self) -> str:
        """A digest that changes with any edit that could change what the statements do."""
        if self.words & {"__doc__", "getdoc"}:
            return digest(self._text)
        return digest([ast.unparse(node) for node in self._nodes])

    @cached_property
    def words(self) -> set[str]:
        """The names and attributes that occur."""
        return {word for node in self._walk() for word in _words(node)}

    @cached_property
    def strings(self) -> set[str]:
        """The text constants that occur."""
        return {node.value for node in self._walk() if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    @cached_property
    def is_reflective(self) -> bool:
        """Whether the statements may reach code by a name that they compute."""
        names = {node.id for node in self._walk() if isinstance(node, ast.Name)}
        return bool(names & _REFLECTIVE_BUILTINS or self.words & _REFLECTIVE_WORDS)

    @property
    def imports_relatively(self) -> bool:
        """Whether the module can only be loaded as part of a package."""
        return any(isinstance(node, ast.ImportFrom) and node.level for node in self._nodes)

    def imports(self, package: str) -> set[str]:
        """Return the full name of each module that may be imported, inside functions too.

        Parameters
        ----------
        package : str
            Where relative imports start.
        """
        found: set[str] = set()
        for node in self._walk():
            if isinstance(node, ast.Import):
                for alias in node.names:
                    found |= imported_names(alias.name, [], 0, package)
            elif isinstance(node, ast.ImportFrom):
                found |= imported_names(node.module or "", [alias.name for alias in node.names], node.level, package)
        return found

    def needed_by(self, name: str) -> "Statements":
        """Leave out the statements that only bind names which neither `name` nor the module's start-up reaches.

        Parameters
        ----------
        name : str
            A top-level name of the module.
        """
        mentioned = set().union(*self._mentions)
        optional = {
            place: _bound_names(node)
            for place, node in enumerate(self._nodes)
            if _is_inert(node) or (_is_plain_import(node) and _bound_names(node) <= mentioned)
        }  # an import that nothing uses is there for its effect
        reached = {name, "__getattr__"}
        kept = set(range(len(self._nodes))) - optional.keys()
        while True:
            reached = reached.union(*(self._mentions[place] for place in kept))
            further = {place for place, names in optional.items() if names & reached} - kept
            if not further:
                return Statements(self._text, [self._nodes[place] for place in sorted(kept)])
            kept |= further

    @cached_property
    def _mentions(self) -> list[set[str]]:
        return [_mentioned_globals(node) for node in self._nodes]

    def _walk(self) -> Iterator[ast.AST]:
        for node in self._nodes:
            yield from ast.walk(node)


@lru_cache(maxsize=1024)
def read_statements(text: str) -> Statements:
    """Parse a module. One with a syntax error stands for its text, and fails when it is imported.

    Parameters
    ----------
    text : str
        The module's source.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # they come again when the module is compiled
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return Statements(text, [ast.Expr(ast.Constant(text))])
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            node.body = [child for child in node.body if not _is_docstring(child)] or [ast.Pass()]
    return Statements(text, list(_top_level(tree.body)))


def imported_names(module: str, members: Iterable[str], level: int, package: str) -> set[str]:
    """Return each module that one import statement may load.

    Parameters
    ----------
    module : str
        What follows `import`, or stands between `from` and `import`, without leading dots.
    members : iterable of str
        The names after `from ... import`, which may be submodules.
    level : int
        The number of leading dots.
    package : str
        Where relative imports start.

    Examples
    --------
    >>> sorted(imported_names("b", ["c"], 1, "a"))
    ['a', 'a.b', 'a.b.c']
    """
    start = package.rsplit(".", level - 1)[0] if level else ""
    parts = [part for part in f"{start}.{module}".split(".") if part]
    names = {".".join(parts[: count + 1]) for count in range(len(parts))}
    return names | {".".join([*parts, member]) for member in members if member != "*"}


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that an import runs, with one name to an import statement."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_TESTS:
            yield from _top_level(node.orelse)
        elif isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        elif not _is_docstring(node):
            yield node


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _words(node: ast.AST) -> list[str]:
    match node:
        case ast.Attribute(value=ast.Name(id="sys"), attr="modules"):
            return ["sys.modules"]
        case ast.ImportFrom(module="sys", names=aliases):
            return [f"sys.{alias.name}" for alias in aliases]
        case ast.Call(func=ast.Name(id="vars"), args=[]):
            return ["vars()"]
        case ast.keyword(arg="metaclass"):
            return ["metaclass"]
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word) | ast.FunctionDef(name=word):
            return [word]
    return []


def _mentioned_globals(node: ast.stmt) -> set[str]:
    """Return the module's names that a statement may use. A formula or a query may name one in a string."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        return set()
    names: set[str] = set()
    tables = [symtable.symtable(ast.unparse(node), "<plug-in>", "exec")]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        is_function = isinstance(table, symtable.Function)
        names |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() or not is_function}
    for part in ast.walk(node):
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            names.update(re.findall(r"\w+", part.value))
    return names


def _bound_names(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}


def _is_plain_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _is_inert(node: ast.stmt) -> bool:
    """Say whether running a statement does nothing but bind names."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            plain = node.name != "__init_subclass__" and all(map(_is_harmless, node.decorator_list))
            return plain and _has_no_effect(node.args, *node.decorator_list)
        case ast.ClassDef():
            plain = not node.keywords and all(map(_is_harmless, node.decorator_list))
            return plain and _has_no_effect(*node.bases, *node.decorator_list) and all(map(_is_inert, node.body))
        case ast.Assign() | ast.AnnAssign():
            return _has_no_effect(node)
        case ast.Import(names=[ast.alias(name=module)]) | ast.ImportFrom(module=str(module), level=0):
            is_standard = module.partition(".")[0] in sys.stdlib_module_names
            return is_standard and module != "__future__" and node.names[0].name != "*"
    return isinstance(node, ast.Pass)


def _has_no_effect(*nodes: ast.AST) -> bool:
    for part in (part for node in nodes for part in ast.walk(node)):
        if isinstance(part, ast.NamedExpr) or (isinstance(part, ast.Call) and not _is_harmless(part)):
            return False
        if isinstance(part, ast.Attribute | ast.Subscript) and isinstance(part.ctx, ast.Store):
            return False
    return True


def _is_harmless(node: ast.expr) -> bool:
    called = node.func if isinstance(node, ast.Call) else node
    return ast.unparse(called).rpartition(".")[2] in _HARMLESS

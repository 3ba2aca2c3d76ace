"""What a `[data.*]` table of a study says. No file is opened here."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Gt, Lt

from oodsweep._core.parsing import check_value, listed, table
from oodsweep.errors import InputError, unknown_name
from oodsweep.generators._reading.feature_file import FeatureFile
from oodsweep.generators.class_labels import label_text

HELD_OUT = "held_out"
_SINGLE_FILES = ("file", "train", "known", "validation", "validation_unknown")
_KEYS = (*_SINGLE_FILES, "test_share", "unknown", "unknown_labels", "groups", "head")
_DEFAULT_TEST_SHARE = 0.3


@dataclass(frozen=True)
class DataTable:
    """A `[data.*]` table, checked and with its paths resolved."""

    roles: tuple[tuple[str, FeatureFile], ...]
    """Each file under its role: "train" first (which `file` is, too), and an unknown set as "unknown.NAME"."""
    unknown_sets: tuple[str, ...]
    held_out: tuple[str, ...] | int
    """The classes to hold out, or how many of them the seed draws."""
    test_share: float | None
    """None unless one file is split."""
    groups: tuple[tuple[str, str], ...]
    """Pairs of an unknown set and its group."""
    head: Path | Literal["probe", "identity"] | None

    @classmethod
    def parse(cls, given: Any, where: str, base: Path) -> Self:
        """Check the table called `where`, whose paths are relative to `base`."""
        entries = table(given, where, _KEYS)
        test_share = _test_share(entries, where)
        files = {
            "train" if key == "file" else key: _feature_file(entries[key], f"{where}: {key}", base)
            for key in _SINGLE_FILES
            if key in entries
        }
        unknown = entries.get("unknown", {})
        if not isinstance(unknown, Mapping) or "path" in unknown:
            unknown = {"unknown": unknown}
        for name, entry in unknown.items():
            files[f"unknown.{name}"] = _feature_file(entry, f"{where}: {name}", base)
        held_out = _held_out(entries.get("unknown_labels", ()), where)
        sets = [str(name) for name in unknown]
        if held_out:
            sets.append(HELD_OUT)
        if not sets:
            raise InputError(f"{where} needs at least one unknown set: unknown or unknown_labels")
        if len(set(sets)) < len(sets):
            raise InputError(f"{where}: {HELD_OUT!r} names the set of unknown_labels; give the other one another name")
        if "known" in sets:
            raise InputError(f"{where}: an unknown set cannot be called 'known'")
        groups = _groups(entries.get("groups", {}), where, sets)
        head = _head(entries.get("head"), where, base)
        return cls(tuple(files.items()), tuple(sets), held_out, test_share, groups, head)

    @property
    def files(self) -> dict[str, FeatureFile]:
        """The feature files by role."""
        return dict(self.roles)

    @property
    def named_held_out(self) -> tuple[str, ...]:
        """The classes that are held out whatever the seed."""
        return () if isinstance(self.held_out, int) else self.held_out


def _test_share(entries: dict[str, Any], where: str) -> float | None:
    given = entries.keys() & {"file", "train", "known"}
    if given == {"file"}:
        share = entries.get("test_share", _DEFAULT_TEST_SHARE)
        return check_value(f"{where}: test_share", share, Annotated[float, Gt(0), Lt(1)])
    if given != {"train", "known"}:
        raise InputError(f"{where} needs train and known, or one file to split, and unknown or unknown_labels")
    if "test_share" in entries:
        raise InputError(f"{where}: test_share splits one file; write file in place of train and known")
    return None


def _feature_file(entry: Any, where: str, base: Path) -> FeatureFile:
    keys = [field.name for field in fields(FeatureFile)]
    options = table(entry, where, keys) if isinstance(entry, Mapping) else {"path": entry}
    if not isinstance(options.get("path"), str | Path):
        raise InputError(f'{where}: a file is "a/path" or {{ path = "a/path", labels = "name" }}, not {entry!r:.60}')
    options["path"] = base / Path(options["path"]).expanduser()
    file = FeatureFile(**options)
    if file.labels_path:
        return replace(file, labels=base / file.labels_path.expanduser())
    return file


def _held_out(given: Any, where: str) -> tuple[str, ...] | int:
    if isinstance(given, int):
        return check_value(f"{where}: unknown_labels", given, Annotated[int, Ge(1)])
    return tuple(sorted({label_text(label) for label in listed(given)}))


def _groups(given: Any, where: str, sets: list[str]) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, Mapping):
        raise InputError(f'{where}: groups is a table such as {{ near = ["a", "b"] }}, not {given!r:.60}')
    group_of: dict[str, str] = {}
    for group, members in given.items():
        for name in map(str, listed(members)):
            if name not in sets:
                raise unknown_name(f"unknown set in the groups of {where}", name, sets)
            if group_of.setdefault(name, str(group)) != str(group):
                raise InputError(f"{where}: the set {name!r} is in the groups {group_of[name]!r} and {group!r}")
    return tuple(group_of.items())


def _head(given: Any, where: str, base: Path) -> Path | Literal["probe", "identity"] | None:
    if given is None:
        return None
    if not isinstance(given, str | Path):
        raise InputError(f'{where}: head is a file, "probe" or "identity", not {given!r:.60}')
    match str(given).strip().lower():
        case "probe":
            return "probe"
        case "identity":
            return "identity"
    if not Path(given).suffix:
        raise unknown_name(f"head in {where}", given, ["probe", "identity", "a file such as head.npz"])
    return base / Path(given).expanduser()

"""The reference page lists the public names, and each explains its parameters."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import oodsweep

PAGE = (Path(__file__).parent.parent / "docs/reference.md").read_text()
MODULES = [
    pytest.param(name, marks=pytest.mark.extras if name.endswith("subspaces") else ())
    for name in re.findall(r"`(oodsweep[.\w]*)`", PAGE)
]


def listed_names(module):
    """Read the names in a module's row of the page, or in the first column under its heading."""
    if row := re.search(rf"(?m)^\| `{module}` \|(.*?)\|", PAGE):
        return set(re.findall(r"`(\w+)`", row[1]))
    section = PAGE.partition(f"## `{module}`")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", section))))


def unexplained(function):
    documented = " ".join(re.findall(r"(?m)^(\*{0,2}\w+(?:, \*{0,2}\w+)*)(?: : .*)?$", inspect.getdoc(function) or ""))
    return set(inspect.signature(function).parameters) - {"self", *re.findall(r"\w+", documented)}


@pytest.mark.parametrize("name", MODULES)
def test_the_page_lists_a_modules_public_names(name):
    assert listed_names(name) == set(importlib.import_module(name).__all__)


@pytest.mark.parametrize("name", MODULES)
def test_every_parameter_is_explained(name):
    module = importlib.import_module(name)
    public = {entry: getattr(module, entry) for entry in module.__all__}
    gaps = {
        entry: unexplained(value)
        for entry, value in public.items()
        if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception | Figure))
    }
    assert not {entry: names for entry, names in gaps.items() if names}


def test_every_public_package_says_what_it_offers():
    root = Path(oodsweep.__file__).parent
    packages = [file for file in root.rglob("__init__.py") if not re.search(r"(^|/)_\w+/", str(file.relative_to(root)))]
    assert len(packages) > 5
    assert [file for file in packages if "__all__" not in file.read_text()] == []

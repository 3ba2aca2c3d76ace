"""An estimator's docstring, gathered from those of the classes that declare its parameters."""

import inspect
import re

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(?P<name>\w+)(?: : (?P<kind>.*?)(?:, default.*)?)?$(?P<text>(?:\n {4}.*)*)", re.MULTILINE)


def _sections(cls: type) -> dict[str, str]:
    """Cut a class's own numpydoc docstring at its headings; the text before the first is under ""."""
    summary, *rest = _HEADING.split(inspect.cleandoc(cls.__doc__ or ""))
    return {"": summary.strip()} | {heading: text.strip() for heading, text in zip(rest[::2], rest[1::2], strict=True)}


def gather_help(measure: type, estimator: type, defaults: dict[str, object]) -> str:
    """Write the docstring of the estimator of a measure.

    Parameters
    ----------
    measure
        Gives the summary, the references and, with its bases, the text on its parameters.
    estimator
        Gives, with its bases, the text on the other parameters and the attributes.
    defaults
        The parameters in their order, with their defaults.
    """
    sections: dict[str, str] = {}
    entries: dict[str, re.Match[str]] = {}
    for cls in (*reversed(estimator.__mro__), *reversed(measure.__mro__)):
        if cls.__module__.startswith("oodsweep."):
            own = _sections(cls)
            sections |= own
            entries |= {entry["name"]: entry for entry in _ENTRY.finditer(own.get("Parameters", ""))}
    sections["Parameters"] = "\n".join(_describe(name, value, entries.get(name)) for name, value in defaults.items())
    headings = [heading for heading in ("Parameters", "Attributes", "Notes", "References") if heading in sections]
    return "\n\n".join([sections[""], *(f"{name}\n{'-' * len(name)}\n{sections[name]}" for name in headings)])


def _describe(name: str, default: object, entry: re.Match[str] | None) -> str:
    kind = f"{entry['kind']}, " if entry and entry["kind"] else ""
    return f"{name} : {kind}default={default!r}{entry['text'] if entry else ''}"

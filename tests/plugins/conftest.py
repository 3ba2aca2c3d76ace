import sys
import textwrap

import pytest

from oodsweep._core.parsing import parse_label
from oodsweep.plugins import current_digests, files_read, find_plugin


class Project:
    """A study's folder, and a memo that keeps each result under the rule of the real one."""

    def __init__(self, path):
        self.path = path
        self.memo = {}
        self.computed = []

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def plugin(self, given="lab.py:f"):
        return find_plugin(parse_label(given) if isinstance(given, str) else given, self.path)[1]

    def run(self, xs=(1, 2), given="lab.py:f"):
        """Return the function's value for each x; `computed` lists those that the memo did not have."""
        plugin = self.plugin(given)
        self.computed = []
        values = []
        for x in xs:
            key = (plugin.fingerprint, x)
            value, files = self.memo.get(key, (None, None))
            if files is None or current_digests(files, self.path) != files:
                value = plugin.call_cell({"x": x})
                self.memo[key] = (value, files_read([plugin]))
                self.computed.append(x)
            values.append(value)
        return values

    def dependencies(self):
        return {name for _, files in self.memo.values() for name in files}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = set(sys.modules)
    yield Project(tmp_path / "study")
    for name in sys.modules.keys() - before:  # what a test imported, as a notebook would
        if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", None)):
            del sys.modules[name]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a module as pip would, with a version."""

    def put(name, text, version="1.0"):
        site = tmp_path / f"env-{version}" / "site-packages"
        record = site / f"{name}-{version}.dist-info" / "RECORD"
        record.parent.mkdir(parents=True)
        record.write_text(f"{name}.py,,\n")
        (site / f"{name}.py").write_text(textwrap.dedent(text))
        monkeypatch.syspath_prepend(site)

    return put

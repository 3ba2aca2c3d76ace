import tempfile

import pytest


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch):
    """Work in an empty folder, with a cache of rows of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    return tmp_path

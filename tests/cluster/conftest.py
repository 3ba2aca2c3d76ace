import pytest
from running import open_lab


@pytest.fixture
def lab(tmp_path):
    with open_lab(tmp_path) as lab:
        yield lab

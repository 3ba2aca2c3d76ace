"""Short digests that stand for values, and for this copy of oodsweep."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import oodsweep


def digest(value: Any) -> str:
    """Hash any `value` that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


@cache
def own_code() -> str:
    """Identify this copy of oodsweep, also between releases."""
    files = sorted(Path(oodsweep.__file__).parent.rglob("*.py"))
    return f"{oodsweep.__version__} ({hashlib.sha256(b''.join(file.read_bytes() for file in files)).hexdigest()[:8]})"

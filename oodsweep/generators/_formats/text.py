"""Opening text files, which may be compressed."""

import bz2
import gzip
import json
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def file_type(path: Path) -> str:
    """Return the suffix that names a file's format.

    >>> file_type(Path("train.CSV.gz"))
    '.csv'
    """
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _DECOMPRESSORS else suffix


def open_text(path: Path) -> TextIO:
    """Open UTF-8 text, or the UTF-16 that Excel saves."""
    opener = _DECOMPRESSORS.get(path.suffix.lower(), open)
    with opener(path, "rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return opener(path, "rt", encoding=encoding)

"""The studies that ship with oodsweep. The first line of each describes it."""

import re
from pathlib import Path

__all__ = ["shipped"]


def shipped() -> dict[str, Path]:
    """Return their files by name, with fig3-2 before fig3-10."""
    files = sorted(Path(__file__).parent.glob("*.toml"), key=_with_padded_numbers)
    return {file.stem: file for file in files}


def _with_padded_numbers(file: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(3), file.stem)

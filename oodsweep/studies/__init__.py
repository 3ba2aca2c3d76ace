"""The studies that ship with oodsweep. The first line of each describes it."""

from pathlib import Path


def shipped() -> dict[str, Path]:
    """Return their files by name."""
    return dict(sorted((file.stem, file) for file in Path(__file__).parent.glob("*.toml")))

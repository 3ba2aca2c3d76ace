"""What encoders read: a table of texts, or a folder of images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from oodsweep.errors import InputError
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.tables import read_table, take_column, take_labels
from oodsweep.generators.class_labels import label_array

Kind = Literal["texts", "images"]


@dataclass(frozen=True, eq=False)
class Corpus:
    """Texts, or the paths of images, with their labels if they have any."""

    path: Path
    kind: Kind
    items: list[str]
    labels: np.ndarray | None


def read_corpus(path: Path, *, text: str = "text", label: str | None = None) -> Corpus:
    """Read the columns `text` and `label` of a table, or list a folder that has one folder of images per class."""
    with naming_file(path):
        path.stat()  # a mistyped folder is missing, not a file of unknown type
        return _list_images(path) if path.is_dir() else _read_texts(path, text, label)


def open_image(name: str) -> Image.Image:
    """Load an image upright and in RGB."""
    with naming_file(Path(name)), Image.open(name) as image:
        if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
            raise InputError("has more than 8 bits a channel; scale it to 8 bits")
        return ImageOps.exif_transpose(image).convert("RGBA").convert("RGB")


def _read_texts(path: Path, text: str, label: str | None) -> Corpus:
    table = read_table(path, text, numeric=False)
    column, labels = take_column(table, text), take_labels(table, label)
    for at, value in column.items():
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"{table.index.name} {at} has no text")
    texts = column.str.strip().str.normalize("NFC").tolist()
    return Corpus(path, "texts", texts, None if labels is None else label_array(labels))


def _list_images(folder: Path) -> Corpus:
    suffixes = {suffix for suffix, name in Image.registered_extensions().items() if name in Image.OPEN}
    # The first level is listed apart, because rglob does not follow a class folder that is a link.
    found = (path.relative_to(folder) for top in folder.iterdir() for path in (top, *top.rglob("*")))
    images = sorted(
        path
        for path in found
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.parts)
        and not (folder / path).is_dir()
    )
    if not images:
        raise InputError("holds no images")
    loose = [path for path in images if len(path.parts) == 1]
    if 0 < len(loose) < len(images):
        raise InputError(f"{loose[0]} is in no class's folder")
    labels = None if loose else label_array(np.array([path.parts[0] for path in images]))
    return Corpus(folder, "images", [str(folder / path) for path in images], labels)

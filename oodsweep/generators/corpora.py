"""What encoders read: a table of texts, or a folder of images."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from oodsweep.errors import InputError
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._formats.table import Request
from oodsweep.generators._formats.tables import open_table
from oodsweep.generators.class_labels import label_array

__all__ = ["Corpus", "Kind", "open_image", "read_corpus"]

Kind = Literal["texts", "images"]


@dataclass(frozen=True, eq=False)
class Corpus:
    """Texts, or the paths of images, with their labels if they have any.

    Parameters
    ----------
    path : Path
        The table or the folder.
    kind : {"texts", "images"}
    items : list of str
    labels : ndarray of str, or None
    """

    path: Path
    kind: Kind
    items: list[str]
    labels: np.ndarray | None


def read_corpus(path: Path, *, text: str = "text", label: str | None = None) -> Corpus:
    """Read the texts of a table, or list the images of a folder.

    Parameters
    ----------
    path : Path
        A table, a .txt file with one text a line, or a folder that may have one folder of images for each class.
    text : str, default="text"
        The column of texts.
    label : str, optional
        The column of classes. By default it is "label", if the table has that.
    """
    path = Path(path)
    with naming_file(path):
        path.stat()  # a mistyped folder is missing, not a file of unknown type
        return _list_images(path) if path.is_dir() else _read_texts(path, text, label)


def open_image(name: str) -> Image.Image:
    """Load an image upright and in RGB.

    Parameters
    ----------
    name : str
        The image's path.
    """
    with naming_file(Path(name)), Image.open(name) as image:
        if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
            raise InputError("has more than 8 bits a channel; scale it to 8 bits")
        return ImageOps.exif_transpose(image).convert("RGBA").convert("RGB")


def _read_texts(path: Path, text: str, label: str | None) -> Corpus:
    table = open_table(path, Request(numeric=False, key=text, named=(label,) if label else ()))
    text_at = table.position(text)
    label_at = table.position(label) if label else table.find("label")
    cells = table.load(range(len(table.names)))
    texts = []
    for at, value in cells[text_at].items():
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"{cells.index.name} {at} has no text")
        texts.append(unicodedata.normalize("NFC", value.strip()))
    return Corpus(path, "texts", texts, None if label_at is None else label_array(cells[label_at]))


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

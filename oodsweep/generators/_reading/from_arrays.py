"""Features and labels from a file of arrays, with the record that oodsweep keeps of their model."""

import numpy as np

from oodsweep.errors import InputError
from oodsweep.generators._formats.archives import Archive, load_array, open_archive
from oodsweep.generators._formats.arrays import feature_rows, find_features, find_labels
from oodsweep.generators._formats.cache import Gather
from oodsweep.generators._formats.faults import naming_file
from oodsweep.generators._reading import doubts
from oodsweep.generators._reading.feature_file import FeatureFile, Features
from oodsweep.generators._reading.label_files import checked_labels, read_label_file

SPACE_KEY = "feature_space"
FITTED_KEY = "fitted_classes"
TRAINED_KEY = "trained_on"
_SAMPLED_ROWS = 100
_SMALLEST_IMAGE = 8


def read_feature_arrays(file: FeatureFile, like: Features | None, gather: Gather) -> Features:
    """Read a file of arrays. Keys that `file` does not give are found by shape."""
    with naming_file(file.path):
        if file.ignore or file.header is not None or file.features is True or len(file.feature_names) > 1:
            raise InputError("holds arrays, which have no columns or header; features and labels name one array each")
        archive = open_archive(file.path)
        record = {key: load_array(archive, key) for key in (SPACE_KEY, FITTED_KEY, TRAINED_KEY) if key in archive}
        key = str(file.features) if file.features else find_features(_without(archive, *record, file.labels))
        stored = load_array(archive, key)
        rows = feature_rows(stored, gather)
        if not record:
            _refuse_images(rows, stored.dtype)
        label_name = file.label_key
        if file.labels is None:
            label_name = find_labels(_without(archive, *record, key), len(rows))
        labels = None if label_name is None else checked_labels(load_array(archive, label_name), len(rows))
        if labels is None and file.labels is None and not like and not record:
            doubts.refuse_class_column(rows)
    if file.labels_path:
        labels = read_label_file(file, len(rows), {})
    return Features(
        rows,
        labels,
        space=str(record[SPACE_KEY]) if SPACE_KEY in record else None,
        fitted_classes=tuple(map(str, record.get(FITTED_KEY, ()))),
        trained_on=bool(record.get(TRAINED_KEY, False)),
        label_name=label_name,
    )


def _without(archive: Archive, *keys: object) -> Archive:
    return {key: array for key, array in archive.items() if key not in keys}


def _refuse_images(rows: np.ndarray, stored_type: np.dtype) -> None:
    """Images have the shape of sampled features, but are bytes, or squares of whole numbers."""
    if rows.ndim != 3 or rows.shape[2] == 1:
        return
    first = rows[:_SAMPLED_ROWS]
    is_square = rows.shape[1] == rows.shape[2] >= _SMALLEST_IMAGE
    if stored_type == np.uint8 or (is_square and (first == np.round(first)).all()):
        raise InputError(
            f"holds whole numbers of shape {rows.shape}, which look like images and not like (rows, features, samples);"
            " save them with .reshape(len(x), -1)"
        )

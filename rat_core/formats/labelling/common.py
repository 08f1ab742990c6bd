"""What the labelling tools' formats need to know about tracks and their sequence."""

import numpy as np

from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.tracking.offline.labels import NOTE

UNNAMED = "object"


def description(tracks: BoxTable) -> str:
    """How the tracks were made."""
    return NOTE if tracks.is_offline else "Machine-made tracks; no person has checked them."


def class_name(label: str) -> str:
    """A class as a label's name, which may be neither empty nor hold control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in label).strip() or UNNAMED


def class_names(tracks: BoxTable) -> list[str]:
    """The names of the classes that occur, sorted."""
    return sorted({class_name(label) for label in np.unique(tracks.classes).tolist()})


def image_size(tracks: BoxTable, sequence: Sequence) -> tuple[int, int]:
    """Width and height: as stated, or of a picture, or else the least that holds the boxes."""
    cameras = (sensor.camera.size for sensor in sequence.sensors if sensor.camera)
    size = sequence.image_size or next(cameras, None)
    if size is None and sequence.images and (image := next(sequence.images([0]), None)) is not None:
        size = image.shape[1::-1]
    width, height = np.ceil(size or tracks.boxes[:, 2:].max(axis=0, initial=1))
    return int(width), int(height)


def attributes(tracks: BoxTable) -> dict[str, list]:
    """Each box's score and, if they are known, its confidence and whether it was detected."""
    columns = {"score": tracks.scores.round(4).tolist()}
    if "confidences" in tracks.extras:
        columns["confidence"] = tracks.extras["confidences"].astype(float).round(4).tolist()
    if tracks.is_offline:
        columns["detected"] = tracks.extras["detected"].tolist()
    return columns

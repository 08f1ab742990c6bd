"""Ultralytics' `save_txt`: a folder with a text file for each frame that has detections."""

import re
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.detections.frames import ELSEWHERE, Frames
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.columns import BoxFile, Layout

_ROW = Layout(("class", "centre_x", "centre_y", "width", "height", "score", "id"), required=5)
_FRACTION = rb" +(0|1|0\.\d+|1\.0+|\d(\.\d+)?e-\d+)"
_START = re.compile(rb"\W*\d+(%s){4}(\s|$)" % _FRACTION)
_FARTHEST = 2.0  # image sizes; a box that reaches beyond it is in pixels
_FILES_SNIFFED = 20


def is_yolo(folder: Path) -> bool:
    """Whether a folder's text files start with a class and four fractions."""

    def starts_so(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(_START.match(file.read(200)))

    return any(map(starts_so, label_files(folder)[:_FILES_SNIFFED]))


def find(path: Path, options: ReadOptions) -> list[Source]:
    """No sequences, as the files give neither the images' size nor the number of frames."""
    if is_yolo(path):
        raise InputError(
            f"{path} has boxes as fractions of images whose size it does not give; "
            f"give the video or the pictures as DATA, with --detections {path}"
        )
    return []


def label_files(folder: Path) -> list[Path]:
    """The frames' files in a folder, or in its labels/."""
    files = visible_files(folder / "labels", ".txt") or visible_files(folder, ".txt")
    return [file for file in files if file.name.lower() != "classes.txt"]


def read_detections(frames: Frames, image_size: tuple[int, int]) -> BoxTable:
    """The detections in the folder at `frames.path`, in pixels of a (width, height)."""
    files = label_files(frames.path)
    indices = frames.by_name([file.stem for file in files]).tolist()
    tables = [
        _read_frame(file, index, image_size)
        for file, index in zip(files, indices, strict=True)
        if index != ELSEWHERE
    ]
    return BoxTable.concatenate([BoxTable.build(), *tables])


def _read_frame(path: Path, index: int, image_size: tuple[int, int]) -> BoxTable:
    file = BoxFile(path, _ROW)
    if file.text.width > len(_ROW.names):
        cause = f"{file.text.width} numbers are a mask, keypoints or a rotated box, not a plain box"
        raise file.text.error(0, f"{cause}; save the results of a detection model")
    boxes, scores = file.boxes(), file.scores()
    is_fraction = ~(np.abs(boxes) > _FARTHEST).any(axis=1)
    file.require(is_fraction, "centre_x", "the box at {} is not in fractions of the image")
    if "id" in file:
        file.whole_numbers("id")  # or else the row is the outline of a mask
    else:  # without `save_conf`, a tracker's id comes where the score would
        is_id = scores % 1 == 0
        file.require(is_id | (scores < 1), "score", "{} is neither a score nor a track's id")
        scores = np.where(is_id, 1.0, scores)
    classes = [re.sub(r"\.0*(e\+00)?$", "", name) for name in file.classes().tolist()]
    frames = np.full(len(boxes), index)
    return BoxTable.build(frames, boxes * np.tile(image_size, 2), scores, classes=classes)

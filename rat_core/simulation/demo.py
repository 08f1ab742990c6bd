"""The demo's drive: a simulated sequence, labelled as a driving benchmark is, and its pictures."""

from collections.abc import Iterable, Iterator

import numpy as np

from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image
from rat_core.simulation.clips import simulate_drive

# Objects below these limits, which follow KITTI's, are not scored.
MIN_HEIGHT = 25  # px
MIN_VISIBLE = 0.5  # of a box's area

_CELL = 4  # px; visibility is measured on a grid
_NOBODY = -1
_BACKGROUND, _OBJECT, _OUTLINE = 40, 95, 60  # shades of grey


def demo_drive(seed: int, seconds: float) -> Sequence:
    """A drive to be scored by KITTI's rules, which leave small and hidden objects out."""
    clip = simulate_drive(seed, seconds)
    assert clip.image_size is not None

    def column(name: str) -> list[np.ndarray]:
        return [getattr(frame, name) for frame in clip.frames]

    def labels(name: str) -> list[np.ndarray]:
        return [np.where(part == "person", "pedestrian", part) for part in column(name)]

    truth = column("truth_boxes")
    scored = [_is_scored(boxes, clip.image_size) for boxes in truth]
    return Sequence(
        "drive",
        len(clip.frames),
        np.array(column("stamp")),
        BoxTable.from_frames(column("boxes"), column("scores"), None, labels("classes")),
        BoxTable.from_frames(truth, scored, column("truth_ids"), labels("truth_classes")),
        benchmark="KITTI",
        image_size=clip.image_size,
    )


def paint_truth(sequence: Sequence, indices: Iterable[int]) -> Iterator[Image]:
    """Pictures of the true objects as grey blocks."""
    assert sequence.truth is not None and sequence.image_size is not None
    width, height = sequence.image_size
    frames = sequence.truth.slices(sequence.length)
    for index in indices:
        image = np.full((height, width, 3), _BACKGROUND, np.uint8)
        for _, block in _far_to_near(sequence.truth.boxes[frames[index]], image):
            block[:] = _OUTLINE
            block[2:-2, 2:-2] = _OBJECT
        yield image


def _is_scored(boxes: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    width, height = image_size
    in_front = np.full((height // _CELL, width // _CELL), _NOBODY, np.int16)
    for row, block in _far_to_near(boxes / _CELL, in_front):
        block[:] = row
    sizes = boxes[:, 2:] - boxes[:, :2]
    visible = np.bincount(in_front[in_front != _NOBODY], minlength=len(boxes)) * _CELL**2
    return (sizes[:, 1] > MIN_HEIGHT) & (visible >= MIN_VISIBLE * sizes.prod(axis=1))


def _far_to_near(boxes: np.ndarray, image: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each box's row and its part of the image. On flat ground, nearer things stand lower."""
    corners = np.maximum(boxes, 0).round().astype(int)
    for row in np.lexsort((boxes[:, 2] - boxes[:, 0], boxes[:, 3])):
        left, top, right, bottom = corners[row]
        yield row, image[top:bottom, left:right]

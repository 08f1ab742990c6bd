"""Occlusion between boxes, worked out on a coarse mask over each."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import Box, area, box_in_row, grown, intersection, size, store_in_row
from rat_core.kernels import kernel
from rat_core.simulation.world import Kind

CELLS = 24  # along each side of a mask
BODY_MARGIN = 0.1  # of a person's box on either side is see-through
HEAD_HEIGHT, HEAD_MARGIN = 0.15, 0.3


class Visibility(NamedTuple):
    inside: np.ndarray  # (T, N) the share of the box within the image
    visible: np.ndarray  # (T, N) the share of that which nothing hides
    visible_boxes: np.ndarray  # (T, N, 4) around what is not hidden
    neighbours: np.ndarray  # (T, N) the object that overlaps it most, or itself


@kernel
def measure_visibility(
    boxes: np.ndarray, depths: np.ndarray, kinds: np.ndarray, width: float, height: float
) -> Visibility:
    """The visibility of (T, N, 4) boxes at (T, N) depths, in an image of this size (px)."""
    visibility = Visibility(
        np.zeros(depths.shape),
        np.zeros(depths.shape),
        boxes.copy(),
        np.zeros(depths.shape, np.int64),
    )
    image, mask = Box(0.0, 0.0, width, height), np.empty((CELLS, CELLS), np.uint8)
    for frame in range(len(boxes)):
        here = boxes[frame]
        for body in range(len(kinds)):
            box = box_in_row(here, body)
            visibility.neighbours[frame, body] = body
            if depths[frame, body] < np.inf:
                visibility.inside[frame, body] = intersection(box, image) / area(box)
        present: np.ndarray = np.flatnonzero(visibility.inside[frame])
        for body in present:
            box, most, is_touched = box_in_row(here, body), 0.0, False
            for other in present:
                other_box = box_in_row(here, other)
                shared = intersection(box, other_box)
                if other == body or shared == 0 or kinds[other] == Kind.DISTRACTOR:
                    continue
                overlap = shared / (area(box) + area(other_box) - shared)
                if overlap > most and kinds[other] != Kind.OCCLUDER:
                    most, visibility.neighbours[frame, body] = overlap, other
                if depths[frame, other] < depths[frame, body]:
                    if not is_touched:
                        mask[:], is_touched = 1, True
                    _hide_behind(mask, box, other_box, kinds[other] == Kind.PERSON)
            visibility.visible[frame, body] = mask.sum() / mask.size if is_touched else 1.0
            if is_touched and visibility.visible[frame, body] > 0:
                store_in_row(visibility.visible_boxes[frame], body, _around_visible(mask, box))
    return visibility


@kernel
def _hide_behind(mask: np.ndarray, box: Box, front: Box, is_person: bool) -> None:
    if is_person:
        _erase(mask, box, grown(front, -HEAD_MARGIN, 0.0))
        shoulders = front.top + HEAD_HEIGHT * size(front)[1]
        front = grown(Box(front.left, shoulders, front.right, front.bottom), -BODY_MARGIN, 0.0)
    _erase(mask, box, front)


@kernel
def _erase(mask: np.ndarray, box: Box, front: Box) -> None:
    width, height = size(box)
    top, bottom = _cell((front.top - box.top) / height), _cell((front.bottom - box.top) / height)
    left, right = _cell((front.left - box.left) / width), _cell((front.right - box.left) / width)
    mask[top:bottom, left:right] = 0


@kernel
def _cell(share: float) -> int:
    return int(min(max(share, 0.0), 1.0) * CELLS + 0.5)


@kernel
def _around_visible(mask: np.ndarray, box: Box) -> Box:
    top, left, bottom, right = CELLS, CELLS, 0, 0
    for row in range(CELLS):
        for column in range(CELLS):
            if mask[row, column]:
                top, bottom = min(top, row), max(bottom, row + 1)
                left, right = min(left, column), max(right, column + 1)
    width, height = size(box)
    return Box(
        box.left + width * left / CELLS,
        box.top + height * top / CELLS,
        box.left + width * right / CELLS,
        box.top + height * bottom / CELLS,
    )

"""Tracks in metres, seen from above."""

from collections.abc import Iterator, Mapping

import cv2
import numpy as np

from rat_core.formats.boxes3d import corners
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image
from rat_core.vision.colours import Colour, colour_of
from rat_core.vision.drawing import blank_canvas
from rat_core.vision.labels import Labels

SIDE = 720  # px
_GRID, _TRUTH, _WHITE = (60, 60, 60), (130, 130, 130), (255, 255, 255)  # BGR
_LEAST_SPAN = 8.0  # m
_ARROW = 1.0  # s of travel
_BASE = [0, 2, 6, 4]  # the lower corners, in order round the box; the last two are its front
_FAR = 2**15  # px; OpenCV's integer coordinates overflow on huge values


def draw_from_above(
    sequence: Sequence,
    tracks: BoxTable,
    truth: BoxTable | None,
    marks: Mapping[tuple[str, Colour], BoxTable],
) -> Iterator[Image]:
    """Each frame as a square picture that follows the first sensor, whose forward is up.

    Args:
        sequence: One with sensors.
        tracks: In the fixed frame, as are the next two.
        truth: Drawn in grey.
        marks: The boxes to mark with each label and colour.
    """
    origins, axes = _viewpoints(sequence)
    centre, span = _extent(BoxTable.concatenate([tracks, truth or tracks]), origins, axes)
    scale, step = SIDE / span, 10 ** np.floor(np.log10(span / 3))
    sensor = SIDE / 2 - scale * centre
    background = blank_canvas((SIDE, SIDE))
    for ring in range(1, int((np.hypot(*centre) + span) / step)):
        cv2.circle(background, _pixels(sensor).tolist(), round(ring * step * scale), _GRID, 1)
    cv2.drawMarker(background, _pixels(sensor).tolist(), _WHITE, cv2.MARKER_TRIANGLE_UP, 14, 2)

    layers = [(("", _TRUTH), truth), *marks.items()] if truth else list(marks.items())
    by_frame = [(style, table.split(sequence.length)) for style, table in layers]
    for index, rows in enumerate(tracks.split(sequence.length)):
        image, to_pixels = background.copy(), scale * axes[index].T
        shift = sensor - origins[index] @ to_pixels
        labels = Labels(image)
        labels.caption(f"{sequence.name}  {sequence.times[index]:.2f} s")
        labels.caption(f"rings every {step:g} m", at_bottom=True)
        for (label, colour), tables in by_frame:
            for outline in _pixels(corners(tables[index].boxes)[:, _BASE, :2] @ to_pixels + shift):
                cv2.polylines(image, [outline], True, colour, 5 if label else 1, cv2.LINE_AA)
                if label and _in_view(outline):
                    labels.add(label, _around(outline), colour)
        outlines = corners(rows.boxes)[:, _BASE, :2] @ to_pixels + shift
        velocities = rows.extras.get("velocities", np.zeros((len(rows), 3)))[:, :2]
        for track, outline, move in zip(rows.ids.tolist(), outlines, velocities, strict=True):
            _draw_track(image, labels, track, outline, _ARROW * move @ to_pixels)
        labels.draw()
        yield image


def _draw_track(
    image: Image, labels: Labels, track: int, outline: np.ndarray, move: np.ndarray
) -> None:
    colour, middle = colour_of(track), outline.mean(axis=0)
    if not _in_view(outline):
        return
    start, front, end = _pixels([middle, outline[2:].mean(axis=0), middle + move]).tolist()
    cv2.polylines(image, [_pixels(outline)], True, colour, 2, cv2.LINE_AA)
    cv2.line(image, start, front, colour, 1, cv2.LINE_AA)
    cv2.arrowedLine(image, start, end, colour, 1, cv2.LINE_AA)
    beside = _around(outline)[2] + 3, start[1]
    labels.add(str(track), beside * 2, colour)


def _around(outline: np.ndarray) -> list[int]:
    return _pixels([outline.min(axis=0), outline.max(axis=0)]).ravel().tolist()


def _in_view(outline: np.ndarray) -> bool:
    return bool(((outline >= 0) & (outline < SIDE)).all(axis=1).any())


def _viewpoints(sequence: Sequence) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's origin (F, 2), and the picture's right and down (F, 2, 2), on the ground."""
    sensor = min(sequence.sensors, key=lambda each: (not len(each.frames), bool(each.camera)))
    poses = sensor.latest_poses(np.arange(sequence.length))
    forward = poses[:, :2, 2 if sensor.camera else 0]
    yaws = np.arctan2(forward[:, 1], forward[:, 0])
    cos, sin = np.cos(yaws), np.sin(yaws)
    return poses[:, :2, 3], np.moveaxis(np.array([[sin, -cos], [-cos, -sin]]), 2, 0)


def _extent(table: BoxTable, origins: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and side, in metres, of a square that holds the sensor and nearly every box."""
    offsets = table.boxes[:, :2] - origins[table.frames]
    points = np.vstack([np.einsum("nij,nj->ni", axes[table.frames], offsets), [0, 0]])
    low, high = np.percentile(points, [1, 99], axis=0)
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    return (low + high) / 2, max(1.25 * float((high - low).max()), _LEAST_SPAN)


def _pixels(points: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return np.clip(np.nan_to_num(points), -_FAR, _FAR).round().astype(np.int32)

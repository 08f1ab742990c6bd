"""Tracks in metres over a camera's image, as a serialised `visualization_msgs/ImageMarker`."""

import struct

import numpy as np

from rat_core.formats.boxes3d import EDGES, corners
from rat_core.formats.messages.cdr import Header, Writer, pack_header, pack_string
from rat_core.geometry.camera import Camera
from rat_core.tracking.fusion.report import Tracks3D
from rat_core.vision.colours import colour_of

LINE_WIDTH, DIGIT_WIDTH = 2.0, 8.0  # px
NEAREST = 0.3  # m in front of the camera; what is nearer is cut off

_LINE_LIST, _ADD = 2, 0
# The message has no text, so ids are drawn in seven segments, each from x, y to x, y.
_SEGMENTS = np.array(
    [
        [(0, -2), (1, -2)],
        [(1, -2), (1, -1)],
        [(1, -1), (1, 0)],
        [(0, 0), (1, 0)],
        [(0, -1), (0, 0)],
        [(0, -2), (0, -1)],
        [(0, -1), (1, -1)],
    ]
)
_DIGITS = ["012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356"]


def projected_edges(boxes: np.ndarray, camera: Camera, fixed_from_camera: np.ndarray) -> np.ndarray:
    """The ends (N, 12, 2, 2) of the edges of boxes (N, 7), in pixels; NaN behind the camera."""
    pose = fixed_from_camera
    ends = ((corners(boxes) - pose[:3, 3]) @ pose[:3, :3] - camera.centre)[:, EDGES]
    others, depths = ends[:, :, ::-1], ends[..., 2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (NEAREST - depths) / (others[..., 2:] - depths)
        cut = np.where(others[..., 2:] > NEAREST, ends + share * (others - ends), np.nan)
    ends = np.where(depths >= NEAREST, ends, cut)
    return camera.pixels(ends.reshape(-1, 3)).reshape(len(boxes), len(EDGES), 2, 2)


def write_overlay(
    header: Header, tracks: Tracks3D, camera: Camera, fixed_from_camera: np.ndarray
) -> bytes:
    """Serialise one list of lines: the edges and the id of each box in view, in its colour."""
    lines, colours = [np.zeros((0, 2, 2))], [np.zeros((0, 4))]
    outlines = projected_edges(tracks.boxes, camera, fixed_from_camera)
    size = np.where(camera.size, camera.size, np.inf)
    for track_id, edges in zip(tracks.ids.tolist(), outlines, strict=True):
        edges = edges[np.isfinite(edges).all(axis=(1, 2))]
        low, high = edges.min(axis=(0, 1), initial=np.inf), edges.max(axis=(0, 1), initial=-np.inf)
        if (low < size).all() and (high > 0).all():
            corner = np.maximum(low - (0, DIGIT_WIDTH / 2), (0, 2 * DIGIT_WIDTH))
            lines.append(np.concatenate([edges, corner + DIGIT_WIDTH * _strokes(track_id)]))
            blue, green, red = colour_of(track_id)
            colours.append(np.tile((red / 255, green / 255, blue / 255, 1), (len(lines[-1]), 1)))
    points = np.pad(np.concatenate(lines).reshape(-1, 2), [(0, 0), (0, 1)]).astype("<f8")

    fields = Writer(pack_header(header))
    fields.put(pack_string("tracks"))
    fields.put(struct.pack("<3i", 0, _LINE_LIST, _ADD))
    # position, scale, outline_color, filled, fill_color, lifetime, points
    fields.put(struct.pack("<24xf4f4x16x8xI", LINE_WIDTH, 1, 1, 1, 1, len(points)), alignment=8)
    fields.put(points.tobytes(), alignment=8 if len(points) else 4)
    per_point = np.concatenate(colours).repeat(2, axis=0).astype("<f4")
    fields.put(struct.pack("<I", len(per_point)) + per_point.tobytes())
    return fields.message()


def _strokes(number: int) -> np.ndarray:
    digits = (_SEGMENTS[list(map(int, _DIGITS[int(digit)]))] for digit in str(number))
    return np.concatenate([each + np.array([1.5 * place, 0]) for place, each in enumerate(digits)])

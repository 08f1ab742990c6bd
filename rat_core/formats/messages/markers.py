"""Tracks in metres as the CDR bytes of a `visualization_msgs/MarkerArray`, from Humble on."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rat_core.formats.messages.cdr import PREAMBLE, Writer, pack_header, pack_string, printable
from rat_core.formats.messages.obstacles import Obstacles
from rat_core.vision.colours import colour_of

LABEL_GAP, LABEL_HEIGHT = 0.4, 0.5  # m
ARROW_SIZE = (0.1, 0.25, 0.0)  # m: the shaft's and the head's diameter, and the head's usual length
PATH_WIDTH = 0.08  # m
OPACITY = (0.4, 0.9)  # at a confidence of 0 and of 1
HIDDEN_OPACITY = 0.5  # a factor

_ARROW, _CUBE, _LINE_STRIP, _TEXT = 0, 1, 4, 9
_ADD, _DELETE_ALL = 0, 3
_NO_ITEMS, _NO_STAMP, _NO_TEXT = bytes(4), bytes(8), pack_string("") + bytes(3)
_NO_IMAGE = _NO_STAMP + 2 * _NO_TEXT + _NO_ITEMS
_NO_COLOURS_OR_TEXTURE = _NO_ITEMS + _NO_TEXT + _NO_IMAGE + _NO_ITEMS
_NO_MESH = 2 * _NO_TEXT + _NO_ITEMS + b"\0"
_UNTURNED = 0, 0, 0, 1


def write_markers(obstacles: Obstacles) -> bytes:
    """Serialise each track's box, its path, an arrow for a second's travel, and its label."""
    tracks, markers = obstacles.tracks, _Markers(pack_header(obstacles.header))
    markers.add("", 0, (0, 0, 0, *_UNTURNED), (0, 0, 0), (0, 0, 0, 0), action=_DELETE_ALL)
    sizes = np.maximum(tracks.boxes[:, 3:6], 0.1)
    opacities = np.interp(tracks.confidences, (0, 1), OPACITY)
    opacities[obstacles.hidden] *= HIDDEN_OPACITY
    places = obstacles.paths.places
    paths = (places * (1, 1, 0)).reshape(len(places), 3 * places.shape[1])
    columns = tracks.ids, tracks.classes, tracks.boxes, tracks.velocities, tracks.still
    rows = zip(*(each.tolist() for each in (*columns, sizes, opacities, paths)), strict=True)
    for track_id, label, (x, y, z, _, _, _, yaw), velocity, is_still, size, opacity, path in rows:
        blue, green, red = colour_of(track_id)
        colour, half_height = (red / 255, green / 255, blue / 255, opacity), size[2] / 2
        pose = x, y, z, 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)
        markers.add("bodies", _CUBE, pose, size, colour)
        if not is_still:
            pose = 0, 0, z - half_height, *_UNTURNED
            markers.add("paths", _LINE_STRIP, pose, (PATH_WIDTH, 0, 0), colour, (x, y, 0, *path))
        pose = x, y, z, *_UNTURNED
        markers.add("velocities", _ARROW, pose, ARROW_SIZE, colour, (0, 0, 0, *velocity))
        pose = x, y, z + half_height + LABEL_GAP, *_UNTURNED
        text = f"{track_id}:{label or ''}".removesuffix(":")
        markers.add("labels", _TEXT, pose, (0, 0, LABEL_HEIGHT), colour, text=text)
    return markers.message()


class _Markers:
    """Serialises markers that share a header. There are many, so each is packed in one call."""

    def __init__(self, header: bytes) -> None:
        self._header, self._fields, self._count = header, bytearray(), 0

    def add(
        self,
        name: str,
        kind: int,
        pose: Sequence[float],
        scale: Sequence[float],
        colour: Sequence[float],
        points: Sequence[float] = (),  # x, y and z of each in turn
        text: str = "",
        action: int = _ADD,
    ) -> None:
        at = 4 + len(self._fields)  # after the array's length
        layout, namespace = _layout(at % 8, len(self._header), name, len(points))
        # Unless a marker is frame-locked, RViz drops it when TF lags behind its stamp.
        style = *pose, *scale, *colour, True, len(points) // 3
        self._fields += layout.pack(
            self._header, namespace, self._count, kind, action, *style, *points
        )
        self._fields += _ending(text)
        self._count += 1

    def message(self) -> bytes:
        return PREAMBLE + struct.pack("<I", self._count) + self._fields


@lru_cache(maxsize=256)
def _layout(at: int, header_size: int, name: str, numbers: int) -> tuple[struct.Struct, bytes]:
    """The fields up to the points' end, of a marker that starts at `at`; and its packed name."""
    namespace = pack_string(name)
    code = f"<{-at % 4}x{header_size}s{-header_size % 4}x{len(namespace)}s{-len(namespace) % 4}x3i"
    code += f"{-(at + struct.calcsize(code)) % 8}x"
    # pose, scale, colour, no lifetime, frame_locked, points
    return struct.Struct(f"{code}7d3d4f8x?3xI{numbers}d"), namespace


@lru_cache(maxsize=4096)
def _ending(text: str) -> bytes:
    """The fields after the points."""
    fields = Writer(_NO_COLOURS_OR_TEXTURE + pack_string(printable(text)))
    fields.put(_NO_MESH)
    return bytes(fields)

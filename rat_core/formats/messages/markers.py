"""Tracks in metres as the CDR bytes of a `visualization_msgs/MarkerArray`, from Humble on."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rat_core.formats.messages.cdr import Writer, pack_header, pack_string, printable
from rat_core.formats.messages.obstacles import Obstacles
from rat_core.vision.colours import colour_of

LABEL_GAP, LABEL_HEIGHT = 0.4, 0.5  # m
ARROW_SIZE = (0.1, 0.25, 0.0)  # m: the shaft's and the head's diameter, and the head's usual length
PATH_WIDTH = 0.08  # m
OPACITY = (0.4, 0.9)  # at a confidence of 0 and of 1
HIDDEN_OPACITY = 0.5  # a factor

_ARROW, _CUBE, _LINE_STRIP, _TEXT = 0, 1, 4, 9
_ADD, _DELETE_ALL = 0, 3
_KIND = struct.Struct("<3i")  # id, type, action
_STYLE = struct.Struct("<3d4d3d4f8x?3xI")  # pose, scale, colour, no lifetime, frame_locked, points
_NO_ITEMS, _NO_STAMP, _NO_TEXT = bytes(4), bytes(8), pack_string("") + bytes(3)
_NO_IMAGE = _NO_STAMP + 2 * _NO_TEXT + _NO_ITEMS
_NO_COLOURS_OR_TEXTURE = _NO_ITEMS + _NO_TEXT + _NO_IMAGE + _NO_ITEMS
_NO_MESH = 2 * _NO_TEXT + _NO_ITEMS + b"\0"


class _Marker(NamedTuple):
    name: str = ""
    kind: int = 0
    position: Sequence[float] = (0, 0, 0)
    scale: Sequence[float] = (0, 0, 0)
    colour: Sequence[float] = (0, 0, 0, 0)
    points: Sequence[Sequence[float]] = ()
    text: str = ""
    action: int = _ADD
    yaw: float = 0.0


def write_markers(obstacles: Obstacles) -> bytes:
    """Serialise each track's box, its path, an arrow for a second's travel, and its label."""
    tracks, markers = obstacles.tracks, [_Marker(action=_DELETE_ALL)]
    boxes, sizes = tracks.boxes.tolist(), np.maximum(tracks.boxes[:, 3:6], 0.1).tolist()
    opacities = np.interp(tracks.confidences, (0, 1), OPACITY)
    opacities[obstacles.hidden] *= HIDDEN_OPACITY
    paths = (obstacles.paths.places * (1, 1, 0)).tolist()
    for row, track_id in enumerate(tracks.ids.tolist()):
        blue, green, red = colour_of(track_id)
        colour = red / 255, green / 255, blue / 255, opacities[row]
        (x, y, z), half_height = boxes[row][:3], sizes[row][2] / 2
        markers.append(_Marker("bodies", _CUBE, (x, y, z), sizes[row], colour, yaw=boxes[row][6]))
        if not tracks.still[row]:
            path, ground = [(x, y, 0), *paths[row]], (0, 0, z - half_height)
            markers.append(_Marker("paths", _LINE_STRIP, ground, (PATH_WIDTH, 0, 0), colour, path))
        arrow = (0, 0, 0), tracks.velocities[row].tolist()
        above = x, y, z + half_height + LABEL_GAP
        text = printable(f"{track_id}:{tracks.classes[row] or ''}".removesuffix(":"))
        markers += [
            _Marker("velocities", _ARROW, (x, y, z), ARROW_SIZE, colour, arrow),
            _Marker("labels", _TEXT, above, (0, 0, LABEL_HEIGHT), colour, (), text),
        ]
    return _serialise(markers, pack_header(obstacles.header))


def _serialise(markers: list[_Marker], header: bytes) -> bytes:
    fields = Writer(struct.pack("<I", len(markers)))
    for number, marker in enumerate(markers):
        name, kind, position, scale, colour, points, text, action, yaw = marker
        pose = *position, 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)
        fields.put(header)
        fields.put(pack_string(name))
        fields.put(_KIND.pack(number, kind, action))
        # Unless a marker is frame-locked, RViz drops it when TF lags behind its stamp.
        fields.put(_STYLE.pack(*pose, *scale, *colour, True, len(points)), 8)
        for point in points:
            fields.put(struct.pack("<3d", *point), alignment=8)
        fields.put(_NO_COLOURS_OR_TEXTURE + pack_string(text))
        fields.put(_NO_MESH)
    return fields.message()

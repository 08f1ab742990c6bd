"""Tracks on the ground as RViz markers, in CDR bytes: message objects cost five times as much.

The layout is that of visualization_msgs from Humble on.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from visualization_msgs.msg import Marker

from rat_core.formats.messages.cdr import Body, pack_stamp, pack_string
from rat_tracker_ros.metric_messages import Obstacles, printable

LABEL_GAP, LABEL_HEIGHT = 0.4, 0.5  # m
ARROW_SIZE = (0.1, 0.25, 0.0)  # m: the shaft's and the head's diameter, and the head's usual length

_KIND = struct.Struct("<3i")  # id, type, action
_LOOK = struct.Struct("<3d4d3d4f12xI")  # pose, scale, colour; no lifetime or lock; count of points
_NO_ITEMS, _NO_STAMP, _NO_TEXT = bytes(4), bytes(8), pack_string("") + bytes(3)
_NO_IMAGE = _NO_STAMP + 2 * _NO_TEXT + _NO_ITEMS
_NO_COLOURS_OR_TEXTURE = _NO_ITEMS + _NO_TEXT + _NO_IMAGE + _NO_ITEMS
_NO_MESH = 2 * _NO_TEXT + _NO_ITEMS + b"\0"


class _Shape(NamedTuple):
    name: str = ""
    kind: int = 0
    position: Sequence[float] = (0, 0, 0)
    scale: Sequence[float] = (0, 0, 0)
    colour: Sequence[float] = (0, 0, 0, 0)
    points: Sequence[Sequence[float]] = ()
    text: str = ""
    action: int = Marker.ADD


def markers(obstacles: Obstacles) -> bytes:
    """For each track a body, a label, and an arrow to where it will be in a second."""
    from rat_core.vision.drawing import colour_of  # loads OpenCV

    ground, shapes = obstacles.ground, [_Shape(action=Marker.DELETEALL)]
    centres, extents = obstacles.centres.tolist(), np.maximum(obstacles.extents, 0.1).tolist()
    for row, track_id in enumerate(ground.ids.tolist()):
        blue, green, red = colour_of(track_id)
        colour = red / 255, green / 255, blue / 255, 0.35 if ground.unseen[row] else 0.9
        x, y, z = centre = centres[row]
        course = (0, 0, 0), (*ground.velocities[row].tolist(), 0)
        above = x, y, z + extents[row][2] / 2 + LABEL_GAP
        text = printable(f"{track_id}:{obstacles.classes[row] or ''}".removesuffix(":"))
        shapes += [
            _Shape("bodies", Marker.CYLINDER, centre, extents[row], colour),
            _Shape("velocities", Marker.ARROW, centre, ARROW_SIZE, colour, course),
            _Shape(
                "labels", Marker.TEXT_VIEW_FACING, above, (0, 0, LABEL_HEIGHT), colour, (), text
            ),
        ]
    stamp_ns, frame_id = obstacles.header
    return _serialised(shapes, pack_stamp(stamp_ns) + pack_string(printable(frame_id)))


def _serialised(shapes: list[_Shape], header: bytes) -> bytes:
    body = Body()
    body.put(struct.pack("<I", len(shapes)))
    for number, (name, kind, position, scale, colour, points, text, action) in enumerate(shapes):
        body.put(header)
        body.put(pack_string(name))
        body.put(_KIND.pack(number, kind, action))
        body.put(_LOOK.pack(*position, 0, 0, 0, 1, *scale, *colour, len(points)), alignment=8)
        for point in points:
            body.put(struct.pack("<3d", *point), alignment=8)
        body.put(_NO_COLOURS_OR_TEXTURE + pack_string(text))
        body.put(_NO_MESH)
    return body.message()

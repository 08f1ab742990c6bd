"""Tracks in metres as the CDR bytes of `autoware_perception_msgs/TrackedObjects`."""

import struct

import numpy as np

from rat_core.formats.messages.cdr import Writer, pack_header
from rat_core.formats.messages.labels import PEDESTRIAN, label_of
from rat_core.formats.messages.object_kernels import CYLINDER, TILT_VARIANCE
from rat_core.formats.messages.obstacles import Obstacles

TRACKED_OBJECTS_TYPE = "autoware_perception_msgs/msg/TrackedObjects"
LEAST_EXISTENCE = 0.01  # 0 would mean that it is not set
NO_HEADING = 3.0  # rad^2; see `Tracks3D.yaw_variances`
FORWARD_SPEED = 1.5  # m/s along its heading, from which an object's front is known
TURN_VARIANCE, ACCELERATION_VARIANCE = 0.1, 9.0  # the second is of a quantity not estimated

_UNAVAILABLE, _SIGN_UNKNOWN, _AVAILABLE = range(3)
_UUID_END = b"\x80rat_ros"
_IDENTITY = [
    ("id", "<u8"),
    ("uuid_end", "S8"),
    ("existence", "<f4"),
    ("classifications", "<u4"),
    ("label", "<u4"),  # a uint8 and its padding
    ("probability", "<f4"),
]
_OBJECT = np.dtype(
    [
        *_IDENTITY,
        ("pose", "<f8", 7),
        ("pose_covariance", "<f8", (6, 6)),
        ("twist", "<f8", 6),
        ("twist_covariance", "<f8", (6, 6)),
        ("acceleration", "<f8", 6),
        ("acceleration_covariance", "<f8", (6, 6)),
        ("orientation_availability", "u1"),
        ("is_stationary", "?"),
        ("shape", "<u2"),  # a uint8 and its padding
        ("footprint_points", "<u4"),
        ("dimensions", "<f8", 3),
    ]
)


def write_tracked_objects(obstacles: Obstacles) -> bytes:
    """Serialise `TrackedObjects`. As Autoware has it, each twist is in its object's own frame."""
    tracks = obstacles.tracks
    rows, yaws = np.zeros(len(tracks), _OBJECT), tracks.boxes[:, 6]
    rows["id"], rows["uuid_end"] = tracks.ids, _UUID_END
    rows["existence"] = np.clip(tracks.confidences, LEAST_EXISTENCE, 1)
    rows["classifications"] = rows["probability"] = 1
    rows["label"] = list(map(label_of, tracks.classes.tolist()))

    rows["pose"][:, :3] = tracks.boxes[:, :3]
    rows["pose"][:, 5], rows["pose"][:, 6] = np.sin(yaws / 2), np.cos(yaws / 2)
    rows["pose_covariance"] = rows["twist_covariance"] = TILT_VARIANCE * np.eye(6)
    rows["pose_covariance"][:, :3, :3] = tracks.covariances[:, :3, :3]
    rows["pose_covariance"][:, 5, 5] = tracks.yaw_variances

    to_own = np.tile(np.eye(3), (len(tracks), 1, 1))
    to_own[:, 0, 0] = to_own[:, 1, 1] = np.cos(yaws)
    to_own[:, 0, 1], to_own[:, 1, 0] = np.sin(yaws), -np.sin(yaws)
    rows["twist"][:, :3] = (to_own @ tracks.velocities[:, :, None])[:, :, 0]
    rows["twist"][:, 5] = tracks.turn_rates
    turned = to_own @ tracks.covariances[:, 3:, 3:] @ to_own.transpose(0, 2, 1)
    rows["twist_covariance"][:, :3, :3], rows["twist_covariance"][:, 5, 5] = turned, TURN_VARIANCE
    rows["acceleration_covariance"] = ACCELERATION_VARIANCE * np.eye(6)

    known = np.where(rows["twist"][:, 0] > FORWARD_SPEED, _AVAILABLE, _SIGN_UNKNOWN)
    known[tracks.yaw_variances > NO_HEADING] = _UNAVAILABLE
    rows["orientation_availability"], rows["is_stationary"] = known, tracks.still
    is_round = rows["label"] == PEDESTRIAN
    rows["shape"], rows["dimensions"] = CYLINDER * is_round, tracks.boxes[:, 3:6]
    rows["dimensions"][is_round, :2] = tracks.boxes[is_round, 3:5].max(axis=1, keepdims=True)

    fields, content = Writer(pack_header(obstacles.header)), rows.tobytes()
    fields.put(struct.pack("<I", len(rows)))
    if content:  # only the first object can need padding before its pose
        split = np.dtype(_IDENTITY).itemsize
        fields.put(content[:split])
        fields.put(content[split:], alignment=8)
    return fields.message()

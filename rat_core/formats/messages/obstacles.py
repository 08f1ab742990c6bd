"""Tracks in metres as CDR bytes: a `Detection3DArray`, and a radar-like `PointCloud2`."""

import struct
from typing import NamedTuple

import numpy as np

from rat_core.formats.messages.cdr import Header, Writer, pack_header, pack_stamp, pack_string

UNKNOWN_VARIANCE = 1e6  # of the orientation, which one camera's boxes do not give
HEIGHT_ERROR = 0.25  # of the centre's z, as a share of the height

# Each covariance field's place in the matrix of x, y, vx, vy.
COVARIANCE_FIELDS = {
    "var_x": (0, 0),
    "cov_xy": (0, 1),
    "var_y": (1, 1),
    "var_vx": (2, 2),
    "cov_vxvy": (2, 3),
    "var_vy": (3, 3),
}
_FIELDS = ("x", "y", "z", "vx", "vy", "vz", "unseen", *COVARIANCE_FIELDS, "id")
_POINT = np.dtype([(name, "<u4" if name == "id" else "<f4") for name in _FIELDS])
_UINT32, _FLOAT32 = 6, 7  # sensor_msgs/PointField


class Obstacles(NamedTuple):
    """Tracks in metres and seconds, in the frame and at the time of `header`."""

    header: Header
    ids: np.ndarray  # (N,)
    positions: np.ndarray  # (N, 3) on the ground
    sizes: np.ndarray  # (N, 3) along x, y and z
    velocities: np.ndarray  # (N, 2)
    covariances: np.ndarray  # (N, 4, 4) of x, y, vx, vy
    unseen: np.ndarray  # (N,) since the position was last measured
    scores: np.ndarray  # (N,) of the latest detection
    confidences: np.ndarray  # (N,) from 0 to 1
    classes: np.ndarray  # (N,)

    @property
    def centres(self) -> np.ndarray:
        return self.positions + self.sizes * (0, 0, 0.5)


def write_detections_3d(obstacles: Obstacles) -> bytes:
    """Serialise a `Detection3DArray`. Each detection's own stamp is when it was last seen."""
    (stamp_ns, frame_id), count = obstacles.header, len(obstacles.ids)
    poses = np.column_stack([obstacles.centres, np.tile((0.0, 0.0, 0.0, 1.0), (count, 1))])
    covariances = np.tile(UNKNOWN_VARIANCE * np.eye(6), (count, 1, 1))
    covariances[:, :2, :2] = obstacles.covariances[:, :2, :2]
    covariances[:, 2, 2] = (HEIGHT_ERROR * obstacles.sizes[:, 2]) ** 2
    # The score, the pose with its covariance and the box are one run of float64 on the wire.
    numbers = np.column_stack(
        [obstacles.scores, poses, covariances.reshape(count, 36), poses, obstacles.sizes]
    ).astype("<f8")

    fields, frame = Writer(pack_header(obstacles.header)), pack_string(frame_id)
    fields.put(struct.pack("<I", count))
    for track_id, unseen, label, row in zip(
        obstacles.ids.tolist(), obstacles.unseen.tolist(), obstacles.classes, numbers, strict=True
    ):
        fields.put(pack_stamp(stamp_ns - round(unseen * 1e9)) + frame)
        fields.put(struct.pack("<I", 1) + pack_string(label))
        fields.put(row.tobytes(), alignment=8)
        fields.put(pack_string(track_id))
    return fields.message()


def write_point_cloud(obstacles: Obstacles) -> bytes:
    """Serialise a `PointCloud2` with a point per track."""
    points = np.zeros(len(obstacles.ids), _POINT)
    points["x"], points["y"], points["z"] = obstacles.positions.T
    points["vx"], points["vy"] = obstacles.velocities.T
    points["id"], points["unseen"] = obstacles.ids, obstacles.unseen
    for name, (row, column) in COVARIANCE_FIELDS.items():
        points[name] = obstacles.covariances[:, row, column]

    fields = Writer(pack_header(obstacles.header))
    fields.put(struct.pack("<3I", 1, len(points), len(_FIELDS)))  # height, width
    for index, name in enumerate(_FIELDS):
        fields.put(pack_string(name))
        fields.put(struct.pack("<IB3xI", 4 * index, _UINT32 if name == "id" else _FLOAT32, 1))
    # is_bigendian, point_step, row_step, data, is_dense
    fields.put(struct.pack("<?3x3I", False, _POINT.itemsize, points.nbytes, points.nbytes))
    fields.put(points.tobytes() + b"\1")
    return fields.message()

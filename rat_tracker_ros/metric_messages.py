"""Tracks on the ground as messages: 3D detections, and a radar-like point cloud."""

import struct
from array import array
from typing import NamedTuple

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header as HeaderMessage

from rat_core.formats.messages.cdr import Body, Header, pack_stamp, pack_string, split_stamp
from rat_core.geometry.ground_filter import GroundTracks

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
POINT = np.dtype(
    [(name, "<f4") for name in ("x", "y", "z", "vx", "vy", "vz", "unseen", *COVARIANCE_FIELDS)]
    + [("id", "<u4")]
)
POINT_FIELDS = [
    PointField(
        name=name,
        offset=offset,
        datatype=PointField.UINT32 if name == "id" else PointField.FLOAT32,
        count=1,
    )
    for name, (_, offset, *_) in (POINT.fields or {}).items()
]


class Obstacles(NamedTuple):
    header: Header
    ground: GroundTracks
    scores: np.ndarray
    classes: np.ndarray

    @property
    def centres(self) -> np.ndarray:
        return self.ground.positions + self.ground.sizes[:, 1:] * (0, 0, 0.5)

    @property
    def extents(self) -> np.ndarray:
        """The depth of an object cannot be seen, so it is given its width."""
        return self.ground.sizes[:, (0, 0, 1)]


def header_message(header: Header) -> HeaderMessage:
    seconds, nanoseconds = split_stamp(header.stamp_ns)
    return HeaderMessage(
        stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=printable(header.frame_id)
    )


def detections_3d(obstacles: Obstacles) -> bytes:
    """A serialised `Detection3DArray`. Each detection's own stamp is when it was last seen."""
    ground, (stamp_ns, frame_id), count = obstacles.ground, obstacles.header, len(obstacles.scores)
    poses = np.column_stack([obstacles.centres, np.tile((0.0, 0.0, 0.0, 1.0), (count, 1))])
    covariances = np.tile(UNKNOWN_VARIANCE * np.eye(6), (count, 1, 1))
    covariances[:, :2, :2] = ground.covariances[:, :2, :2]
    covariances[:, 2, 2] = (HEIGHT_ERROR * ground.sizes[:, 1]) ** 2
    # The score, the pose with its covariance and the box are one run of float64 on the wire.
    numbers = np.column_stack(
        [obstacles.scores, poses, covariances.reshape(count, 36), poses, obstacles.extents]
    ).astype("<f8")

    body, frame = Body(), pack_string(frame_id)
    body.put(pack_stamp(stamp_ns) + frame)
    body.put(struct.pack("<I", count))
    for track_id, unseen, label, row in zip(
        ground.ids.tolist(), ground.unseen.tolist(), obstacles.classes, numbers, strict=True
    ):
        body.put(pack_stamp(stamp_ns - round(unseen * 1e9)) + frame)
        body.put(struct.pack("<I", 1) + pack_string(label))
        body.put(row.tobytes(), alignment=8)
        body.put(pack_string(track_id))
    return body.message()


def point_cloud(obstacles: Obstacles) -> PointCloud2:
    ground = obstacles.ground
    points = np.zeros(len(ground.ids), POINT)
    points["x"], points["y"], points["z"] = ground.positions.T
    points["vx"], points["vy"] = ground.velocities.T
    points["id"], points["unseen"] = ground.ids, ground.unseen
    for name, (row, column) in COVARIANCE_FIELDS.items():
        points[name] = ground.covariances[:, row, column]
    return PointCloud2(
        header=header_message(obstacles.header),
        height=1,
        width=len(points),
        fields=POINT_FIELDS,
        point_step=POINT.itemsize,
        row_step=points.nbytes,
        data=array("B", points.tobytes()),
        is_dense=True,
    )


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()

"""KITTI's calibration, ego poses and 3D boxes, as a lidar and a camera in a fixed frame.

KITTI gives a 3D box in the rectified frame of camera 0 (x right, y down, z forward), by the middle
of its base and its rotation about y. The lidar's frame here is that frame with x forward and z up,
so that boxes stay exactly upright. The camera is camera 2, whose images are `image_02`. The fixed
frame is east, north, up, from the first position of the GPS unit.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.boxes3d import Floats, clipped_boxes, moved_boxes, projected_boxes, wrapped
from rat_core.formats.sensors import Sensor
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG
from rat_core.formats.table import BoxTable
from rat_core.formats.text.rows import TextTable, read_text
from rat_core.formats.video import depth_reader, numbered_pictures
from rat_core.geometry.camera import Camera

LIDAR, CAMERA = "lidar", "camera"
BOX_3D = ("height3d", "width3d", "length3d", "x3d", "y3d", "z3d", "rotation3d")
CAMERA_HEIGHT = 1.65  # m above the road

_RECTIFIED_FROM_LIDAR = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
_PEOPLE = ("pedestrian", "person")
_CUBOID_SHARE = 0.75  # of the mean of two boxes: a vehicle fills its cuboid, and a person does not
_ROUNDED = np.pi / 4  # a person fills no corners: a cylinder looks this much narrower than its box
_EARTH_RADIUS = 6378137.0  # m
# Each matrix's size, and its names in the tracking and in the object development kit.
_MATRICES = (
    (12, "P2"),
    (9, "R_rect", "R0_rect"),
    (12, "Tr_velo_cam", "Tr_velo_to_cam"),
    (12, "Tr_imu_velo", "Tr_imu_to_velo"),
)
# The calibration omits the image size. These recording days, known by focal length, differ.
_USUAL_SIZE = (1242, 375)
_SIZES = {707.05: (1224, 370), 707.09: (1226, 370), 718.34: (1238, 374), 718.86: (1241, 376)}


def read_sensors(root: Path, sequence: Sequence) -> tuple[Sensor, ...]:
    """The lidar and the camera of a sequence in the folder `root`, as yet without detections."""
    calibration, oxts = (root / part / f"{sequence.name}.txt" for part in ("calib", "oxts"))
    for path in (calibration, oxts):
        if not path.is_file():
            raise InputError(f"{sequence.name}: tracking in metres needs {path}")
    projection, *chain = _read_calibration(calibration)
    matrix = projection[:3, :3]
    image = next(sequence.images([0]), None) if sequence.images else None
    size = _SIZES.get(round(matrix[0, 0], 2), _USUAL_SIZE) if image is None else image.shape[1::-1]
    try:
        camera = Camera(matrix, (size[0], size[1]), height=CAMERA_HEIGHT)
        rectified = _read_poses(oxts, sequence.length) @ np.linalg.inv(np.linalg.multi_dot(chain))
    except np.linalg.LinAlgError:
        raise InputError(f"{calibration}: a transform is not a rigid one") from None
    rectified_from_camera = np.eye(4)
    rectified_from_camera[:3, 3] = -np.linalg.solve(matrix, projection[:3, 3])
    frames = np.arange(sequence.length)
    depths = depth_reader(numbered_pictures(root / "depth_02" / sequence.name, first=0))
    return (
        Sensor(LIDAR, frames, rectified @ _RECTIFIED_FROM_LIDAR),
        Sensor(
            CAMERA, frames, rectified @ rectified_from_camera, None, camera, sequence.images, depths
        ),
    )


def is_kitti(sequence: Sequence) -> bool:
    """Whether the sequence's sensors came from `read_sensors`."""
    return sequence.numbers is not None and [s.name for s in sequence.sensors] == [LIDAR, CAMERA]


def in_lidar_frame(table: BoxTable) -> BoxTable:
    """KITTI rows with their 3D boxes (N, 7), in the lidar's frame, in place of image boxes."""
    height, width, length, x, y, z, rotation = (table.extras[name] for name in BOX_3D)
    boxes = [z, -x, height / 2 - y, length, width, height, wrapped(-rotation - np.pi / 2)]
    return replace(table, boxes=np.column_stack(boxes), extras={})


def has_3d_box(table: BoxTable) -> np.ndarray:
    """Which KITTI rows (N,) have a 3D box. The others mark its size as negative."""
    if not set(BOX_3D) <= set(table.extras):
        return np.zeros(len(table), bool)
    return np.asarray(table.extras["height3d"] > 0)


def in_fixed_frame(table: BoxTable, sequence: Sequence) -> BoxTable:
    """The KITTI rows that have a 3D box, with that box (N, 7) in the fixed frame."""
    if not (known := has_3d_box(table)).any():
        return BoxTable.build(boxes=np.empty((0, 7)))
    table = in_lidar_frame(table[known])
    return replace(table, boxes=moved_boxes(table.boxes, sequence.sensors[0].poses[table.frames]))


def as_rig(sequence: Sequence) -> Sequence:
    """The sequence with every labelled object as ground truth in the fixed frame."""
    truth = None if sequence.truth is None else in_fixed_frame(sequence.truth, sequence)
    if truth is not None:
        truth = replace(truth, scores=np.ones(len(truth)))
    return replace(sequence, truth=truth, benchmark=RIG, images=None)


def in_image(tracks: BoxTable, sequence: Sequence) -> BoxTable:
    """Tracks in the fixed frame as KITTI rows, without those that are out of the camera's view.

    A track's image box is its 3D box projected, if the camera did not detect it; the camera's
    box, if only the camera did; and a weighted mean of the two, if the lidar did as well.
    """
    lidar, camera = sequence.sensors
    assert camera.camera is not None
    boxes = moved_boxes(tracks.boxes, np.linalg.inv(lidar.poses)[tracks.frames])
    camera_from_lidar = np.linalg.solve(camera.poses, lidar.poses)[tracks.frames]
    filled, is_person = boxes.copy(), np.isin(np.char.lower(tracks.classes), _PEOPLE)
    filled[is_person, 3:5] *= _ROUNDED
    projected = projected_boxes(filled, camera_from_lidar, camera.camera)
    detected = clipped_boxes(tracks.extras.get("image_boxes", projected), camera.camera)
    ranged = tracks.extras.get("ranged", np.ones(len(tracks)))[:, None] > 0
    both = ranged & ~np.isnan(projected)
    share = np.where(is_person, 0.5, _CUBOID_SHARE)[:, None]
    image_boxes = np.where(both, detected + share * (projected - detected), detected)
    image_boxes = np.where(np.isnan(detected), projected, image_boxes)
    x, y, z, length, width, height, yaw = boxes.T
    columns = height, width, length, -y, height / 2 - z, x, wrapped(-yaw - np.pi / 2)
    extras = {**tracks.extras, **dict(zip(BOX_3D, columns, strict=True))}
    return replace(tracks, boxes=image_boxes, extras=extras)[~np.isnan(image_boxes[:, 0])]


def _read_calibration(path: Path) -> list[Floats]:
    """Camera 2's projection, then the chain from the GPS unit to the rectified frame, as 4 x 4."""
    rows = (
        line.replace(":", " ").replace(",", " ").split() for line in read_text(path).split("\n")
    )
    cells = {row[0].lower(): row[1:] for row in rows if row}
    matrices = []
    for size, *names in _MATRICES:
        given = next((cells[name.lower()] for name in names if name.lower() in cells), [])
        matrix = np.eye(4)
        try:
            matrix[:3, : size // 3] = np.asarray_chkfinite(given, float).reshape(3, size // 3)
        except ValueError:
            raise InputError(f"{path}: expected a line {names[0]} with {size} numbers") from None
        matrices.append(matrix)
    return matrices


def _read_poses(path: Path, length: int) -> Floats:
    """The GPS unit in the fixed frame, (length, 4, 4), by the development kit's Mercator map."""
    from scipy.spatial.transform import Rotation

    table = TextTable(path)
    if len(table) < length:
        raise InputError(f"{path} has {len(table)} poses, and the sequence {length} frames")
    values = table.numbers(list(range(6)))[:length]
    is_pose = np.isfinite(values).all(axis=1) & (np.abs(values[:, 0]) < 90)
    table.require(is_pose, 0, "expected latitude, longitude, altitude, roll, pitch and yaw")
    poses = np.tile(np.eye(4), (length, 1, 1))
    if length:
        latitude, longitude = np.radians(values[:, :2]).T
        east_north = np.column_stack([longitude, np.log(np.tan(np.pi / 4 + latitude / 2))])
        positions = np.column_stack(
            [_EARTH_RADIUS * np.cos(latitude[0]) * east_north, values[:, 2]]
        )
        poses[:, :3, :3] = Rotation.from_euler("xyz", values[:, 3:]).as_matrix()
        poses[:, :3, 3] = positions - positions[0]
    return poses

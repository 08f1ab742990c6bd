"""Checking the arguments of `Tracker3D`, and giving them the types that kernels take."""

import math
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.geometry.camera import Camera
from rat_core.geometry.poses import level_camera
from rat_core.tracking.fusion.categories import category_of
from rat_core.tracking.fusion.jumps import is_rigid
from rat_core.tracking.image.inputs import as_floats
from rat_core.tracking.tracks import Tracks
from rat_core.vision.depth import box_depths

NO_ROWS = np.zeros(0)
NO_VECTORS = np.zeros((0, 3))
NO_INTEGERS = np.zeros(0, np.int64)
IDENTITY = np.eye(4)
MIN_CAMERA_HEIGHT = 0.05  # m; a camera that is no higher over z = 0 says nothing of the ground
MAX_ELEVATION = 50.0  # degrees of the optical axis over the horizon


class CameraFrame(NamedTuple):
    """One camera's frame, in the axes of its image."""

    pose: np.ndarray  # (4, 4) fixed frame from those axes
    ground: float  # z, under the camera; NaN if unknown
    boxes: np.ndarray  # (N, 4) for an ideal lens with focal length 1
    depths: np.ndarray  # (N,) m, or no rows
    positions: np.ndarray  # (N, 3) m, or no rows


def checked_pose(pose: Any) -> np.ndarray:
    matrix = as_floats(pose, "pose")
    if matrix.shape != (4, 4):
        raise InputError(f"pose must be a 4 x 4 matrix, not of shape {matrix.shape}")
    if not is_rigid(matrix):
        raise InputError(
            "pose must be rigid: a rotation, a finite translation in the last column, "
            f"and 0, 0, 0, 1 as the last row; not {matrix.round(3).tolist()}"
        )
    return matrix


def checked_vectors(values: Any, name: str, count: int, sizes: tuple[int, ...]) -> np.ndarray:
    """A row for each of `count` boxes, with one of `sizes` columns. None gives no rows."""
    if values is None or not count:
        return NO_VECTORS
    array = as_floats(values, name)
    if array.ndim != 2 or len(array) != count or array.shape[1] not in sizes:
        shapes = " or ".join(f"({count}, {size})" for size in sizes)
        raise InputError(f"{name} must have shape {shapes}, a row a box, not {array.shape}")
    return array


def categories_of(classes: Any) -> np.ndarray:
    """The category of each class that `Labels.encode` has accepted; no rows for numbers."""
    if isinstance(classes, list | tuple):
        return np.array(list(map(category_of, classes)), np.int64)
    names = np.asarray(classes)
    return NO_INTEGERS if names.dtype.kind in "iuf" else categories_of(names.ravel().tolist())


def checked_camera_frame(
    camera: Any, pose: Any, boxes: np.ndarray, depth: Any, positions: Any
) -> CameraFrame:
    """The geometric arguments of `update_camera`, for (N, 4) checked boxes."""
    if not isinstance(camera, Camera):
        raise InputError(f"camera must be a rat_core.Camera, not {type(camera).__name__}")
    pose = level_camera(camera.height or 0.0) if pose is None else checked_pose(pose)
    if pose[2, 2] > math.sin(math.radians(MAX_ELEVATION)):
        raise InputError(
            f"pose has the camera looking up by over {MAX_ELEVATION:g} degrees; it must be that of "
            "the optical frame (x right, y down, z forward), not of a body frame whose z is up"
        )
    ground = np.nan
    if camera.height is not None:
        ground = pose[2, 3] - camera.height
    elif pose[2, 3] > MIN_CAMERA_HEIGHT:
        ground = 0.0
    positions = checked_vectors(positions, "positions", len(boxes), (3,))
    if len(positions):
        positions = (positions - camera.centre) @ camera.rectification.T
    depths = NO_ROWS if depth is None else box_depths(depth, boxes, camera.size)
    return CameraFrame(pose @ camera.mount, ground, camera.ideal_boxes(boxes), depths, positions)


def check_image_tracks(tracks: Any, count: int) -> None:
    if not isinstance(tracks, Tracks) or tracks.detection_indices.max(initial=-1) >= count:
        raise InputError("image_tracks must be what Tracker.update returned for these boxes")

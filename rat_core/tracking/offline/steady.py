"""The steady frame: the fixed frame with the odometry's jumps taken out.

A jump would pass for motion of every object. So tracks in metres are linked and smoothed in the
steady frame, and each box is then put back into the fixed frame as its own frame's pose has it.
"""

from typing import Any

import numpy as np

from rat_core.geometry.poses import level_camera
from rat_core.tracking.image.inputs import as_floats
from rat_core.tracking.tracker3d import Tracker3D

Frame = dict[str, Any]  # the keywords of `update`, or with a camera of `update_camera`


class SteadyFrame:
    """Follows the jumps that a tracker finds, a frame at a time."""

    def __init__(self, tracker: Tracker3D) -> None:
        self._tracker, self._count, self._is_undone = tracker, 0, False
        self._from_tracks = np.eye(4)

    def follow(self, frame: Frame, boxes: np.ndarray) -> tuple[Frame, np.ndarray, np.ndarray]:
        """Call this after each frame that the tracker accepts, with the (N, 7) boxes it reported.

        Returns the frame and the boxes in the steady frame, and the `moved` offset back.
        """
        count = self._tracker.odometry_jumps
        if not count:
            return frame, boxes, np.zeros(4)
        # The tracker moves its tracks at a jump, and back if that proves to be one wild pose.
        latest = self._tracker._jumps[0]
        is_undone = not latest["witnesses"]
        if (count, is_undone) != (self._count, self._is_undone):
            self._from_tracks = self._from_tracks @ np.linalg.inv(latest["new_from_old"])
        self._count, self._is_undone = count, is_undone

        # A late frame's pose may be from before the jump, so take the one that the tracker used.
        camera = frame.get("camera")
        sensor = self._tracker._sensors[frame.get("sensor", "camera" if camera else "lidar")]
        pose, given = self._from_tracks @ sensor.record["pose"][0], np.eye(4)
        if camera:
            pose, given = pose @ np.linalg.inv(camera.mount), level_camera(camera.height or 0.0)
        if frame.get("pose") is not None:
            given = as_floats(frame["pose"], "pose")
        steady_boxes = moved(boxes, _offset(self._from_tracks))
        return frame | {"pose": pose}, steady_boxes, _offset(given @ np.linalg.inv(pose))


def moved(boxes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Boxes (N, 7) after offsets (4,) or (N, 4): a shift x, y, z (m) after a turn about z (rad)."""
    centres = turned(boxes[:, :3], offsets) + offsets[..., :3]
    yaws = (boxes[:, 6] + offsets[..., 3] + np.pi) % (2 * np.pi) - np.pi
    return np.column_stack([centres, boxes[:, 3:6], yaws])


def turned(vectors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Vectors (N, 3) after the turns of `moved` offsets."""
    (x, y, z), cos, sin = vectors.T, np.cos(offsets[..., 3]), np.sin(offsets[..., 3])
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=1, dtype=vectors.dtype)


def _offset(transform: np.ndarray) -> np.ndarray:
    return np.append(transform[:3, 3], np.arctan2(transform[1, 0], transform[0, 0]))

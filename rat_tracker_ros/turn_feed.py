"""The warp between frames from TF and `camera_info`, for when images do not give it."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.stream.step import Frame
from rat_core.vision.motion_rotation import rotation_warp
from rat_tracker_ros.geometry_feed import GeometryFeed
from rat_tracker_ros.health import Health

MAX_GAP_NS = 10**9
PROBATION = 2.0  # seconds for which every frame must have an image before images take over


class TurnFeed:
    """Finds the `warp` keyword of `Tracker.update`.

    Images come first: they also show the shake and the travel that odometry does not.
    """

    def __init__(self, options: Mapping[str, Any], geometry: GeometryFeed, health: Health) -> None:
        self._options, self._geometry, self._health = options, geometry, health
        self._image_missed_at = -np.inf

    @property
    def wanted(self) -> bool:
        lacks_images = time.monotonic() - self._image_missed_at < PROBATION
        is_preferred = lacks_images or self._options["camera.prefer_tf"]
        return self._options["camera_motion"] and is_preferred and self._geometry.is_calibrated

    def cues(self, before: Frame | None, frame: Frame, has_image: bool) -> dict[str, np.ndarray]:
        if not has_image:
            self._image_missed_at = time.monotonic()
        # A pose at the time of receipt is not the pose that the picture was taken from.
        if not self.wanted or before is None or frame.stamp_source in ("receipt", "absent"):
            return {}
        if not 0 < frame.stamp_ns - before.stamp_ns <= MAX_GAP_NS:
            return {}
        self._geometry.follow_tf(True)
        stamps = before.stamp_ns / 1e9, frame.stamp_ns / 1e9
        try:
            turn = self._geometry.turn(*stamps, frame.header.frame_id)
            warp = None if turn is None else rotation_warp(*turn, frame.boxes)
        except (InputError, ImportError) as error:  # a lens with distortion needs OpenCV
            self._health.warn("turn", f"No camera motion from TF: {error}")
            return {}
        if warp is None:
            return {}
        self._health.counts["frames_with_tf_warp"] += 1
        return {"warp": warp}

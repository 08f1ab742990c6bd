"""A calibrated camera: from pixels to viewing rays, and back."""

from dataclasses import dataclass, field

import numpy as np

from rat_core.errors import InputError

# The most coefficients that each lens model of sensor_msgs/CameraInfo has.
LENS_COEFFICIENTS = {"plumb_bob": 8, "rational_polynomial": 14, "equidistant": 4}
ROUND_TRIP_TOLERANCE = 0.5  # pixels


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics as ROS and OpenCV define them. The optical frame is x right, y down, z forward."""

    matrix: np.ndarray  # 3 x 3
    size: tuple[int, int]  # width, height; zeros if unknown
    lens: str = "plumb_bob"
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(0))
    rectification: np.ndarray = field(default_factory=lambda: np.eye(3))  # optical -> image axes
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))  # of projection, in that frame

    def __post_init__(self) -> None:
        parts = self.matrix, self.distortion, self.rectification, self.centre
        numbers = np.concatenate(parts, axis=None)
        if not np.isfinite(numbers).all() or min(self.matrix[0, 0], self.matrix[1, 1]) <= 0:
            raise InputError(
                "the camera is not calibrated: it needs finite, positive focal lengths"
            )
        if self.distortion.any() and len(self.distortion) > LENS_COEFFICIENTS.get(self.lens, 0):
            raise InputError(
                f"cannot use lens model {self.lens!r} with {len(self.distortion)} coefficients; "
                f"the models are {', '.join(LENS_COEFFICIENTS)}"
            )

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Unit rays (N, 3) through pixels (N, 2); NaN where the lens model has no such ray."""
        (fx, _, cx), (_, fy, cy) = self.matrix[:2]
        rays = np.ones((len(pixels), 3))
        rays[:, :2] = (pixels - (cx, cy)) / (fx, fy)
        if len(pixels) and self._distorts:
            rays[:, :2] = self._undistort(rays[:, :2], ROUND_TRIP_TOLERANCE / fx)
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        return rays @ self.rectification

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Where rays (N, 3) meet the image; NaN for one that points backwards."""
        (fx, _, cx), (_, fy, cy) = self.matrix[:2]
        rays = rays @ self.rectification.T
        points = rays[:, :2] / np.where(rays[:, 2:] > 0, rays[:, 2:], np.nan)
        if len(rays) and self._distorts:
            points = self._distort(points[:, None])[:, 0]
        return points * (fx, fy) + (cx, cy)

    @property
    def _distorts(self) -> bool:
        return bool(self.distortion.any()) or self.lens == "equidistant"

    @property
    def _coefficients(self) -> np.ndarray:
        coefficients = np.zeros(LENS_COEFFICIENTS[self.lens])
        given = self.distortion[: len(coefficients)]
        coefficients[: len(given)] = given
        return coefficients

    def _distort(self, ideal: np.ndarray) -> np.ndarray:
        import cv2  # slow to load, and an ideal lens does without it

        identity, zero = np.eye(3), np.zeros(3)
        if self.lens == "equidistant":
            return cv2.fisheye.distortPoints(ideal, identity, self._coefficients)
        rays = np.dstack([ideal, np.ones((len(ideal), 1))])
        return cv2.projectPoints(rays, zero, zero, identity, self._coefficients)[0]

    def _undistort(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        import cv2

        identity = np.eye(3)
        distorted = np.ascontiguousarray(points).reshape(-1, 1, 2)
        if self.lens == "equidistant":
            ideal = cv2.fisheye.undistortPoints(distorted, identity, self._coefficients)
        else:
            # The default of five iterations is pixels off in the corners of a wide lens.
            until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-7)
            ideal = cv2.undistortPointsIter(
                distorted, identity, self._coefficients, identity, identity, until
            )
        converged = np.abs(self._distort(ideal) - distorted).max(axis=2) < tolerance
        return np.where(converged, ideal[:, 0], np.nan)

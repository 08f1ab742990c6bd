"""A calibrated camera: from pixels to viewing rays, and back."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from rat_core.errors import InputError

# The most coefficients that each lens model of sensor_msgs/CameraInfo has.
LENS_COEFFICIENTS = {"plumb_bob": 8, "rational_polynomial": 14, "equidistant": 4}
ROUND_TRIP_TOLERANCE = 0.5  # pixels
FAR_OUTSIDE = 0.25  # of the image; the principal point of a cropped one may lie outside it
_WIDEST = (-10.0, -10.0, 10.0, 10.0)  # stands in for the border of a lens that sees 180 degrees
# From a box to x and y of the middles of its left, top, right and bottom edges, and back.
_EDGE_MIDDLES = np.array(
    [
        [1, 0, 0.5, 0, 0, 0, 0.5, 0],
        [0, 0.5, 0, 1, 0, 0.5, 0, 0],
        [0, 0, 0.5, 0, 1, 0, 0.5, 0],
        [0, 0.5, 0, 0, 0, 0.5, 0, 1],
    ]
)
_EDGES = np.array([0, 3, 4, 7])
_IDENTITY, _ZERO = np.eye(3), np.zeros(3)
_SHAPES = {"matrix": (3, 3), "distortion": (-1,), "rectification": (3, 3), "centre": (3,)}


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics as ROS and OpenCV define them. The optical frame is x right, y down, z forward.

    Args:
        matrix: (3, 3) with the focal lengths and the principal point, in pixels.
        size: The image's width and height; zeros if they are unknown.
        lens: The distortion model's name, as in sensor_msgs/CameraInfo.
        distortion: Its coefficients.
        rectification: (3, 3) from the optical frame to the image's axes.
        centre: (3,) of projection, in the optical frame, in metres.
        height: Of the optical frame above the ground, in metres; None if the ground is z = 0 of
            the fixed frame.
    """

    matrix: np.ndarray
    size: tuple[int, int]
    lens: str = "plumb_bob"
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(0))
    rectification: np.ndarray = field(default_factory=lambda: np.eye(3))
    centre: np.ndarray = field(default_factory=lambda: np.zeros(3))
    height: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name, shape in _SHAPES.items():
            object.__setattr__(self, name, _checked_array(getattr(self, name), name, shape))
        size = _checked_array(self.size, "size", (2,))
        if not ((size >= 0) & (size < 2**31)).all():
            raise InputError(f"the camera's size must be its width and height, not {self.size!r}")
        object.__setattr__(self, "size", (int(size[0]), int(size[1])))
        if not (self.height is None or (isinstance(self.height, Real) and 0 < self.height < 1e5)):
            raise InputError(f"the camera's height must be positive metres, not {self.height!r}")
        if not isinstance(self.lens, str):
            raise InputError(
                f"the camera's lens must be a model's name, not {self.lens!r}; "
                "a height is given by keyword, as height="
            )
        parts = self.matrix, self.distortion, self.rectification, self.centre
        numbers = np.concatenate(parts, axis=None)
        if not np.isfinite(numbers).all() or min(self.matrix[0, 0], self.matrix[1, 1]) <= 0:
            raise InputError(
                "the camera is not calibrated: it needs finite, positive focal lengths"
            )
        if not np.allclose([self.matrix[1, 0], *self.matrix[2]], (0, 0, 0, 1), atol=1e-6):
            raise InputError(
                "the camera's matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], "
                f"not {self.matrix.tolist()}"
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
            rays[:, :2] = self._undistort(rays[:, :2])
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

    def ideal_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Pixel boxes (N, 4) as an ideal lens with focal length 1 would show them, or NaN."""
        offset, scale = self._to_ideal
        ideal = (boxes - offset) * scale
        if not (len(boxes) and self._distorts):
            return ideal
        # An object touches each edge of its box near the middle.
        with np.errstate(invalid="ignore"):
            middles = ideal @ _EDGE_MIDDLES
        points = self._undistort(middles)
        return points.reshape(-1, 8).take(_EDGES, axis=1)

    def size_fault(self, boxes: np.ndarray) -> str | None:
        """Why the image size cannot be right for the matrix or for pixel boxes (N, 4), or None."""
        if not min(self.size):
            return None
        image = f"the camera's image of {self.size[0]} x {self.size[1]} pixels"
        advice = "its size, its matrix and the boxes must be for the same resolution"
        if (boxes[:, :2] > self.size).any():
            return f"a box lies wholly outside {image}; {advice}"
        if (abs(self.matrix[:2, 2] / self.size - 0.5) > 0.5 + FAR_OUTSIDE).any():
            return f"the principal point lies far outside {image}; {advice}"
        return None

    @cached_property
    def ideal_border(self) -> tuple[float, float, float, float]:
        """The whole image as one of `ideal_boxes`."""
        size = np.where(self.size, self.size, 2 * self.matrix[:2, 2])
        border = self.ideal_boxes(np.r_[0.0, 0.0, size][None])[0]
        left, top, right, bottom = np.where(np.isnan(border), _WIDEST, border).tolist()
        return left, top, right, bottom

    @cached_property
    def mount(self) -> np.ndarray:
        """The pose (4, 4) of the image's axes in the optical frame."""
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = self.rectification.T, self.centre
        return pose

    @cached_property
    def _to_ideal(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(self.matrix[:2, 2], 2), np.tile(1 / self.matrix.diagonal()[:2], 2)

    @cached_property
    def _distorts(self) -> bool:
        return bool(self.distortion.any()) or self.lens == "equidistant"

    @cached_property
    def _coefficients(self) -> np.ndarray:
        coefficients = np.zeros(LENS_COEFFICIENTS[self.lens])
        given = self.distortion[: len(coefficients)]
        coefficients[: len(given)] = given
        return coefficients

    def _distort(self, ideal: np.ndarray) -> np.ndarray:
        import cv2  # slow to load, and an ideal lens does without it

        if self.lens == "equidistant":
            return cv2.fisheye.distortPoints(ideal, _IDENTITY, self._coefficients)
        rays = np.ones((len(ideal), 1, 3))
        rays[:, :, :2] = ideal
        return cv2.projectPoints(rays, _ZERO, _ZERO, _IDENTITY, self._coefficients)[0]

    def _undistort(self, points: np.ndarray) -> np.ndarray:
        """Ideal points (N, 2) for distorted ones; NaN where the lens model has none."""
        distorted = np.ascontiguousarray(points).reshape(-1, 1, 2)
        ideal = self._invert(distorted)
        if (abs(distorted) <= self._invertible).all():  # checking takes longer than inverting
            return ideal[:, 0]
        return np.where(self._have_converged(ideal, distorted), ideal[:, 0], np.nan)

    @cached_property
    def _invertible(self) -> np.ndarray:
        """How far along x and y the distorted points reach that are known to have ideal ones."""
        border = abs(self.matrix[:2, 2] / self.matrix.diagonal()[:2])
        for reach in (2 * border, 1.1 * border):  # a box may stick out of the image
            grid = reach * np.mgrid[-1:1:15j, -1:1:15j].T.reshape(-1, 1, 2)
            if self._have_converged(self._invert(grid), grid).all():
                return reach
        return np.zeros(2)

    def _have_converged(self, ideal: np.ndarray, distorted: np.ndarray) -> np.ndarray:
        misses = np.abs(self._distort(ideal) - distorted).max(axis=2)
        return misses < ROUND_TRIP_TOLERANCE / self.matrix[0, 0]

    def _invert(self, distorted: np.ndarray) -> np.ndarray:
        import cv2

        if self.lens == "equidistant":
            return cv2.fisheye.undistortPoints(distorted, _IDENTITY, self._coefficients)
        # The default of five iterations is pixels off in the corners of a wide lens.
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-7)
        return cv2.undistortPointsIter(
            distorted, _IDENTITY, self._coefficients, _IDENTITY, _IDENTITY, until
        )


def _checked_array(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A copy with that shape, which ROS messages give as a flat list."""
    try:
        return np.array(values, np.float64).reshape(shape)
    except (TypeError, ValueError) as error:
        wanted = " x ".join(map(str, shape)).replace("-1", "a list of")
        raise InputError(f"the camera's {name} must be {wanted} numbers: {error}") from error

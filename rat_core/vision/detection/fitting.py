"""Making an image into a detector's input, and bringing its boxes back to the image."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

PADDING = (114, 114, 114)
LONGEST_EDGE = 1333  # px; DETR's limit


class Placement(NamedTuple):
    """Where an image lies in the network's input. Each member is (x, y), in pixels."""

    canvas: tuple[int, int]  # the size of the input
    size: tuple[int, int]  # of the resized image
    offset: tuple[int, int]

    def in_image(self, boxes: np.ndarray, image_size: tuple[int, ...]) -> np.ndarray:
        """Boxes (N, 4) in the input's pixels as the image's own, cut off at its border."""
        limits = np.array(image_size * 2, float)
        return np.clip((boxes - self.offset * 2) * (limits / (self.size * 2)), 0, limits)


@dataclass(frozen=True)
class Fitting:
    """How a family of detectors takes its images.

    Attributes:
        mode: "centre" and "corner" keep the image's shape and pad it; "stretch" fills the input.
            "shortest" keeps the shape, with `size` as the shortest and the longest edge.
        size: Width and height of the input, in pixels.
        stride: With "centre", pad only to a multiple of this; 0 if the input's size is fixed.
        mean: What is taken from each channel's bytes.
        deviation: What they are then divided by.
        is_rgb: Whether red is the first channel, and not blue.
        antialias: Whether shrinking averages the pixels, as Pillow's does.
    """

    mode: Literal["centre", "corner", "stretch", "shortest"]
    size: tuple[int, int]
    stride: int = 0
    mean: tuple[float, ...] = (0, 0, 0)
    deviation: tuple[float, ...] = (255, 255, 255)
    is_rgb: bool = True
    antialias: bool = False

    def place(self, width: int, height: int) -> Placement:
        """Where an image of this size goes."""
        if self.mode == "stretch":
            return Placement(self.size, self.size, (0, 0))
        room = sorted((width, height)) if self.mode == "shortest" else (width, height)
        scale = min(self.size[0] / room[0], self.size[1] / room[1])
        if self.mode == "shortest":  # DETR rounds down, and one column more moves its scores
            is_capped = scale < self.size[0] / room[0]
            x, y = (max(int(side * scale + 0.5 * is_capped + 1e-6), 1) for side in (width, height))
            return Placement((x, y), (x, y), (0, 0))
        x, y = (max(round(side * scale), 1) for side in (width, height))
        wide, high = self.size
        if self.stride:
            wide, high = (math.ceil(side / self.stride) * self.stride for side in (x, y))
        offset = ((wide - x) // 2, (high - y) // 2) if self.mode == "centre" else (0, 0)
        return Placement((wide, high), (x, y), offset)

    def resized(self, image: np.ndarray, placement: Placement) -> np.ndarray:
        """An image (H, W, 1, 3 or 4) as BGR bytes of the input's size."""
        import cv2

        (wide, high), (x, y), (left, top) = placement
        shrinks = self.antialias and x * y < image.shape[0] * image.shape[1]
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        scaled = cv2.resize(image, (x, y), interpolation=method)
        scaled = scaled[..., :3] if scaled.ndim == 3 else cv2.cvtColor(scaled, cv2.COLOR_GRAY2BGR)
        margins = top, high - y - top, left, wide - x - left
        return cv2.copyMakeBorder(scaled, *margins, cv2.BORDER_CONSTANT, value=PADDING)

    def fill(self, planes: np.ndarray, resized: np.ndarray) -> None:
        """Write a `resized` image into `planes` (3, H, W), as the network's numbers."""
        import cv2

        channels = cv2.split(resized)[:: -1 if self.is_rgb else 1]
        for plane, channel, mean, deviation in zip(
            planes, channels, self.mean, self.deviation, strict=True
        ):
            cv2.LUT(channel, ((np.arange(256) - mean) / deviation).astype(planes.dtype), plane)

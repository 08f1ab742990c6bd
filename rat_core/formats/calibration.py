"""A camera's calibration file, as ROS's camera_calibration saves it."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rat_core.errors import InputError
from rat_core.formats.text.rows import read_text
from rat_core.geometry.camera import Camera


def read_camera(path: Path) -> Camera:
    """The camera whose raw, unrectified images the file describes.

    An added key `height_above_ground`, in metres, is for a camera that leaves the plane z = 0.
    """
    try:
        content = yaml.safe_load(read_text(path).removeprefix("%YAML:1.0"))
        height = content.get("height_above_ground")
        return Camera(
            _numbers(content["camera_matrix"]).reshape(3, 3),
            (int(content["image_width"]), int(content["image_height"])),
            height=None if height is None else float(height),
            lens=content.get("distortion_model", "plumb_bob"),
            distortion=_numbers(content.get("distortion_coefficients", [])),
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, OverflowError):
        expected = "image_width, image_height, and a camera_matrix whose data is 9 numbers"
        raise InputError(f"{path}: expected a ROS calibration file, with {expected}") from None


def _numbers(matrix: Any) -> np.ndarray:
    return np.ravel(np.array(matrix["data"] if isinstance(matrix, dict) else matrix, float))

"""What an image box says by itself: its rough range, its cut edges and its id in the image."""

import numpy as np

from rat_core.geometry.boxes import Box, box_in_row, size, store
from rat_core.geometry.cuboids import transformed
from rat_core.kernels import Table, borrowing_kernel, kernel
from rat_core.tracking.fusion.camera.measurements import TILT_TIME
from rat_core.tracking.fusion.camera.view import MAX_RANGE, MIN_RANGE, obliquity, upright_axis
from rat_core.tracking.fusion.categories import HEIGHTS

BORDER, BORDER_SHARE = 3.0, 0.035  # px, and of the box: an edge this near the border was cut by it


@borrowing_kernel
def place(
    sensors: Table,
    detections: Table,
    pixels: np.ndarray,
    boxes: np.ndarray,
    depths: np.ndarray,
    positions: np.ndarray,
    image_size: tuple[int, int],
    border: tuple[float, float, float, float],
    focal_length: float,
    ground: float,
) -> None:
    """Fill in the detections' geometry from their boxes in `pixels` and for an ideal lens.

    `depths` (N,) and `positions` (N, 3), in the image's axes, may have no rows.
    """
    sensor = sensors[0]
    sensor.pixel, sensor.ground = 1 / focal_length, ground
    store(sensor.image, Box(*border))
    kept = 1 - min(sensor.period / TILT_TIME, 1.0)
    sensor.tilt_sum, sensor.tilt_weight = kept * sensor.tilt_sum, kept * sensor.tilt_weight
    for detection in detections:
        raw, box = box_in_row(pixels, detection.row), box_in_row(boxes, detection.row)
        store(detection.box, box)
        for edge in range(4):
            limit = image_size[edge & 1]
            gap = raw[edge] if edge < 2 else limit - raw[edge]
            # A box that reaches well beyond the border is the detector's guess at the whole object.
            is_near = abs(gap) <= BORDER + BORDER_SHARE * size(raw)[edge & 1]
            detection.is_cut[edge] = is_near and (limit > 0 or edge < 2)
        detection.depth = depths[detection.row] if len(depths) else np.nan
        detection.x = detection.y = np.nan
        tall = size(box)[upright_axis(sensor)]
        detection.range = HEIGHTS[detection.category] / tall * obliquity(box)
        if len(positions):
            x, y = positions[detection.row, 0], positions[detection.row, 1]
            z = positions[detection.row, 2]
            if z > 0 and abs(x) + abs(y) + z < 10 * MAX_RANGE:
                detection.x, detection.y, _ = transformed(sensor.pose, x, y, z)
                detection.range = z * obliquity(box)
        if detection.depth > 0:
            detection.range = detection.depth * obliquity(box)
        detection.range = min(max(detection.range, MIN_RANGE), MAX_RANGE)


@kernel
def identify(
    detections: Table, count: int, rows: np.ndarray, ids: np.ndarray, confidences: np.ndarray
) -> None:
    """Give the detections of a frame of `count` rows the ids of their tracks in the image."""
    slots = np.full(count, -1)
    for slot, row in enumerate(rows):
        if row >= 0:
            slots[row] = slot
    for detection in detections:
        slot = slots[detection.row]
        if slot >= 0:
            detection.image_id, detection.image_confidence = ids[slot], confidences[slot]

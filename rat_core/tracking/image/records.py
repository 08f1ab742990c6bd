"""The columns that image boxes add to detections and tracks."""

import numpy as np

from rat_core.geometry.boxes import BOX
from rat_core.geometry.kalman import FILTER
from rat_core.tracking.table import DETECTION_COLUMNS

DETECTION = np.dtype(
    [
        ("box", BOX),
        ("angle", "f8"),  # radians; the box is the upright one around a rotated object
        # The associator's decisions:
        ("refined", BOX),  # the box to report, unless the policy says to report the filter's
        ("noise_scale", "f8"),  # multiplies the measurement variance
        ("occlusion", "f8"),  # the share of it behind nearer detections
        ("second_box_iou", "f8"),  # the most by which it overlaps a senior detection
        *DETECTION_COLUMNS,
    ],
    align=True,
)

# A row of `TrackTable.geometry`.
BOX_TRACK = np.dtype(
    [
        ("filter", FILTER),
        ("last", DETECTION),  # its box follows the camera
        ("shown", BOX),  # the box that is reported
    ],
    align=True,
)

"""What the learned associator keeps of each track and of the scene."""

import numpy as np

from rat_core.geometry.boxes import BOX
from rat_core.geometry.kalman import FILTER
from rat_core.tracking.learned.trail import AGE, SLOTS

SPREAD = np.dtype([(name, "f8") for name in ("x", "y", "width", "height")])
MOMENTS = np.dtype([("mean", "f8"), ("deviation", "f8"), ("count", "f8")])

# A row for each track.
HISTORY = np.dtype(
    [
        ("agile", FILTER),
        ("steady", FILTER),
        ("usual", BOX),  # the mean over the last seconds
        ("trail", "f8", (SLOTS, AGE + 1)),  # its boxes before the last
        ("trail_length", "i8"),
        ("top_speed", "f8"),  # box widths per second: a fading maximum over its steps
        ("foot", "f8"),  # px: the recent mean of its lower edge, which is steadiest for a person
        ("foot_error", "f8"),  # that mean's running error, in box heights
        ("innovation", SPREAD),  # the agile filter's running error, in box sizes
        ("mean_score", "f8"),  # normalised
        ("mean_objectness", "f8"),
        ("hit_rate", "f8"),
        ("certainty", "f8"),  # the mean probability of its recent matches
        ("streak", "f8"),  # s without a miss
        ("unsure", "f8"),  # s since a hit with high objectness
        ("sure", "f8"),  # s for which every hit has had high objectness
        ("similarity", "f8"),  # the running cosine of its embedding to its detections'; 0 if none
    ],
    align=True,
)

# One row.
SCENE = np.dtype(
    [
        ("period", "f8"),  # s, the usual time between frames
        ("extent", BOX),  # of all boxes reported so far: a stand-in for the image's border
        ("innovation", SPREAD),
        ("hit_rate", "f8"),
        ("shake", "f8"),  # the running size of the camera's shift, in box widths
        ("turnover", "f8"),  # the share of confirmed tracks that are new, over the last seconds
        ("class_flicker", "f8"),  # the share of matches whose class differs from their track's
        ("warp_power", "f8"),  # the running square of the warps' shifts, in box sizes
        ("warp_error", "f8"),  # and their product with the shifts that were left over
        ("same_cosine", MOMENTS),  # between the embeddings of a track and its detection
        ("other_cosine", MOMENTS),  # and of a track and another detection
    ],
    align=True,
)

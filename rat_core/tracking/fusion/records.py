"""The tables of tracking in metres. Positions are in the fixed frame, in m, s and rad."""

import numpy as np

from rat_core.geometry.boxes import BOX
from rat_core.geometry.cuboids import OUTLINE
from rat_core.geometry.heading import HEADING
from rat_core.geometry.imm import FILTER, GAUSSIAN
from rat_core.geometry.odometry import MOTION
from rat_core.tracking.fusion.categories import CATEGORY_COUNT
from rat_core.tracking.table import DETECTION_COLUMNS, TRACK

SECTORS = 16  # of a sensor's field of view
VIEWS = "views"  # the aligned table with a `VIEW` for each track and sensor


def _reals(names: str) -> list[tuple[str, str]]:
    return [(name, "f8") for name in names.split()]


DETECTION = np.dtype(
    [
        ("box", BOX),  # where the sensor compares it with tracks: on the ground, or in the image
        *_reals("x y base length width height yaw vx vy"),  # NaN where it is not measured
        ("range", "f8"),  # from the sensor; a guess for a camera
        ("category", "i8"),
        ("log_score", "f8"),  # -log(1 - normalised score), which tells 0.9 from 0.999
        ("relative_score", "f8"),  # its log score over that of this sensor's real objects
        ("rank", "f8"),  # the quantile of its score among theirs
        ("crowding", "f8"),  # the most by which it overlaps a stronger detection
        ("twin", "i8"),  # the detection that is probably another box on its object, or NONE
        ("occlusion", "f8"),  # the share of it behind nearer detections
        # From a camera:
        ("is_cut", "u1", 4),  # each edge, by the image's border
        ("depth", "f8"),  # of its visible surface, along the optical axis; NaN if unknown
        ("image_id", "i8"),  # of its track in the image; 0 if it has none
        ("image_confidence", "f8"),
        *DETECTION_COLUMNS,
    ],
    align=True,
)

# A row of `TrackTable.geometry`.
OBJECT = np.dtype(
    [
        ("filter", FILTER),
        ("heading", HEADING),
        *_reals("length width climb"),  # climb: m/s along z
        ("size_weight", "f8"),  # how many measurements the length and width stand for
        ("forwards", "f8"),  # votes for the heading, less those for its opposite
        ("has_heading", "?"),  # it has been measured, so it no longer turns round
        ("has_base", "?"),  # a camera, or a sensor whose sizes are trusted, has shown its underside
        ("category", "i8"),
        ("manoeuvre", "f8", 2),  # the running mean of the innovations, in sigmas
        # Errors that last, which the filter cannot average out; one sigma:
        ("bias", "f8"),
        ("length_bias", "f8"),  # along the heading
        ("range_bias", "f8", 2),  # along a camera's line of sight
        ("ranged", "f8"),  # the stamp of its latest 3D box
        ("evidence", "f8"),  # the fading sum of its hits' relative scores and its misses
        ("objectness", "f8"),  # the probability that it is real, after the latest frame
        ("is_credible", "?"),  # that is enough to report it
    ],
    align=True,
)

# What one sensor has seen of one track. The reporting rule holds for each sensor by itself.
VIEW = np.dtype(
    [
        ("track", TRACK),
        ("fresh_until", "f8"),  # the stamp up to which its latest hit counts as current
        ("heard_until", "f8"),  # the same for its latest frame, with or without a hit
        ("history", "u8"),  # a bit for each of its latest frames: whether that had a hit
        ("is_camera", "?"),
        ("is_guaranteed", "?"),  # that hit must be reported
        ("image_id", "i8"),
        ("stretch", "f8"),  # the log of its image box's width over its outline's
        ("misses", "f8"),  # since its latest hit, while the track was in view
        *_reals("relative_score mean_relative_score best_relative_score hit_rate jitter"),
    ],
    align=True,
)

MOMENTS = np.dtype(_reals("mean deviation count"))

# One row for each sensor.
SENSOR = np.dtype(
    [
        ("index", "i8"),  # its column of the views
        *((name, "?") for name in ("is_camera", "starts_tracks")),
        *((name, "?") for name in ("trusts_size", "trusts_class", "trusts_yaw")),
        # The frame in hand:
        ("stamp", "f8"),
        ("lag", "f8"),  # s behind the tracks
        ("pose", "f8", (4, 4)),
        ("image", BOX),  # a camera's border, in the coordinates of its detections
        ("pixel", "f8"),  # the size of one, in the same
        ("ground", "f8"),  # the z of the ground under a camera; NaN if unknown
        ("has_lidar", "?"),  # some sensor of 3D boxes is alive
        # Its motion:
        ("motion", MOTION),
        ("before_jump", MOTION),  # to go back to, if the latest pose proves wild
        ("has_jumped", "?"),
        ("jumps_seen", "i8"),
        ("slope", "f8", 2),  # of the road, by x and y
        *_reals("tilt_sum tilt_weight"),  # by which the ground rises beyond that, as objects show
        # What it has shown of itself:
        ("period", "f8"),
        ("noise", "f8"),  # of a 3D box's position, one sigma
        ("reach", "f8", SECTORS),  # the range of its farthest real objects, by bearing
        ("detects", "u1", CATEGORY_COUNT),  # it has seen a real object of that category
        ("scores", "f8"),  # how many the next is a mean of
        ("saturation", "f8"),  # the share of its scores that are all but 1
        ("floor", "f8"),  # of its reporting rule, if the user has set one; else NaN
        ("best", "f8"),  # the fading maximum of its detections' log scores
        ("hit_rate", "f8"),
        ("comparisons", "f8"),  # of its detections with tracks that other sensors see
        ("disagreement", "f8"),
        ("same_cosine", MOMENTS),  # between the embeddings of a track and its detection
        ("other_cosine", MOMENTS),  # and of a track and another detection
    ],
    align=True,
)

# One row: the latest jump of the fixed frame.
JUMP = np.dtype(
    [
        ("count", "i8"),
        ("stamp", "f8"),
        ("new_from_old", "f8", (4, 4)),
        ("witnesses", "i8"),  # sensors whose poses have jumped; 0 once it is undone
    ]
)

# A track as the frame in hand should show it.
EXPECTATION = np.dtype(
    [
        ("row", "i8"),
        ("state", GAUSSIAN),  # at the frame's stamp, with the lasting errors
        ("outline", OUTLINE),  # for a camera
        ("box", BOX),  # as a detection's
        ("region", BOX),  # that its detection must touch
        ("range", "f8"),
        ("in_view", "f8"),  # from 0 to 1: whether this sensor can see it
        ("others", "i8"),  # how many other sensors see it now
    ],
    align=True,
)

# A candidate pair of a track and a detection.
FIT = np.dtype(
    [
        ("track", "i8"),  # the row of its expectation
        ("detection", "i8"),
        ("distance", "f8"),  # squared Mahalanobis
        ("likelihood", "f8"),  # the log of its ratio to that of a new object
        *_reals("iou size yaw rise category"),  # but for the IoU, 0 is a perfect fit
        ("identity", "f8"),  # 1 if the track in the image is the same, -1 if another, 0 if unknown
        ("cosine", "f8"),  # of the embeddings; NaN without
        ("appearance", "f8"),  # the log likelihood ratio of that cosine
    ],
    align=True,
)

# What an associator says of a pair and of a token (a track or a detection), as logits.
PAIR_OUTPUT = np.dtype([("match", "f4"), ("real", "f4")])
TOKEN_OUTPUT = np.dtype([("real", "f4")])

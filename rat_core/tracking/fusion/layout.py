"""The columns of the network's inputs in metres.

No input depends on where the fixed frame lies or on a detector's scale of scores. As for image
boxes, a stored model is fed its columns by name, so a column's meaning never changes.
"""

from rat_core.tracking.fusion.records import PAIR_OUTPUT, TOKEN_OUTPUT
from rat_core.tracking.learned.layout import columns, layout_of, names

NEIGHBOURS = 2  # that a token attends to

# A track as some sensors have seen it; zero if they have not.
SIGHT = columns("is_fresh relative_score mean_relative_score best_relative_score hit_rate misses")
PAST = columns(
    "is_confirmed hits age unseen evidence stillness speed spread in_view jitter",
    ("own", SIGHT),  # this frame's sensor
    ("lidars", SIGHT),  # the best of the other sensors of each kind
    ("cameras", SIGHT),
)
TOKEN = columns(
    "is_track relative_score rank log_score crowding occlusion image_confidence is_cut",
    "range is_person is_vehicle is_camera has_lidar period best_log_score sensor_hit_rate",
    ("past", PAST),  # zero for a detection
)
RELATION = columns("is_absent distance iou")
PAIR = columns(
    "match_by_rules real_by_rules likelihood distance iou size yaw rise category",
    "identity appearance score_change",
)

TOKEN_SIZE, RELATION_SIZE, PAIR_SIZE = (len(names(each)) for each in (TOKEN, RELATION, PAIR))
LAYOUT = layout_of(TOKEN, RELATION, PAIR, PAIR_OUTPUT, TOKEN_OUTPUT)

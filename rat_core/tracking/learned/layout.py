"""The columns of the network's inputs and outputs.

Lengths are in box sizes, x in widths and y in heights, so that neither the pixel scale nor the
pixels' aspect matters. A stored model lists its columns by name and is fed those, so a column's
meaning and scale never change: a new input is a new column.
"""

from typing import Any, NamedTuple

import numpy as np

from rat_core.geometry.boxes import BOX

CANDIDATES = 4  # pairs per token
NEIGHBOURS_PER_KIND = 3  # each token attends to this many tracks, and as many detections
NEIGHBOURS = 2 * NEIGHBOURS_PER_KIND


# A token as its neighbours see it; not an input itself.
SUBJECT = np.dtype(
    [
        ("box", BOX),
        ("velocity_x", "f8"),
        ("velocity_y", "f8"),
        ("score", "f8"),
        ("label", "i8"),
    ]
)


def columns(*entries: str | tuple[str, np.dtype]) -> np.dtype:
    """Single-precision columns; a string may name several, and a pair names a group."""
    fields: list[Any] = []
    for entry in entries:
        fields += [(name, "f4") for name in entry.split()] if isinstance(entry, str) else [entry]
    return np.dtype(fields)


XY = columns("x y")
XYWH = columns("x y width height")
EDGES = columns("left top right bottom")
FIT = columns(("edges", EDGES), "iou")
EARLIER = columns(("edges", EDGES), "lag")  # one of a track's boxes, against its last

CONTEXT = columns(
    "elapsed lateness is_first_frame shift_x shift_y shake",
    "innovation_x innovation_y innovation_width hit_rate typical_score calibration",
    "turnover class_flicker has_warp warp_x warp_y warp_error",
)
PAST = columns(
    "is_confirmed unseen unseen_long missed age hits streak unsure sure",
    "hit_rate mean_score objectness mean_objectness certainty last_occlusion",
    ("velocity", XYWH),
    ("agile_velocity", XY),
    ("steady_velocity", XY),
    ("innovation", XYWH),
    "foot_error class_purity last_border",
    ("previous", EARLIER),
    ("recent", EARLIER),
    ("older", EARLIER),
)
TOKEN = columns(
    "is_track is_detection score rank relative_score occlusion height nearest_distance",
    ("nearest_offset", XY),
    ("border", EDGES),
    ("past", PAST),  # zero for a detection
    ("context", CONTEXT),
)
RELATION = columns(
    "is_absent x y width height bottom iou overlap velocity_x velocity_y score same_class"
)
APPEARANCE = columns("is_present contrast over_same over_other over_own")  # zero without embeddings
PAIR = columns(
    ("smooth", FIT),
    ("agile", FIT),
    ("steady", FIT),
    ("last", FIT),
    ("shifted", columns("x y iou")),
    ("agile_innovation", XYWH),
    ("steady_innovation", XYWH),
    ("usual", columns("width height bottom")),
    "score_change score_over_mean occlusion_change same_class unseen distance",
    ("appearance", APPEARANCE),
    ("straight", FIT),
    "foot foot_innovation travel expected_travel",
)

# Logits: the two are one object; the box fits an object; that object has no confirmed track.
# Only training uses the last of those.
# The pulls are how far each edge is to move from the detection to that filter's.
PAIR_OUTPUT = columns("match real novel", ("steady_pull", EDGES), ("smooth_pull", EDGES))
TOKEN_OUTPUT = columns("real")


class Graph(NamedTuple):
    """The network's inputs. Tokens are the tracks, then the detections."""

    tokens: Any  # (N, TOKEN)
    neighbours: Any  # (N, NEIGHBOURS) token numbers: tracks, then detections; itself if absent
    relations: Any  # (N, NEIGHBOURS, RELATION)
    candidates: Any  # (N, CANDIDATES) the token's pairs, numbered from 1; 0 if absent
    pairs: Any  # (P, PAIR)
    edge_index: Any  # (P, 2) token numbers of the track, then the detection


def names(record: np.dtype) -> list[str]:
    found = []
    for name in record.names or ():
        found += [f"{name}.{inner}" for inner in names(record[name])] or [name]
    return found


def layout_of(
    token: np.dtype,
    relation: np.dtype,
    pair: np.dtype,
    pair_output: np.dtype,
    token_output: np.dtype,
) -> dict[str, list[str]]:
    """The column names that a model file lists, for an associator with these inputs and outputs."""
    return {
        "tokens": names(token),
        "relations": names(relation),
        "pairs": names(pair),
        "pair_outputs": names(pair_output),
        "token_outputs": names(token_output),
    }


TOKEN_SIZE, RELATION_SIZE, PAIR_SIZE = (len(names(each)) for each in (TOKEN, RELATION, PAIR))
LAYOUT = layout_of(TOKEN, RELATION, PAIR, PAIR_OUTPUT, TOKEN_OUTPUT)

"""Each detection's best embedding pairs, as UEANet's association branch sees them."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, centre, grown, iou, size
from rat_core.geometry.grid import find_touching, index_boxes, keep_nearest
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.embeddings import cosine_similarity
from rat_core.tracking.image.cleaning import boxes_of
from rat_core.tracking.table import NONE

TOP_PAIRS = 3  # per detection: the paper's n
PRESENT, DISTANCE, PRODUCTS = range(3)  # a pair's features; the products fill the rest
LAYOUT = {"pairs": TOP_PAIRS, "features": ["present", "distance / usual distance", "products"]}

LEAST_DISTANCE = 1e-4  # added to every cosine distance, so that identical embeddings have a ratio
FIRST_DISTANCE = 0.1  # the usual distance, until one has been seen
USUAL_MEMORY = 200  # pairs
PLAIN_OVERLAP = 0.5  # a track that overlaps a detection by this much has probably found its own

MAX_CANDIDATES = 16  # per track; bounds the work when boxes pile up on one spot
REACH = 0.5  # box sizes from a track's edge, at once
SPREAD = 1.5  # box sizes further after 1 s unseen, growing with the square root
MAX_HEIGHT_RATIO = 2.0

RUNNING_MEAN = np.dtype([("mean", "f8"), ("count", "f8")])
CANDIDATE = np.dtype(
    [
        ("track", "i8"),
        ("detection", "i8"),
        ("overlap", "f8"),
        ("apart", "f8"),  # their centres, in box sizes
        ("distance", "f8"),  # of their embeddings; infinite if either has none
    ]
)


@kernel
def find_candidates(
    tracks: Table,
    geometry: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
) -> Table:
    """The pairs that motion allows, in order of track."""
    grid = index_boxes(boxes_of(detections))
    nearest, aparts = np.empty((1, MAX_CANDIDATES), np.int64), np.empty((1, MAX_CANDIDATES))
    candidates = np.empty(len(tracks) * MAX_CANDIDATES, CANDIDATE)
    count = 0
    for row, track in enumerate(tracks):
        expected = kalman.estimate(geometry[row].filter)
        reach = REACH + SPREAD * np.sqrt(track.unseen)
        aparts[:] = np.inf
        for column in grid.found[: find_touching(grid, grown(expected, reach, reach / 2))]:
            keep_nearest(
                nearest, aparts, 0, column, _apart(expected, as_box(detections[column].box))
            )
        for slot in range(np.isfinite(aparts).sum()):
            pair, detection = candidates[count], detections[nearest[0, slot]]
            pair.track, pair.detection, pair.apart = row, nearest[0, slot], aparts[0, slot]
            pair.overlap = iou(expected, as_box(detection.box))
            pair.distance = _distance(track_embeddings[row], embeddings[detection.row])
            count += 1
    return candidates[:count]


@kernel
def describe_pairs(
    usual_distances: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
    candidates: Table,
    products: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's top candidates (NONE where it has fewer), and the branch's input.

    Embedding networks differ widely in their distances, so these are given relative to the
    stream's usual distance between a track and its own detection.
    """
    usual = _usual_distance(usual_distances[0], candidates)
    top = np.full((len(detections), TOP_PAIRS), NONE)
    ranks = np.full(top.shape, np.inf)
    for index, pair in enumerate(candidates):
        tie_break = LEAST_DISTANCE * pair.apart
        keep_nearest(top, ranks, pair.detection, index, pair.distance + tie_break)
    features = np.zeros((*top.shape, PRODUCTS + products), np.float32)
    for column, slot in np.ndindex(top.shape):
        if top[column, slot] != NONE:
            pair, described = candidates[top[column, slot]], features[column, slot]
            described[PRESENT], described[DISTANCE] = 1, pair.distance / usual
            mean, embedding = track_embeddings[pair.track], embeddings[detections[column].row]
            length = np.sqrt((mean * mean).sum()) if products else 1.0
            for index in range(products):
                described[PRODUCTS + index] = mean[index] / length * embedding[index]
    return top, features


@kernel
def _usual_distance(moments: Record, candidates: Table) -> float:
    """A running geometric mean over the pairs that overlap plainly, whatever the branch says."""
    last_track = NONE
    for pair in candidates:
        is_nearest, last_track = pair.track != last_track, pair.track
        if is_nearest and pair.overlap > PLAIN_OVERLAP and np.isfinite(pair.distance):
            moments.count = min(moments.count + 1, USUAL_MEMORY)
            moments.mean += (np.log(pair.distance) - moments.mean) / moments.count
    return np.exp(moments.mean) if moments.count else FIRST_DISTANCE


@kernel
def _apart(expected: Box, seen: Box) -> float:
    """Infinite if their heights are too unlike for one object."""
    (x, y), (seen_x, seen_y) = centre(expected), centre(seen)
    (width, height), (_, seen_height) = size(expected), size(seen)
    if max(height / seen_height, seen_height / height) > MAX_HEIGHT_RATIO:
        return np.inf
    return np.hypot((seen_x - x) / width, (seen_y - y) / height)


@kernel
def _distance(mean: np.ndarray, embedding: np.ndarray) -> float:
    cosine = cosine_similarity(mean, embedding)
    return np.inf if np.isnan(cosine) else max(1 - cosine, 0.0) + LEAST_DISTANCE

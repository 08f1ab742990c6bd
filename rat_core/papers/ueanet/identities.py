"""The labels that the identity and association branches learn from."""

from typing import NamedTuple

import numpy as np

from rat_core.papers.ueanet.footage import Footage
from rat_core.tracking.tracker import Tracker
from rat_core.vision.detector import Detected

SHORTEST_TRACK = 3  # detections; a shorter one is more likely a false alarm than an identity


class Identities(NamedTuple):
    """The lists have an array for each shot."""

    boxes: list[np.ndarray]
    labels: list[np.ndarray]  # from 0, over all videos
    total: int
    looks: np.ndarray | None = None  # (total, size): each one's mean embedding


def true_identities(footage: Footage) -> Identities:
    shots = footage.shots
    return _numbered(footage, [shot.boxes for shot in shots], [shot.ids for shot in shots], 1)


def pseudo_identities(footage: Footage, detected: list[Detected] | None) -> Identities:
    """ByteTrack's tracks over each shot's detections; without any, over the labelled boxes."""
    tracker = Tracker("bytetrack")
    boxes, ids, embeddings = [], [], []
    for video in footage.videos:
        tracker.reset()
        for index in video:
            shot = footage.shots[index]
            given, scores = detected[index][:2] if detected else (shot.boxes, [1] * len(shot.boxes))
            tracks = tracker.update(given, scores, shot.stamp)
            boxes.append(given[tracks.detection_indices])
            ids.append(tracks.ids)
            if detected:
                embeddings.append(detected[index].embeddings[tracks.detection_indices])
    return _numbered(footage, boxes, ids, SHORTEST_TRACK, embeddings)


def _numbered(
    footage: Footage,
    boxes: list[np.ndarray],
    ids: list[np.ndarray],
    shortest: int,
    embeddings: list[np.ndarray] | None = None,
) -> Identities:
    """One label for each id of each video that has at least `shortest` boxes."""
    sizes = [len(each) for each in ids]
    keys = np.c_[np.repeat([shot.video for shot in footage.shots], sizes), np.concatenate(ids)]
    _, tracks, lengths = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    is_long = lengths >= shortest
    labels = np.where(is_long, np.cumsum(is_long) - 1, -1)[tracks.ravel()]
    total, looks = int(is_long.sum()), None
    if embeddings and total:
        looks = np.zeros((total, embeddings[0].shape[1]), np.float32)
        np.add.at(looks, labels[labels >= 0], np.concatenate(embeddings)[labels >= 0])
        looks /= lengths[is_long, None]
    per_shot = np.split(labels, np.cumsum(sizes)[:-1])
    return Identities(
        [each[numbers >= 0] for each, numbers in zip(boxes, per_shot, strict=True)],
        [numbers[numbers >= 0] for numbers in per_shot],
        total,
        looks,
    )

"""The labels that the identity and association branches learn from."""

from typing import NamedTuple

import numpy as np

from rat_core.papers.ueanet.dataset import FrameDataset
from rat_core.tracking.tracker import Tracker
from rat_core.vision.detection.detected import Detected

MIN_TRACK_LENGTH = 3  # detections; a shorter one is more likely a false alarm than an identity


class Identities(NamedTuple):
    """Identity labels. The lists have an array for each frame."""

    boxes: list[np.ndarray]
    labels: list[np.ndarray]  # from 0, over all videos
    total: int
    centroids: np.ndarray | None = None  # (total, size): each one's mean embedding


def true_identities(dataset: FrameDataset) -> Identities:
    frames = dataset.frames
    return _numbered(dataset, [frame.boxes for frame in frames], [frame.ids for frame in frames], 1)


def pseudo_identities(dataset: FrameDataset, detected: list[Detected] | None) -> Identities:
    """ByteTrack's tracks over each frame's detections; without any, over the labelled boxes."""
    tracker = Tracker("bytetrack")
    boxes, ids, embeddings = [], [], []
    for video in dataset.videos:
        tracker.reset()
        for index in video:
            frame = dataset.frames[index]
            given, scores = (
                detected[index][:2] if detected else (frame.boxes, [1] * len(frame.boxes))
            )
            tracks = tracker.update(given, scores, frame.stamp)
            boxes.append(given[tracks.detection_indices])
            ids.append(tracks.ids)
            if detected and (rows := detected[index].embeddings) is not None:
                embeddings.append(rows[tracks.detection_indices])
    return _numbered(dataset, boxes, ids, MIN_TRACK_LENGTH, embeddings)


def _numbered(
    dataset: FrameDataset,
    boxes: list[np.ndarray],
    ids: list[np.ndarray],
    shortest: int,
    embeddings: list[np.ndarray] | None = None,
) -> Identities:
    """One label for each id of each video that has at least `shortest` boxes."""
    sizes = [len(each) for each in ids]
    keys = np.c_[np.repeat([frame.video for frame in dataset.frames], sizes), np.concatenate(ids)]
    _, tracks, lengths = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    is_long = lengths >= shortest
    labels = np.where(is_long, np.cumsum(is_long) - 1, -1)[tracks.ravel()]
    total, centroids = int(is_long.sum()), None
    if embeddings and total:
        centroids = np.zeros((total, embeddings[0].shape[1]), np.float32)
        np.add.at(centroids, labels[labels >= 0], np.concatenate(embeddings)[labels >= 0])
        centroids /= lengths[is_long, None]
    per_frame = np.split(labels, np.cumsum(sizes)[:-1])
    return Identities(
        [each[numbers >= 0] for each, numbers in zip(boxes, per_frame, strict=True)],
        [numbers[numbers >= 0] for numbers in per_frame],
        total,
        centroids,
    )

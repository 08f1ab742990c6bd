"""Detections whose identities are known: what the default model learns from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable


class LabelledFrame(NamedTuple):
    """A frame's detections and truth. An identity not in `truth_ids` is a lasting false alarm."""

    stamp: float
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray | None
    identities: np.ndarray  # of the detections; -1 for clutter
    truth_boxes: np.ndarray
    truth_ids: np.ndarray
    truth_classes: np.ndarray | None = None
    warp: np.ndarray | None = None
    embeddings: np.ndarray | None = None


@dataclass(frozen=True)
class Clip:
    frames: list[LabelledFrame]
    image_size: tuple[int, int] | None = None
    # Pseudo identities come from a tracker: they may be fragments, or follow false alarms.
    is_pseudo: bool = False


def as_sequence(clip: Clip, name: str) -> Sequence:
    """The clip as a sequence with ground truth, which can be scored."""
    frames = clip.frames
    has_classes = frames[0].classes is not None
    detections = BoxTable.from_frames(
        [frame.boxes for frame in frames],
        [frame.scores for frame in frames],
        classes=[np.asarray(frame.classes) for frame in frames] if has_classes else None,
    )
    truth = BoxTable.from_frames(
        [frame.truth_boxes for frame in frames], ids=[frame.truth_ids for frame in frames]
    )
    stamps = np.array([frame.stamp for frame in frames])
    return Sequence(name, len(frames), stamps, detections, truth, image_size=clip.image_size)

"""Making a labelled clip harder than it was to label, by hiding frames and objects."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from rat_core.simulation.labelled import Clip, LabelledFrame
from rat_core.tracking.table import NONE

LEAST_FRAMES, LONGEST_CLIP = 6, 600  # frames
SLOWEST_PERIOD = 0.25  # s; frames are not thinned beyond this
HIDINGS_PER_SECOND = 0.15  # for each object
SHORTEST_HIDING, LONGEST_HIDING = 0.15, 1.6  # s


def excerpt(clip: Clip, generator: np.random.Generator) -> Clip:
    """A stretch of it, perhaps mirrored, perhaps backwards in time."""
    start = generator.integers(max(len(clip.frames) - LONGEST_CLIP, 0) + 1)
    frames = clip.frames[start : start + LONGEST_CLIP]
    if generator.random() < 0.5:
        frames = [_mirrored(frame) for frame in frames]
    if generator.random() < 0.3:
        frames = [frame._replace(stamp=-frame.stamp) for frame in reversed(frames)]
    return replace(clip, frames=frames)


def harden(clip: Clip, generator: np.random.Generator) -> Clip:
    if len(clip.frames) < LEAST_FRAMES:
        return clip
    period = np.median(np.diff([frame.stamp for frame in clip.frames]))
    step = min(generator.choice([1, 1, 2, 3]), max(int(SLOWEST_PERIOD / period), 1))
    hidden_until: dict[int, float] = defaultdict(lambda: -np.inf)
    frames = []
    for frame in clip.frames[generator.integers(step) :: step]:
        identities = frame.identities.tolist()
        begins = generator.random(len(identities)) < HIDINGS_PER_SECOND * period * step
        for identity in frame.identities[begins & (frame.identities != NONE)].tolist():
            length = np.exp(generator.uniform(np.log(SHORTEST_HIDING), np.log(LONGEST_HIDING)))
            hidden_until[identity] = frame.stamp + length
        kept = np.array([hidden_until[each] < frame.stamp for each in identities], bool)
        frames.append(
            frame._replace(
                boxes=frame.boxes[kept],
                scores=frame.scores[kept],
                classes=None if frame.classes is None else frame.classes[kept],
                identities=frame.identities[kept],
            )
        )
    return replace(clip, frames=frames)


def _mirrored(frame: LabelledFrame) -> LabelledFrame:
    def flipped(boxes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(boxes[:, [2, 1, 0, 3]] * [-1.0, 1, -1, 1])

    return frame._replace(boxes=flipped(frame.boxes), truth_boxes=flipped(frame.truth_boxes))

"""Searching simple scenes for those in which the default tracker loses to a rule-based one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from rat_core.simulation.labelled import Clip
from rat_core.simulation.simple_scenes import SimpleScene
from rat_core.tracking.tracker import Tracker

RIVALS = ("bytetrack", "ocsort")


def idf1(tracker: Tracker, clip: Clip) -> float:
    """IDF1 in percent, with each track's box taken to be that of its detection."""
    tracker.reset()
    shared: Counter[tuple[int, int]] = Counter()
    for frame in clip.frames:
        tracks = tracker.update(
            frame.boxes, frame.scores, frame.stamp, classes=frame.classes, warp=frame.warp
        )
        objects = frame.identities[tracks.detection_indices]
        shared.update(zip(objects.tolist(), tracks.ids.tolist(), strict=True))
    if not shared:
        return 0.0
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in zip(*shared, strict=True))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    counts[rows, columns] = list(shared.values())
    true_boxes = sum(len(frame.truth_ids) for frame in clip.frames)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return float(200 * matched / (true_boxes + counts.sum()))


def compare(
    seeds: Iterable[int], model: Path | None = None
) -> Iterator[tuple[SimpleScene, float, list[float]]]:
    """Each seed's scene, the default's IDF1 on it, and that of each of the `RIVALS`."""
    default, rivals = Tracker(model=model, backend="cpu"), [Tracker(name) for name in RIVALS]
    for seed in seeds:
        scene = SimpleScene.draw(seed)
        clip = scene.clip()
        yield scene, idf1(default, clip), [idf1(rival, clip) for rival in rivals]

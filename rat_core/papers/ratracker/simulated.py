"""What the shipped RAMs learn from: ByteTrack's predictions in simulated scenes."""

import numpy as np

from rat_core.geometry.boxes import BOX
from rat_core.kernels import Table
from rat_core.papers.ratracker.examples import Example
from rat_core.papers.ratracker.triplets import best_matching, ious
from rat_core.progress import progress
from rat_core.simulation.clips import simulate_clip
from rat_core.simulation.labelled import Clip
from rat_core.tracking.image.inputs import Cues
from rat_core.tracking.staged.associator import StagedAssociator, ram_inputs
from rat_core.tracking.table import NONE, TrackTable
from rat_core.tracking.tracker import Tracker

STRIDE = 5  # frames between examples, as neighbouring ones are nearly equal


def simulated_examples(seed: int, clips: int) -> list[Example]:
    numbers = progress(range(clips), "Simulating", clips, "clip")
    drawn = (simulate_clip([seed, number], cues=False) for number in numbers)
    return [example for clip in drawn for example in _rollout(clip)]


def _rollout(clip: Clip) -> list[Example]:
    recorder = _Recorder()
    tracker = Tracker(recorder)
    for frame in clip.frames:
        recorder.identities = frame.identities
        tracker.update(frame.boxes, frame.scores, frame.stamp)
    return recorder.examples


class _Recorder(StagedAssociator):
    """Keeps the predicted boxes and the detections, and which of them are one object."""

    def __init__(self) -> None:
        super().__init__("bytetrack")
        self.tables = {"marks": BOX}
        self.identities: np.ndarray | None = None  # of the frame's rows; None while warming up
        self.examples: list[Example] = []
        self._latest = np.zeros(0, np.int64)
        self._followed: dict[int, int] = {}  # each track's object, by serial

    def associate(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        super().associate(table, detections, cues)
        if self.identities is None:
            return
        live = table.tracks[: table.count]
        serials = live["serial"].tolist()
        for serial, row in live[["serial", "row"]][live["missed"] == 0].tolist():
            if self._latest[row] != NONE:
                self._followed[serial] = self._latest[row]
        self._latest = self.identities
        if serials and len(detections) and table.stream["frames"].item() % STRIDE == 0:
            tracks, _, now = ram_inputs(table, detections, cues.marks)
            objects = np.array([self._followed.get(serial, NONE) for serial in serials])[:, None]
            is_same = (objects == self.identities[detections["row"]]) & (objects != NONE)
            # Of several tracks or detections of one object, the two that fit best are the pair.
            is_same = best_matching(is_same * (1 + ious(tracks.rows, now.wholes.rows)))
            self.examples.append(Example(now.wholes, tracks, now.marks, is_same))

"""The held-back check that an adapted model has to win."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.formats.sequence import Sequence
from rat_core.simulation.labelled import as_sequence
from rat_core.tracking.table import NONE
from rat_core.tracking.tracker import Tracker
from rat_core.training.adaptation.hardening import harden
from rat_core.training.adaptation.labelling import has_truth, label

PUZZLES = 3  # hardened copies of each sequence without ground truth


class HeldBackCheck:
    """HOTA against the ground truth, or else ids kept as the first model has them offline.

    That offline pass saw every detection. The models under test see the clip with frames and
    objects hidden, so the first model does not simply agree with itself.
    """

    def __init__(
        self,
        sequences: list[Sequence],
        first: Callable[[], Tracker],
        generator: np.random.Generator,
    ) -> None:
        self.is_against_truth = any(map(has_truth, sequences))
        self._sequences = [sequence for sequence in sequences if has_truth(sequence)]
        for sequence in [] if self.is_against_truth else sequences:
            clip = label(sequence, first)
            for number in range(PUZZLES):
                puzzle = harden(clip, generator)
                frames = [
                    frame._replace(
                        truth_boxes=frame.boxes[frame.identities != NONE],
                        truth_ids=frame.identities[frame.identities != NONE],
                    )
                    for frame in puzzle.frames
                ]
                name = f"{sequence.name}-{number}"
                self._sequences.append(as_sequence(replace(puzzle, frames=frames), name))

    def __call__(self, new_tracker: Callable[[], Tracker]) -> float:
        runs = [(each, track_sequence(new_tracker(), each)) for each in self._sequences]
        scores = score(runs).combined
        if self.is_against_truth:
            return scores["HOTA"]
        # Pseudo identities may be pieces of a life, so joining two of them must cost nothing.
        found = sum(len(each.truth or ()) for each in self._sequences) - scores["FN"]
        return 100 * (1 - scores["IDSW"] / found) if found else 0.0

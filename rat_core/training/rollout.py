"""Running the tracker itself over a clip, and keeping the frames that it can learn most from.

The network is thus trained on the states that its own mistakes lead to.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rat_core.kernels import Table
from rat_core.runtime.backend import CpuBackend
from rat_core.runtime.model_file import ModelFile, open_model
from rat_core.simulation.clips import simulate_clip
from rat_core.simulation.labelled import Clip, LabelledFrame
from rat_core.tracking.learned.associator import LearnedAssociator
from rat_core.tracking.learned.layout import LAYOUT, PAIR_OUTPUT, Graph
from rat_core.tracking.table import NONE, TrackTable
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.votes import VOTES
from rat_core.training.examples import Example, compact
from rat_core.training.teacher import answer, elect_identities

MAX_HIDDEN = (2.0, 3.0, 4.0)  # s; the model serves any such setting
LEAST_KEPT = 0.15  # the chance of keeping a frame with nothing to learn
HARD = 0.05  # error per token at which a frame is always kept
USUAL_TOKENS = 22  # larger frames are kept less often, so that crowds do not drown the rest


def roll_out(
    clip: Clip, model: ModelFile, generator: np.random.Generator, guided: bool = False
) -> list[Example]:
    """With `guided` the right answers steer the tracker, as an untrained network cannot."""
    recorder = _Recorder(clip, model, generator, guided)
    tracker = Tracker(recorder, max_hidden=generator.choice(MAX_HIDDEN))
    image_size = clip.image_size if generator.random() < 0.15 else None
    for frame in clip.frames:
        recorder.before, recorder.frame = recorder.frame, frame
        tracker.update(
            frame.boxes,
            frame.scores,
            frame.stamp,
            classes=frame.classes,
            image_size=image_size,
            warp=frame.warp,
            embeddings=frame.embeddings,
        )
    return recorder.examples


def simulated_examples(
    model: Path, seeds: tuple[int, ...], clips: int, guided: bool = False
) -> list[Example]:
    file, generator = open_model(model), np.random.default_rng(seeds)
    return [
        example
        for number in range(clips)
        for example in roll_out(simulate_clip([*seeds, number]), file, generator, guided)
    ]


class _Recorder(LearnedAssociator):
    def __init__(
        self, clip: Clip, model: ModelFile, generator: np.random.Generator, guided: bool
    ) -> None:
        super().__init__(CpuBackend(model), model)
        self._generator, self._guided = generator, guided
        self._votes = np.zeros(sum(len(frame.boxes) for frame in clip.frames), VOTES)
        self._lives = _lives(clip) if clip.is_pseudo else None
        self.before: LabelledFrame | None = None
        self.frame: LabelledFrame | None = None
        self.examples: list[Example] = []

    def score(
        self, graph: Graph, table: TrackTable, rows: np.ndarray, detections: Table
    ) -> Sequence[np.ndarray]:
        logits = super().score(graph, table, rows, detections)
        before, frame, tracks = self.before, self.frame, table.tracks[: table.count]
        if frame is None:  # the tracker is warming up
            return logits
        if before is not None:
            elapsed = frame.stamp - before.stamp
            elect_identities(self._votes, tracks, before.identities, before.truth_ids, elapsed)
        truth = frame.identities, frame.truth_ids, frame.truth_boxes
        state = self._votes, rows, tracks, table.geometry, table.aligned["histories"]
        example = Example(graph, *answer(*state, detections, graph.edge_index, *truth))
        if self._lives is not None:
            own = self._votes[tracks["serial"][rows]]["first"]["label"]
            identities = np.r_[np.maximum(own, NONE), frame.identities[detections["row"]]]
            _keep_what_is_certain(example, self._lives[identities[graph.edge_index]])
        if len(detections):
            self._consider(example, logits[0], is_first=before is None)
        return _guidance(example, detections, len(rows)) if self._guided else logits

    def _consider(self, example: Example, pair_logits: np.ndarray, is_first: bool) -> None:
        """Weights undo the preference for hard frames, so probabilities stay calibrated."""
        targets, tokens = example.pair_targets, len(example.token_targets)
        matches = pair_logits[: len(targets)].view(PAIR_OUTPUT)["match"][:, 0]
        errors = np.abs(0.5 + np.tanh(matches / 2) / 2 - targets["match"])
        error = errors @ targets["weight"] / tokens
        chance = 1.0 if is_first else min(LEAST_KEPT + error / HARD, 1.0)
        if is_first or self._generator.random() < chance * min(1, USUAL_TOKENS / tokens):
            targets["weight"] /= chance
            example.token_targets["weight"] /= chance
            self.examples.append(compact(example))


def _lives(clip: Clip) -> np.ndarray:
    """Each identity's first and last stamp. The last row, for NONE, is a life of no length."""
    count = max(frame.truth_ids.max(initial=NONE) for frame in clip.frames) + 2
    lives = np.tile([np.inf, -np.inf], (count, 1))
    for frame in clip.frames:
        lives[frame.truth_ids, 0] = np.minimum(lives[frame.truth_ids, 0], frame.stamp)
        lives[frame.truth_ids, 1] = frame.stamp
    return lives


def _keep_what_is_certain(example: Example, lives: np.ndarray) -> None:
    """Two pseudo identities are surely different objects only if they lived at the same time."""
    example.pair_targets["weight"] *= lives[..., 0].max(axis=1) <= lives[..., 1].min(axis=1)
    example.pair_targets["knows_truth"] = example.token_targets["weight"] = 0


def _guidance(example: Example, detections: Table, track_count: int) -> list[np.ndarray]:
    """True matches, but objectness from the scores alone: they become inputs, and must not leak."""
    objectness = np.r_[np.zeros(track_count), detections["normalised_score"]]
    token_logits = (8 * (objectness - 0.4)).astype(np.float32)
    pair_logits = np.full((len(example.pair_targets), len(LAYOUT["pair_outputs"])), -4, np.float32)
    outputs = pair_logits.view(PAIR_OUTPUT)[:, 0]
    outputs["match"] += 8 * example.pair_targets["match"]
    outputs["real"] = outputs["novel"] = token_logits[example.graph.edge_index[:, 1]]
    return [pair_logits, token_logits[:, None]]

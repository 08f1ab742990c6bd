"""Association by a backbone's stages, with or without a RAM."""

import numpy as np

from rat_core.errors import InputError
from rat_core.geometry import kalman
from rat_core.geometry.boxes import as_box, store_in_row
from rat_core.kernels import Table, kernel
from rat_core.tracking.associator import Associator, Shortcut
from rat_core.tracking.inputs import NO_EMBEDDINGS, Cues
from rat_core.tracking.settings import Settings
from rat_core.tracking.staged.backbones import stages_of
from rat_core.tracking.staged.marks import note_marks, placed
from rat_core.tracking.staged.matching import match, match_by_overlap, step_by_overlap
from rat_core.tracking.staged.observations import follow_observations
from rat_core.tracking.staged.pairs import Pairs, nearby_pairs
from rat_core.tracking.staged.ram import Ram, Sighting
from rat_core.tracking.staged.tokens import Objects
from rat_core.tracking.state import RULES, State
from rat_core.vision.appearance.embedder import unit_rows


class StagedAssociator(Associator):
    """`ram` joins every stage, unless the stages after the first are given `later_ram`."""

    def __init__(self, backbone: str, ram: Ram | None = None, later_ram: Ram | None = None) -> None:
        self._backbone, self._ram, self._later_ram = backbone, ram, later_ram or ram
        self.network = ram.network if ram else None
        if later_ram and (not ram or ram.embedding_size != later_ram.embedding_size):
            raise InputError("later_ram needs a ram that takes the same inputs")

    def configure(self, settings: Settings) -> Table:
        stages = self._stages = stages_of(self._backbone, settings, self._ram is not None)
        self._birth_score, self._spatial_share = settings.birth_score, settings.spatial_share
        self._follows_observations = bool(stages["from_last_seen"].any())
        self.reads_embeddings = bool(
            stages["look_weight"].any() or (self._ram and self._ram.embedding_size)
        )
        self._is_simple = not (self._ram or self.reads_embeddings or self._follows_observations)
        arguments = stages, self._birth_score
        has_shortcut = self._is_simple and type(self).decide is StagedAssociator.decide
        self.shortcut = Shortcut(step_by_overlap, arguments) if has_shortcut else None
        weakest = stages["least_strength"].min()
        return np.array(
            [(settings.max_hidden, 0.0, weakest, not self._follows_observations)], RULES
        )

    def decide(self, state: State, detections: Table, cues: Cues) -> None:
        if self._is_simple:
            match_by_overlap(state.scene, state.tracks, detections, self._stages, self._birth_score)
            return
        tracks = state.live
        embeddings = cues.embeddings if self.reads_embeddings else NO_EMBEDDINGS
        pairs = nearby_pairs(
            tracks, state.looks, detections, embeddings, self._follows_observations
        )
        if self._ram and self._later_ram:
            note_marks(detections, cues.marks)
            self._align(self._ram, self._later_ram, pairs, state, detections, embeddings)
        match(state.scene, tracks, detections, self._stages, self._birth_score, pairs)
        if self._follows_observations:
            follow_observations(tracks, detections, cues.warp)

    def _align(
        self,
        first: Ram,
        later: Ram,
        pairs: Pairs,
        state: State,
        detections: Table,
        embeddings: np.ndarray,
    ) -> None:
        likeness, size = pairs.likeness, first.embedding_size
        if size and len(embeddings) and embeddings.shape[1] != size:
            given = embeddings.shape[1]
            raise InputError(f"{first.path} takes embeddings of size {size}, not {given}")
        sets = ram_inputs(state, detections, embeddings if size else NO_EMBEDDINGS)
        if not len(likeness) or (size and not len(embeddings)):
            return
        likeness["is_aligned"] = likeness["has_look"] if size else True
        similarity = first.align(*sets).similarity(self._spatial_share, pairs)
        likeness["aligned_first"] = similarity
        if later is not first:
            similarity = later.align(*sets).similarity(self._spatial_share, pairs)
        likeness["aligned_later"] = similarity


def ram_inputs(
    state: State, detections: Table, embeddings: np.ndarray = NO_EMBEDDINGS
) -> tuple[Objects, Sighting, Sighting]:
    """The arguments of `Ram.align`. An object's embedding stands in for its mark's."""
    expected, last, last_marks = _track_boxes(state.live)
    boxes, marks = _detection_boxes(detections)
    looks = seen = None
    if len(embeddings):
        looks, seen = unit_rows(state.looks[: len(last)]), embeddings[detections["row"]]
    before = Sighting(Objects(last, looks), Objects(last_marks, looks))
    return Objects(expected, looks), before, Sighting(Objects(boxes, seen), Objects(marks, seen))


@kernel
def _track_boxes(tracks: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    expected = np.empty((len(tracks), 4))
    last, marks = np.empty_like(expected), np.empty_like(expected)
    for row, track in enumerate(tracks):
        store_in_row(expected, row, kalman.estimate(track.filter))
        store_in_row(last, row, as_box(track.last.box))
        store_in_row(marks, row, placed(as_box(track.last.mark), as_box(track.last.box)))
    return expected, last, marks


@kernel
def _detection_boxes(detections: Table) -> tuple[np.ndarray, np.ndarray]:
    boxes, marks = np.empty((len(detections), 4)), np.empty((len(detections), 4))
    for row, detection in enumerate(detections):
        store_in_row(boxes, row, as_box(detection.box))
        store_in_row(marks, row, placed(as_box(detection.mark), as_box(detection.box)))
    return boxes, marks

"""Association by a backbone's stages, with or without a RAM."""

import numpy as np

from rat_core.errors import InputError
from rat_core.geometry import kalman
from rat_core.geometry.boxes import BOX, as_box, store_in_row
from rat_core.kernels import Table, kernel
from rat_core.tracking.associator import ANY_EMBEDDINGS, Associator
from rat_core.tracking.embeddings import NO_EMBEDDINGS, embeddings_of
from rat_core.tracking.image.cleaning import boxes_of
from rat_core.tracking.image.inputs import Cues
from rat_core.tracking.settings import Settings
from rat_core.tracking.staged.backbones import stages_of
from rat_core.tracking.staged.marks import marks_of, placed, remember_marks
from rat_core.tracking.staged.matching import match, match_by_overlap, step_by_overlap
from rat_core.tracking.staged.observations import (
    OBSERVATIONS,
    compare_headings,
    follow_observations,
)
from rat_core.tracking.staged.pairs import Pairs, nearby_pairs
from rat_core.tracking.staged.ram import Ram, Sighting
from rat_core.tracking.staged.tokens import Objects
from rat_core.tracking.table import Policy, TrackTable
from rat_core.vision.appearance.embedder import unit_rows


class StagedAssociator(Associator):
    """A published rule-based tracker.

    Args:
        backbone: "bytetrack", "ocsort", "jde" or "iou".
        ram: A module whose aligned features join every stage.
        later_ram: Another one, for the stages after the first.
    """

    def __init__(self, backbone: str, ram: Ram | None = None, later_ram: Ram | None = None) -> None:
        if later_ram and (not ram or ram.embedding_size != later_ram.embedding_size):
            raise InputError("later_ram needs a ram that takes the same inputs")
        self._backbone, self._ram, self._later_ram = backbone, ram, later_ram or ram
        self.tables = {"observations": OBSERVATIONS} if backbone == "ocsort" else {}
        if ram:
            self.network, self.tables["marks"] = ram.network, BOX
            self.own_embeddings = ANY_EMBEDDINGS._replace(size=ram.embedding_size)

    def configure(self, settings: Settings) -> Policy:
        stages = self._stages = stages_of(self._backbone, settings, self._ram is not None)
        self._birth_score, self._spatial_share = settings.birth_score, settings.spatial_share
        self.reads_embeddings = bool(stages["look_weight"].any() or self.own_embeddings.size)
        self.has_compiled_step = not (self.tables or self.reads_embeddings)
        return Policy(
            settings.max_hidden,
            waits=False,
            report_filtered="observations" not in self.tables,
            birth_score=settings.birth_score,
            min_score=stages["min_score"].min(),
        )

    def associate(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        stream, geometry, rules = table.stream, table.geometry, (self._stages, self._birth_score)
        if self.has_compiled_step:
            match_by_overlap(stream, table.tracks, geometry, detections, *rules)
            return
        tracks, observations = table.tracks[: table.count], table.aligned.get("observations")
        embeddings = cues.embeddings if self.reads_embeddings else NO_EMBEDDINGS
        pairs = nearby_pairs(tracks, geometry, embeddings_of(table), detections, embeddings)
        if observations is not None:
            compare_headings(pairs, tracks, geometry, observations, detections)
        if self._ram and self._later_ram:
            self._align(self._ram, self._later_ram, pairs, table, detections, cues)
        match(stream, tracks, detections, *rules, pairs)
        if observations is not None:
            follow_observations(tracks, geometry, observations, detections, cues.warp)

    def update(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        if "marks" in self.tables:
            remember_marks(table.aligned["marks"], detections, cues.marks)

    def compiled_step(
        self,
        table: TrackTable,
        boxes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        elapsed: float,
        warp: np.ndarray,
        buffer: Table,
    ) -> int:
        return step_by_overlap(
            table.stream, table.tracks, table.geometry,
            boxes, scores, labels, elapsed, warp, buffer,
            self._stages, self._birth_score,
        )  # fmt: skip

    def _align(
        self, first: Ram, later: Ram, pairs: Pairs, table: TrackTable, detections: Table, cues: Cues
    ) -> None:
        similarity, size = pairs.similarity, first.embedding_size
        sets = ram_inputs(table, detections, cues.marks, cues.embeddings if size else NO_EMBEDDINGS)
        if not len(similarity) or (size and not len(cues.embeddings)):
            return
        similarity["is_aligned"] = similarity["has_embeddings"] if size else True
        similarity["aligned_first"] = aligned = first.align(*sets).similarity(
            self._spatial_share, pairs
        )
        if later is not first:
            aligned = later.align(*sets).similarity(self._spatial_share, pairs)
        similarity["aligned_later"] = aligned


def ram_inputs(
    table: TrackTable, detections: Table, marks: np.ndarray, embeddings: np.ndarray = NO_EMBEDDINGS
) -> tuple[Objects, Sighting, Sighting]:
    """The arguments of `Ram.align`. An object's embedding stands in for its mark's."""
    expected, last, last_marks = _track_boxes(table.geometry[: table.count], table.aligned["marks"])
    boxes, rows = boxes_of(detections), detections["row"]
    marks = marks_of(boxes, marks[rows] if len(marks) else marks)
    means = seen = None
    if len(embeddings):
        means, seen = unit_rows(embeddings_of(table)[: table.count]), embeddings[rows]
    before = Sighting(Objects(last, means), Objects(last_marks, means))
    return Objects(expected, means), before, Sighting(Objects(boxes, seen), Objects(marks, seen))


@kernel
def _track_boxes(geometry: Table, marks: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    expected = np.empty((len(geometry), 4))
    last, last_marks = np.empty_like(expected), np.empty_like(expected)
    for row, track in enumerate(geometry):
        store_in_row(expected, row, kalman.estimate(track.filter))
        store_in_row(last, row, as_box(track.last.box))
        store_in_row(last_marks, row, placed(as_box(marks[row]), as_box(track.last.box)))
    return expected, last, last_marks

"""The `ueanet` preset: UEANet's association branch decides which embeddings belong together."""

from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.kernels import Table, kernel
from rat_core.models.kinds import UEANET, UEANET_BRANCH
from rat_core.runtime.backend import Backend, open_backend
from rat_core.runtime.model_file import SHIPPED, branch_path, open_model
from rat_core.tracking.assignment import assign
from rat_core.tracking.associator import ANY_EMBEDDINGS, Associator, OwnEmbeddings
from rat_core.tracking.embeddings import embeddings_of
from rat_core.tracking.image.inputs import Cues
from rat_core.tracking.scores import sigmoid
from rat_core.tracking.settings import Settings
from rat_core.tracking.staged.matching import decide_by_score
from rat_core.tracking.staged.ueanet_pairs import (
    LAYOUT,
    RUNNING_MEAN,
    describe_pairs,
    find_candidates,
)
from rat_core.tracking.table import NONE, Policy, TrackTable

SHIPPED_BRANCH = SHIPPED / "ueanet-association.onnx"


def open_ueanet(path: Path | str | None, backend: str, by_boxes: Associator) -> Associator:
    """`path` is a UEANet or an association branch; None is the branch for any embeddings."""
    named = open_model(SHIPPED_BRANCH if path is None else path, [UEANET, UEANET_BRANCH])
    branch = (
        named
        if named.kind == UEANET_BRANCH
        else open_model(branch_path(named.path), [UEANET_BRANCH])
    )
    if branch.about["recipe"] != named.about["recipe"]:
        raise InputError(f"{branch.path} was not trained together with {named.path}")
    branch.check_layout(LAYOUT)
    own = ANY_EMBEDDINGS
    if size := branch.about["architecture"]["embedding_size"]:
        own = OwnEmbeddings("none" if named is branch else str(named.path), size)
    return UeanetAssociator(open_backend(backend, branch), by_boxes, own)


class UeanetAssociator(Associator):
    """Matches by UEANet's association branch; `by_boxes` takes frames without embeddings."""

    network: Backend

    def __init__(
        self, branch: Backend, by_boxes: Associator, own_embeddings: OwnEmbeddings = ANY_EMBEDDINGS
    ) -> None:
        self.network, self._by_boxes, self.own_embeddings = branch, by_boxes, own_embeddings

    def configure(self, settings: Settings) -> Policy:
        self._limits = settings.association_confidence, settings.rescue_overlap
        self._birth_score = settings.birth_score
        return self._by_boxes.configure(settings)

    def associate(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        if not len(cues.embeddings):
            self._by_boxes.associate(table, detections, cues)
        elif len(detections):
            seen = embeddings_of(table), detections, cues.embeddings
            usual = table.memory.setdefault("usual distance", np.zeros(1, RUNNING_MEAN))
            candidates = find_candidates(table.tracks[: table.count], table.geometry, *seen)
            top, pairs = describe_pairs(usual, *seen, candidates, self.own_embeddings.size)
            logits = self.score(pairs, top, candidates, table, detections)
            limits = *self._limits, self._birth_score
            _decode(table.stream, detections, candidates, top, logits, *limits)

    def score(
        self,
        pairs: np.ndarray,
        top: np.ndarray,
        candidates: Table,
        table: TrackTable,
        detections: Table,
    ) -> np.ndarray:
        """Training overrides this to record what the branch is asked."""
        return self.network.run([pairs])[0]


@kernel
def _decode(
    streams: Table,
    detections: Table,
    candidates: Table,
    top: np.ndarray,
    logits: np.ndarray,
    min_confidence: float,
    rescue_overlap: float,
    birth_score: float,
) -> None:
    """Match the pairs that the branch accepts, and then what is left by overlap."""
    gains = np.zeros(len(candidates))
    for column, slot in np.ndindex(top.shape):
        chosen, confidence = top[column, slot], sigmoid(logits[column][slot])
        if chosen != NONE:
            # Look-alikes and duplicates get the same confidence, so the boxes tell them apart.
            weight = detections[column].normalised_score / (1 + candidates[chosen].apart)
            gains[chosen] = (confidence - min_confidence) * weight
    is_matched = np.zeros(streams[0].track_count, np.bool_)
    _match(candidates, gains, is_matched, detections)
    for index, pair in enumerate(candidates):
        is_open = not is_matched[pair.track] and detections[pair.detection].track == NONE
        gains[index] = pair.overlap - rescue_overlap if is_open else 0.0
    _match(candidates, gains, is_matched, detections)
    decide_by_score(streams[0], detections, birth_score)


@kernel
def _match(candidates: Table, gains: np.ndarray, is_matched: np.ndarray, detections: Table) -> None:
    rows, columns = candidates.track.copy(), candidates.detection.copy()
    for row, index in enumerate(assign(rows, columns, gains, len(is_matched), len(detections))):
        if index != NONE:
            detections[columns[index]].track, is_matched[row] = row, True

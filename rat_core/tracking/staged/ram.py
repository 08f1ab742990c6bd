"""RATracker's representation alignment modules at run time (Liu et al., 2024, equations 1-3)."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rat_core.errors import InputError
from rat_core.models.kinds import RAM
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import SHIPPED, open_model
from rat_core.tracking.image.cleaning import usable_rows
from rat_core.tracking.image.inputs import NO_MARKS, as_floats
from rat_core.tracking.settings import Settings
from rat_core.tracking.staged.marks import marks_of
from rat_core.tracking.staged.pairs import MAX_CANDIDATES, nearest_boxes
from rat_core.tracking.staged.tokens import LAYOUT, ROLES, Objects, describe, join, usual_box
from rat_core.tracking.table import NONE
from rat_core.vision.appearance.embedder import unit_rows


class Sighting(NamedTuple):
    """Objects as one frame showed them."""

    wholes: Objects
    marks: Objects


class Aligned(NamedTuple):
    """Unit features. The tracks have one set for each rule that the model follows."""

    detections: np.ndarray
    temporal: np.ndarray | None
    spatial: np.ndarray | None

    def similarity(self, spatial_share: float, pairs: Any = None) -> np.ndarray:
        """Clipped cosines, of the (rows, columns) given or else as a matrix of all."""

        def cosines(tracks: np.ndarray) -> np.ndarray:
            if pairs is None:
                return np.clip(tracks @ self.detections.T, 0, 1)
            return np.einsum("ij,ij->i", tracks[pairs[0]], self.detections[pairs[1]]).clip(0, 1)

        first, *second = (cosines(each) for each in self[1:] if each is not None)
        return first + spatial_share * (second[0] - first) if second else first


class Ram:
    """A trained TRAM, SRAM or STRAM. `model` is one of those names, or a file from `rat train`."""

    def __init__(self, model: Path | str = "stram", backend: str = "auto") -> None:
        file = open_model(SHIPPED / f"{model}.onnx" if model in ROLES else model, [RAM])
        file.check_layout(LAYOUT)
        self.path = file.path
        self.rule: str = file.about["architecture"]["rule"]
        self.embedding_size: int = file.about["architecture"]["embedding_size"]  # 0: takes boxes
        self.network = open_backend(backend, file)
        embeddings = np.ones((1, self.embedding_size), np.float32) if self.embedding_size else None
        one = Objects(np.array([[0.0, 0.0, 1.0, 1.0]]), embeddings)
        self.align(one, Sighting(one, one), Sighting(one, one))  # loads the kernels

    def fuse(
        self,
        tracks: ArrayLike,
        detections: ArrayLike,
        affinity: ArrayLike,
        *,
        weight: float = Settings.ram_weight,
        spatial_share: float = Settings.spatial_share,
        track_marks: ArrayLike | None = None,
        detection_marks: ArrayLike | None = None,
    ) -> np.ndarray:
        """`(1 - weight) * affinity + weight * aligned similarity`, for any tracker's assignment.

        `tracks` and `detections` are boxes as x1, y1, x2, y2, or embeddings if the model was
        trained on them, and marks are of the same kind. `affinity` has a row for each track and
        a column for each detection, and 1 for a perfect match. An unusable box or embedding
        keeps its affinities as they are.
        """
        Settings(ram_weight=weight, spatial_share=spatial_share)  # checks their ranges
        tracks, detections = self._rows(tracks, "tracks"), self._rows(detections, "detections")
        fused, shape = as_floats(affinity, "affinity").copy(), (len(tracks), len(detections))
        if not fused.size and 0 in shape:
            return fused.reshape(shape)
        if fused.shape != shape:
            raise InputError(f"affinity must have shape {shape}, a row a track, not {fused.shape}")
        rows, before = self._usable(tracks, track_marks, "track_marks")
        columns, now = self._usable(detections, detection_marks, "detection_marks")
        if len(rows) and len(columns):
            similarity = self.align(before.wholes, before, now).similarity(spatial_share)
            if not self.embedding_size:
                similarity *= _are_near(before.wholes.rows, now.wholes.rows)
            block = np.ix_(rows, columns)
            fused[block] = (1 - weight) * fused[block] + weight * similarity
        return fused

    def align(self, tracks: Objects, before: Sighting, now: Sighting) -> Aligned:
        """Encode the detections with the tracks, and for the spatial rule the frame before too."""
        roles = ROLES[self.rule]
        is_temporal, is_spatial = "tracks" in roles, "marks" in roles
        unit = None
        if not self.embedding_size:
            unit = usual_box(np.concatenate([tracks.rows, now.wholes.rows]))

        def sets(frame: Sighting) -> list[Objects]:
            by_role = {"detections": frame.wholes, "tracks": tracks, "marks": frame.marks}
            return [by_role[role] for role in roles]

        graph = describe(sets(now), 1 + is_temporal, unit)
        if is_spatial:
            graph = join([graph, describe(sets(before), 1, unit)])
        (features,) = self.network.run(graph)
        found, known = len(now.wholes.rows), len(tracks.rows)
        return Aligned(
            features[:found],
            features[found : found + known] if is_temporal else None,
            features[len(graph.queries) - known : len(graph.queries)] if is_spatial else None,
        )

    def _rows(self, values: ArrayLike, name: str) -> np.ndarray:
        rows, size = as_floats(values, name), self.embedding_size or 4
        if len(rows) and rows.shape[1:] != (size,):
            kind = "embeddings" if self.embedding_size else "boxes"
            raise InputError(f"{name} must be {kind} of shape (N, {size}), not {rows.shape}")
        return rows.reshape(-1, size)

    def _usable(self, rows: np.ndarray, marks: Any, name: str) -> tuple[np.ndarray, Sighting]:
        given = rows if marks is None else self._rows(marks, name)
        if len(given) != len(rows):
            raise InputError(f"{name} must have {len(rows)} rows, not {len(given)}")
        if self.embedding_size:
            wholes, parts = unit_rows(rows), unit_rows(given)
            kept = np.flatnonzero(wholes.any(axis=1))
            return kept, Sighting(Objects(None, wholes[kept]), Objects(None, parts[kept]))
        kept = usable_rows(rows)
        parts = marks_of(rows[kept], NO_MARKS if marks is None else given[kept])
        return kept, Sighting(Objects(rows[kept]), Objects(parts))


def _are_near(tracks: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """Waves repeat, so the aligned features of far-off boxes may agree by chance."""
    nearest = nearest_boxes(tracks, detections, MAX_CANDIDATES)
    rows, slots = np.nonzero(nearest != NONE)
    are_near = np.zeros((len(tracks), len(detections)), bool)
    are_near[rows, nearest[rows, slots]] = True
    return are_near

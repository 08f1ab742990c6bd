"""The tracker for image boxes, which the node, bag replay, the commands and training all call."""

from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from rat_core.errors import InputError
from rat_core.kernels import Table
from rat_core.runtime.names import parse_backend
from rat_core.tracking import lifecycle
from rat_core.tracking.adapters import Detections, is_adaptable, with_track_ids
from rat_core.tracking.associator import Associator
from rat_core.tracking.clock import Clock, checked_stamp
from rat_core.tracking.diagnosis import diagnose
from rat_core.tracking.embeddings import EMBEDDINGS, GALLERY, embeddings_of, update_embeddings
from rat_core.tracking.image import step
from rat_core.tracking.image.camera import CAMERA, CameraCues
from rat_core.tracking.image.cleaning import clean
from rat_core.tracking.image.inputs import NO_CUES, Cues, checked_cues, checked_detections
from rat_core.tracking.image.records import BOX_TRACK, DETECTION
from rat_core.tracking.presets import associator_for
from rat_core.tracking.settings import Settings
from rat_core.tracking.state import Counters, State
from rat_core.tracking.table import READY_ROWS, TrackTable, resized
from rat_core.tracking.tracks import Tracks

_INTEGER = np.dtype(np.int64)
_NO_LABELS = np.zeros(0, _INTEGER)
_WARM_UP_FRAMES = 10  # Python specialises a function's bytecode after eight calls
_WARM_UP_BOXES = 8


class Tracker:
    """Gives each object in one camera's stream of detections an id that lasts.

    Kernels are compiled and warm when the constructor returns. A tracker can be copied and pickled.

    Args:
        preset: The name of a preset, or an `Associator`.
        model: A file from `rat train` or `rat adapt`; None for the preset's own.
        backend: Where the network runs.
        frame_rate: In Hz, for `update_with_detections` when it is given no stamp.
        settings: Any fields of `Settings`.
    """

    def __init__(
        self,
        preset: str | Associator = "default",
        *,
        model: Path | str | None = None,
        backend: str = "auto",
        frame_rate: float = 30.0,
        **settings: Any,
    ) -> None:
        if not (isinstance(frame_rate, int | float | np.number) and 0 < frame_rate < np.inf):
            raise InputError(f"frame_rate must be a positive number of Hz, not {frame_rate!r}")
        self._frame_period = 1 / float(frame_rate)
        self._settings = Settings().changed(**settings)
        parse_backend(backend)  # a preset without a network would let a misspelt name pass
        if not isinstance(preset, Associator):
            preset = associator_for(str(preset), model, backend)
        self._associator = preset
        self._camera = CameraCues(backend, preset.own_embeddings)
        self._state = State(TrackTable(BOX_TRACK, preset.tables))
        self._state.table.reserve(READY_ROWS)
        self._buffer = resized(np.zeros(0, DETECTION), 2 * READY_ROWS)
        self._warm_up()

    @classmethod
    def from_preset(cls, name: str, **keywords: Any) -> "Tracker":
        """The same as `Tracker(name, **keywords)`."""
        return cls(name, **keywords)

    @overload
    def update(
        self,
        boxes: ArrayLike | None,
        scores: ArrayLike | None,
        stamp: float,
        *,
        classes: Any = None,
        image: np.ndarray | None = None,
        image_size: tuple[float, float] | None = None,
        warp: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
        marks: ArrayLike | None = None,
        angles: ArrayLike | None = None,
    ) -> Tracks: ...

    @overload
    def update(
        self,
        boxes: Detections,
        *,
        stamp: float | None = None,
        image: np.ndarray | None = None,
        image_size: tuple[float, float] | None = None,
        warp: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> Detections: ...

    def update(
        self,
        boxes: Any,
        scores: Any = None,
        stamp: Any = None,
        *,
        classes: Any = None,
        image: np.ndarray | None = None,
        image_size: tuple[float, float] | None = None,
        warp: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
        marks: ArrayLike | None = None,
        angles: ArrayLike | None = None,
    ) -> Any:
        """Track one frame, and return the confirmed tracks that are seen in it.

        A frame with a late or repeated stamp changes nothing, is counted, and returns no tracks.
        Given supervision's or Ultralytics' detections and no scores, this is
        `update_with_detections`.

        Args:
            boxes: (N, 4) x1, y1, x2, y2.
            scores: (N,) probabilities, percentages or logits.
            stamp: The frame's time, in seconds.
            classes: (N,) integers or strings.
            image: BGR or mono. It supplies the `warp` and `embeddings` that are not given.
            image_size: Width and height, in the boxes' units.
            warp: (2, 3) affine, from the frame before to this one.
            embeddings: (N, size) appearance features, from any network.
            marks: (N, 4) a part of each box, for RATracker's spatial modules.
            angles: (N,) radians, for rotated objects. `boxes` are the upright ones around them.
        """
        if scores is None and is_adaptable(boxes):
            given = {"classes": classes, "image": image, "image_size": image_size, "warp": warp}
            given |= {"embeddings": embeddings, "marks": marks, "angles": angles}
            return self.update_with_detections(boxes, stamp, **given)

        # Check
        state, associator, cues, labels = self._state, self._associator, NO_CUES, _NO_LABELS
        boxes, scores = checked_detections(boxes, scores, self._settings.max_detections)
        if not (image is image_size is warp is embeddings is marks is angles is None):
            cues = checked_cues(len(boxes), image, image_size, warp, embeddings, marks, angles)
            self._camera.check_size(cues.embeddings.shape[1])
        if classes is not None:
            labels = state.labels.encode(classes, len(boxes), state.table)
        if not state.accept(stamp := checked_stamp(stamp)):
            return Tracks.empty(accepted=False)
        table, clock = state.table, state.clock
        table.reserve(len(boxes))
        if len(boxes) > len(self._buffer):
            self._buffer = np.zeros(2 * len(boxes), DETECTION)
        if cues is not NO_CUES or CAMERA in table.memory:
            cues = self._complete(cues, boxes)
        tables = table.stream, table.tracks, table.geometry
        if associator.has_compiled_step and not table.aligned and angles is None:
            reported = associator.compiled_step(
                table, boxes, scores, labels, clock.elapsed, cues.warp, self._buffer
            )
            return self._report(tables, reported)

        # Predict
        any_expired = lifecycle.age(table.stream, table.tracks, clock.elapsed)
        associator.predict(table, stamp, cues)
        if any_expired:
            table.remove_expired()
        step.predict(*tables, cues.warp)

        # Associate
        count = clean(table.stream, boxes, scores, labels, cues.angles, self._buffer)
        detections = self._buffer[:count]
        associator.associate(table, detections, cues)

        # Update
        reported = step.update(*tables, detections)
        if len(cues.embeddings):
            update_embeddings(table.aligned[EMBEDDINGS], detections, cues.embeddings)
        associator.update(table, detections, cues)
        return self._report(tables, reported)

    def update_with_detections(
        self, detections: Detections, stamp: float | None = None, **keywords: Any
    ) -> Detections:
        """Track one frame of supervision `Detections` or Ultralytics `Results`.

        Returns a new object of that type, with the rows that belong to a confirmed track, as they
        were given, and with `tracker_id` or `boxes.id` set.

        Args:
            detections: Without confidences, each counts as 1. `Results` also supply their image.
            stamp: The frame's time, in seconds; None for 1 / `frame_rate` after the last frame.
            keywords: Those of `update`, such as `image`.
        """
        if stamp is None:
            latest = self._state.clock.now
            stamp = 0.0 if latest is None else latest + self._frame_period
        return with_track_ids(detections, partial(self.update, stamp=stamp), keywords)

    def predict(self, stamp: float) -> Tracks:
        """Every confirmed track at `stamp` seconds, hidden ones too. Changes nothing."""
        stamp, table, now = checked_stamp(stamp), self._state.table, self._state.clock.now
        count = table.count
        copies = table.stream, resized(table.tracks, count), resized(table.geometry, count)
        return self._report(copies, step.forecast(*copies, 0.0 if now is None else stamp - now))

    def reset(self) -> None:
        """Forget all tracks and the time. Ids are never given out again."""
        self._state.clock = Clock()
        self._state.forget_tracks()

    def configure(self, **settings: Any) -> None:
        """Change settings, keeping the tracks."""
        changed, table = self._settings.changed(**settings), self._state.table
        if self._camera.configure(changed):  # embeddings of two kinds cannot be compared
            table.memory.pop(CAMERA, None)
            table.memory.pop(GALLERY, None)
            table.aligned.pop(EMBEDDINGS, None)
        self._settings = changed
        table.stream["policy"] = self._associator.configure(changed)
        table.stream["next_id"] = max(table.stream["next_id"].item(), changed.first_id)

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def counters(self) -> Counters:
        return self._state.counters

    @property
    def diagnosis(self) -> str | None:
        """Why the latest input gives no tracks, or what is odd about its stamps; else None."""
        return diagnose(self._state)

    @property
    def backend(self) -> str:
        """Where the network runs now."""
        network = self._associator.network
        return network.name if network else "cpu"

    @property
    def fallback(self) -> str | None:
        """What went wrong with the GPU, if anything did. Having none is not a fault."""
        network = self._associator.network
        return (network.fallback if network else None) or self._camera.fallback

    def _complete(self, cues: Cues, boxes: np.ndarray) -> Cues:
        """Add the cues that the image supplies, and make room for embeddings."""
        table, wanted = self._state.table, self._associator.reads_embeddings
        cues = self._camera.complete(table.memory, cues, boxes, self._state.clock, wanted)
        shape = len(table.tracks), cues.embeddings.shape[1]
        if shape[1] and embeddings_of(table).shape != shape:
            table.aligned[EMBEDDINGS] = np.zeros(shape, np.float32)
        return cues

    def _report(self, tables: tuple[Table, ...], count: int) -> Tracks:
        integers, reals = np.empty((3, count), _INTEGER), np.empty((4, count))
        boxes, velocities = np.empty((count, 4)), np.empty((count, 2))
        step.report(tables[1], tables[2], integers, reals, boxes, velocities)
        classes, rows = self._state.labels.decode(integers[1]), integers[2]
        scores, confidences, ages, unseen = reals[0], reals[1], reals[2], reals[3]
        return Tracks(
            integers[0], boxes, velocities, scores, classes, ages, unseen, rows, confidences
        )

    def _warm_up(self) -> None:
        """Take every path that a first frame may, and last of all the likeliest."""
        count = min(_WARM_UP_BOXES, self._settings.max_detections)
        boxes, scores = np.arange(count)[:, None] + np.array([0.0, 0, 2, 2]), np.ones(count)
        embeddings = np.ones((count, self._associator.own_embeddings.size or 1))
        self.configure()
        for frame, stamp in enumerate((0, 0.1, 100)):
            self.update(boxes, scores, stamp, embeddings=embeddings if frame else None)
        self.predict(0)
        for classes in (np.full(count, "a class", object), None):
            self._start_afresh()
            for frame in range(_WARM_UP_FRAMES):
                self.update(boxes, scores, frame / 30, classes=classes)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._state.table.clear()
        self._state.table.aligned.pop(EMBEDDINGS, None)
        self._state = State(self._state.table)
        self.configure()

"""The tracker in metres, which fuses any mix of lidars and cameras."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rat_core.errors import InputError
from rat_core.geometry.camera import Camera
from rat_core.kernels import Table
from rat_core.runtime.names import parse_backend
from rat_core.tracking import lifecycle
from rat_core.tracking.clock import Clock, checked_stamp
from rat_core.tracking.embeddings import (
    EMBEDDINGS,
    NO_EMBEDDINGS,
    embeddings_of,
    update_embeddings,
)
from rat_core.tracking.fusion import camera as camera_model
from rat_core.tracking.fusion import inputs, lidar, report, step
from rat_core.tracking.fusion.associator import Associator3D, Candidates
from rat_core.tracking.fusion.clocks import MAX_LAG, ClockOffsets
from rat_core.tracking.fusion.detections import describe
from rat_core.tracking.fusion.gating import CANDIDATES, gate
from rat_core.tracking.fusion.inputs import NO_INTEGERS, NO_ROWS
from rat_core.tracking.fusion.jumps import take_odd_pose
from rat_core.tracking.fusion.presets import associator_for
from rat_core.tracking.fusion.records import DETECTION, EXPECTATION, FIT, JUMP, OBJECT, VIEW, VIEWS
from rat_core.tracking.fusion.report import Tracks3D
from rat_core.tracking.fusion.sensor import Sensor, SensorStatus, Trust
from rat_core.tracking.image import records as image_records
from rat_core.tracking.image.cleaning import clean
from rat_core.tracking.image.inputs import checked_cues, checked_detections
from rat_core.tracking.learned.decoding import THRESHOLDS
from rat_core.tracking.settings import Settings
from rat_core.tracking.state import Counters, State
from rat_core.tracking.table import READY_ROWS, Policy, TrackTable, resized
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.tracks import Tracks

MAX_SENSORS = 64
ALONE_FRAMES = 10  # dropped in a row, after which a sensor that is far behind sets the time
BOX_COLUMNS = ("x", "y", "z", "length", "width", "height", "yaw")
_WARM_UP_FRAMES = 10


class Tracker3D:
    """Gives each object one id and one state in metres, from any mix of lidars and cameras.

    Kernels are compiled and warm when the constructor returns. A tracker can be copied and pickled.

    Args:
        preset: "default" (the same as "rules"), "learned", or an `Associator3D`.
        model: A file from `rat train metres`, which makes "default" mean "learned".
        backend: Where the network runs.
        settings: Any fields of `Settings`.
    """

    def __init__(
        self,
        preset: str | Associator3D = "default",
        *,
        model: Path | str | None = None,
        backend: str = "auto",
        **settings: Any,
    ) -> None:
        self._settings, self._backend = Settings().changed(**settings), backend
        parse_backend(backend)
        if not isinstance(preset, Associator3D):
            preset = associator_for(str(preset), model, backend)
        self._associator = preset
        self._trust: dict[str, Trust] = {}
        self._expectations: Table
        self._state: State
        self._spare = report.new_spare()
        self._start_afresh()
        self._warm_up()

    def update(
        self,
        boxes: ArrayLike | None,
        scores: ArrayLike | None,
        stamp: float,
        pose: ArrayLike | None = None,
        sensor: str = "lidar",
        classes: Any = None,
        *,
        velocities: ArrayLike | None = None,
    ) -> Tracks3D:
        """Track one frame of 3D boxes, from a lidar, a radar or a stereo camera.

        Returns the confirmed tracks that some sensor saw in its latest frame, as at `stamp`. A
        frame that is no newer than this sensor's last, or over a second behind another's, changes
        nothing, is counted, and returns no tracks.

        Args:
            boxes: (N, 7) centre x, y, z, length, width, height (m) and yaw (rad), in the sensor's
                frame, whose z is up.
            scores: (N,) probabilities, percentages or logits.
            stamp: The frame's time, in seconds.
            pose: (4, 4) from the sensor's frame to the fixed frame; None if they are the same.
            sensor: Any name. Each sensor has its own scores, rate and field of view.
            classes: (N,) integers or strings.
            velocities: (N, 2) or (N, 3) m/s over the ground, along the sensor's axes; NaN where
                there is none.
        """
        boxes, scores = checked_detections(
            boxes, scores, self._settings.max_detections, BOX_COLUMNS
        )
        pose = inputs.IDENTITY if pose is None else inputs.checked_pose(pose)
        velocities = inputs.checked_vectors(velocities, "velocities", len(boxes), (2, 3))
        labels, categories = self._encode(classes, len(boxes))
        stamp = checked_stamp(stamp)
        source = self._sensor(sensor, is_camera=False)
        self._offsets.record(sensor, stamp)
        if not self._predict(source, stamp, pose, len(boxes)):
            return self._dropped()
        flat, yaws = np.empty((len(boxes), 4)), np.empty(len(boxes))
        lidar.outlines(boxes, flat, yaws)
        detections = self._clean(source, flat, scores, labels, categories, yaws)
        place = partial(lidar.place, source.record, detections, boxes, velocities)
        self._place(source, detections, place)
        return self._update(source, detections, NO_EMBEDDINGS)

    def update_camera(
        self,
        boxes: ArrayLike | None,
        scores: ArrayLike | None,
        stamp: float,
        camera: Camera,
        pose: ArrayLike | None = None,
        sensor: str = "camera",
        classes: Any = None,
        *,
        embeddings: ArrayLike | None = None,
        image: np.ndarray | None = None,
        depth: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        image_tracks: Tracks | None = None,
    ) -> Tracks3D:
        """Track one camera's frame of image boxes. The result is as for `update`.

        Args:
            boxes: (N, 4) x1, y1, x2, y2, in pixels.
            scores: (N,) probabilities, percentages or logits.
            stamp: The frame's time, in seconds.
            camera: Its calibration.
            pose: (4, 4) from the optical frame to the fixed frame; None for a level camera that
                looks along x from over the origin.
            sensor: Any name, one for each camera.
            classes: (N,) integers or strings. A name such as "car" or "person" gives a size.
            embeddings: (N, size) appearance features, from the same network for every camera.
            image: BGR or mono, for the camera's own tracks in the image.
            depth: (height, width) aligned with the image: integer millimetres or float metres.
            positions: (N, 3) centres in the optical frame, in metres; NaN where there is none.
            image_tracks: What a `Tracker` returned for these boxes, if the caller runs one.
        """
        boxes, scores = checked_detections(boxes, scores, self._settings.max_detections)
        frame = inputs.checked_camera_frame(camera, pose, boxes, depth, positions)
        cues = checked_cues(len(boxes), image, None, None, embeddings, None)
        if image_tracks is not None:
            inputs.check_image_tracks(image_tracks, len(boxes))
        labels, categories = self._encode(classes, len(boxes))
        stamp = checked_stamp(stamp)
        source = self._sensor(sensor, is_camera=True)
        source.view = camera, boxes.copy()
        self._offsets.record(sensor, stamp)
        if not self._predict(source, stamp, frame.pose, len(boxes)):
            return self._dropped()
        if image_tracks is None:
            image_tracks = self._image_tracker(source).update(
                boxes,
                scores,
                stamp,
                classes=classes,
                image=image,
                image_size=camera.size if min(camera.size) else None,
                embeddings=embeddings,
            )
        detections = self._clean(source, frame.boxes, scores, labels, categories, NO_ROWS)
        known = image_tracks.detection_indices, image_tracks.ids, image_tracks.confidences
        camera_model.identify(detections, len(boxes), *known)
        seen = boxes, frame.boxes, frame.depths, frame.positions
        lens = camera.size, camera.ideal_border, float(camera.matrix[1, 1]), frame.ground
        place = partial(camera_model.place, source.record, detections, *seen, *lens)
        self._place(source, detections, place)
        return self._update(source, detections, cues.embeddings)

    def predict(self, stamp: float) -> Tracks3D:
        """Every confirmed track at `stamp` seconds, hidden ones too. Changes nothing."""
        stamp, table, now = checked_stamp(stamp), self._state.table, self._state.clock.now
        ahead, tracks = 0.0 if now is None else stamp - now, resized(table.tracks, table.count)
        count = report.coast(table.stream, tracks, ahead)
        return report.report(tracks, table.geometry, count, ahead, self._state.labels, self._spare)

    def reset(self) -> None:
        """Forget all tracks and the time. Ids are never given out again."""
        self._state.clock, self._offsets = Clock(), ClockOffsets()
        self._state.forget_tracks()
        for sensor in self._sensors.values():
            sensor.forget_time()

    def configure(self, **settings: Any) -> None:
        """Change settings, keeping the tracks."""
        changed, stream = self._settings.changed(**settings), self._state.table.stream
        for sensor in self._sensors.values():
            if sensor.image_tracker:
                sensor.image_tracker.configure(**settings)
        self._settings = changed
        limits = changed.match_probability, changed.confirm_probability, changed.report_probability
        self._thresholds = np.array([limits], THRESHOLDS)
        stream["policy"] = Policy(changed.max_hidden)
        stream["next_id"] = max(stream["next_id"].item(), changed.first_id)

    def configure_sensor(
        self,
        sensor: str,
        *,
        starts_tracks: bool = True,
        trusts_size: bool = True,
        trusts_class: bool = True,
        trusts_yaw: bool = True,
        guaranteed_score: float | None = None,
    ) -> None:
        """Say what a sensor's detections may do, before or after its first frame.

        Args:
            sensor: Its name.
            starts_tracks: If False, they only continue tracks that other sensors have started.
            trusts_size: If False, its 3D boxes give only a position, as a radar's do.
            trusts_class: If False, its classes count only for a track that has none.
            trusts_yaw: If False, the heading comes from other sensors or from the velocity.
            guaranteed_score: From 0 to 1: an object that it keeps seeing with this score is always
                reported. None for the default of its kind.
        """
        flags, floor = (starts_tracks, trusts_size, trusts_class, trusts_yaw), guaranteed_score
        for name, flag in zip(Trust._fields, flags, strict=False):
            if not isinstance(flag, bool):
                raise InputError(f"{name} must be true or false, not {flag!r}")
        if floor is not None and not (isinstance(floor, Real) and 0 <= floor <= 1):
            raise InputError(f"guaranteed_score must be a number from 0 to 1, not {floor!r}")
        self._trust[sensor] = Trust(*flags, floor)
        if sensor in self._sensors:
            self._sensors[sensor].configure(self._trust[sensor])

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def sensors(self) -> dict[str, SensorStatus]:
        """The status of each sensor that has sent a frame, by name."""
        return {
            name: sensor.status(self._offsets.diagnosis(name))
            for name, sensor in self._sensors.items()
        }

    @property
    def counters(self) -> Counters:
        """Totals over all sensors."""
        sensors = self._sensors.values()
        frames, dropped, merged = (
            sum(each.stream[name].item() for each in sensors)
            for name in ("frames", "dropped_rows", "merged_rows")
        )
        late = sum(each.late_frames for each in sensors)
        return Counters(frames, dropped, merged, late, self._state.clock_restarts)

    @property
    def odometry_jumps(self) -> int:
        """How often the poses have jumped, so that the tracks were carried along."""
        return self._jumps["count"].item()

    @property
    def diagnosis(self) -> str | None:
        """Why a sensor's latest input gives no tracks, or is odd; else None."""
        found = (
            f"{name}: {each.diagnosis}" for name, each in self.sensors.items() if each.diagnosis
        )
        return "; ".join(found) or None

    @property
    def backend(self) -> str:
        """Where the network runs now."""
        network = self._associator.network
        return network.name if network else "cpu"

    @property
    def fallback(self) -> str | None:
        """What went wrong with the GPU, if anything did. Having none is not a fault."""
        network = self._associator.network
        return network.fallback if network else None

    def _encode(self, classes: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The labels and categories of the caller's classes."""
        if classes is None:
            return NO_INTEGERS, NO_INTEGERS
        labels = self._state.labels.encode(classes, count, self._state.table)
        return labels, inputs.categories_of(classes)

    def _sensor(self, name: str, is_camera: bool) -> Sensor:
        if not isinstance(name, str):
            raise InputError(f"sensor must be a name, not {name!r}")
        sensor = self._sensors.get(name)
        if sensor is None:
            if len(self._sensors) == MAX_SENSORS:
                raise InputError(f"{name!r} is one sensor more than the limit of {MAX_SENSORS}")
            trust = self._trust.get(name, Trust())
            sensor = self._sensors[name] = Sensor(len(self._sensors), is_camera, trust)
        elif sensor.is_camera != is_camera:
            gave = "image boxes" if sensor.is_camera else "3D boxes"
            raise InputError(f"the sensor {name!r} has given {gave}; give this one another name")
        return sensor

    def _image_tracker(self, sensor: Sensor) -> Tracker:
        if sensor.image_tracker is None:
            sensor.image_tracker = Tracker(backend=self._backend, **vars(self._settings))
        return sensor.image_tracker

    def _accept(self, sensor: Sensor, stamp: float) -> float | None:
        """The seconds by which a frame moves the clock, 0 for a late one; None to drop it."""
        state, now = self._state, self._state.clock.now
        if now is not None and sensor.stamp < stamp <= now:
            if now - stamp <= MAX_LAG:
                return 0.0
            # A sensor whose clock is far behind must not restart the others' tracks.
            if not state.clock.has_leapt and state.late_in_a_row < ALONE_FRAMES:
                state.late_in_a_row += 1
                return None
        restarts = state.clock_restarts
        if not state.accept(stamp):
            return None
        if now is not None and stamp < now:  # time has restarted, or the last stamp was wild
            for each in self._sensors.values():
                if each.stamp >= stamp or state.clock_restarts > restarts:
                    each.forget_time()
        return state.clock.elapsed

    def _predict(self, sensor: Sensor, stamp: float, pose: np.ndarray, count: int) -> bool:
        """Begin a frame of `count` boxes. False if it must be dropped for its stamp."""
        elapsed = self._accept(sensor, stamp)
        if elapsed is None:
            sensor.late_frames += 1
            sensor.late_in_a_row += 1
            return False
        sensor.stamp, sensor.late_in_a_row, table = stamp, 0, self._state.table
        self._reserve(count)
        if lifecycle.age(table.stream, table.tracks, elapsed):
            table.remove_expired()
        lag = (self._state.clock.now or 0.0) - stamp
        has_lidar = not sensor.is_camera or any(
            not each.is_camera and each.stamp > stamp - MAX_LAG for each in self._sensors.values()
        )
        own = sensor.stream, sensor.record, pose, stamp, lag, has_lidar
        is_taken = step.predict(table.stream, table.geometry, self._jumps, *own)
        sensor.odd_pose = None if is_taken else pose
        return True

    def _reserve(self, count: int) -> None:
        """Make room for a frame of `count` boxes, and for every sensor's views."""
        table = self._state.table
        table.reserve(count)
        views = table.aligned[VIEWS]
        if views.shape[1] < len(self._sensors):
            table.aligned[VIEWS] = np.zeros((len(views), len(self._sensors)), VIEW)
            table.aligned[VIEWS].view(np.uint8)[:, : views.strides[0]] = views.view(np.uint8)
        if len(self._expectations) < len(views):
            self._cleaned = np.zeros(len(views), image_records.DETECTION)
            self._detections = np.zeros(len(views), DETECTION)
            self._expectations = np.zeros(len(views), EXPECTATION)
            self._fits = np.zeros(CANDIDATES * len(views), FIT)

    def _clean(
        self,
        sensor: Sensor,
        flat: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        categories: np.ndarray,
        angles: np.ndarray,
    ) -> Table:
        """The usable detections among (N, 4) `flat` boxes, as yet without their geometry."""
        count = clean(sensor.stream, flat, scores, labels, angles, self._cleaned)
        detections = self._detections[:count]
        own = sensor.stream, sensor.record, sensor.calibrations
        describe(*own, self._cleaned, categories, detections)
        return detections

    def _place(self, sensor: Sensor, detections: Table, place: Callable[[], None]) -> None:
        """Settle the sensor's pose, and `place` its detections by it."""
        if sensor.odd_pose is not None:

            def pair_up() -> Table:
                place()
                return self._gate(sensor, detections, NO_EMBEDDINGS)[1]

            objects = self._state.table.geometry[: self._state.table.count]
            take_odd_pose(sensor.record, self._jumps, objects, sensor.odd_pose, pair_up)
        place()

    def _gate(
        self, sensor: Sensor, detections: Table, embeddings: np.ndarray
    ) -> tuple[Table, Table]:
        """The tracks as this frame should show them, and their candidate pairs."""
        table = self._state.table
        known = table.tracks[: table.count], table.geometry, table.aligned[VIEWS]
        seen = embeddings_of(table), detections, embeddings, self._expectations, self._fits
        expected, pairs = gate(sensor.record, *known, *seen)
        return self._expectations[:expected], self._fits[:pairs]

    def _update(self, sensor: Sensor, detections: Table, embeddings: np.ndarray) -> Tracks3D:
        table = self._state.table
        if len(embeddings) and embeddings_of(table).shape[1] != embeddings.shape[1]:
            table.aligned[EMBEDDINGS] = np.zeros(
                (len(table.tracks), embeddings.shape[1]), np.float32
            )
        tracks, objects, views = table.tracks, table.geometry, table.aligned[VIEWS]

        # Associate
        frame = detections, *self._gate(sensor, detections, embeddings)
        candidates = Candidates(sensor, tracks, objects, views, *frame)
        pair_logits, token_logits = self._associator.score(candidates)

        # Update
        own = sensor.stream, sensor.record, sensor.calibrations
        decisions = pair_logits, token_logits, self._thresholds
        count = step.update(table.stream, tracks, objects, views, *own, *frame, *decisions)
        if len(embeddings):
            update_embeddings(table.aligned[EMBEDDINGS], detections, embeddings)
        ahead = sensor.stamp - (self._state.clock.now or 0.0)
        return report.report(tracks, objects, count, ahead, self._state.labels, self._spare)

    def _dropped(self) -> Tracks3D:
        table = self._state.table
        tracks = report.report(
            table.tracks, table.geometry, 0, 0.0, self._state.labels, self._spare
        )
        tracks.accepted = False
        return tracks

    def _warm_up(self) -> None:
        """Take every path that a first frame may, and last of all the likeliest."""
        camera, box = Camera(np.diag([100.0, 100.0, 1.0]), (100, 100)), [[10.0, 10.0, 30.0, 50.0]]
        one, none = np.ones((1, 1)), Tracks.empty()
        self.update_camera(box, [1.0], -100.0, camera, embeddings=one, depth=one, image_tracks=none)
        for frame in range(_WARM_UP_FRAMES):
            pose = np.diag([-1.0, -1, 1, 1]) if frame == 2 else np.eye(4)  # one is wild
            self.update(np.ones((1, 7)), [1.0], frame / 10, pose, classes=["car"])
        self.predict(0)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._sensors: dict[str, Sensor] = {}
        self._jumps, self._offsets = np.zeros(1, JUMP), ClockOffsets()
        self._state = State(TrackTable(OBJECT, {}))
        self._state.table.aligned[VIEWS] = np.zeros((0, 1), VIEW)
        self._expectations = np.zeros(0, EXPECTATION)
        self._reserve(READY_ROWS // 4)
        self.configure()

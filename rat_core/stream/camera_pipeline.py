"""The pipeline of `tracker_node` and `rat replay`: one camera's detections in, tracks out."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header, printable, write_detections
from rat_core.formats.messages.images import write_image
from rat_core.formats.messages.obstacles import Obstacles
from rat_core.formats.messages.types import METRIC_BOX_TYPES
from rat_core.stream import parameters
from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame, write_tracks
from rat_core.stream.ground import GroundTracker
from rat_core.stream.pipeline import UNTRACKED, Outputs, Pipeline, warm_up_metric
from rat_core.stream.status import Status
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.tracks import Tracks

BLANK_SIZE, LARGEST_SIDE = (1920, 1080), 8192  # px, of `debug_image` when there is no image
GREY = (160, 160, 160)


class CameraPipeline(Pipeline[CameraSensor]):
    """A `Pipeline` around one `Tracker`. `sensor_keywords` are those of `CameraSensor`."""

    tracker: Tracker

    def __init__(
        self, options: Mapping[str, Any], outputs: Outputs, status: Status, **sensor_keywords: Any
    ) -> None:
        super().__init__(options, outputs, status)
        self.sensors.append(CameraSensor(options, self.transforms, status, **sensor_keywords))
        self.tracker = Tracker(options["preset"], **parameters.tracker_keywords(options))
        self._ground = GroundTracker(options, status)
        self._camera_changes = 0
        self._ground_link: bytes | None = None

    def warm_up(self) -> None:
        """Prepare the metric outputs now, so that their first subscriber holds no frame up."""
        warm_up_metric(self._ground.tracker)

    def process(self, sensor: CameraSensor, frame: DetectionFrame) -> Tracks | None:
        if sensor.detections.camera_changes != self._camera_changes:
            self._camera_changes = sensor.detections.camera_changes
            text = f"The input's frame_id is now {frame.header.frame_id!r}; tracking starts afresh"
            self.status.warn("frame_id", text)
            self._forget_tracks()
        received, frame = frame, sensor.in_image(frame) if frame.in_metres else frame
        cues = sensor.cues(frame, self._latest)
        tracks = self._track(sensor, frame, cues)
        if not tracks.accepted:
            return None
        self.outputs.publish("tracks", partial(write_tracks, frame, tracks))

        self._latest, self.coast_due_ns = frame, None
        self.highest_id = int(tracks.ids.max(initial=self.highest_id))
        if len(frame.scores) and not len(tracks) and (diagnosis := self.tracker.diagnosis):
            self.status.warn("diagnosis", diagnosis)
        if self.has_metric_subscribers:
            self._publish_metric(sensor, frame, tracks, _doubt(sensor, received, frame, tracks))
        if self.outputs.has_subscribers("predictions"):
            self._publish_predictions(frame)
        if self.outputs.has_subscribers("debug_image"):
            size = BLANK_SIZE
            with suppress(InputError):
                size = sensor.calibration(frame)[0].size
            draw = partial(_debug_image, frame, tracks, cues.get("image"), size)
            self.outputs.publish("debug_image", draw)
        return tracks

    def predict(self, stamp: float, stamp_ns: int) -> Obstacles:
        tracks = self._ground.predict(self.tracker.predict(stamp), stamp)
        return self._obstacles(Header(stamp_ns, self._ground.frame_id), tracks)

    def configure(self, options: Mapping[str, Any]) -> None:
        self.tracker.configure(**parameters.settings(options))

    def reset(self) -> None:
        self.sensors[0].reset()
        self._forget_tracks()

    def check(self, now_ns: int) -> dict[str, Any]:
        tracker, (sensor,) = self.tracker, self.sensors
        sensor.report(
            tracker.counters.late_frames, tracker.counters.dropped_rows, tracker.diagnosis
        )
        if not self.has_metric_subscribers:
            self.status.clear("pose", "unknown")
        return {
            "tracks": len(tracker.predict(sensor.detections.clock.seconds_at(now_ns))),
            "metric_frame": self._ground.frame_id,
            **sensor.values,
            **super().check(now_ns),
        }

    @property
    def needs_tf(self) -> bool:
        (sensor,) = self.sensors
        is_projected = sensor.detections.kind in METRIC_BOX_TYPES
        return self.has_metric_subscribers or sensor.needs_ego_motion or is_projected

    def _forget_tracks(self) -> None:
        self.tracker.reset()
        self._ground.reset()
        self._forget_outputs()

    def _track(self, sensor: CameraSensor, frame: DetectionFrame, cues: dict[str, Any]) -> Tracks:
        if frame.stamp_source == "absent":
            # An estimate that overshot would make the next stamped message look late.
            return Tracks.empty()
        update = partial(self.tracker.update, frame.boxes, frame.scores, frame.stamp)
        angles = None if frame.rotations is None else frame.rotations[:, 2]
        return sensor.track_with(
            cues, lambda kept: update(classes=frame.classes, angles=angles, **kept)
        )

    def _publish_metric(
        self, sensor: CameraSensor, frame: DetectionFrame, tracks: Tracks, doubt: str | None
    ) -> None:
        try:
            pose = sensor.pose(frame)
            if frame.stamp_source != "absent":
                self._ground.update(frame, tracks, pose, sensor.positions(frame))
        except (InputError, ImportError) as error:  # a lens with distortion needs OpenCV
            self.status.counts["frames_without_pose"] += 1
            self.status.error("pose", f"No metric output: {error}")
            self._seen_ids, self._unknown_since = tracks.ids[:0], None
            self._publish_frame(frame, "the camera has no pose")
            return
        self.status.clear("pose")
        if (link := pose.ground_link) and link != self._ground_link:
            self._ground_link = link
            self.outputs.publish("tf_static", lambda: link)
        self._seen_ids = tracks.ids
        if self._ground.frame_id:
            self._publish_frame(frame, doubt)

    def _publish_predictions(self, frame: DetectionFrame) -> None:
        horizon, alive = self.options["prediction.horizon"], self.tracker.predict(frame.stamp)
        boxes = alive.boxes + horizon * np.tile(alive.velocities, 2)
        header = Header(frame.stamp_ns + round(horizon * 1e9), frame.header.frame_id)
        rows = boxes, alive.scores, alive.classes, alive.ids
        self.outputs.publish("predictions", partial(write_detections, header, *rows))


def _doubt(
    sensor: CameraSensor, received: DetectionFrame, in_image: DetectionFrame, tracks: Tracks
) -> str | None:
    """Why having no tracks in metres would not show a clear road; None if it would."""
    sees_something = sensor.clutter.sees_something(received)
    if len(tracks):
        return "the tracks are beyond ground.max_range"
    if sees_something and not len(in_image.scores):
        return "the 3D boxes are invalid or out of the camera's view"
    return UNTRACKED if sees_something else None


def _debug_image(
    frame: DetectionFrame, tracks: Tracks, image: np.ndarray | None, size: tuple[int, int]
) -> bytes:
    """Tracks in colour and other detections in grey, on the image or else on a blank canvas."""
    from rat_core.vision.drawing import blank_canvas, draw_boxes, draw_tracks  # loads OpenCV

    width, height = np.minimum(size if all(size) else BLANK_SIZE, LARGEST_SIDE)
    canvas = blank_canvas((width, height)) if image is None else image.copy()
    draw_boxes(canvas, np.delete(frame.boxes, tracks.detection_indices, axis=0), GREY)
    draw_tracks(canvas, tracks.ids, tracks.boxes, tracks.classes)
    return write_image(Header(frame.stamp_ns, printable(frame.header.frame_id)), canvas, "bgr8")

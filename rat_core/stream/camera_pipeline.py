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
from rat_core.runtime.backend import absence
from rat_core.runtime.names import parse_backend
from rat_core.stream import parameters
from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame, write_tracks
from rat_core.stream.ground import GroundTracker
from rat_core.stream.pipeline import Outputs, Pipeline
from rat_core.stream.status import Status
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.tracks import Tracks

WEAK_SCORE = 0.25  # under this and under half the detector's best, a detection is no obstacle
BLANK_SIZE, LARGEST_SIDE = (1920, 1080), 8192  # px, of `debug_image` when there is no image
GREY = (160, 160, 160)
CUE_COUNTS = {
    "embeddings": "frames_with_embeddings",
    "warp": "frames_with_tf_warp",
    "image": "frames_with_image",
}
STAMP_WARNINGS = {
    "detections": "The input's header has no stamp, so the detections' own stamps are used",
    "receipt": "The input has no stamps, so the time of receipt is used",
}


class CameraPipeline(Pipeline):
    """A `Pipeline` around one `Tracker`. `sensor_keywords` are those of `CameraSensor`."""

    def __init__(
        self, options: Mapping[str, Any], outputs: Outputs, status: Status, **sensor_keywords: Any
    ) -> None:
        super().__init__(options, outputs, status)
        self.sensors.append(CameraSensor(options, self.transforms, status, **sensor_keywords))
        self.tracker = Tracker(
            options["preset"],
            model=options["model"] or None,
            backend=options["backend"],
            **parameters.settings(options),
        )
        self._ground = GroundTracker(options, status)
        self._camera_changes = 0
        self._ground_link: bytes | None = None
        self._best_score = 0.0
        self._unknown_since: float | None = None  # the first frame in a row with no metric output

    def process(self, sensor: CameraSensor, frame: DetectionFrame) -> Tracks | None:
        if sensor.detections.camera_changes != self._camera_changes:
            self._camera_changes = sensor.detections.camera_changes
            text = f"The input's frame_id is now {frame.header.frame_id!r}; tracking starts afresh"
            self.status.warn("frame_id", text)
            self._forget_tracks()
        cues = sensor.cues(frame, self._latest)
        tracks = self._track(sensor, frame, cues)
        if not tracks.accepted:
            return None
        self.outputs.publish("tracks", partial(write_tracks, frame, tracks))

        self._latest, self.coast_due_ns = frame, None
        self.highest_id = int(tracks.ids.max(initial=self.highest_id))
        for name in cues:
            self.status.counts[CUE_COUNTS[name]] += 1
        if len(frame.scores) and not len(tracks):
            self.report_diagnosis()
        if self.has_metric_subscribers:
            self._publish_metric(sensor, frame, tracks)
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
        return self._ground.predict(self.tracker.predict(stamp), stamp, stamp_ns)

    def configure(self, options: Mapping[str, Any]) -> None:
        self.tracker.configure(**parameters.settings(options))

    def reset(self) -> None:
        self.sensors[0].detections.reset()
        self._forget_tracks()

    def check(self, now_ns: int) -> dict[str, Any]:
        tracker, status = self.tracker, self.status
        counters, source = tracker.counters, self._latest.stamp_source if self._latest else ""
        status.count_up_to("late_frames", counters.late_frames, "Late or repeated stamps dropped")
        status.count_up_to("dropped_rows", counters.dropped_rows, "Invalid boxes dropped")
        self.report_diagnosis()
        if tracker.fallback:
            status.warn("fallback", f"A network is on the CPU: {tracker.fallback}")
        if source in STAMP_WARNINGS:
            status.warn(source, STAMP_WARNINGS[source])
        if not self.has_metric_subscribers:
            status.clear("pose", "unknown")
        return {
            "tracks": len(tracker.predict(self.sensors[0].detections.clock.seconds_at(now_ns))),
            "backend": tracker.backend,
            "fallback": tracker.fallback or "",
            "stamp_source": source,
            "metric_frame": self._ground.frame_id,
            "merged_rows": counters.merged_rows,
            "clock_restarts": counters.clock_restarts,
        }

    def describe(self) -> str:
        is_auto = parse_backend(self.options["backend"])[0] == "auto"
        reason = self.tracker.fallback or (is_auto and absence("tensorrt"))
        text = f"the preset {self.options['preset']} on {self.tracker.backend}"
        return f"{text} ({reason})" if reason else text

    def report_diagnosis(self) -> None:
        """Put into `status` why the input makes no tracks, if the tracker knows of a reason."""
        if diagnosis := self.tracker.diagnosis:
            self.status.warn("diagnosis", diagnosis)

    def _forget_tracks(self) -> None:
        self.tracker.reset()
        self._ground = GroundTracker(self.options, self.status)
        self._latest = self.coast_due_ns = self._unknown_since = None
        self._best_score = 0.0
        self.status.clear("pose", "unknown")

    def _track(self, sensor: CameraSensor, frame: DetectionFrame, cues: dict[str, Any]) -> Tracks:
        """Update the tracker. Cues that it refuses are removed from `cues`, likeliest first."""
        if frame.stamp_source == "absent":
            # An estimate that overshot would make the next stamped message look late.
            return Tracks.empty()
        rotated: dict[str, Any] = (
            {} if frame.rotations is None else {"angles": frame.rotations[:, 2]}
        )
        while True:
            try:
                return self.tracker.update(
                    frame.boxes, frame.scores, frame.stamp, classes=frame.classes, **rotated, **cues
                )
            except InputError as error:
                if not cues:
                    raise
                suspect = next(name for name in CUE_COUNTS if name in cues)
                del cues[suspect]
                sensor.go_without(suspect, error)

    def _publish_metric(self, sensor: CameraSensor, frame: DetectionFrame, tracks: Tracks) -> None:
        try:
            pose = sensor.pose(frame)
            self._ground.update(tracks, pose, frame.stamp)
        except (InputError, ImportError) as error:  # a lens with distortion needs OpenCV
            self.status.counts["frames_without_pose"] += 1
            self.status.error("pose", f"No metric output: {error}")
            self._publish_frame(frame, self.predict(frame.stamp, frame.stamp_ns), is_clear=False)
            return
        self.status.clear("pose")
        if (link := pose.ground_link) and link != self._ground_link:
            self._ground_link = link
            self.outputs.publish("tf_static", lambda: link)

        obstacles, doubt = self.predict(frame.stamp, frame.stamp_ns), self._doubt(frame, tracks)
        self._publish_frame(frame, obstacles, is_clear=doubt is None)
        if len(obstacles.ids) or doubt is None:
            self._unknown_since = None
            self.status.clear("unknown")
        elif self._unknown_since is None:
            self._unknown_since = frame.stamp
        elif abs(frame.stamp - self._unknown_since) > self.options["input.silence_timeout"]:
            self.status.error("unknown", f"No metric output: {doubt}")

    def _doubt(self, frame: DetectionFrame, tracks: Tracks) -> str | None:
        """Why a frame without obstacles would not show a clear road; None if it would."""
        self._best_score = np.fmax.reduce(frame.scores, initial=self._best_score)
        if len(tracks):
            return "the tracks' feet are above the horizon or beyond ground.max_range"
        if not (frame.scores < min(WEAK_SCORE, self._best_score / 2)).all():
            return "detections keep coming, and none has become a track"
        return None

    def _publish_predictions(self, frame: DetectionFrame) -> None:
        horizon, alive = self.options["prediction.horizon"], self.tracker.predict(frame.stamp)
        boxes = alive.boxes + horizon * np.tile(alive.velocities, 2)
        header = Header(frame.stamp_ns + round(horizon * 1e9), frame.header.frame_id)
        rows = boxes, alive.scores, alive.classes, alive.ids
        self.outputs.publish("predictions", partial(write_detections, header, *rows))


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

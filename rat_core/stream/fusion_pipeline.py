"""The pipeline of `fusion_node`: several sensors' detections in, tracks in metres out."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.autoware import write_tracked_objects
from rat_core.formats.messages.cdr import Header
from rat_core.formats.messages.obstacles import Obstacles
from rat_core.formats.messages.overlay import write_overlay
from rat_core.formats.messages.types import IMAGE_BOX_TYPES
from rat_core.stream import parameters
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.fused_sensor import FusedSensor
from rat_core.stream.fusion_parameters import overlay_topic
from rat_core.stream.pipeline import UNTRACKED, Outputs, Pipeline, warm_up_metric
from rat_core.stream.status import Status
from rat_core.tracking.fusion.report import Tracks3D
from rat_core.tracking.tracker3d import Tracker3D

MAX_DISAGREEMENT = 0.5  # of a sensor's detections
MAX_DELAY_NS, MAX_EARLY_NS = 10**9, 10**8  # beyond these, stamps are taken to be on another clock


class FusionPipeline(Pipeline[FusedSensor]):
    """A `Pipeline` around one `Tracker3D`. `sensor_keywords` are those of `CameraSensor`."""

    tracker: Tracker3D

    def __init__(
        self, options: Mapping[str, Any], outputs: Outputs, status: Status, **sensor_keywords: Any
    ) -> None:
        super().__init__(options, outputs, status)
        for name in options["sensors"]:
            self.sensors.append(FusedSensor(name, options, self.transforms, **sensor_keywords))
        if options["output.autoware"]:
            self._writers = {"tracked_objects": write_tracked_objects, **self._writers}
        self.period_ns = round(1e9 / options["output.rate"]) if options["output.rate"] else 0
        self.tracker = Tracker3D(options["preset"], **parameters.tracker_keywords(options))
        warm_up_metric(self.tracker)

    def process(self, sensor: FusedSensor, frame: DetectionFrame) -> Tracks3D | None:
        if frame.stamp_source == "absent":  # an estimate could make the next stamp look late
            return None
        frame = frame._replace(stamp=frame.stamp_ns / 10**9)  # the sensors' common time
        sensor.values["delay_ms"] = round((frame.received_ns - frame.stamp_ns) / 10**6, 1)
        # Any frame can put a clear road in doubt, but only one that is tracked can show it.
        if doubt := UNTRACKED if sensor.clutter.sees_something(frame) else None:
            sensor.doubt = frame.received_ns, doubt
        if (pose := self._locate(sensor, frame)) is None:
            return None
        try:
            tracks = sensor.update(self.tracker, frame, pose)
        except ImportError as error:  # a lens with distortion needs OpenCV
            raise InputError(str(error)) from None
        if not tracks.accepted:
            return None
        sensor.doubt = frame.received_ns, doubt
        self._latest, self._seen_ids = frame, tracks.ids
        self.highest_id = int(tracks.ids.max(initial=self.highest_id))

        if not self.period_ns:
            self._publish_frame(frame, self._doubt(frame.received_ns))
        elif (
            self.coast_due_ns is None or self.coast_due_ns > frame.received_ns + 2 * self.period_ns
        ):
            self.coast_due_ns = self._next_tick(frame.received_ns - 1)
        if sensor.view and self.outputs.has_subscribers(topic := overlay_topic(sensor.name)):
            header = Header(frame.stamp_ns, frame.header.frame_id)
            self.outputs.publish(topic, partial(write_overlay, header, tracks, *sensor.view))
        return tracks

    def coast(self, now_ns: int) -> None:
        """With `output.rate`, publish the tracks as they are at `now_ns`, whenever that is due."""
        frame, due_ns = self._latest, self.coast_due_ns
        if not self.period_ns:
            super().coast(now_ns)
        elif frame and due_ns is not None and now_ns >= due_ns:
            stamp_ns = now_ns
            if not -MAX_EARLY_NS <= frame.received_ns - frame.stamp_ns <= MAX_DELAY_NS:
                text = "The stamps are far from the node's clock, so no delay is made up for"
                self.status.warn("clock", f"{text}; is use_sim_time right?")
                stamp_ns += frame.stamp_ns - frame.received_ns
            obstacles = self.predict(stamp_ns / 10**9, stamp_ns)
            if not (is_fresh := now_ns - frame.received_ns <= self._coast_after_ns):
                obstacles = obstacles._replace(seen_ids=np.zeros(0, int))
            doubt = self._doubt(now_ns)
            self._publish_obstacles(obstacles, is_clear=doubt is None)
            self._report_unknown(stamp_ns / 10**9, None if len(obstacles.tracks) else doubt)
            is_over = not len(obstacles.tracks) and not is_fresh
            self.coast_due_ns = None if is_over else self._next_tick(now_ns)

    def predict(self, stamp: float, stamp_ns: int) -> Obstacles:
        header = Header(stamp_ns, self.options["ground.fixed_frame"])
        return self._obstacles(header, self.tracker.predict(stamp))

    def configure(self, options: Mapping[str, Any]) -> None:
        self.tracker.configure(**parameters.settings(options))

    def reset(self) -> None:
        self.tracker.reset()
        for sensor in self.sensors:
            sensor.reset()
            sensor.doubt = None
        self._forget_outputs()

    def check(self, now_ns: int) -> dict[str, Any]:
        tracker, frame, known = self.tracker, self._latest, self.tracker.sensors
        self.status.count_up_to("odometry_jumps", tracker.odometry_jumps, "The odometry jumped")
        for sensor in self.sensors:
            if own := known.get(sensor.tracker_name):
                sensor.report(own.late_frames, own.dropped_rows, own.diagnosis)
                if own.disagreement is not None:
                    sensor.values["disagreement"] = round(own.disagreement, 2)
                if (own.disagreement or 0) > MAX_DISAGREEMENT:
                    text = "Its detections keep disagreeing with other sensors'"
                    sensor.status.warn("disagreement", f"{text}; check its calibration and stamps")
            sensor.values["frame_id"] = sensor.frame_id
        stamp = frame.stamp + (now_ns - frame.received_ns) / 10**9 if frame else 0.0
        return {
            "tracks": len(tracker.predict(stamp)),
            "metric_frame": self.options["ground.fixed_frame"],
            **super().check(now_ns),
        }

    @property
    def needs_tf(self) -> bool:
        return True

    def _next_tick(self, now_ns: int) -> int:
        return (now_ns // self.period_ns + 1) * self.period_ns

    def _locate(self, sensor: FusedSensor, frame: DetectionFrame) -> np.ndarray | None:
        is_first = not sensor.frame_id
        if is_first and not frame.in_metres:
            cameras = (each for each in self.sensors if each.detections.kind in IMAGE_BOX_TYPES)
            uses = Counter(each.topics["camera_info"] for each in cameras)
            for each in self.sensors:
                is_named = self.options[f"sensor.{each.name}.camera_info"]
                each.shares_calibration = uses[each.topics["camera_info"]] > 1 and not is_named
        try:
            pose = sensor.locate(frame)
        except InputError as error:
            sensor.status.counts["frames_without_pose"] += 1
            sensor.status.error("pose", f"Not fused: {error}")
            return None
        sensor.status.clear("pose")
        if is_first and all(each.frame_id for each in self.sensors):
            self.transforms.watch(*(each.frame_id for each in self.sensors), *sensor.other_frames)
        return pose

    def _doubt(self, now_ns: int) -> str | None:
        """Why having no tracks would not show a clear road; None if it would."""
        ages = [
            (abs(now_ns - sensor.doubt[0]), sensor.doubt[1])
            for sensor in self.sensors
            if sensor.doubt and sensor.trust["starts_tracks"]
        ]
        timeout_ns = self.options["input.silence_timeout"] * 1e9
        if doubts := [doubt for age_ns, doubt in ages if doubt and age_ns <= timeout_ns]:
            return doubts[0]
        has_looked = any(age_ns <= self._coast_after_ns for age_ns, doubt in ages if not doubt)
        return None if has_looked else "no sensor that may start tracks is working"

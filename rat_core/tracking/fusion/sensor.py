"""A sensor: what a user says of it, and what the tracker keeps of it."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.camera import Camera
from rat_core.kernels import Table
from rat_core.tracking.calibration import new_calibrations
from rat_core.tracking.diagnosis import IMAGE_ROW, diagnose_stream
from rat_core.tracking.fusion.lidar import FIRST_NOISE
from rat_core.tracking.fusion.records import SENSOR
from rat_core.tracking.rule import GUARANTEED_SCORE
from rat_core.tracking.table import STREAM, Policy
from rat_core.tracking.tracker import Tracker

FIRST_HIT_RATE = 0.8
MIN_COMPARISONS = 30


class Trust(NamedTuple):
    """What a sensor's detections may do. The fields are arguments of `configure_sensor`."""

    starts_tracks: bool = True
    trusts_size: bool = True
    trusts_class: bool = True
    trusts_yaw: bool = True
    guaranteed_score: float | None = None


class SensorStatus(NamedTuple):
    """How one sensor is doing."""

    frames: int  # accepted
    late_frames: int  # dropped for their stamps
    dropped_rows: int  # not finite, or with an impossible size
    stamp: float | None  # of its latest accepted frame
    lag: float  # s by which that frame was behind the newest of any sensor
    # Of its recent detections of objects that other sensors see too, the share that lie clearly
    # elsewhere; None until there are enough. A bad calibration takes it over a half.
    disagreement: float | None
    diagnosis: str | None  # why its latest frames give no tracks, or wrong ones


class Sensor:
    """One sensor's state.

    Attributes:
        record: One `SENSOR` row.
        stream: One `STREAM` row, for its score scale and its reporting rule.
        stamp: Of its latest accepted frame, in seconds.
        image_tracker: A camera's tracker in the image, once it needs one.
        view: A camera's calibration and pixel boxes in its latest frame.
        odd_pose: The pose of the frame in hand, if it may be a jump.
    """

    def __init__(self, index: int, is_camera: bool, trust: Trust) -> None:
        self.index, self.is_camera = index, is_camera
        self.record: Table = np.zeros(1, SENSOR)
        self.stream: Table = np.zeros(1, STREAM)
        self.calibrations = new_calibrations()
        self.image_tracker: Tracker | None = None
        self.view: tuple[Camera, np.ndarray] | None = None
        self.odd_pose: np.ndarray | None = None
        self.stamp = -np.inf
        self.late_frames = self.late_in_a_row = 0
        self.record[["index", "is_camera"]] = index, is_camera
        self.record[["noise", "hit_rate", "ground"]] = FIRST_NOISE, FIRST_HIT_RATE, np.nan
        self.stream[["policy", "next_id"]] = Policy(np.inf, guaranteed_score=GUARANTEED_SCORE), 1
        self.configure(trust)

    def configure(self, trust: Trust) -> None:
        *flags, floor = trust
        self.record[list(Trust._fields[:-1])] = tuple(flags)
        self.record["floor"] = np.nan if floor is None else max(floor, 1e-6)

    def forget_time(self) -> None:
        """Take its next frame as its first, whatever its stamp and pose."""
        self.stamp = -np.inf
        self.record["motion"]["poses"] = self.record["has_jumped"] = 0
        if self.image_tracker:
            self.image_tracker.reset()

    def status(self, clock_fault: str | None) -> SensorStatus:
        step = min(self.stream["elapsed"].item(), self.record["period"].item())
        usable = IMAGE_ROW if self.is_camera else "finite numbers and sizes from 0 to 1000 m"
        diagnosis = clock_fault or (self.view[0].size_fault(self.view[1]) if self.view else None)
        diagnosis = diagnosis or diagnose_stream(self.stream, self.late_in_a_row, step, usable)
        frames, dropped = self.stream[["frames", "dropped_rows"]].item()
        lag, comparisons, share = self.record[["lag", "comparisons", "disagreement"]].item()
        stamp = self.stamp if self.stamp > -np.inf else None
        disagreement = share if comparisons >= MIN_COMPARISONS else None
        return SensorStatus(frames, self.late_frames, dropped, stamp, lag, disagreement, diagnosis)

"""One camera's inputs: detections, and the image, embeddings and pose that go with each frame."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.boxes3d import projected_boxes
from rat_core.formats.messages import images
from rat_core.formats.messages.cdr import printable, read_header, without_stamp
from rat_core.formats.messages.geometry import Transform, read_camera_info, write_transforms
from rat_core.formats.messages.object_kernels import read_positions
from rat_core.formats.messages.stamps import STAMP_TOLERANCE_NS, StampBuffer
from rat_core.formats.messages.types import AUTOWARE_TYPE, IMAGE_BOX_TYPES
from rat_core.geometry.camera import Camera
from rat_core.geometry.odometry import LeapDetector
from rat_core.geometry.poses import ground_below_camera, pose_matrix
from rat_core.stream.clutter import ClutterCheck
from rat_core.stream.detections import DetectionFrame, DetectionReader
from rat_core.stream.status import Status
from rat_core.stream.transforms import TransformBuffer
from rat_core.vision.motion_rotation import rotation_warp

GROUND_FRAMES = ("base_footprint", "base_link")
LOWEST_CAMERA = 0.01  # metres
SKYWARD = np.sin(np.radians(60))
ALIVE_FOR_NS = 10**9  # a topic that has been quiet for longer is not waited for
MAX_WARP_GAP_NS = 10**9  # between two frames whose camera motion is taken from TF
MAX_WARP_JUMP = 1.0  # metres
IMAGE_PROBATION = 2.0  # seconds for which every frame must have an image before TF is let go
DEPTH_TOLERANCE_NS = 20_000_000  # a depth camera need not stamp as its colour camera does
CUES = ("embeddings", "depth", "warp", "image")  # the likeliest to be refused come first
CUE_COUNTS = {name: f"frames_with_{name}" for name in CUES} | {"warp": "frames_with_tf_warp"}
TOO_LATE = (
    "none with the detections' stamp has come yet; raise camera.max_wait or, if large images are "
    "held up in Fast DDS, start their publisher with the profile config/large_images.xml"
)
STAMP_WARNINGS = {
    "detections": "The input's header has no stamp, so the detections' own stamps are used",
    "receipt": "The input has no stamps, so the time of receipt is used",
}

Result = TypeVar("Result")


class CameraPose(NamedTuple):
    """A camera and where it was at one frame."""

    camera: Camera
    ground_frame: str
    ground_from_camera: np.ndarray
    fixed_from_camera: np.ndarray | None  # None if TF does not say
    ground_link: bytes | None  # a `TFMessage` that defines the ground frame, if TF does not


class _PairedTopic(StampBuffer):
    decode: Callable[[bytes], np.ndarray]
    received_ns: int | None = None

    def is_alive(self, now_ns: int) -> bool:
        return self.received_ns is not None and abs(now_ns - self.received_ns) < ALIVE_FOR_NS


class CameraSensor:
    """Gathers what one camera publishes.

    Args:
        options: The node's parameters. They are read as they change.
        transforms: The TF tree.
        status: Gets the counts and problems.
        convert_colour: Converts raw images to BGR.
        default_frame: The optical frame's name if no message gives one.

    Attributes:
        name: Empty for a pipeline's only sensor, which shares the pipeline's status.
        topics: The topic of each of its inputs.
        types: The types of detections that it reads, the likeliest first.
        values: For its own diagnostics.
        clutter: Says whether a frame shows a clear road.
    """

    name = ""
    types: tuple[str, ...] = (*IMAGE_BOX_TYPES, AUTOWARE_TYPE)

    def __init__(
        self,
        options: Mapping[str, Any],
        transforms: TransformBuffer,
        status: Status,
        convert_colour: images.ColourConverter = images.convert_colour,
        default_frame: str = "tracker/camera",
    ) -> None:
        self.options, self.status = options, status
        self.detections = DetectionReader(options, self.types[0])
        self.topics = {name: name for name in ("detections", "camera_info", "image", "embeddings")}
        self.values: dict[str, Any] = {}
        self.clutter, self._stamp_source = ClutterCheck(), ""
        self._transforms, self._default_frame = transforms, default_frame
        self._decoders: dict[str, Callable[[bytes], np.ndarray]] = {
            "image": partial(images.decode_image, convert=convert_colour),
            "image/compressed": images.decode_compressed,
            "embeddings": images.decode_matrix,
            "depth": images.decode_depth,
        }
        self._paired: dict[str, _PairedTopic] = {}  # by keyword of `Tracker.update`
        self._info: bytes | None = None
        self._poses: deque[tuple[DetectionFrame, np.ndarray]] = deque(maxlen=2)
        self._leaps = LeapDetector(MAX_WARP_JUMP)
        self._image_missed_at = -np.inf
        self._lacks_images = True

    @property
    def is_calibrated(self) -> bool:
        return self._info is not None

    @property
    def needs_ego_motion(self) -> bool:
        """Whether the camera's motion comes from TF. Images come first: they also show shake."""
        is_preferred = self._lacks_images or self.options["camera.prefer_tf"]
        return self.is_calibrated and is_preferred and self.options["camera_motion"]

    def receive(self, topic: str, data: bytes, received_ns: int) -> None:
        """Take a message from `image/compressed`, or from one of `topics` but the detections."""
        if topic == "camera_info":
            self._info = without_stamp(data)  # so that one calibration is decoded once
            return
        with suppress(InputError):  # its frame will be counted as one without
            stamp_ns = read_header(data).stamp_ns
            paired = self._paired.setdefault(topic.partition("/")[0], _PairedTopic())
            paired.decode, paired.received_ns = self._decoders[topic], received_ns
            paired.add(stamp_ns, data)

    def expects_more(self, frame: DetectionFrame) -> bool:
        """Whether the frame's image or embeddings are likely to be on their way."""
        return any(
            paired.is_alive(frame.received_ns) and paired.is_behind(frame.stamp_ns)
            for paired in self._paired.values()
            if frame.is_stamped
        )

    def cues(self, frame: DetectionFrame, previous: DetectionFrame | None) -> dict[str, np.ndarray]:
        """Those of the `CUES` that this frame has, as keywords for a tracker."""
        cues = {}
        for name, paired in self._paired.items():
            tolerance_ns = DEPTH_TOLERANCE_NS if name == "depth" else STAMP_TOLERANCE_NS
            try:
                if (data := paired.take(frame.stamp_ns, tolerance_ns)) is not None:
                    cues[name] = paired.decode(data)
                elif paired.is_alive(frame.received_ns) and len(frame.scores):
                    is_late = paired.is_behind(frame.stamp_ns)
                    self.go_without(name, TOO_LATE if is_late else "none has the detections' stamp")
            except (InputError, ImportError) as error:
                self.go_without(name, error)
        if (rows := len(cues.get("embeddings", frame.scores))) != len(frame.scores):
            del cues["embeddings"]
            self.go_without("embeddings", f"{rows} rows for {len(frame.scores)} detections")
        if "image" not in cues:
            self._image_missed_at = frame.stamp
        self._lacks_images = abs(frame.stamp - self._image_missed_at) < IMAGE_PROBATION
        if previous and self.needs_ego_motion:
            try:
                if (warp := self._ego_motion(previous, frame)) is not None:
                    cues["warp"] = warp
            except (InputError, ImportError) as error:  # a lens with distortion needs OpenCV
                self.status.warn("ego_motion", f"No camera motion from TF: {error}")
        return cues

    def track_with(
        self, cues: dict[str, Any], update: Callable[[dict[str, Any]], Result]
    ) -> Result:
        """Call `update` with the cues. Those that it refuses are removed from `cues`."""
        while True:
            try:
                result = update(cues)
            except InputError as error:
                if not cues:
                    raise
                suspect = next(name for name in CUES if name in cues)
                del cues[suspect]
                self.go_without(suspect, error)
            else:
                self.status.counts.update(CUE_COUNTS[name] for name in cues)
                return result

    def read(self, data: bytes, received_ns: int) -> DetectionFrame:
        """Parse a detections message, as `DetectionReader.read` does."""
        frame = self.detections.read(data, received_ns)
        self._stamp_source = frame.stamp_source
        return frame

    def reset(self) -> None:
        """Forget the time, the `frame_id` and the scores."""
        self.detections.reset()
        self.clutter = ClutterCheck()

    def report(self, late_frames: int, dropped_rows: int, diagnosis: str | None) -> None:
        """Put into `status` what the tracker has counted and found of this sensor."""
        status, source = self.status, self._stamp_source
        status.count_up_to("late_frames", late_frames, "Late or repeated stamps dropped")
        status.count_up_to("dropped_rows", dropped_rows, "Invalid boxes dropped")
        if diagnosis:
            status.warn("diagnosis", diagnosis)
        if source in STAMP_WARNINGS:
            status.warn(source, STAMP_WARNINGS[source])
        self.values["stamp_source"] = source

    def positions(self, frame: DetectionFrame) -> np.ndarray | None:
        """The centres (N, 3) in the optical frame, if the detector gives any; NaN for the rest."""
        if frame.positions is None:
            return read_positions(frame.data, frame.poses) if len(frame.poses) else None
        if (pose := self._optical_from(frame.positions_frame, frame)) is None:
            self.go_without("positions", f"TF has no pose of {frame.positions_frame!r}")
            return None
        with np.errstate(all="ignore"):
            return frame.positions @ pose[:3, :3].T + pose[:3, 3]

    def in_image(self, frame: DetectionFrame) -> DetectionFrame:
        """A frame of 3D boxes as this camera sees them, without those that are out of view."""
        own = printable(frame.header.frame_id).lstrip("/")
        if not self.is_calibrated or (pose := self._optical_from(own, frame)) is None:
            raise InputError(
                f"3D boxes need camera_info and the pose of {own!r} to be tracked in an image; "
                "fusion_node tracks them in metres"
            )
        camera, optical = self.calibration(frame)
        with np.errstate(all="ignore"):
            boxes = projected_boxes(frame.boxes, np.tile(pose, (len(frame.boxes), 1, 1)), camera)
        rows = ~np.isnan(boxes[:, 0])
        shown = {"boxes": boxes[rows], "scores": frame.scores[rows], "classes": frame.classes[rows]}
        centres = {"positions": frame.boxes[rows, :3], "positions_frame": own}
        header = frame.header._replace(frame_id=optical)
        return frame._replace(header=header, **shown, **centres)  # type: ignore[arg-type]

    def go_without(self, cue: str, reason: object) -> None:
        """Count and report a frame that is tracked without one of its cues."""
        self.status.counts[f"frames_without_{cue}"] += 1
        self.status.warn(cue, f"Tracking without {cue}: {reason}")

    def calibration(self, frame: DetectionFrame, height: float = 0.0) -> tuple[Camera, str]:
        """The camera, `height` metres up, and its optical frame's name. Else `InputError`."""
        if self._info is None:
            raise InputError(f"nothing has come on {self.topics['camera_info']}")
        rectified = self.options["camera.rectified"]
        camera, frame_id = _read_calibration(self._info, rectified, round(height, 2))
        frame_id = frame_id or frame.header.frame_id or self._default_frame
        return camera, printable(frame_id).lstrip("/")

    def pose(self, frame: DetectionFrame) -> CameraPose:
        """Where the camera was at this frame. `InputError` says what is missing."""
        optical = self.calibration(frame)[1]
        fixed_from_camera, link = self._fixed_from_camera(frame, optical), None
        if height := self.options["camera.height"]:
            ground, ground_from_camera, link = _mount(optical, height, self.options["camera.pitch"])
        else:
            ground, ground_from_camera = self._ground_from_tf(optical, frame.stamp_ns / 10**9)
            if ground_from_camera[2, 3] < LOWEST_CAMERA:
                raise InputError(f"TF puts {optical!r} on or under the ground, z = 0 of {ground!r}")
            self.require_optical(optical, ground_from_camera)
        camera = self.calibration(frame, ground_from_camera[2, 3])[0]
        return CameraPose(camera, ground, ground_from_camera, fixed_from_camera, link)

    @property
    def other_frames(self) -> tuple[str, ...]:
        """The frames besides its own that it needs from TF."""
        options = self.options
        return options["ground.fixed_frame"], options["vehicle.frame"], *self._ground_frames

    @staticmethod
    def require_optical(frame_id: str, upright_from_frame: np.ndarray) -> None:
        if upright_from_frame[2, 2] > SKYWARD:  # as with a frame that is x forward and z up
            raise InputError(
                f"TF has {frame_id!r} facing the sky; is it an optical frame, z forward?"
            )

    def _optical_from(self, frame_id: str, frame: DetectionFrame) -> np.ndarray | None:
        optical = self.calibration(frame)[1]
        self._transforms.watch(frame_id, optical, only_if_watching=True)
        return self._transforms.lookup(optical, frame_id, frame.stamp_ns / 10**9)

    def _ego_motion(self, previous: DetectionFrame, frame: DetectionFrame) -> np.ndarray | None:
        # The pose at the time of receipt is not the pose that the picture was taken from.
        if not (frame.is_stamped and 0 < frame.stamp_ns - previous.stamp_ns <= MAX_WARP_GAP_NS):
            return None
        camera, optical = self.calibration(frame)
        before, after = (self._fixed_from_camera(each, optical) for each in (previous, frame))
        if before is None or after is None:
            return None
        self.require_optical(optical, after)
        # A sudden turn on the spot may be real. With a sudden move, the odometry has jumped.
        if self._leaps.update(after, frame.stamp):
            return None
        return rotation_warp(camera, after[:3, :3].T @ before[:3, :3], frame.boxes)

    def _fixed_from_camera(self, frame: DetectionFrame, optical: str) -> np.ndarray | None:
        """Looked up once per frame, though both its warp and the next frame's need it too."""
        for known, known_pose in self._poses:
            if known is frame:
                return known_pose
        fixed = self.options["ground.fixed_frame"]
        self._transforms.watch(optical, *self.other_frames)
        pose = self._transforms.lookup(fixed, optical, frame.stamp_ns / 10**9)
        if pose is not None:
            self._poses.append((frame, pose))
        return pose

    @property
    def _ground_frames(self) -> tuple[str, ...]:
        named = self.options["ground.frame"]
        return (named,) if named else (*GROUND_FRAMES, self.options["ground.fixed_frame"])

    def _ground_from_tf(self, optical: str, stamp: float) -> tuple[str, np.ndarray]:
        choices, tree = self._ground_frames, self._transforms
        ground = next((frame for frame in choices if tree.connected(frame, optical)), None)
        pose = tree.lookup(ground, optical, stamp) if ground else None
        if ground is None or pose is None:
            raise InputError(
                f"TF has no pose of {optical!r} in {ground or ' or '.join(choices)} at the "
                "detections' time; publish one, or set camera.height and camera.pitch"
            )
        return ground, pose


@lru_cache(maxsize=32)
def _mount(optical: str, height: float, pitch: float) -> tuple[str, np.ndarray, bytes]:
    """A ground frame under the camera: its name, `ground_from_camera`, and its `TFMessage`."""
    ground, (translation, quaternion) = f"{optical}_ground", ground_below_camera(height, pitch)
    link = write_transforms([Transform(optical, ground, 0, (*translation, *quaternion))])
    return ground, np.linalg.inv(pose_matrix(translation, quaternion)), link


@lru_cache(maxsize=256)
def _read_calibration(data: bytes, rectified: bool, height: float) -> tuple[Camera, str]:
    camera, frame_id = read_camera_info(data, rectified)
    return replace(camera, height=height or None), frame_id

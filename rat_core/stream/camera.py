"""One camera's inputs: detections, and the image, embeddings and pose that go with each frame."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages import images
from rat_core.formats.messages.cdr import printable, read_header, without_stamp
from rat_core.formats.messages.geometry import Transform, read_camera_info, write_transforms
from rat_core.formats.messages.stamps import StampBuffer
from rat_core.geometry.camera import Camera
from rat_core.geometry.poses import JumpDetector, ground_below_camera, pose_matrix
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

_read_calibration = lru_cache(maxsize=32)(read_camera_info)


class CameraPose(NamedTuple):
    """A camera and where it was at one frame."""

    camera: Camera
    ground_frame: str
    ground_from_camera: np.ndarray
    fixed_from_ground: np.ndarray | None  # None if TF does not say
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
    """

    def __init__(
        self,
        options: Mapping[str, Any],
        transforms: TransformBuffer,
        status: Status,
        convert_colour: images.ColourConverter = images.convert_colour,
        default_frame: str = "tracker/camera",
    ) -> None:
        self.options, self.status = options, status
        self.detections = DetectionReader(options)
        self._transforms, self._default_frame = transforms, default_frame
        self._decoders: dict[str, Callable[[bytes], np.ndarray]] = {
            "image": partial(images.decode_image, convert=convert_colour),
            "image/compressed": images.decode_compressed,
            "embeddings": images.decode_matrix,
        }
        self._paired: dict[str, _PairedTopic] = {}  # by keyword of `Tracker.update`
        self._info: bytes | None = None
        self._poses: deque[tuple[DetectionFrame, np.ndarray]] = deque(maxlen=2)
        self._jumps = JumpDetector()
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
        """Take a message from `camera_info`, `image`, `image/compressed` or `embeddings`."""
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
        """Those of the `image`, `embeddings` and `warp` keywords of `Tracker.update` that exist."""
        cues = {}
        for name, paired in self._paired.items():
            try:
                if (data := paired.take(frame.stamp_ns)) is not None:
                    cues[name] = paired.decode(data)
                elif paired.is_alive(frame.received_ns) and len(frame.scores):
                    self.go_without(name, "none has the detections' stamp, or it came too late")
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

    def go_without(self, cue: str, reason: object) -> None:
        """Count and report a frame that is tracked without one of its cues."""
        self.status.counts[f"frames_without_{cue}"] += 1
        self.status.warn(cue, f"Tracking without {cue}: {reason}")

    def calibration(self, frame: DetectionFrame) -> tuple[Camera, str]:
        """The camera and the name of its optical frame. Raises `InputError` if there is none."""
        if self._info is None:
            raise InputError("nothing has come on camera_info")
        camera, frame_id = _read_calibration(self._info, self.options["camera.rectified"])
        return camera, printable(frame_id or frame.header.frame_id or self._default_frame).lstrip(
            "/"
        )

    def pose(self, frame: DetectionFrame) -> CameraPose:
        """Where the camera was at this frame. `InputError` says what is missing."""
        camera, optical = self.calibration(frame)
        fixed_from_camera, link = self._fixed_from_camera(frame, optical), None
        if height := self.options["camera.height"]:
            ground, ground_from_camera, link = _mount(optical, height, self.options["camera.pitch"])
        else:
            ground, ground_from_camera = self._ground_from_tf(optical, frame.stamp_ns / 10**9)
        if fixed_from_camera is None:
            return CameraPose(camera, ground, ground_from_camera, None, link)
        fixed_from_ground = fixed_from_camera @ np.linalg.inv(ground_from_camera)
        return CameraPose(camera, ground, ground_from_camera, fixed_from_ground, link)

    def _ego_motion(self, previous: DetectionFrame, frame: DetectionFrame) -> np.ndarray | None:
        # The pose at the time of receipt is not the pose that the picture was taken from.
        if not (frame.is_stamped and 0 < frame.stamp_ns - previous.stamp_ns <= MAX_WARP_GAP_NS):
            return None
        camera, optical = self.calibration(frame)
        before, after = (self._fixed_from_camera(each, optical) for each in (previous, frame))
        if before is None or after is None:
            return None
        _require_optical(optical, after)
        # A sudden turn on the spot may be real. With a sudden move, the odometry has jumped.
        jump, position = self._jumps.update(after, frame.stamp), after[:, 3]
        if jump is not None and np.linalg.norm(jump @ position - position) > MAX_WARP_JUMP:
            return None
        return rotation_warp(camera, after[:3, :3].T @ before[:3, :3], frame.boxes)

    def _fixed_from_camera(self, frame: DetectionFrame, optical: str) -> np.ndarray | None:
        """Looked up once per frame, though both its warp and the next frame's need it too."""
        for known, known_pose in self._poses:
            if known is frame:
                return known_pose
        fixed = self.options["ground.fixed_frame"]
        self._transforms.watch(optical, fixed, *self._ground_frames)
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
        if pose[2, 3] < LOWEST_CAMERA:
            raise InputError(f"TF puts {optical!r} on or under the ground, z = 0 of {ground!r}")
        _require_optical(optical, pose)
        return ground, pose


@lru_cache(maxsize=32)
def _mount(optical: str, height: float, pitch: float) -> tuple[str, np.ndarray, bytes]:
    """A ground frame under the camera: its name, `ground_from_camera`, and its `TFMessage`."""
    ground, (translation, quaternion) = f"{optical}_ground", ground_below_camera(height, pitch)
    link = write_transforms([Transform(optical, ground, 0, (*translation, *quaternion))])
    return ground, np.linalg.inv(pose_matrix(translation, quaternion)), link


def _require_optical(frame: str, upright_from_frame: np.ndarray) -> None:
    if upright_from_frame[2, 2] > SKYWARD:  # as with a frame that is x forward and z up
        raise InputError(f"TF has {frame!r} facing the sky; is it an optical frame, z forward?")

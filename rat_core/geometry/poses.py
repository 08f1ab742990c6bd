"""Rigid poses, and a tree of them over time as TF describes it.

A pose is a 4 x 4 matrix. One named `a_from_b` takes points from frame b to frame a.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Any

import numpy as np

HISTORY = 10.0  # seconds of each moving link that are kept, as in tf2
RESTART = 1.0  # seconds: a step back this long means that the later samples no longer hold
MAX_SAMPLES = 20_000  # per link, whatever its rate
MAX_EXTRAPOLATION = 0.25  # seconds: odometry may run this far behind the camera
MIN_BASELINE = 0.02  # seconds between the two samples that are extrapolated
HOLD_PERIODS = 2.5  # a link that repeats one pose, as a mount does, holds for this many periods
FIRST_PERIOD = 0.5  # seconds: the period assumed of a link that has only one sample

Sample = Sequence[float]  # translation, then an x, y, z, w quaternion


def pose_matrix(translation: Any, quaternion: Any) -> np.ndarray:
    """The pose of a translation (3,) and an x, y, z, w quaternion (4,) of any length."""
    (first, second, third), (x, y, z) = rotation_rows(*quaternion), translation
    return np.array((*first, x, *second, y, *third, z, 0.0, 0.0, 0.0, 1.0), float).reshape(4, 4)


def rotation_rows(x: Any, y: Any, z: Any, w: Any) -> tuple[tuple[Any, ...], ...]:
    """A quaternion's rotation matrix. SciPy would take longer over one than tracking a frame."""
    scale = 2 / (x * x + y * y + z * z + w * w)
    return (
        (1 - scale * (y * y + z * z), scale * (x * y - z * w), scale * (x * z + y * w)),
        (scale * (x * y + z * w), 1 - scale * (x * x + z * z), scale * (y * z - x * w)),
        (scale * (x * z - y * w), scale * (y * z + x * w), 1 - scale * (x * x + y * y)),
    )


def ground_below_camera(height: float, pitch: float) -> tuple[np.ndarray, np.ndarray]:
    """The level frame on the ground `height` metres under a camera that looks `pitch` rad down.

    It is x forward, y left, z up, as a translation and a quaternion in the optical frame.
    """
    cos, sin = np.cos(pitch / 2), np.sin(pitch / 2)
    translation = height * np.array([0.0, np.cos(pitch), np.sin(pitch)])
    return translation, np.array([cos + sin, -cos - sin, cos - sin, cos - sin]) / 2


def level_camera(height: float) -> np.ndarray:
    """The pose of an optical frame that looks along x, from `height` metres over the origin."""
    return np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, height], [0, 0, 0, 1]])


def _interpolate(first: Sample, second: Sample, share: float) -> np.ndarray:
    """The pose `share` of the way from one sample to another, or beyond, turning the short way."""
    (x, y, z, *turn), (to_x, to_y, to_z, *to_turn) = first, second
    lengths = math.hypot(*turn), math.hypot(*to_turn)
    cos = sum(map(mul, turn, to_turn)) / (lengths[0] * lengths[1])
    angle = max(math.acos(min(abs(cos), 1.0)), 1e-9)
    start = math.sin((1 - share) * angle) / lengths[0] * math.copysign(1, cos)
    end = math.sin(share * angle) / lengths[1]
    return pose_matrix(
        (x + share * (to_x - x), y + share * (to_y - y), z + share * (to_z - z)),
        [start * a + end * b for a, b in zip(turn, to_turn, strict=True)],
    )


@dataclass
class _MovingLink:
    parent: str
    stamps: list[float] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    def add(self, stamp: float, sample: Sample) -> None:
        index = bisect_left(self.stamps, stamp)
        end = index + (self.stamps[index : index + 1] == [stamp])
        if self.stamps and stamp < self.stamps[-1] - RESTART:
            end = len(self.stamps)
        self.stamps[index:end], self.samples[index:end] = [stamp], [sample]
        # The sample before this one always stays, so that one wild stamp cannot empty the link.
        previous = self.stamps[max(index - 1, 0)]
        old = max(bisect_left(self.stamps, previous - HISTORY), len(self.stamps) - MAX_SAMPLES)
        del self.stamps[:old], self.samples[:old]

    def covers(self, stamp: float) -> bool:
        stamps, margin = self.stamps, MAX_EXTRAPOLATION
        if self._is_still:
            period = stamps[-1] - stamps[-2] if len(stamps) > 1 else FIRST_PERIOD
            margin = max(margin, HOLD_PERIODS * period if period <= HISTORY else 0)
        after = bisect_left(stamps, stamp)
        if 0 < after < len(stamps) and stamps[after] - stamps[after - 1] > HISTORY:
            return stamps[after] == stamp
        return stamps[0] - margin <= stamp <= stamps[-1] + margin

    def parent_from_child(self, stamp: float) -> np.ndarray:
        stamps, samples = self.stamps, self.samples
        after = min(bisect_left(stamps, stamp), len(stamps) - 1)
        before = after - 1
        if stamp > stamps[-1]:
            before = max(bisect_left(stamps, stamps[-1] - MIN_BASELINE) - 1, 0)
        if after == 0 or (stamp > stamps[-1] and self._is_still):
            return pose_matrix(samples[after][:3], samples[after][3:])
        share = (stamp - stamps[before]) / (stamps[after] - stamps[before])
        return _interpolate(samples[before], samples[after], share)

    @property
    def _is_still(self) -> bool:
        return len(self.samples) == 1 or self.samples[-1] == self.samples[-2]


@dataclass
class _StaticLink:
    parent: str
    pose: np.ndarray

    def parent_from_child(self, stamp: float) -> np.ndarray:
        return self.pose.copy()


_Link = _MovingLink | _StaticLink


class PoseTree:
    """The recent poses of named frames, each relative to its parent."""

    def __init__(self) -> None:
        self._static: dict[str, _StaticLink] = {}
        self._moving: dict[str, _MovingLink] = {}

    def add(self, parent: str, child: str, stamp: float | None, sample: Sample) -> None:
        """Record a link, unless it is no pose, lacks a name or would close a loop.

        Args:
            parent: The frame that the pose is in.
            child: The frame whose pose it is.
            stamp: In seconds; None for all time.
            sample: (7,) translation in metres, then an x, y, z, w quaternion.
        """
        sample = tuple(sample)
        is_pose = math.isfinite(sum(sample)) and abs(math.hypot(*sample[3:]) - 1) < 0.05
        if not (is_pose and parent and child) or child in self.ancestry(parent, stamp):
            return
        if stamp is None:
            self._static[child] = _StaticLink(parent, pose_matrix(sample[:3], sample[3:]))
            self._moving.pop(child, None)
            return
        if child not in self._moving or self._moving[child].parent != parent:
            self._moving[child] = _MovingLink(parent)
        self._moving[child].add(stamp, sample)

    def ancestry(self, frame: str, stamp: float | None = None) -> list[str]:
        """The frame, its parent and so on, by the links that hold at `stamp`, or at any time."""
        return self._chain(frame, stamp)[0]

    def connected(self, first: str, second: str) -> bool:
        """Whether links join the two frames, however old they are."""
        return not set(self.ancestry(first)).isdisjoint(self.ancestry(second))

    def lookup(self, target: str, source: str, stamp: float) -> np.ndarray | None:
        """`target_from_source` at `stamp` seconds, or None if a link on the way is unknown then."""
        sources, up = self._chain(source, stamp)
        if target in sources:
            return _compose(up[: sources.index(target)], stamp)
        targets, down = self._chain(target, stamp)
        common = next((frame for frame in sources if frame in targets), None)
        if common is None:
            return None
        common_from_target = _compose(down[: targets.index(common)], stamp)
        return np.linalg.inv(common_from_target) @ _compose(up[: sources.index(common)], stamp)

    def _chain(self, frame: str, stamp: float | None) -> tuple[list[str], list[_Link]]:
        """The `ancestry`, and the link from each of those frames to the next."""
        frames, links = [frame], []
        while (link := self._link(frames[-1], stamp)) and link.parent not in frames:
            frames.append(link.parent)
            links.append(link)
        return frames, links

    def _link(self, child: str, stamp: float | None) -> _Link | None:
        moving, static = self._moving.get(child), self._static.get(child)
        if stamp is None:
            return static or moving
        return moving if moving and moving.covers(stamp) else static


def _compose(links: list[_Link], stamp: float) -> np.ndarray:
    pose = links[0].parent_from_child(stamp) if links else np.eye(4)
    for link in links[1:]:
        pose = link.parent_from_child(stamp) @ pose
    return pose

"""Where the camera is: rigid poses, and a tree of them over time as TF describes it.

A pose is a 4 x 4 matrix. One named `a_from_b` takes points from frame b to frame a.
"""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

HISTORY = 10.0  # seconds of each moving link that are kept, as in tf2
RESTART = 1.0  # seconds: a step back this long means that the later samples no longer hold
MAX_SAMPLES = 20_000  # per link, whatever its rate
MAX_EXTRAPOLATION = 0.25  # seconds: odometry may run this far behind the camera
MIN_BASELINE = 0.02  # seconds between the two samples that are extrapolated


def pose_matrix(translation: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    """The pose of a translation and an x, y, z, w quaternion of any length."""
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] += 2 * (w * cross + cross @ cross)
    pose[:3, 3] = translation
    return pose


def ground_below_camera(height: float, pitch: float) -> tuple[np.ndarray, np.ndarray]:
    """The level frame on the ground under a camera that looks `pitch` radians down.

    It is x forward, y left, z up, as a translation and a quaternion in the optical frame.
    """
    cos, sin = np.cos(pitch / 2), np.sin(pitch / 2)
    translation = height * np.array([0.0, np.cos(pitch), np.sin(pitch)])
    return translation, np.array([cos + sin, -cos - sin, cos - sin, cos - sin]) / 2


@dataclass
class _Link:
    parent: str
    static: bool
    stamps: list[float] = field(default_factory=list)
    samples: list[np.ndarray] = field(default_factory=list)  # translation, then quaternion

    def add(self, stamp: float, sample: np.ndarray) -> None:
        index = bisect_left(self.stamps, stamp)
        end = index + (self.stamps[index : index + 1] == [stamp])
        if self.stamps and stamp < self.stamps[-1] - RESTART:
            end = len(self.stamps)
        self.stamps[index:end], self.samples[index:end] = [stamp], [sample]
        # The sample before this one always stays, so that one wild stamp cannot empty the link.
        previous = self.stamps[max(index - 1, 0)]
        old = max(bisect_left(self.stamps, previous - HISTORY), len(self.stamps) - MAX_SAMPLES)
        del self.stamps[:old], self.samples[:old]

    def parent_from_child(self, stamp: float) -> np.ndarray | None:
        sample = self.samples[0] if self.static else self._interpolate(stamp)
        return None if sample is None else pose_matrix(sample[:3], sample[3:])

    def _interpolate(self, stamp: float) -> np.ndarray | None:
        stamps = self.stamps
        if not stamps[0] - MAX_EXTRAPOLATION <= stamp <= stamps[-1] + MAX_EXTRAPOLATION:
            return None
        after = min(bisect_left(stamps, stamp), len(stamps) - 1)
        if after == 0:
            return self.samples[0]
        before = after - 1
        if stamp > stamps[-1]:
            before = max(bisect_left(stamps, stamps[-1] - MIN_BASELINE) - 1, 0)
        elif stamps[after] - stamps[before] > HISTORY:
            return None
        first, second = self.samples[before], self.samples[after].copy()
        if first[3:] @ second[3:] < 0:  # q and -q are one rotation: take the short way
            second[3:] *= -1
        share = (stamp - stamps[before]) / (stamps[after] - stamps[before])
        return first + share * (second - first)


class PoseTree:
    """The recent poses of named frames, each relative to its parent."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(
        self, parent: str, child: str, stamp: float | None, translation_and_quaternion: np.ndarray
    ) -> None:
        """Record a link, for all time if `stamp` is None. One that is not a pose is ignored."""
        sample = translation_and_quaternion
        if not np.isfinite(sample).all() or abs(sample[3:] @ sample[3:] - 1) > 0.1:
            return
        link = self._links.get(child)
        if link is None or (link.parent, link.static) != (parent, stamp is None):
            link = self._links[child] = _Link(parent, static=stamp is None)
        link.add(stamp or 0.0, sample)

    def connected(self, first: str, second: str) -> bool:
        return self._ancestry(first)[-1] == self._ancestry(second)[-1]

    def lookup(self, target: str, source: str, stamp: float) -> np.ndarray | None:
        """`target_from_source` at `stamp`, or None if a link on the way is unknown then."""
        targets, sources = self._ancestry(target), self._ancestry(source)
        common = next((frame for frame in sources if frame in targets), None)
        if common is None:
            return None
        up = self._compose(sources[: sources.index(common)], stamp)
        down = self._compose(targets[: targets.index(common)], stamp)
        return None if up is None or down is None else np.linalg.inv(down) @ up

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def _compose(self, children: list[str], stamp: float) -> np.ndarray | None:
        pose = np.eye(4)
        for child in children:
            step = self._links[child].parent_from_child(stamp)
            if step is None:
                return None
            pose = step @ pose
        return pose

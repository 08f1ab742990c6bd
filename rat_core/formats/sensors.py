"""The sensors of a recording that is tracked in metres."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image, ImageReader, selected_images

if TYPE_CHECKING:
    from rat_core.geometry.camera import Camera


class SensorFrame(NamedTuple):
    """The arguments of one call to `Tracker3D.update`, or with a camera to `update_camera`."""

    index: int  # type: ignore[assignment]  # of the sequence's frame
    stamp: float  # s
    sensor: str
    pose: NDArray[np.float64]  # (4, 4), from the sensor's frame to the fixed frame
    boxes: NDArray[np.float64]  # (N, 7) in the sensor's frame; a camera's are (N, 4)
    scores: NDArray[np.float64]  # (N,)
    classes: NDArray[np.str_] | None  # (N,)
    camera: Camera | None
    extras: dict[str, NDArray[Any]]  # by keyword: velocities, embeddings, image, depth


@dataclass(frozen=True, eq=False)
class Sensor:
    """A camera, or a source of 3D boxes such as a lidar. Without detections it is not tracked."""

    name: str
    frames: NDArray[np.int64]  # (F,) ascending: the sequence's frames in which it has one
    poses: NDArray[np.float64]  # (F, 4, 4) in the fixed frame; a camera's is its optical frame's
    detections: BoxTable | None = None  # its extras may be "velocities" or "embeddings"
    camera: Camera | None = None
    images: ImageReader | None = None
    depths: ImageReader | None = None  # (H, W) in metres; 0 is unknown

    def read(
        self, stamps: NDArray[np.float64], *, images: bool = False, depths: bool = False
    ) -> Iterator[SensorFrame]:
        """Each of its frames, empty ones too. `stamps` are those of the sequence's frames."""
        table, indices = self.detections, self.frames.tolist()
        if table is None:
            return
        has_classes = bool((table.classes != "").any())
        starts, stops = (np.searchsorted(table.frames, indices, side) for side in ("left", "right"))
        pictures: list[Iterator[Image | None]] = [
            reader(indices) if wanted and reader else repeat(None)
            for wanted, reader in ((images, self.images), (depths, self.depths))
        ]
        frames = zip(indices, self.poses, starts, stops, *pictures, strict=False)
        for index, pose, start, stop, image, depth in frames:
            rows = table[start:stop]
            extras = {**rows.extras, "image": image, "depth": depth}
            yield SensorFrame(
                index,
                float(stamps[index]),
                self.name,
                pose,
                rows.boxes,
                rows.scores,
                rows.classes if has_classes else None,
                self.camera,
                {name: value for name, value in extras.items() if value is not None},
            )

    def latest_poses(self, frames: NDArray[np.int64]) -> NDArray[np.float64]:
        """Its pose (N, 4, 4) as last known in each of the sequence's `frames`, or its first."""
        return self.poses[np.maximum(np.searchsorted(self.frames, frames, "right") - 1, 0)]

    def in_frames(self, kept: NDArray[np.int64]) -> Sensor:
        """Only the sequence's frames `kept` (ascending), renumbered from 0."""
        own = np.isin(self.frames, kept)
        return replace(
            self,
            frames=np.searchsorted(kept, self.frames[own]),
            poses=self.poses[own],
            detections=None if self.detections is None else self.detections.in_frames(kept),
            images=selected_images(self.images, kept),
            depths=selected_images(self.depths, kept),
        )


def choose_sensors(available: list[str], asked: tuple[str, ...] | None, owner: str) -> list[str]:
    """The sensors that were asked for, or else all those available."""
    if unknown := [name for name in asked or () if name not in available]:
        known = ", ".join(available) or "none"
        raise InputError(f"{owner} has no detections from {unknown[0]!r}; its sensors are: {known}")
    return list(asked or available)

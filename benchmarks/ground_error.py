"""Error of the metric output against KITTI's 3D labels, by range.

    python benchmarks/ground_error.py $RAT_DATA/KITTI

The default tracker runs on the YOLOX detections, and its tracks go through the node's own ground
plane and filter. The camera is taken as level and 1.65 m up, as KITTI states it.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rat_core import Tracker
from rat_core.evaluation.matching import UNMATCHED, match
from rat_core.evaluation.running import track_sequence
from rat_core.formats.datasets import open_sequences
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.geometry.camera import Camera
from rat_core.geometry.ground import find_footprints
from rat_core.geometry.ground_filter import GroundFilter
from rat_core.geometry.poses import ground_below_camera, pose_matrix
from rat_core.tracking.settings import Settings

MOUNT = np.linalg.inv(pose_matrix(*ground_below_camera(height=1.65, pitch=0.0)))
MAX_RANGE = 100.0  # metres, the node's default
RANGES = ((0, 10), (10, 20), (20, 30), (30, 50), (50, 100))
ELLIPSE_95 = 5.991  # chi-squared with two degrees of freedom


def read_camera(root: Path, sequence: Sequence) -> tuple[Camera, np.ndarray]:
    """The left colour camera, and the labels' origin in its optical frame."""
    projection = np.loadtxt(
        root / "calib" / f"{sequence.name}.txt", usecols=range(1, 13), max_rows=3
    )
    matrix, shift = np.hsplit(projection[2].reshape(3, 4), [3])
    size = np.ceil(sequence.truth.boxes[:, 2:].max(axis=0)).astype(int)  # labels are clipped to it
    return Camera(matrix, tuple(size)), np.linalg.solve(matrix, shift)[:, 0]


def nearest_points(truth: BoxTable, origin: np.ndarray) -> np.ndarray:
    """The point of each 3D label's footprint that is nearest the camera, as (ahead, left)."""
    extras = truth.extras
    centres = np.column_stack([extras["x3d"] + origin[0], extras["z3d"] + origin[2]])
    cos, sin = np.cos(extras["rotation3d"]), np.sin(extras["rotation3d"])
    points = centres.copy()
    for axis, size in (((cos, -sin), extras["length3d"]), ((sin, cos), extras["width3d"])):
        direction = np.column_stack(axis)
        offset = np.clip(-(centres * direction).sum(axis=1), -size / 2, size / 2)
        points += offset[:, None] * direction
    return points[:, ::-1] * (1, -1)


def place(sequence: Sequence, tracks: BoxTable, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Each row's filtered position and its covariance; NaN where it has none."""
    positions, covariances = np.full((len(tracks), 2), np.nan), np.full((len(tracks), 2, 2), np.nan)
    ground, first = GroundFilter(Settings().max_hidden), 0
    for stamp, frame in zip(sequence.times, tracks.split(sequence.length), strict=True):
        ground.update(frame.ids, find_footprints(frame.boxes, camera, MOUNT, MAX_RANGE), stamp)
        placed = ground.predict(frame.ids, stamp)
        positions[first + placed.rows] = placed.positions[:, :2]
        covariances[first + placed.rows] = placed.covariances[:, :2, :2]
        first += len(frame)
    return positions, covariances


def errors(root: Path, label: str) -> Iterator[np.ndarray]:
    """Per sequence, a row per matched label: range, error, and error squared over covariance."""
    for sequence in open_sequences(root, detections=f"yolox_{label}"):
        camera, origin = read_camera(root, sequence)
        tracks = track_sequence(Tracker(), sequence)
        positions, covariances = place(sequence, tracks, camera)
        matching = match(sequence, tracks, [label])
        found = matching.partner != UNMATCHED
        truth, rows = nearest_points(sequence.truth[found], origin), matching.partner[found]
        error = positions[rows] - truth
        scaled = np.einsum("ni,nij,nj->n", error, np.linalg.inv(covariances[rows]), error)
        yield np.column_stack([np.hypot(*truth.T), np.hypot(*error.T), scaled])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kitti", type=Path, help="the folder with calib/, det/ and label_02/")
    root = parser.parse_args().kitti
    print(
        "| Class | Range (m) | Boxes | Placed | Median error (m) | 90th percentile (m) "
        "| Inside the 95% ellipse |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for label in ("car", "pedestrian"):
        ranges, error, scaled = np.concatenate(list(errors(root, label))).T
        for near, far in RANGES:
            within = (near <= ranges) & (ranges < far)
            placed = within & np.isfinite(error)
            if placed.any():
                median, tail = np.percentile(error[placed], (50, 90))
                print(
                    f"| {label} | {near}-{far} | {within.sum():,} "
                    f"| {placed.sum() / within.sum():.0%} "
                    f"| {median:.1f} | {tail:.1f} | {np.mean(scaled[placed] < ELLIPSE_95):.0%} |"
                )


if __name__ == "__main__":
    main()

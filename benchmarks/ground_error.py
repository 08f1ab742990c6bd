"""Errors of the nodes' `track_points` against KITTI's 3D labels, on the report sequences.

    python benchmarks/ground_error.py $RAT_DATA/KITTI

Each sequence becomes a bag, and goes through a node's pipeline. The first table is the camera node
on YOLOX's boxes, each labelled object paired with the track of the box that overlaps it most. The
second is the fusion node's time to collision on PointRCNN's boxes. Its true value comes from the
labels and the GPS poses, with velocities over 0.5 s around the frame.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from metres import ELLIPSE_95, KITTI_DEVELOP
from tables import heading, row

from rat_core.evaluation.bag_metres import read_points
from rat_core.evaluation.matching import UNMATCHED, match
from rat_core.evaluation.metric_errors import true_velocities
from rat_core.evaluation.replay import Replay, replay_bag
from rat_core.evaluation.running import TrackerSetup
from rat_core.formats.bags.convert import write_bag
from rat_core.formats.bags.sequence import read_bag_tracks
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.datasets import open_sequences
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.geometry.forecast import Vehicle, times_to_collision

RANGES = ((0, 10), (10, 20), (20, 30), (30, 50))  # m
FRONT, REAR, WIDTH = 2.7, 2.1, 1.8  # m, of KITTI's car from its camera
SOON, NEAR = 4.0, 2.0  # s; m between a label and its track


def replayed(root: Path, develop: bool, **options: object) -> Iterator[tuple[Sequence, Path, list]]:
    """Each sequence, its output bag, and each frame's points or None."""
    values = {"vehicle.front": FRONT, "vehicle.rear": REAR, "vehicle.width": WIDTH}
    replay = Replay(TrackerSetup({}), None, parameters=values, fuse="lidar" in options)
    for sequence in open_sequences(root, **options):
        if (int(sequence.name) in KITTI_DEVELOP) == develop and any(sequence.detection_tables):
            with TemporaryDirectory() as folder:
                write_bag(sequence, Path(folder, "in"))
                replay_bag(Path(folder, "in"), Path(folder, "out"), replay)
                with BagReader(Path(folder, "out")) as bag:
                    points = read_points(bag, "/track_points")
                yield (
                    sequence,
                    Path(folder, "out"),
                    [points.get(round(t * 1e9)) for t in sequence.times],
                )


def camera_errors(root: Path, develop: bool, label: str) -> Iterator[tuple[float, ...]]:
    """For each matched label: range, error, velocity error, and error squared over covariance."""
    for sequence, bag, points in replayed(
        root, develop, detections=f"yolox_{label}", sensors=("camera",)
    ):
        matching = match(sequence, read_bag_tracks(bag, sequence), [label])
        known = kitti_sensors.has_3d_box(matching.truth)
        truth, partners = (
            kitti_sensors.in_fixed_frame(matching.truth, sequence),
            matching.partner[known],
        )
        velocities = true_velocities(truth, sequence.times)
        for index in np.flatnonzero(partners != UNMATCHED):
            frame, centre = truth.frames[index], truth.boxes[index, :2]
            distance = np.hypot(*(centre - sequence.sensors[1].poses[frame, :2, 3]))
            cloud = points[frame]
            found = (
                () if cloud is None else cloud[cloud["id"] == matching.tracks.ids[partners[index]]]
            )
            if not len(found):
                yield distance, np.nan, np.nan, np.nan
                continue
            x, y, vx, vy, a, b, c = found[["x", "y", "vx", "vy", "var_x", "cov_xy", "var_y"]].item()
            error, slip = (x, y) - centre, np.hypot(*((vx, vy) - velocities[index, :2]))
            yield distance, np.hypot(*error), slip, error @ np.linalg.solve([[a, b], [b, c]], error)


def collision_times(root: Path, develop: bool) -> Iterator[tuple[float, float, bool]]:
    """For each label: its true time, the nearest track's or NaN, and whether it is hit squarely."""
    for sequence, _, points in replayed(root, develop, lidar="pointrcnn"):
        truth, poses = kitti_sensors.as_rig(sequence).truth, sequence.sensors[0].poses
        centres = poses @ ((FRONT - REAR) / 2, 0, -kitti_sensors.CAMERA_HEIGHT, 1)
        path = np.pad(centres[:, :3], [(0, 0), (0, 4)])
        own = BoxTable.build(np.arange(len(path)), path, ids=np.ones(len(path), int))
        speeds, velocities = (true_velocities(each, sequence.times) for each in (own, truth))
        for frame, rows in enumerate(truth.slices(sequence.length)):
            yaw, cloud = np.arctan2(poses[frame, 1, 0], poses[frame, 0, 0]), points[frame]
            vehicle = Vehicle(centres[frame, :2], (FRONT + REAR, WIDTH), yaw, speeds[frame, :2])
            line = vehicle._replace(size=(FRONT + REAR, 0.0))
            times, square = (
                times_to_collision(truth.boxes[rows], velocities[rows], v) for v in (vehicle, line)
            )
            for box, seconds, other in zip(truth.boxes[rows], times, square, strict=True):
                gaps = [] if cloud is None else np.hypot(cloud["x"] - box[0], cloud["y"] - box[1])
                is_tracked = np.min(gaps, initial=np.inf) < NEAR
                yield (
                    seconds,
                    cloud["time_to_collision"][np.argmin(gaps)] if is_tracked else np.nan,
                    other < np.inf,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kitti", type=Path, help="the folder with calib/, det/ and label_02/")
    parser.add_argument("--develop", action="store_true", help="the other sequences, for tuning")
    parser.add_argument("--classes", nargs="*", default=["car", "pedestrian"], help="of the camera")
    args = parser.parse_args()
    errors = "Median error (m)", "90th percentile (m)", "Median velocity error (m/s)"
    heading("Class", "Range (m)", "Boxes", "Placed", *errors, "Inside the 95% ellipse")
    for label in args.classes:
        ranges, error, slip, scaled = np.array(
            list(camera_errors(args.kitti, args.develop, label))
        ).T
        for near, far in RANGES:
            within = (near <= ranges) & (ranges < far)
            if (placed := within & np.isfinite(error)).any():
                figures = *np.percentile(error[placed], (50, 90)), np.nanmedian(slip[placed])
                counts = f"{within.sum():,}", f"{placed.sum() / within.sum():.0%}"
                inside = f"{np.mean(scaled[placed] < ELLIPSE_95):.0%}"
                row(label, f"{near}-{far}", *counts, *(f"{each:.2f}" for each in figures), inside)

    true, found, is_square = np.array(list(collision_times(args.kitti, args.develop))).T
    heading(
        "True time under 4 s",
        "Cases",
        "Within 20%",
        "Further off",
        "No collision foreseen",
        "No track",
    )
    for name, chosen in (("All", True), ("In line with the vehicle's middle", is_square > 0)):
        cases = (true > 0) & (true < SOON) & chosen
        off = abs(found[cases] / true[cases] - 1)
        shares = off <= 0.2, np.isfinite(off) & (off > 0.2), np.isinf(off), np.isnan(off)
        row(name, f"{cases.sum():,}", *(f"{share.mean():.0%}" for share in shares))
    warned = found < SOON
    missed = np.isinf(true[warned]).mean()
    print(f"\nOf {warned.sum():,} times under 4 s for labelled objects, {missed:.0%} were misses.")


if __name__ == "__main__":
    main()

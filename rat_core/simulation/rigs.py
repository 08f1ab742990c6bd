"""Simulated recordings of a rig: lidars and cameras that see one scene, each at its own rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rat_core.geometry.camera import Camera
from rat_core.geometry.poses import level_camera
from rat_core.simulation.rig_detectors import detect_with_camera, detect_with_lidar
from rat_core.simulation.sampler import Sampler
from rat_core.simulation.street import World, square, street

FALSE_ALARM = 1_000_000  # a sensor's false alarms have identities from a multiple of this


class Mount(NamedTuple):
    """A sensor on the vehicle."""

    name: str
    pose: np.ndarray  # (4, 4) in the vehicle's frame, whose origin is on the ground
    camera: Camera | None = None  # None for a lidar
    stride: int = 1  # it gives a frame at every so many of the world's stamps
    delay: float = 0.0  # s until that frame arrives


class SensorFrame(NamedTuple):
    """One sensor's N detections, as `Tracker3D` takes them, and what each really is."""

    sensor: str
    camera: Camera | None
    stamp: float
    pose: np.ndarray  # (4, 4) in the fixed frame
    boxes: np.ndarray  # (N, 7), or (N, 4) from a camera
    scores: np.ndarray  # (N,)
    classes: list[str]
    identities: np.ndarray  # (N,) indices of the world's objects; from FALSE_ALARM up if none


def mounted(x: float, y: float, z: float, yaw: float, pitch: float | None = None) -> np.ndarray:
    """The pose (4, 4) of a lidar or, given how many radians it looks down, of a camera."""
    pose = _planar(np.array([[x, y, yaw]]))[0]
    pose[2, 3] = z
    if pitch is None:
        return pose
    cos, sin = np.cos(pitch), np.sin(pitch)
    tilt = np.array([[cos, 0, sin, 0], [0, 1, 0, 0], [-sin, 0, cos, 0], [0, 0, 0, 1]])
    return pose @ tilt @ level_camera(0.0)


def record(rng: Sampler, world: World, mounts: Sequence[Mount]) -> list[SensorFrame]:
    """Every sensor's frames, in the order in which they arrive."""
    vehicle, arrivals = _planar(world.vehicle), []
    for number, (name, mount, camera, stride, delay) in enumerate(mounts, start=1):
        poses = vehicle @ mount
        if camera is None:
            found = detect_with_lidar(rng, world, poses)
        else:
            found = detect_with_camera(rng, world, poses, camera)
        identities = np.arange(found.scores.shape[1])
        identities[len(world.classes) :] += number * FALSE_ALARM
        for index in range(0, len(poses), stride):
            stamp, rows = float(world.stamps[index]), found.is_detected[index]
            boxes, scores, classes = (column[index, rows] for column in found[1:])
            seen = boxes, scores, classes.tolist(), identities[rows]
            arrivals.append((stamp + delay, SensorFrame(name, camera, stamp, poses[index], *seen)))
    return [frame for _, frame in sorted(arrivals, key=lambda arrival: arrival[0])]


def simulate_rig(seed: Sequence[int] | int) -> tuple[World, list[SensorFrame]]:
    """A random scene, and its recording by a random rig."""
    generator = np.random.default_rng(seed)
    rate = generator.choice([2, 4, 10, 20], p=(0.15, 0.1, 0.68, 0.07))
    rng = Sampler(generator, np.arange(generator.integers(40, 90)) / rate)
    is_street = rng.happens(0.85)
    world = street(rng) if is_street else square(rng)
    frames = record(rng, world, _on_vehicle(rng) if is_street else _around_square(rng))
    if is_street and rate >= 10 and rng.happens(0.2):  # no odometry: the vehicle's frame is used
        frames = [each._replace(pose=_from_vehicle(world, each) @ each.pose) for each in frames]
    return world, frames


def _on_vehicle(rng: Sampler) -> list[Mount]:
    lidars, cameras = rng.choice(
        *4 * [(1, 0)], *3 * [(1, 1)], (2, 0), (2, 0), (1, 2), (0, 1), (0, 2)
    )
    mounts = [Mount("lidar", mounted(0, 0, 1.8, 0))][:lidars]
    if lidars > 1:  # on another vehicle
        pose = mounted(rng.uniform(-30, 30), rng.uniform(-1, 4), 1.8, 0)
        mounts.append(Mount("partner", pose, delay=rng.choice(0.0, 0.0, 0.25)))
    for number in range(cameras):
        pose = mounted(
            1, 0, rng.uniform(1.3, 2), number * rng.uniform(0.3, 1), rng.uniform(0, 0.05)
        )
        timing = rng.choice(1, 1, 1, 2), rng.choice(-0.01, 0.0, 0.0, 0.15)
        mounts.append(Mount(f"camera{number}", pose, _camera(rng), *timing))
    return mounts


def _around_square(rng: Sampler) -> list[Mount]:
    mounts, radius = [], rng.uniform(5, 12)
    for number in range(rng.choice(0, 2, 3, 4)):
        angle, height = number * np.pi / 2 + rng.normal(0, 0.3), rng.uniform(2, 4)
        place = -radius * np.cos(angle), -radius * np.sin(angle), height
        pose = mounted(*place, angle, np.arctan2(height, radius))
        mounts.append(Mount(f"camera{number}", pose, _camera(rng)))
    return mounts or [Mount("lidar", mounted(-radius, 0, 1.8, 0))]


def _camera(rng: Sampler) -> Camera:
    width, height, focal = rng.choice((1280, 400, 700), (1280, 720, 900), (1920, 1080, 1200))
    return Camera(
        np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]), (width, height)
    )


def _from_vehicle(world: World, frame: SensorFrame) -> np.ndarray:
    return np.linalg.inv(_planar(world.vehicle[world.stamps == frame.stamp])[0])


def _planar(places: np.ndarray) -> np.ndarray:
    """Poses (T, 4, 4) from x, y and yaw (T, 3)."""
    poses, cos, sin = (
        np.tile(np.eye(4), (len(places), 1, 1)),
        np.cos(places[:, 2]),
        np.sin(places[:, 2]),
    )
    poses[:, :2, :2] = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    poses[:, :2, 3] = places[:, :2]
    return poses

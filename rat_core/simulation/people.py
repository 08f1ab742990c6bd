"""Scenes of people: walkers in streets and squares, and dancers or players on a floor."""

import numpy as np

from rat_core.simulation.sampler import Sampler, sigmoid
from rat_core.simulation.world import (
    Bodies,
    CameraPath,
    Kind,
    Scene,
    keep_apart,
    project_scene,
    still_bodies,
)

PERSON_HEIGHT = 1.7  # m
SMALLEST = 0.04  # image heights; nobody is placed further away than this
IMAGE_SIZES = ((1920, 1080), (1920, 1080), (1280, 720), (640, 480))


def street(rng: Sampler) -> Scene:
    """Pedestrians, seen from a fixed camera at eye level or above, a hand, or a vehicle."""
    mount = rng.choice("eye", "high", "high", "hand", "hand", "vehicle")
    tallest = rng.log_uniform(0.15, 0.45) if mount == "high" else rng.log_uniform(0.3, 1.3)
    focal = rng.log_uniform(0.9, 2.2)  # image heights
    near = PERSON_HEIGHT * focal / tallest
    far = near * (rng.uniform(1.6, 4) if mount == "high" else rng.log_uniform(3, 12))
    far = min(far, PERSON_HEIGHT * focal / SMALLEST)
    lift = {"high": near * rng.uniform(0.2, 0.7), "vehicle": rng.uniform(1.3, 3.5)}
    height = lift.get(mount, rng.uniform(0.9, 1.9))
    pitch = np.arctan((height - 1) / np.sqrt(near * far)) + rng.normal(0, 0.04)
    speed = {"hand": rng.uniform(0, 1.5), "vehicle": rng.uniform(2, 9)}.get(mount, 0.0)
    sway = {"hand": rng.log_uniform(0.3, 2), "vehicle": rng.log_uniform(0.2, 1)}.get(mount, 0.0)
    camera = _camera(rng, focal, height, pitch, speed, sway)

    crowd = rng.log_uniform(6, 130) if rng.happens(0.9) else rng.uniform(1, 4)
    capacity = 0.3 * (far**2 - near**2) / focal if mount == "high" else 55
    count = int(min(crowd, max(capacity, 8)) * (1 + speed / 8))
    bodies = walkers(rng, count, *_spots(rng, camera, count, near, far))
    bodies.kinds[rng.happens(rng.uniform(0, 0.15), count)] = Kind.DISTRACTOR  # bags, reflections
    distractors = rng.generator.poisson(rng.log_uniform(0.5, 10))
    bodies += obstacles(rng, Kind.DISTRACTOR, _spots(rng, camera, distractors, near, far)[1])
    posts = rng.generator.poisson(rng.choice(0, 1, 3))
    bodies += obstacles(rng, Kind.OCCLUDER, _spots(rng, camera, posts, near, (near + far) / 2)[1])
    is_whole = rng.happens(0.8)
    return project_scene(camera, bodies, rng.happens(0.4), 0.0 if is_whole else rng.uniform())


def walkers(rng: Sampler, count: int, frames: np.ndarray, spots: np.ndarray) -> Bodies:
    """People in groups, each of which passes its (N, 2) spot in its (N,) frame. Some stop."""
    joins = rng.happens(rng.uniform(0.1, 0.6), count)
    leaders = np.maximum.accumulate(np.where(joins, 0, np.arange(count)))
    flow = rng.uniform(0, np.pi) + np.pi * rng.happens(0.5, count)
    headings = flow + rng.normal(0, rng.choice(0.1, 0.3, 2.0), count)
    turn_noise = rng.log_uniform(0.05, 0.7) * rng.log_uniform(0.4, 2.5, count)
    headings = headings + turn_noise * rng.curve(2.5, count, bursts=0.6)
    pace = rng.normal(1.25, 0.25, count) * rng.log_uniform(0.75, 1.15)
    pace *= np.where(rng.happens(0.04, count), rng.uniform(1.8, 3.5, count), 1)
    walk_logit = np.where(rng.happens(rng.uniform(0, 0.5), count), -1.5, 2.5)
    speeds = pace * sigmoid(4 * (walk_logit + rng.curve(3.0, count)))
    speeds *= 1 + 0.08 * rng.curve(1.5, count)
    paths = rng.integrate(speeds[..., None] * np.stack([np.sin(headings), np.cos(headings)], -1))
    paths += spots - paths[frames, np.arange(count)]
    positions = paths[:, leaders] + joins[:, None] * rng.normal(0, 0.6, (count, 2))
    positions += 0.1 * joins[:, None] * rng.curve(2.5, count, 2) + 0.015 * rng.curve(0.6, count, 2)

    stride = np.minimum(speeds[:, leaders], 1.5)
    phases = rng.integrate(np.sqrt(stride) * rng.normal(10.5, 1, count))
    swing = stride * np.sin(phases + rng.uniform(0, 7, count)) * rng.log_uniform(0.002, 0.03)
    shifts = rng.curve(0.7, count, 4) * rng.log_uniform(0.003, 0.015) * [1, 0.5, 1, 0.7]
    shifts += (swing * np.sin(headings[:, leaders]))[..., None] * [-1, 0.2, 1, 0]
    bodies = _people(rng, keep_apart(positions, rng.steps, 0.65), headings[:, leaders], shifts)
    bodies.sizes[:, 0] = 0.25 * stride.mean(axis=0)
    return bodies


def stage(rng: Sampler) -> Scene:
    """Dancers, who change places, stretch and crouch, partly in unison."""
    count = int(rng.log_uniform(3, 14) if rng.happens(0.88) else rng.uniform(14, 36))
    focal = rng.log_uniform(0.7, 1.6)
    distance = PERSON_HEIGHT * focal / (rng.log_uniform(0.22, 0.65) * min(1, (count / 9) ** -0.4))
    floor = np.array([min(0.6 * count**0.75, 0.65 * distance / focal), 0.4 * np.sqrt(count)])
    floor[1] = min(floor[1] * rng.log_uniform(0.6, 1.7), 0.35 * distance)
    energy, unison = rng.log_uniform(0.55, 1.7), rng.uniform(0, 0.85)

    def moves(period: float, size: int, bursts: float) -> np.ndarray:
        shared = rng.curve(period, 1, size, bursts=bursts)
        own = rng.curve(period, count, size, bursts=bursts)
        return np.sqrt(unison) * shared + np.sqrt(1 - unison) * own

    positions = _formations(rng, count) * floor
    # Dancers keep their feet planted for a while, and then step.
    steps = np.sinh(0.8 * moves(0.9, 2, 0.3)) + 0.3 * moves(0.3, 2, 0.5) * [1, 0.3]
    positions += 0.12 * energy * steps * [1, 0.6]
    positions += (
        rng.choice(0, 0, 0.2, 0.5) * floor * rng.curve(rng.uniform(1.2, 3), count, 2, bursts=0.5)
    )
    positions = keep_apart(positions + np.array([0, distance]), rng.steps, 0.65)

    limbs = 0.62 * moves(0.14, 4, 0.45) + 0.55 * moves(0.45, 4, 0.3) + 0.5 * moves(1.8, 4, 0.0)
    limbs += 0.35 * np.roll(limbs, 2, axis=-1) * [1, 0, 1, 0]  # both arms at once
    reach = np.logaddexp(0, 2.5 * (limbs - [0.2, 0.7, 0.2, 1.2])) / 2.5
    crouch = np.logaddexp(0, 3 * (0.7 * moves(0.35, 1, 0.3) + 0.7 * moves(2.0, 1, 0.3)) - 1.5) / 3
    shifts = np.minimum(energy**0.7 * reach, [3, 1.2, 3, 3]) * [-0.15, -0.23, 0.15, -0.05]
    shifts += np.minimum(0.22 * energy * crouch, 0.55) * [-0.25, 1, 0.25, 0]
    shifts += 0.022 * energy * moves(0.15, 1, 0.5) * [0, 1, 0, 0.1]  # bobbing to the beat
    jitter = rng.log_uniform(0.002, 0.008) * np.exp(0.6 * rng.noise(count, 4))
    shifts += jitter * rng.noise(count, 4) * [1, 0.7, 1, 0.35]
    bodies = _people(rng, positions, np.zeros(positions.shape[:2]), shifts, height_spread=0.035)
    bodies.diameters *= rng.uniform(0.85, 1.3)
    mirror = rng.uniform(-1, 1, (rng.generator.poisson(0.7), 2)) * floor + [0, 1.8 * distance]
    bodies += obstacles(rng, Kind.DISTRACTOR, mirror)

    height = rng.uniform(0.8, 2.2) if rng.happens(0.75) else distance * rng.uniform(0.2, 0.5)
    sway = rng.choice(0, 0, rng.log_uniform(0.1, 1.2))
    camera = _camera(rng, focal, height, np.arctan((height - 1) / distance), 0.0, sway)
    camera.positions[:, 1] += sway * 0.1 * distance * rng.curve(2.5, 1)[:, 0]
    return project_scene(camera, bodies, True, rng.choice(0, 0.15, rng.uniform(0, 0.7)))


def obstacles(rng: Sampler, kind: Kind, positions: np.ndarray) -> Bodies:
    """Distractors of about a person's size, or occluders from posts to vans, at (N, 2) m."""
    count = len(positions)
    if kind == Kind.DISTRACTOR:
        sizes = np.outer(rng.log_uniform(0.5, 1.2, count), [0.5, 0.5, PERSON_HEIGHT])
    else:
        sizes = np.c_[
            rng.log_uniform(0.2, 3, count), np.full(count, 0.3), rng.log_uniform(0.9, 4, count)
        ]
    return still_bodies(rng, kind, positions, sizes)


def _people(
    rng: Sampler,
    positions: np.ndarray,
    headings: np.ndarray,
    shifts: np.ndarray,
    height_spread: float = 0.06,
) -> Bodies:
    count = positions.shape[1]
    heights = PERSON_HEIGHT * np.exp(rng.normal(0, height_spread, count))
    heights *= np.where(rng.happens(height_spread, count), rng.uniform(0.6, 0.85, count), 1)
    sizes = np.c_[np.zeros((count, 2)), heights]
    diameters = heights * rng.normal(0.33, 0.03, count)
    return Bodies(np.full(count, Kind.PERSON), sizes, diameters, positions, headings, shifts)


def _formations(rng: Sampler, count: int) -> np.ndarray:
    """(T, count, 2) from -1 to 1: every few seconds, some or all walk to other places."""
    slots = np.c_[np.linspace(-1, 1, count), rng.uniform(-1, 1, count)]
    positions = np.tile(slots, (len(rng.stamps), 1, 1))
    interval = rng.log_uniform(2.5, 9)
    start = rng.uniform(-1, interval)
    while start < rng.stamps[-1]:
        order = np.argsort(slots[:, 0] + rng.normal(0, rng.choice(0.1, 0.3, 1.0), count))
        targets = np.empty_like(slots)
        targets[order, 0] = np.linspace(-1, 1, count) * rng.uniform(0.35, 1.1)
        targets[:, 1] = rng.uniform(-1, 1, count)
        steps = (targets - slots) * rng.happens(rng.uniform(0.4, 1.3), (count, 1))
        delay = start + rng.normal(0, 0.2, count)
        progress = np.clip((rng.stamps[:, None] - delay) / rng.log_uniform(0.9, 3), 0, 1)
        positions += (progress**2 * (3 - 2 * progress))[..., None] * steps
        slots, start = slots + steps, start + interval * rng.uniform(0.5, 1.5)
    return positions


def _camera(
    rng: Sampler, focal: float, height: float, pitch: float, speed: float, sway: float
) -> CameraPath:
    width, rows = rng.choice(*IMAGE_SIZES)
    course = sway * 0.09 * rng.curve(3.0, 1, bursts=0.6)[:, 0]
    shake = 0.014 * rng.curve(0.55, 2, bursts=0.4) + 0.0022 * rng.curve(0.14, 2, bursts=0.5)
    shake *= sway * rng.log_uniform(0.4, 1.5, 2) * [1, 0.5]
    speeds = speed * (1 + 0.2 * rng.curve(4.0, 1))
    positions = rng.integrate(speeds * np.c_[np.sin(course), np.cos(course)])
    bob = 0.015 * min(speed, sway) * np.sin(11 * rng.stamps)
    zoom = np.exp(rng.happens(0.1) * 0.15 * sway * rng.curve(2.5, 1)[:, 0])
    headings, pitches = course + shake[:, 0], pitch + shake[:, 1]
    return CameraPath(positions, height + bob, headings, pitches, focal * rows * zoom, width, rows)


def _spots(
    rng: Sampler, camera: CameraPath, count: int, near: float, far: float
) -> tuple[np.ndarray, np.ndarray]:
    """Random frames, and a place on the ground that is in view in each."""
    frames = rng.generator.integers(len(rng.stamps), size=count)
    distances = near + (far - near) * rng.uniform(size=count) ** rng.uniform(0.8, 1.6)
    half_view = np.arctan(camera.width / 2 / camera.focals[frames]) * rng.uniform(0.6, 1.1)
    bearings = camera.headings[frames] + half_view * rng.uniform(-1, 1, count)
    offsets = distances[:, None] * np.c_[np.sin(bearings), np.cos(bearings)]
    return frames, camera.positions[frames] + offsets

"""Scenes of people: walkers in streets and squares, and dancers or players on a floor."""

import numpy as np

from rat_core.simulation.sampler import Chance, sigmoid
from rat_core.simulation.world import (
    Bodies,
    Camera,
    Kind,
    View,
    keep_apart,
    photograph,
    still_bodies,
)

PERSON_HEIGHT = 1.7  # m
SMALLEST = 0.04  # image heights; nobody is placed further away than this
IMAGE_SIZES = ((1920, 1080), (1920, 1080), (1280, 720), (640, 480))


def street(chance: Chance) -> View:
    """From a fixed camera at eye level or above, a walker's hand, or a vehicle."""
    mount = chance.among("eye", "high", "high", "hand", "hand", "vehicle")
    tallest = chance.spread(0.15, 0.45) if mount == "high" else chance.spread(0.3, 1.3)
    focal = chance.spread(0.9, 2.2)  # image heights
    near = PERSON_HEIGHT * focal / tallest
    far = near * (chance.uniform(1.6, 4) if mount == "high" else chance.spread(3, 12))
    far = min(far, PERSON_HEIGHT * focal / SMALLEST)
    lift = {"high": near * chance.uniform(0.2, 0.7), "vehicle": chance.uniform(1.3, 3.5)}
    height = lift.get(mount, chance.uniform(0.9, 1.9))
    pitch = np.arctan((height - 1) / np.sqrt(near * far)) + chance.normal(0, 0.04)
    speed = {"hand": chance.uniform(0, 1.5), "vehicle": chance.uniform(2, 9)}.get(mount, 0.0)
    sway = {"hand": chance.spread(0.3, 2), "vehicle": chance.spread(0.2, 1)}.get(mount, 0.0)
    camera = _camera(chance, focal, height, pitch, speed, sway)

    crowd = chance.spread(6, 130) if chance.happens(0.9) else chance.uniform(1, 4)
    room = 0.3 * (far**2 - near**2) / focal if mount == "high" else 55
    count = int(min(crowd, max(room, 8)) * (1 + speed / 8))
    bodies = walkers(chance, count, *_spots(chance, camera, count, near, far))
    bodies.kinds[chance.happens(chance.uniform(0, 0.15), count)] = Kind.DECOY  # bags, reflections
    decoys = chance.generator.poisson(chance.spread(0.5, 10))
    bodies += props(chance, Kind.DECOY, _spots(chance, camera, decoys, near, far)[1])
    posts = chance.generator.poisson(chance.among(0, 1, 3))
    bodies += props(chance, Kind.SCENERY, _spots(chance, camera, posts, near, (near + far) / 2)[1])
    is_whole = chance.happens(0.8)
    return photograph(camera, bodies, chance.happens(0.4), 0.0 if is_whole else chance.uniform())


def walkers(chance: Chance, count: int, frames: np.ndarray, spots: np.ndarray) -> Bodies:
    """Each group passes its leader's spot in that frame. Some stand, some stop and turn."""
    joins = chance.happens(chance.uniform(0.1, 0.6), count)
    leaders = np.maximum.accumulate(np.where(joins, 0, np.arange(count)))
    flow = chance.uniform(0, np.pi) + np.pi * chance.happens(0.5, count)
    headings = flow + chance.normal(0, chance.among(0.1, 0.3, 2.0), count)
    restless = chance.spread(0.05, 0.7) * chance.spread(0.4, 2.5, count)
    headings = headings + restless * chance.curve(2.5, count, bursts=0.6)
    pace = chance.normal(1.25, 0.25, count) * chance.spread(0.75, 1.15)
    pace *= np.where(chance.happens(0.04, count), chance.uniform(1.8, 3.5, count), 1)
    keenness = np.where(chance.happens(chance.uniform(0, 0.5), count), -1.5, 2.5)
    speeds = pace * sigmoid(4 * (keenness + chance.curve(3.0, count)))
    speeds *= 1 + 0.08 * chance.curve(1.5, count)
    paths = chance.integrate(speeds[..., None] * np.stack([np.sin(headings), np.cos(headings)], -1))
    paths += spots - paths[frames, np.arange(count)]
    places = paths[:, leaders] + joins[:, None] * chance.normal(0, 0.6, (count, 2))
    places += 0.1 * joins[:, None] * chance.curve(2.5, count, 2) + 0.015 * chance.curve(
        0.6, count, 2
    )

    stride = np.minimum(speeds[:, leaders], 1.5)
    phases = chance.integrate(np.sqrt(stride) * chance.normal(10.5, 1, count))
    swing = stride * np.sin(phases + chance.uniform(0, 7, count)) * chance.spread(0.002, 0.03)
    poses = chance.curve(0.7, count, 4) * chance.spread(0.003, 0.015) * [1, 0.5, 1, 0.7]
    poses += (swing * np.sin(headings[:, leaders]))[..., None] * [-1, 0.2, 1, 0]
    bodies = _people(chance, keep_apart(places, chance.steps, 0.65), headings[:, leaders], poses)
    bodies.sizes[:, 0] = 0.25 * stride.mean(axis=0)
    return bodies


def stage(chance: Chance) -> View:
    """People who look alike, change places, and stretch and crouch, partly in unison."""
    count = int(chance.spread(3, 14) if chance.happens(0.88) else chance.uniform(14, 36))
    focal = chance.spread(0.7, 1.6)
    distance = PERSON_HEIGHT * focal / (chance.spread(0.22, 0.65) * min(1, (count / 9) ** -0.4))
    floor = np.array([min(0.6 * count**0.75, 0.65 * distance / focal), 0.4 * np.sqrt(count)])
    floor[1] = min(floor[1] * chance.spread(0.6, 1.5), 0.35 * distance)
    energy, unison = chance.spread(0.55, 1.7), chance.uniform(0, 0.85)

    def moves(period: float, size: int, bursts: float) -> np.ndarray:
        shared = chance.curve(period, 1, size, bursts=bursts)
        own = chance.curve(period, count, size, bursts=bursts)
        return np.sqrt(unison) * shared + np.sqrt(1 - unison) * own

    places = _formations(chance, count) * floor
    places += energy * (0.16 * moves(0.9, 2, 0.5) + 0.04 * moves(0.3, 2, 0.4)) * [1, 0.6]
    places += (
        chance.among(0, 0.1, 0.2, 0.5) * floor * chance.curve(chance.uniform(1.5, 3), count, 2)
    )
    places = keep_apart(places + np.array([0, distance]), chance.steps, 0.7)

    limbs = 0.6 * moves(0.17, 4, 0.3) + 0.55 * moves(0.45, 4, 0.3) + 0.4 * moves(1.6, 4, 0.0)
    limbs += 0.35 * np.roll(limbs, 2, axis=-1) * [1, 0, 1, 0]  # both arms at once
    reach = np.logaddexp(0, 2.5 * limbs - 0.5) / 2.5
    crouch = np.logaddexp(0, 3 * (0.6 * moves(0.5, 1, 0.3) + 0.8 * moves(2.0, 1, 0.3)) - 2.5) / 3
    poses = energy**0.7 * reach * [-0.15, -0.08, 0.15, -0.035]
    poses += np.minimum(0.2 * energy * crouch, 0.6) * [-0.25, 1, 0.25, 0]
    poses += 0.008 * energy * moves(0.15, 1, 0.5) * [0, 1, 0, 1]
    poses += chance.spread(0.001, 0.005) * chance.white(count, 4)
    bodies = _people(chance, places, np.zeros(places.shape[:2]), poses, height_spread=0.035)
    bodies.girths *= chance.uniform(0.85, 1.15)
    mirror = chance.uniform(-1, 1, (chance.generator.poisson(0.7), 2)) * floor + [0, 1.8 * distance]
    bodies += props(chance, Kind.DECOY, mirror)

    height = (
        chance.uniform(0.6, 1.9) if chance.happens(0.75) else distance * chance.uniform(0.2, 0.5)
    )
    sway = chance.among(0, 0, chance.spread(0.1, 1.2))
    camera = _camera(chance, focal, height, np.arctan((height - 1) / distance), 0.0, sway)
    camera.places[:, 1] += sway * 0.1 * distance * chance.curve(2.5, 1)[:, 0]
    return photograph(camera, bodies, True, chance.uniform(0.2, 0.9))


def props(chance: Chance, kind: Kind, places: np.ndarray) -> Bodies:
    """Decoys are about a person's size; scenery runs from posts to vans."""
    count = len(places)
    if kind == Kind.DECOY:
        sizes = np.outer(chance.spread(0.5, 1.2, count), [0.5, 0.5, PERSON_HEIGHT])
    else:
        sizes = np.c_[
            chance.spread(0.2, 3, count), np.full(count, 0.3), chance.spread(0.9, 4, count)
        ]
    return still_bodies(chance, kind, places, sizes)


def _people(
    chance: Chance,
    places: np.ndarray,
    headings: np.ndarray,
    poses: np.ndarray,
    height_spread: float = 0.06,
) -> Bodies:
    count = places.shape[1]
    heights = PERSON_HEIGHT * np.exp(chance.normal(0, height_spread, count))
    heights *= np.where(chance.happens(height_spread, count), chance.uniform(0.6, 0.85, count), 1)
    sizes = np.c_[np.zeros((count, 2)), heights]
    girths = heights * chance.normal(0.33, 0.03, count)
    return Bodies(np.full(count, Kind.PERSON), sizes, girths, places, headings, poses)


def _formations(chance: Chance, count: int) -> np.ndarray:
    """(T, count, 2) from -1 to 1: every few seconds, some or all walk to other places."""
    slots = np.c_[np.linspace(-1, 1, count), chance.uniform(-1, 1, count)]
    places = np.tile(slots, (len(chance.stamps), 1, 1))
    interval = chance.spread(2.5, 9)
    start = chance.uniform(-1, interval)
    while start < chance.stamps[-1]:
        order = np.argsort(slots[:, 0] + chance.normal(0, chance.among(0.1, 0.3, 1.0), count))
        targets = np.empty_like(slots)
        targets[order, 0] = np.linspace(-1, 1, count) * chance.uniform(0.35, 1.1)
        targets[:, 1] = chance.uniform(-1, 1, count)
        steps = (targets - slots) * chance.happens(chance.uniform(0.4, 1.3), (count, 1))
        delay = start + chance.normal(0, 0.2, count)
        progress = np.clip((chance.stamps[:, None] - delay) / chance.uniform(1.5, 3.5), 0, 1)
        places += (progress**2 * (3 - 2 * progress))[..., None] * steps
        slots, start = slots + steps, start + interval * chance.uniform(0.5, 1.5)
    return places


def _camera(
    chance: Chance, focal: float, height: float, pitch: float, speed: float, sway: float
) -> Camera:
    width, rows = chance.among(*IMAGE_SIZES)
    course = sway * 0.09 * chance.curve(3.0, 1, bursts=0.6)[:, 0]
    shake = 0.014 * chance.curve(0.55, 2, bursts=0.4) + 0.0022 * chance.curve(0.14, 2, bursts=0.5)
    shake *= sway * chance.spread(0.4, 1.5, 2) * [1, 0.5]
    speeds = speed * (1 + 0.2 * chance.curve(4.0, 1))
    places = chance.integrate(speeds * np.c_[np.sin(course), np.cos(course)])
    bob = 0.015 * min(speed, sway) * np.sin(11 * chance.stamps)
    zoom = np.exp(chance.happens(0.1) * 0.15 * sway * chance.curve(2.5, 1)[:, 0])
    headings, pitches = course + shake[:, 0], pitch + shake[:, 1]
    return Camera(places, height + bob, headings, pitches, focal * rows * zoom, width, rows)


def _spots(
    chance: Chance, camera: Camera, count: int, near: float, far: float
) -> tuple[np.ndarray, np.ndarray]:
    """Random frames, and a place on the ground that is in view in each."""
    frames = chance.generator.integers(len(chance.stamps), size=count)
    distances = near + (far - near) * chance.uniform(size=count) ** chance.uniform(0.8, 1.6)
    half_view = np.arctan(camera.width / 2 / camera.focals[frames]) * chance.uniform(0.6, 1.1)
    bearings = camera.headings[frames] + half_view * chance.uniform(-1, 1, count)
    offsets = distances[:, None] * np.c_[np.sin(bearings), np.cos(bearings)]
    return frames, camera.places[frames] + offsets

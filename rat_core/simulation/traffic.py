"""A drive: parked, leading, oncoming and crossing vehicles, and people at the roadside."""

import numpy as np

from rat_core.simulation.people import obstacles, walkers
from rat_core.simulation.sampler import Sampler, sigmoid
from rat_core.simulation.world import Bodies, CameraPath, Kind, Scene, project_scene

LANE = 3.4  # m
CAR = (4.2, 1.75, 1.5)  # m: length, width, height
LOOK_AHEAD = 70.0  # m of road that is populated beyond the end of the drive


class Road:
    """A winding centre line. Positions on it are metres along it and metres to its right."""

    def __init__(self, rng: Sampler, length: float, top_speed: float) -> None:
        self._along = np.arange(-400.0, length + 800.0)
        by_distance = Sampler(rng.generator, self._along - self._along[0])
        bends = rng.log_uniform(0.0005, 0.005) * by_distance.curve(60.0, 1)[:, 0]
        for corner in rng.uniform(0, length, rng.generator.poisson(top_speed < 11)):
            bends += rng.uniform(-0.07, 0.07) * np.exp(-(((self._along - corner) / 12) ** 2))
        self._headings = np.cumsum(bends)
        self._x, self._z = np.cumsum(np.sin(self._headings)), np.cumsum(np.cos(self._headings))

    def heading(self, along: np.ndarray) -> np.ndarray:
        return np.interp(along, self._along, self._headings)

    def position(self, along: np.ndarray, right: np.ndarray) -> np.ndarray:
        heading = self.heading(along)
        x = np.interp(along, self._along, self._x) + right * np.cos(heading)
        z = np.interp(along, self._along, self._z) - right * np.sin(heading)
        return np.stack([x, z], axis=-1)


def drive(rng: Sampler, busy: float | None = None) -> Scene:
    """A drive, seen from the vehicle. `busy` scales the traffic; 1 is an ordinary town street."""
    busy = rng.log_uniform(0.15, 2.2) if busy is None else busy
    top_speed = rng.log_uniform(4, 25)
    speeds = top_speed * sigmoid(rng.choice(0, 2, 4) + 2 * rng.curve(5.0, 1)[:, 0])
    ego = rng.integrate(speeds)
    road, length = Road(rng, ego[-1], top_speed), ego[-1] + LOOK_AHEAD
    width, height, focal = rng.choice((1242, 375, 720), (1280, 720, 1000), (1920, 1080, 1400))
    bumps = (
        rng.log_uniform(0.001, 0.005)
        * np.sqrt(speeds / 10)[:, None]
        * rng.curve(0.3, 2, bursts=0.5)
    )
    camera = CameraPath(
        road.position(ego, np.zeros(len(ego))),
        np.full(len(ego), rng.uniform(1.2, 2.0)),
        road.heading(ego) + 0.3 * bumps[:, 0] + rng.happens(0.1) * rng.uniform(-1.2, 1.2),
        bumps[:, 1] + rng.normal(0.01, 0.015),
        np.full(len(ego), float(focal)),
        width,
        height,
    )

    def roadside(count: int, near: float, far: float) -> tuple[np.ndarray, np.ndarray]:
        frames = rng.generator.integers(len(ego), size=count)
        right = np.where(rng.happens(0.5, count), 1, -1) * rng.uniform(near, far, count)
        return frames, road.position(ego[frames] + rng.uniform(6, 35, count), right)

    vehicles = (
        _parked(rng, road, length, busy * rng.choice(0, 0.3, 0.7, 1.2) * (top_speed < 15))
        + _moving(rng, road, ego, busy)
        + _crossing(rng, road, ego, rng.generator.poisson(busy * rng.choice(0, 0, 4, 8)))
    )
    count = rng.generator.poisson(busy * rng.choice(0.5, 4, 20) * (top_speed < 15))
    people = walkers(rng, count, *roadside(count, 2.5, 10))
    if busy != 1 and rng.happens(0.25):
        vehicles.kinds[:] = Kind.OCCLUDER  # a detector of people only
    distractors = obstacles(
        rng, Kind.DISTRACTOR, roadside(rng.generator.poisson(length / 40), 4, 14)[1]
    )
    distractors.sizes[:, 0] *= rng.log_uniform(1, 6, len(distractors.sizes))
    occluders = obstacles(rng, Kind.OCCLUDER, roadside(rng.generator.poisson(length / 50), 4, 9)[1])
    bodies = vehicles + people + distractors + occluders
    return project_scene(camera, bodies, rng.happens(0.9), rng.choice(0, 0, rng.uniform()))


def _parked(rng: Sampler, road: Road, length: float, filled: float) -> Bodies:
    is_side_on = rng.happens(0.2)
    bays = np.arange(0, length, 2.9 if is_side_on else 5.8)
    along, right = np.tile(bays, 2), np.repeat(rng.uniform([3, -7], [5, -3.5]), len(bays))
    taken = np.flatnonzero(rng.happens(min(filled, 0.9), len(along)))[:80]
    along = np.tile(along[taken] + rng.normal(0, 0.3, len(taken)), (len(rng.stamps), 1))
    right = right[taken] * (1.3 if is_side_on else 1) + rng.normal(0, 0.2, len(taken))
    return _vehicles(rng, road.position(along, right), road.heading(along) + is_side_on * np.pi / 2)


def _moving(rng: Sampler, road: Road, ego: np.ndarray, busy: float) -> Bodies:
    """Each lane flows at its own speed, so that vehicles in it keep their order."""
    seconds, positions, headings = rng.stamps[:, None], [], []
    for lane in (0, 1, -1, -2):
        is_oncoming = lane < 0 and rng.happens(0.7)
        speed = -rng.uniform(6, 20) if is_oncoming else rng.normal(0, 2.5) * abs(lane)
        flow = speed * seconds + (0 if is_oncoming else ego[:, None])
        gained = (flow[:, 0] - ego)[-1]
        slots = np.arange(9 - max(gained, 0), LOOK_AHEAD - min(gained, 0), rng.uniform(10, 20))
        slots = slots[
            rng.happens((0.25 + 0.15 * is_oncoming) * busy * rng.uniform(0, 2), len(slots))
        ][:20]
        along = flow + slots + 1.5 * rng.curve(4.0, len(slots))
        changes = rng.happens(0.15, len(slots)) * sigmoid(3 * rng.curve(5.0, len(slots)))
        right = LANE * (lane + changes) + 0.2 * rng.curve(3.0, len(slots))
        positions.append(road.position(along, right))
        headings.append(road.heading(along))
    return _vehicles(rng, np.concatenate(positions, 1), np.concatenate(headings, 1))


def _crossing(rng: Sampler, road: Road, ego: np.ndarray, count: int) -> Bodies:
    frames = rng.generator.integers(len(ego), size=count)
    along = np.tile(ego[frames] + rng.uniform(10, 45, count), (len(ego), 1))
    speeds = rng.uniform(3, 13, count) * np.where(rng.happens(0.5, count), 1, -1)
    right = speeds * (rng.stamps[:, None] - rng.stamps[frames])
    return _vehicles(rng, road.position(along, right), road.heading(along) + np.pi / 2)


def _vehicles(rng: Sampler, positions: np.ndarray, headings: np.ndarray) -> Bodies:
    frames, count = headings.shape
    sizes = np.array(CAR) * np.exp(rng.normal(0, 0.07, (count, 3)))
    sizes *= np.where(rng.happens(0.1, (count, 1)), rng.uniform(1, [2.2, 1.4, 2.2], (count, 3)), 1)
    shifts = np.zeros((frames, count, 4))
    return Bodies(np.full(count, Kind.VEHICLE), sizes, np.zeros(count), positions, headings, shifts)

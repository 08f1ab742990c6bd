"""A drive: parked, leading, oncoming and crossing vehicles, and people at the roadside."""

import numpy as np

from rat_core.simulation.people import props, walkers
from rat_core.simulation.sampler import Chance, sigmoid
from rat_core.simulation.world import Bodies, Camera, Kind, View, photograph

LANE = 3.4  # m
CAR = (4.2, 1.75, 1.5)  # m: length, width, height
LOOKOUT = 70.0  # m of road that is populated beyond the end of the drive


class Road:
    """A winding centre line. Places on it are metres along it and metres to its right."""

    def __init__(self, chance: Chance, length: float, top_speed: float) -> None:
        self._along = np.arange(-400.0, length + 800.0)
        by_distance = Chance(chance.generator, self._along - self._along[0])
        bends = chance.spread(0.0005, 0.005) * by_distance.curve(60.0, 1)[:, 0]
        for corner in chance.uniform(0, length, chance.generator.poisson(top_speed < 11)):
            bends += chance.uniform(-0.07, 0.07) * np.exp(-(((self._along - corner) / 12) ** 2))
        self._headings = np.cumsum(bends)
        self._x, self._z = np.cumsum(np.sin(self._headings)), np.cumsum(np.cos(self._headings))

    def heading(self, along: np.ndarray) -> np.ndarray:
        return np.interp(along, self._along, self._headings)

    def place(self, along: np.ndarray, right: np.ndarray) -> np.ndarray:
        heading = self.heading(along)
        x = np.interp(along, self._along, self._x) + right * np.cos(heading)
        z = np.interp(along, self._along, self._z) - right * np.sin(heading)
        return np.stack([x, z], axis=-1)


def drive(chance: Chance, busy: float | None = None) -> View:
    """`busy` scales the traffic; 1 is an ordinary town street."""
    busy = chance.spread(0.15, 2.2) if busy is None else busy
    top_speed = chance.spread(4, 25)
    speeds = top_speed * sigmoid(chance.among(0, 2, 4) + 2 * chance.curve(5.0, 1)[:, 0])
    ego = chance.integrate(speeds)
    road, length = Road(chance, ego[-1], top_speed), ego[-1] + LOOKOUT
    width, height, focal = chance.among((1242, 375, 720), (1280, 720, 1000), (1920, 1080, 1400))
    bumps = (
        chance.spread(0.001, 0.005)
        * np.sqrt(speeds / 10)[:, None]
        * chance.curve(0.3, 2, bursts=0.5)
    )
    camera = Camera(
        road.place(ego, np.zeros(len(ego))),
        np.full(len(ego), chance.uniform(1.2, 2.0)),
        road.heading(ego) + 0.3 * bumps[:, 0] + chance.happens(0.1) * chance.uniform(-1.2, 1.2),
        bumps[:, 1] + chance.normal(0.01, 0.015),
        np.full(len(ego), float(focal)),
        width,
        height,
    )

    def roadside(count: int, near: float, far: float) -> tuple[np.ndarray, np.ndarray]:
        frames = chance.generator.integers(len(ego), size=count)
        right = np.where(chance.happens(0.5, count), 1, -1) * chance.uniform(near, far, count)
        return frames, road.place(ego[frames] + chance.uniform(6, 35, count), right)

    vehicles = (
        _parked(chance, road, length, busy * chance.among(0, 0.3, 0.7) * (top_speed < 15))
        + _moving(chance, road, ego, busy)
        + _crossing(chance, road, ego, chance.generator.poisson(busy * chance.among(0, 0, 4)))
    )
    count = chance.generator.poisson(busy * chance.among(0.5, 4, 20) * (top_speed < 15))
    people = walkers(chance, count, *roadside(count, 2.5, 10))
    if busy != 1 and chance.happens(0.25):
        vehicles.kinds[:] = Kind.SCENERY  # a detector of people only
    decoys = props(chance, Kind.DECOY, roadside(chance.generator.poisson(length / 40), 4, 14)[1])
    decoys.sizes[:, 0] *= chance.spread(1, 6, len(decoys.sizes))
    scenery = props(chance, Kind.SCENERY, roadside(chance.generator.poisson(length / 50), 4, 9)[1])
    bodies = vehicles + people + decoys + scenery
    return photograph(camera, bodies, chance.happens(0.9), chance.among(0, 0, chance.uniform()))


def _parked(chance: Chance, road: Road, length: float, filled: float) -> Bodies:
    is_side_on = chance.happens(0.2)
    bays = np.arange(0, length, 2.9 if is_side_on else 5.8)
    along, right = np.tile(bays, 2), np.repeat(chance.uniform([3, -7], [5, -3.5]), len(bays))
    taken = np.flatnonzero(chance.happens(min(filled, 0.9), len(along)))[:80]
    along = np.tile(along[taken] + chance.normal(0, 0.3, len(taken)), (len(chance.stamps), 1))
    right = right[taken] * (1.3 if is_side_on else 1) + chance.normal(0, 0.2, len(taken))
    return _vehicles(chance, road.place(along, right), road.heading(along) + is_side_on * np.pi / 2)


def _moving(chance: Chance, road: Road, ego: np.ndarray, busy: float) -> Bodies:
    """Each lane flows at its own speed, so that vehicles in it keep their order."""
    seconds, places, headings = chance.stamps[:, None], [], []
    for lane in (0, 1, -1, -2):
        is_oncoming = lane < 0 and chance.happens(0.7)
        speed = -chance.uniform(6, 16) if is_oncoming else chance.normal(0, 2.5) * abs(lane)
        flow = speed * seconds + (0 if is_oncoming else ego[:, None])
        gained = (flow[:, 0] - ego)[-1]
        slots = np.arange(9 - max(gained, 0), LOOKOUT - min(gained, 0), chance.uniform(10, 20))
        slots = slots[chance.happens(0.25 * busy * chance.uniform(0, 2), len(slots))][:20]
        along = flow + slots + 1.5 * chance.curve(4.0, len(slots))
        changes = chance.happens(0.15, len(slots)) * sigmoid(3 * chance.curve(5.0, len(slots)))
        right = LANE * (lane + changes) + 0.2 * chance.curve(3.0, len(slots))
        places.append(road.place(along, right))
        headings.append(road.heading(along))
    return _vehicles(chance, np.concatenate(places, 1), np.concatenate(headings, 1))


def _crossing(chance: Chance, road: Road, ego: np.ndarray, count: int) -> Bodies:
    frames = chance.generator.integers(len(ego), size=count)
    along = np.tile(ego[frames] + chance.uniform(10, 45, count), (len(ego), 1))
    speeds = chance.uniform(3, 13, count) * np.where(chance.happens(0.5, count), 1, -1)
    right = speeds * (chance.stamps[:, None] - chance.stamps[frames])
    return _vehicles(chance, road.place(along, right), road.heading(along) + np.pi / 2)


def _vehicles(chance: Chance, places: np.ndarray, headings: np.ndarray) -> Bodies:
    frames, count = headings.shape
    sizes = np.array(CAR) * np.exp(chance.normal(0, 0.07, (count, 3)))
    sizes *= np.where(
        chance.happens(0.1, (count, 1)), chance.uniform(1, [2.2, 1.4, 2.2], (count, 3)), 1
    )
    poses = np.zeros((frames, count, 4))
    return Bodies(np.full(count, Kind.VEHICLE), sizes, np.zeros(count), places, headings, poses)

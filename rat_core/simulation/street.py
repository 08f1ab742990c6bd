"""Scenes in metres: a street that a vehicle drives down, and a square where people walk."""

from typing import NamedTuple

import numpy as np

from rat_core.simulation.sampler import Sampler, sigmoid
from rat_core.simulation.traffic import LANE, Road

SIZES = {  # m: length, width, height
    "car": (4.2, 1.75, 1.52),
    "truck": (7.5, 2.4, 3.0),
    "cyclist": (1.75, 0.6, 1.7),
    "pedestrian": (0.7, 0.62, 1.72),
}
MARGIN = 70.0  # m of road that is populated before and after the drive


class World(NamedTuple):
    """N objects at T stamps, in a fixed frame whose z = 0 is about the ground."""

    stamps: np.ndarray  # (T,) s
    vehicle: np.ndarray  # (T, 3) x, y and yaw of what carries the sensors
    boxes: np.ndarray  # (T, N, 7) centre x, y, z, length, width, height, yaw
    classes: np.ndarray  # (N,) keys of SIZES


def street(rng: Sampler, busy: float | None = None) -> World:
    """A drive among parked and moving vehicles and people. A `busy` of 1 is a town street."""
    busy = rng.log_uniform(0.15, 1.5) if busy is None else busy
    top_speed = rng.log_uniform(3, 25)
    speeds = top_speed * sigmoid(rng.choice(-6, 0, 2, 4) + 2 * rng.curve(5.0, 1))
    ego = rng.integrate(speeds)
    length = float(ego[-1, 0])
    road = Road(rng, length, top_speed)
    groups = []

    def add(name: str, along: np.ndarray, right: np.ndarray, turn: np.ndarray | float) -> None:
        along, right = np.broadcast_arrays(along + 0 * ego, right)
        groups.append((name, _on_road(road, along, right, turn)))

    def places(per_metre: float, gap: float) -> np.ndarray:
        slots = np.arange(-MARGIN, length + MARGIN, gap)
        slots = slots[rng.happens(per_metre * gap * busy, len(slots))]
        return slots + rng.uniform(-0.08, 0.08, len(slots)) * gap

    for side in (-2.0, 1.0):
        across = rng.happens(0.25)
        slots = places(rng.choice(0, 0.04, 0.12), 2.8 if across else 5.8)
        turn = across * np.pi / 2 + rng.normal(0, 0.05, len(slots))
        add(
            "car",
            slots,
            side * LANE + np.sign(side) * across + rng.normal(0, 0.2, len(slots)),
            turn,
        )
    for lane, direction in ((0, 1), (-1, rng.choice(1, -1)), (-3, -1)):
        starts = places(0.025, 14.0)
        starts = starts[(abs(starts) > 10) | (lane != 0)]
        flow = speeds if lane == 0 else top_speed * sigmoid(1 + 2 * rng.curve(4.0, 1))
        along = starts + direction * rng.integrate(flow * (1 + 0.08 * rng.curve(2.0, len(starts))))
        right = lane * LANE + 0.3 * rng.curve(3.0, len(starts))
        is_truck = rng.happens(0.12, len(starts))
        for name, chosen in (("car", ~is_truck), ("truck", is_truck)):
            add(name, along[:, chosen], right[:, chosen], np.pi * (direction < 0))
    starts = places(0.006, 5.0)
    pace = rng.uniform(2, 7, len(starts)) * (1 + 0.1 * rng.curve(2.0, len(starts)))
    add(
        "cyclist", starts + rng.integrate(pace), 0.6 * LANE + 0.2 * rng.curve(2.0, len(starts)), 0.0
    )
    starts = places(rng.choice(0.01, 0.03, 0.1), 4.0)
    x, y, yaw = _walk(
        rng, starts, rng.choice(-2.7, 1.8) * LANE + rng.normal(0, 1, len(starts)), 0.2
    )
    add("pedestrian", x, y, -yaw)
    return _world(rng, _on_road(road, ego, 0 * ego, 0.0)[:, 0], groups)


def square(rng: Sampler) -> World:
    """People who wander around the origin, where the sensors stand still."""
    radius = rng.log_uniform(2.5, 12)
    x, y = rng.uniform(-radius, radius, (2, int(rng.log_uniform(2, 3 + 2 * radius))))
    paths = np.stack(_walk(rng, x, y, rng.log_uniform(0.3, 1.5)), axis=-1)
    return _world(rng, np.zeros((len(rng.stamps), 3)), [("pedestrian", paths)])


def _walk(rng: Sampler, x: np.ndarray, y: np.ndarray, turn_rate: float) -> tuple[np.ndarray, ...]:
    """The x, y and yaw (T, M) of M groups of one to three people, who start at these places."""
    count = len(x)
    yaw = np.pi * rng.happens(0.5, count) + turn_rate * rng.normal(0, 2, count)
    yaw = yaw + rng.integrate(turn_rate * rng.curve(1.5, count, bursts=0.5))
    speed = rng.uniform(0.8, 1.8, count) * sigmoid(
        rng.normal(2, 3, count) + 2 * rng.curve(3.0, count)
    )
    x, y = x + rng.integrate(speed * np.cos(yaw)), y + rng.integrate(speed * np.sin(yaw))
    leaders = np.r_[np.arange(count), np.flatnonzero(rng.happens(0.3, count))]
    beside = 0.75 * (np.arange(len(leaders)) >= count)
    sway = 0.06 * rng.curve(1.0, 2, len(leaders))
    return x[:, leaders] + sway[:, 0], y[:, leaders] + beside + sway[:, 1], yaw[:, leaders]


def _on_road(
    road: Road, along: np.ndarray, right: np.ndarray, turn: np.ndarray | float
) -> np.ndarray:
    """The x, y and yaw (..., 3) of places on a road, whose own axes are a camera's."""
    position = road.position(along, right)
    return np.stack([position[..., 1], -position[..., 0], turn - road.heading(along)], axis=-1)


def _world(rng: Sampler, vehicle: np.ndarray, groups: list[tuple[str, np.ndarray]]) -> World:
    classes = np.array([name for name, paths in groups for _ in range(paths.shape[1])], str)
    paths = np.concatenate([paths for _, paths in groups], axis=1)
    sizes = np.reshape([SIZES[name] for name in classes], (-1, 3))
    sizes = sizes * np.exp(rng.normal(0, 0.06, (len(sizes), 1)) + rng.normal(0, 0.03, sizes.shape))
    boxes = np.empty((*paths.shape[:2], 7))
    boxes[..., :2], boxes[..., 3:6], boxes[..., 6] = paths[..., :2], sizes, paths[..., 2]
    boxes[..., 2] = sizes[:, 2] / 2 + rng.normal(0, 0.06, len(sizes))
    return World(rng.stamps, vehicle, boxes, classes)

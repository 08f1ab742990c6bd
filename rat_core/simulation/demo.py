"""The demo's drive: a simulated street, recorded by a lidar and two cameras."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from rat_core.formats.sensors import Sensor
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG
from rat_core.formats.table import BoxTable
from rat_core.geometry.camera import Camera
from rat_core.simulation.rigs import Mount, mounted, record
from rat_core.simulation.sampler import Sampler
from rat_core.simulation.street import World, street

RATE = 10  # Hz
BUSY = 1.0  # a town street
FURTHER = 15  # s that are simulated beyond the drive, to show where the road goes
SCORED_WITHIN = 5  # frames of its being detected; other objects are out of every sensor's sight
CAMERA = Camera(np.array([[900.0, 0, 640], [0, 900, 250], [0, 0, 1]]), (1280, 576))
MOUNTS = (
    Mount("lidar", mounted(0, 0, 1.8, 0)),
    Mount("front", mounted(1, 0, 1.9, 0, pitch=0.02), CAMERA),
    Mount("rear", mounted(-1, 0, 1.9, np.pi, pitch=0.02), CAMERA),
)


class Drive(NamedTuple):
    """A recording, and the world that it was made in, which goes on for longer."""

    sequence: Sequence
    world: World


def demo_drive(seed: int, seconds: float) -> Drive:
    """A drive whose ground truth is every object around the times that some sensor detects it."""
    count = round(seconds * RATE)
    rng = Sampler(np.random.default_rng(seed), np.arange(count + FURTHER * RATE) / RATE)
    world, sensors = street(rng, BUSY), []
    frames, detected = record(rng, world, MOUNTS), np.zeros(world.boxes.shape[:2], bool)
    for mount in MOUNTS:
        own = [frame for frame in frames if frame.sensor == mount.name][:count]
        for index, frame in enumerate(own):
            detected[index, frame.identities[frame.identities < len(world.classes)]] = True
        table = BoxTable.build(
            np.repeat(np.arange(count), [len(frame.scores) for frame in own]),
            np.concatenate([frame.boxes for frame in own]),
            np.concatenate([frame.scores for frame in own]),
            classes=[name for frame in own for name in frame.classes],
        )
        poses = np.array([frame.pose for frame in own])
        sensors.append(Sensor(mount.name, np.arange(count), poses, table, mount.camera))
    indices, ids = np.nonzero(maximum_filter1d(detected[:count], 2 * SCORED_WITHIN + 1, axis=0))
    truth = BoxTable.build(indices, world.boxes[indices, ids], None, ids, world.classes[ids])
    stamps = 1 + world.stamps[:count]
    sequence = Sequence("drive", count, stamps, None, truth, RIG, sensors=tuple(sensors))
    return Drive(sequence, world)

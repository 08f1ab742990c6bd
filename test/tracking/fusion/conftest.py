import numpy as np
import pytest

from rat_core import Camera, Tracker3D
from rat_core.geometry.cuboids import OUTLINE, Cuboid, project
from rat_core.simulation.rigs import mounted


class Rig:
    """A tracker on a vehicle with a lidar and cameras, fed from true boxes in the fixed frame."""

    camera = Camera([[720, 0, 620], [0, 720, 190], [0, 0, 1]], (1240, 380), height=1.65)

    def __init__(self, preset):
        self.preset, self.tracker = preset, Tracker3D(preset)
        self.random = np.random.default_rng(0)

    @staticmethod
    def car(x, y, yaw=0.0):
        return [x, y, 0.76, 4.0, 1.7, 1.52, yaw]

    @staticmethod
    def person(x, y):
        return [x, y, 0.86, 0.5, 0.6, 1.72, 0.0]

    def lidar(self, boxes, stamp, *, x=0.0, scores=0.9, noise=0.04, odometry=None, **keywords):
        """The vehicle is at `x`, and its odometry is off by the pose `odometry`."""
        pose, local = mounted(x, 0, 1.8, 0), np.reshape(boxes, (-1, 7)).astype(float)
        local[:, :3] -= pose[:3, 3] + self.random.normal(0, noise, (len(local), 3))
        pose = pose if odometry is None else odometry @ pose
        keywords.setdefault("classes", self.classes(local))
        return self.tracker.update(local, scores * np.ones(len(local)), stamp, pose, **keywords)

    def look(self, boxes, stamp, *, x=0.0, yaw=0.0, error=0.0, odometry=None, **keywords):
        """The camera faces `yaw`, and its calibration is off by `error` radians."""
        boxes = np.reshape(boxes, (-1, 7))
        pixels = self.pixels(boxes, mounted(x, 0, 1.65, yaw, 0.0))
        seen = (pixels[:, 2:] - pixels[:, :2]).min(axis=1) > 12
        pose = mounted(x, 0, 1.65, yaw + error, 0.0)
        pose = pose if odometry is None else odometry @ pose
        keywords.setdefault("classes", self.classes(boxes[seen]))
        scores = np.full(seen.sum(), 0.9)
        return self.tracker.update_camera(
            pixels[seen], scores, stamp, self.camera, pose, **keywords
        )

    def pixels(self, boxes, pose):
        outlines = np.zeros(len(boxes), OUTLINE)
        for outline, (x, y, z, length, width, height, yaw) in zip(outlines, boxes, strict=True):
            project(outline, Cuboid(x, y, z - height / 2, length, width, height, yaw), pose)
        pixels = 720 * outlines["edges"] + (620, 190, 620, 190)
        pixels += self.random.normal(0, 0.5, pixels.shape)
        return pixels.clip(0, (1239, 379, 1239, 379)) * (outlines["depth"] > 1)[:, None]

    @staticmethod
    def classes(boxes):
        return ["car" if box[3] > 2 else "person" for box in boxes]


@pytest.fixture(params=["learned", "rules"])
def rig(request):
    return Rig(request.param)


@pytest.fixture
def new_rig():
    return lambda preset="default": Rig(preset)

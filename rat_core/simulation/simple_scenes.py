"""Simple scenes for finding identity errors. They share no code with the training simulator.

Objects are stepped frame by frame in pixels, and a plain detector sees each of them or misses it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rat_core.simulation.labelled import Clip, LabelledFrame

WIDTH, HEIGHT, FRAMES = 1280, 720, 120
LAYOUTS = ("row", "grid", "queue", "crossing", "bouncing", "fast")
RATES = (1, 2, 5, 10, 15, 30, 60, 120)  # Hz


@dataclass(frozen=True)
class SimpleScene:
    """A scene's description. Change a field with `dataclasses.replace` to shrink a failure."""

    seed: int
    layout: str
    rate: float  # Hz
    count: int  # objects in view
    size: float  # px
    speed: float  # box sizes a frame
    variety: float  # the deviation of log size
    classes: int  # 0: none are given
    miss_rate: float
    noise: float  # box sizes
    pan: float  # box sizes a frame, at the camera's fastest
    is_clipped: bool
    has_warps: bool

    @classmethod
    def draw(cls, seed: int) -> "SimpleScene":
        """A random scene."""
        rng = np.random.default_rng([seed, 0])
        layout = str(rng.choice(LAYOUTS))
        top_speed = {"row": 0.1, "grid": 0.1, "queue": 0.4, "fast": 3.0}.get(layout, 0.5)
        is_still = layout in ("row", "grid") and rng.random() < 0.6
        return cls(
            seed,
            layout,
            rate=float(rng.choice(RATES)),
            count=int(rng.integers(1, 4) if layout == "fast" else rng.integers(2, 13)),
            size=rng.uniform(10, 30) if layout == "fast" else rng.uniform(30, 120),
            speed=0.0 if is_still else top_speed * rng.uniform(0.1, 1),
            variety=rng.choice([0, 0.05, 0.3]),
            classes=int(rng.choice([0, 1, 3])),
            miss_rate=rng.choice([0, rng.uniform(0, 0.4)]),
            noise=rng.choice([0, 0.01, 0.03]),
            pan=rng.choice([0, 0, rng.uniform(0, 0.2)]),
            is_clipped=bool(rng.random() < 0.7),
            has_warps=bool(rng.random() < 0.2),
        )

    def clip(self) -> Clip:
        """Its frames. The ground truth holds only the objects that are detected."""
        rng, frames = np.random.default_rng([self.seed, 1]), []
        swing, phase = rng.uniform(8, 30, 2), rng.uniform(0, 7, 2)  # frames per radian
        camera = self.pan * self.size * swing * np.sin(np.arange(FRAMES)[:, None] / swing + phase)
        camera[:, 1] /= 3
        for index, (ids, centres, sizes) in enumerate(self._objects(rng)):
            boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]) + np.tile(
                camera[index], 2
            )
            inside = np.clip(boxes, 0, [WIDTH, HEIGHT] * 2)
            seen = (inside[:, 2:] - inside[:, :2] > 0.15 * sizes).all(axis=1)
            seen &= rng.random(len(ids)) >= self.miss_rate
            truth, ids = (inside if self.is_clipped else boxes)[seen], ids[seen]
            boxes = truth + rng.normal(0, self.noise, truth.shape) * np.tile(
                truth[:, 2:] - truth[:, :2], 2
            )
            warp = np.c_[np.eye(2), camera[index] - camera[max(index - 1, 0)]]
            scores = rng.uniform(0.75, 0.95, len(ids))
            classes = (ids * 7919 // 5) % self.classes if self.classes else None
            frame = LabelledFrame(index / self.rate, boxes, scores, classes, ids, truth, ids)
            frames.append(frame._replace(warp=warp) if self.has_warps else frame)
        return Clip(frames, (WIDTH, HEIGHT))

    def _objects(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        """Each frame's ids, centres and sizes."""
        shape = self.size * np.exp(rng.uniform(-0.4, 0.4) * np.array([1, -1]))
        image, step, count = np.array([WIDTH, HEIGHT]), self.speed * self.size, self.count
        heading = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)][rng.integers(4)])
        pitch = shape * rng.uniform(1.05, 1.8) * np.exp(2 * self.variety)
        if self.layout == "queue":
            count += int(FRAMES * step / pitch[heading != 0][0])
        sizes = shape * np.exp(self.variety * rng.uniform(-1.7, 1.7, (count, 1)))
        places = np.arange(count)[:, None]
        angles = rng.uniform(0, 2 * np.pi, count)
        steps = step * rng.uniform(0.5, 1, (count, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        centres = rng.uniform(sizes, np.maximum(image - sizes, sizes))
        if self.layout == "queue":
            centres = image / 2 + heading * pitch * (self.count / 2 - places)
        elif self.layout in ("row", "grid"):
            slots = np.c_[places % 4, places // 4] if self.layout == "grid" else places * [1, 0]
            centres = image / 2 + (slots - slots.mean(axis=0)) * pitch - heading * step * FRAMES / 2
        if self.layout in ("queue", "row", "grid"):
            steps[:] = heading * step
        ids, next_id = np.arange(count), count
        for _ in range(FRAMES):
            yield ids.copy(), centres.copy(), sizes
            centres += steps
            if self.layout in ("bouncing", "fast"):
                is_low, is_high = centres < sizes / 2, centres > image - sizes / 2
                steps = np.where(is_low, abs(steps), np.where(is_high, -abs(steps), steps))
            elif self.layout == "crossing":  # whoever leaves is replaced, at any border
                margin = sizes / 2 + 30 * self.pan * self.size
                for row in np.flatnonzero((abs(centres - image / 2) > image / 2 + margin).any(1)):
                    axis, is_far = rng.integers(2), rng.random() < 0.5
                    centres[row] = rng.uniform(0, image)
                    centres[row, axis] = (
                        image[axis] + margin[row, axis] if is_far else -margin[row, axis]
                    )
                    steps[row, axis] = max(abs(steps[row, axis]), step / 4) * (-1 if is_far else 1)
                    ids[row], next_id = next_id, next_id + 1

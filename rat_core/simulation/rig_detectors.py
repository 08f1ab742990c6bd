"""Detectors for a rig's sensors. Each is drawn anew, with its own faults and scale of scores."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.camera import Camera
from rat_core.geometry.cuboids import OUTLINE, Cuboid, project
from rat_core.kernels import Table, kernel
from rat_core.simulation.sampler import Sampler, sigmoid
from rat_core.simulation.street import SIZES, World

_CONFUSED = {"car": "truck", "truck": "car", "cyclist": "pedestrian", "pedestrian": "cyclist"}


class Detections(NamedTuple):
    """What a detector makes of M sources at T stamps. The world's objects are the first sources."""

    is_detected: np.ndarray  # (T, M)
    boxes: np.ndarray  # (T, M, 7) in the sensor's frame, or (T, M, 4) in pixels
    scores: np.ndarray  # (T, M)
    classes: np.ndarray  # (T, M)


def detect_with_lidar(rng: Sampler, world: World, poses: np.ndarray) -> Detections:
    """3D boxes from a sensor with these (T, 4, 4) level poses."""
    real, reach = len(world.classes), rng.uniform(40, 90)
    boxes, classes = _with_phantoms(rng, world, poses, rng.log_uniform(0.4, 5), reach)
    count, is_real = len(classes), np.arange(len(classes)) < real
    local = boxes.copy()
    local[..., :3] = (boxes[..., :3] - poses[:, None, :3, 3]) @ poses[:, :3, :3]
    local[..., 6] -= np.arctan2(poses[:, 1, :1], poses[:, 0, :1])
    ranges, bearings = (
        np.hypot(local[..., 0], local[..., 1]),
        np.arctan2(local[..., 1], local[..., 0]),
    )
    half = np.sqrt(boxes[..., 3] * boxes[..., 4]) / 2 / (ranges + 0.5)
    top = (boxes[..., 5] - 1.8) / (ranges + 0.5)
    shadows = np.stack([bearings - half, -top, bearings + half, 1.8 / (ranges + 0.5)], axis=-1)
    visible = _visibility(shadows, ranges, real)

    # How much of a full view the detector gets, which falls with range sooner for small objects.
    own_reach = reach * np.where(boxes[0, :, 3] > 3, 1.0, rng.uniform(0.4, 0.8))
    quality = (
        sigmoid(rng.uniform(3, 6) * (0.8 - ranges / own_reach)) * (0.25 + 0.75 * visible) ** 0.5
    )
    quality *= np.exp(rng.normal(0, 0.12, count) + rng.uniform(0.05, 0.2) * rng.curve(0.8, count))
    is_overconfident = rng.happens(0.45)
    lure = rng.uniform(0.06, 0.13) if is_overconfident else rng.uniform(0.1, 0.2)
    lure *= np.exp(rng.normal(0, 0.5, count) + 0.4 * rng.curve(0.6, count))
    lure *= 1.3 * sigmoid(4 * (1 - ranges / own_reach)) * np.where(boxes[0, :, 3] > 3, 1.0, 0.8)
    quality = np.where(is_real, quality, lure)
    quality += rng.uniform(0.04, 0.12) * rng.noise(count)
    top_log_score = rng.uniform(7, 14) if is_overconfident else rng.log_uniform(0.8, 3.5)
    by_class = {name: rng.uniform(0.45, 1) if name != "car" else 1.0 for name in SIZES}
    class_share = np.array([by_class[name] for name in classes])
    log_score = top_log_score * np.where(is_real, class_share, 1.0) * quality
    cut = rng.uniform(0.03, 0.1) if is_overconfident else rng.uniform(0.05, 0.25)
    is_detected = (log_score > cut * top_log_score) & (ranges < reach) & (ranges > 1.5)
    chance = np.where(
        is_real, sigmoid(12 * quality - 1.5) * rng.uniform(0.93, 1), rng.uniform(0.3, 1, count)
    )
    is_detected &= rng.happens(chance, quality.shape) & (abs(bearings) < rng.choice(0.75, 4, 4))

    sigma = (
        rng.log_uniform(0.03, 0.2) / np.clip(quality, 0.25, 1) * rng.log_uniform(0.7, 1.4, count)
    )
    errors = rng.noise(count, 7) * np.exp(0.3 * rng.noise(count, 1)) + 0.7 * rng.curve(
        1.0, count, 7
    )
    errors *= sigma[..., None]
    along = errors[..., 0] * np.maximum(boxes[..., 3] / 2.5, 0.7)
    cos, sin = np.cos(local[..., 6]), np.sin(local[..., 6])
    local[..., 0] += cos * along - 0.7 * sin * errors[..., 1]
    local[..., 1] += sin * along + 0.7 * cos * errors[..., 1]
    local[..., :2] += rng.choice(0.0, 0.0, 0.1, 0.5) * rng.curve(4.0, 1, 2)  # its pose's error
    local[..., 2] += 0.6 * errors[..., 2]
    local[..., 3:6] *= np.exp(np.clip(0.3 * errors[..., 3:6], -0.4, 0.4))
    local[..., 6] += errors[..., 6] * np.where(boxes[..., 3] > 1.2, 0.3, 2.0)
    local[..., 6] += np.pi * rng.happens(rng.choice(0.02, 0.1, 0.5), quality.shape)
    local[..., 6] += rng.normal(0, 1, quality.shape) * rng.happens(
        0.2 * (quality < 0.25), quality.shape
    )
    scores = -np.expm1(-np.maximum(log_score, 1e-3))
    return Detections(is_detected, local, scores, _confused(rng, classes, quality))


def detect_with_camera(rng: Sampler, world: World, poses: np.ndarray, camera: Camera) -> Detections:
    """Image boxes from a camera whose optical frame has these (T, 4, 4) poses."""
    real = len(world.classes)
    boxes, classes = _with_phantoms(rng, world, poses, rng.log_uniform(0.1, 2), 50.0)
    count, is_real = len(classes), np.arange(len(classes)) < real
    outlines = np.zeros(boxes.shape[:2], OUTLINE)
    boxes[..., 3:5] *= np.where(boxes[..., 3:4] < 1.2, 0.75, rng.uniform(0.9, 1))  # round corners
    _project(outlines, boxes, np.ascontiguousarray(poses))
    whole = outlines["edges"] * np.tile(camera.matrix.diagonal()[:2], 2)
    whole += np.tile(camera.matrix[:2, 2], 2)
    limits = np.tile(camera.size, 2) - 1
    shown = np.where(outlines["depth"][..., None] > 0.5, whole.clip(0, limits), 0.0)
    sides = shown[..., 2:] - shown[..., :2]
    inside = sides.prod(axis=-1) / (whole[..., 2:] - whole[..., :2]).prod(axis=-1)
    visible = _visibility(shown, np.ascontiguousarray(outlines["depth"]), real)

    quality = sigmoid((sides[..., 1] / rng.uniform(12, 30) - 1) * 3) * sigmoid(10 * visible - 2.5)
    quality *= sigmoid(15 * inside - 2) * np.exp(
        0.15 * rng.curve(0.7, count) + rng.normal(0, 0.1, count)
    )
    lure = (
        0.2 * np.exp(rng.normal(0, 0.4, count) + 0.5 * rng.curve(0.4, count)) * (sides[..., 1] > 12)
    )
    quality = np.where(is_real, quality, lure) + rng.uniform(0.03, 0.1) * rng.noise(count)
    scores = -np.expm1(-rng.uniform(1.3, 3.2) * np.maximum(quality, 1e-3))
    is_detected = (scores > rng.uniform(0.2, 0.5)) & (sides.min(axis=-1) > 4) & (inside > 0.1)
    is_detected &= rng.happens(np.where(is_real, rng.uniform(0.9, 1), 0.6), scores.shape)
    is_detected &= (classes != "cyclist") | rng.happens(0.6)
    errors = rng.log_uniform(0.01, 0.04) * (rng.noise(count, 4) + rng.curve(1.0, count, 4))
    errors *= np.tile(sides, 2) / np.clip(quality, 0.4, 1)[..., None]
    noisy = np.where(shown == whole, shown + errors, shown).clip(0, limits)
    return Detections(is_detected, noisy, scores, _confused(rng, classes, quality))


def _with_phantoms(
    rng: Sampler, world: World, poses: np.ndarray, density: float, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The world's boxes and classes, then those of the still things that fool a detector."""
    travel = np.linalg.norm(poses[-1, :2, 3] - poses[0, :2, 3])
    count = rng.generator.poisson(density * (12 + travel / 10))
    classes = rng.generator.choice(list(SIZES), count, p=(0.45, 0.05, 0.15, 0.35))
    boxes = np.zeros((count, 7))
    near = poses[rng.generator.integers(len(poses), size=count), :2, 3]
    boxes[:, :2] = near + rng.normal(0, reach / 2.5, (count, 2))
    boxes[:, 3:6] = np.reshape([SIZES[name] for name in classes], (-1, 3))
    boxes[:, 2], boxes[:, 6] = boxes[:, 5] / 2 + rng.normal(0, 0.3, count), rng.uniform(0, 7, count)
    phantoms = np.broadcast_to(boxes, (len(poses), count, 7))
    return np.concatenate([world.boxes, phantoms], axis=1), np.r_[world.classes, classes]


def _confused(rng: Sampler, classes: np.ndarray, quality: np.ndarray) -> np.ndarray:
    is_wrong = rng.happens(rng.choice(0.0, 0.05, 0.2) * (1.1 - quality), quality.shape)
    return np.where(is_wrong, np.array([_CONFUSED[name] for name in classes], str), classes)


@kernel
def _project(outlines: Table, boxes: np.ndarray, poses: np.ndarray) -> None:
    for frame in range(len(boxes)):
        for index in range(boxes.shape[1]):
            x, y, z, length, width, height, yaw = boxes[frame, index]
            cuboid = Cuboid(x, y, z - height / 2, length, width, height, yaw)
            project(outlines[frame, index], cuboid, poses[frame])


@kernel
def _visibility(boxes: np.ndarray, depths: np.ndarray, solid: int) -> np.ndarray:
    """The share (T, M) of each flat box that the first `solid` ones leave uncovered."""
    visible = np.ones(depths.shape)
    for frame in range(len(boxes)):
        for index in range(solid):
            left, top, right, bottom = boxes[frame, index]
            for other in range(solid):
                if depths[frame, other] < depths[frame, index]:
                    width = min(right, boxes[frame, other, 2]) - max(left, boxes[frame, other, 0])
                    height = min(bottom, boxes[frame, other, 3]) - max(top, boxes[frame, other, 1])
                    if width > 0 and height > 0:
                        visible[frame, index] *= 1 - width * height / (
                            (right - left) * (bottom - top)
                        )
    return np.maximum(visible, 0.0)

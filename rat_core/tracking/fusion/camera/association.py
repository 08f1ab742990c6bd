"""Where a track should appear in an image, and how well a box fits it."""

import numpy as np

from rat_core.geometry import imm
from rat_core.geometry.boxes import Box, area, as_box, intersection, iou, size, store
from rat_core.geometry.cuboids import project
from rat_core.geometry.imm import X, Y
from rat_core.kernels import Record, Table, copy_record, kernel
from rat_core.tracking.fusion.camera.measurements import RANGED_TIME, measure
from rat_core.tracking.fusion.camera.view import MIN_RANGE, cuboid_of, upright_axis

MIN_PIXELS = 20.0  # the height under which a detector is not expected to find an object
GATE = 3.0  # sigmas
NEARER = 0.8  # of a track's range, under which a detection is surely another object's
MATCH_NOISE = 1.5  # times a measurement's, as a detector's errors have long tails
BIRTH_LIKELIHOOD = 7.0  # the log likelihood ratio of a perfect fit to a perfectly known track
OVERLAP_LIKELIHOOD, OVERLAP_GAIN = 0.5, 15.0  # at an IoU of a half, and per unit of IoU
TAIL = 5.0  # degrees of freedom of the Student's t that judges a pair


@kernel
def expect(expected: Record, sensor: Record, own: Record) -> bool:
    """Complete a track's `EXPECTATION`. False if it cannot be in the image."""
    outline, image, covariance = expected.outline, as_box(sensor.image), expected.state.covariance
    project(outline, cuboid_of(sensor, own, expected.state), sensor.pose)
    if outline.depth < -own.length / 4:
        return False
    box = Box(outline.edges[0], outline.edges[1], outline.edges[2], outline.edges[3])
    store(expected.box, box)
    sigma = np.sqrt(covariance[X, X] + covariance[Y, Y]) / max(outline.depth, MIN_RANGE)
    dx = min(GATE * sigma, 2 * max(size(box)) + 0.1)
    region = Box(box.left - dx, box.top - dx / 4, box.right + dx, box.bottom + dx / 4)
    store(expected.region, region)
    width, height = size(box)
    is_large = min(max(height / sensor.pixel / MIN_PIXELS - 1, 0.0), 1.0)
    expected.in_view = is_large * intersection(box, image) / (width * height)
    return intersection(region, image) > 0


@kernel
def record_occluder(expected: Record, detection: Record) -> None:
    """A track is in view only as far as a nearer detection leaves it uncovered."""
    if detection.range < NEARER * expected.range:
        box = as_box(expected.box)
        expected.in_view *= 1 - intersection(box, as_box(detection.box)) / area(box)


@kernel
def compare(
    fit: Record,
    sensor: Record,
    expected: Record,
    own: Record,
    view: Record,
    detection: Record,
    measurements: Table,
    scratch: Record,
) -> None:
    """Fill in how well a detection fits a track. `scratch` is a spare `GAUSSIAN`."""
    state, outline = expected.state, expected.outline
    count = measure(measurements, sensor, own, state, outline, detection, view.stretch, True)
    for index in range(count):
        measurements[index].variance *= MATCH_NOISE**2
    copy_record(scratch, state)
    fit.distance, spread = imm.condition(scratch, measurements, count)
    fit.likelihood = BIRTH_LIKELIHOOD - np.log(spread) / 2
    fit.likelihood -= (TAIL + 4) / 2 * np.log(1 + fit.distance / TAIL)
    box = as_box(detection.box)
    shown = _cut_like(as_box(expected.box), detection)
    fit.iou = iou(shown, box) if min(size(shown)) > 0 else 0.0
    if sensor.stamp - own.ranged < RANGED_TIME:  # then even a rough overlap is no accident
        fit.likelihood = max(fit.likelihood, OVERLAP_LIKELIHOOD + OVERLAP_GAIN * (fit.iou - 0.5))
    upright = upright_axis(sensor)
    fit.size = min(abs(np.log(max(size(shown)[upright], 1e-9) / size(box)[upright])), 2.0)
    fit.yaw = fit.rise = 0.0


@kernel
def _cut_like(box: Box, detection: Record) -> Box:
    cut, other = detection.is_cut, detection.box
    return Box(
        max(box.left, other.left) if cut[0] else box.left,
        max(box.top, other.top) if cut[1] else box.top,
        min(box.right, other.right) if cut[2] else box.right,
        min(box.bottom, other.bottom) if cut[3] else box.bottom,
    )

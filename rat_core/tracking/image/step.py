"""The predict and update steps for image boxes, which every preset shares.

These kernels fill in arrays that Python has made: returning one costs three times as much.
"""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import as_box, store, store_in_row, warped
from rat_core.kernels import Table, borrowing_kernel, copy_record
from rat_core.tracking import lifecycle
from rat_core.tracking.table import NONE


@borrowing_kernel
def predict(streams: Table, tracks: Table, geometry: Table, warp: np.ndarray) -> None:
    """Bring the filters to the frame's time and, given a 2 x 3 `warp`, to its view."""
    stream = streams[0]
    for row in range(stream.track_count):
        own = geometry[row]
        kalman.advance(own.filter, stream.elapsed, kalman.SMOOTH, tracks[row].missed > 0)
        if len(warp):
            kalman.follow_camera(own.filter, warp)
            store(own.last.box, warped(as_box(own.last.box), warp))


@borrowing_kernel
def update(streams: Table, tracks: Table, geometry: Table, detections: Table) -> int:
    """Carry out the associator's decisions. Returns how many tracks are reported."""
    stream, reported = streams[0], 0
    lifecycle.record_misses(stream, tracks)
    for detection in detections:
        box = as_box(detection.box)
        if detection.track != NONE:
            kalman.correct(geometry[detection.track].filter, box, detection.noise_scale)
        elif detection.starts:
            lifecycle.start(stream, tracks, detection)
            kalman.start(geometry[detection.track].filter, box, kalman.SMOOTH)
        else:
            continue
        track, own = tracks[detection.track], geometry[detection.track]
        lifecycle.record_hit(stream, track, detection)
        copy_record(own.last, detection)
        filtered = kalman.estimate(own.filter)
        store(own.shown, filtered if stream.policy.report_filtered else as_box(detection.refined))
        reported += track.reported
    lifecycle.end_frame(stream, len(detections), reported)
    return reported


@borrowing_kernel
def forecast(streams: Table, tracks: Table, geometry: Table, ahead: float) -> int:
    """Move copies of the tracks on by `ahead` seconds. Returns how many are reported."""
    reported = 0
    for row, track in enumerate(tracks):
        kalman.advance(geometry[row].filter, ahead, kalman.SMOOTH, track.missed > 0)
        store(geometry[row].shown, kalman.estimate(geometry[row].filter))
        lifecycle.coast(streams[0], track, ahead)
        reported += track.reported
    return reported


@borrowing_kernel
def report(
    tracks: Table,
    geometry: Table,
    integers: np.ndarray,
    reals: np.ndarray,
    boxes: np.ndarray,
    velocities: np.ndarray,
) -> None:
    """Fill in the columns of `Tracks` from the first reported tracks."""
    slot = 0
    for row, track in enumerate(tracks):
        if slot == len(boxes):
            break
        if track.reported:
            lifecycle.report(track, slot, integers, reals)
            own = geometry[row]
            store_in_row(boxes, slot, as_box(own.shown))
            velocities[slot, 0], velocities[slot, 1] = own.filter.x.rate, own.filter.y.rate
            slot += 1

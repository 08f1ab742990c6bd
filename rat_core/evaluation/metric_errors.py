"""How far matched tracks are from the truth, in metres on the ground plane."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from rat_core.evaluation.matching import UNMATCHED, Matching
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.boxes3d import wrapped
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

UNITS = {"position": "m", "velocity": "m/s", "heading": "degrees"}
_HALF_SPAN = 0.25  # s; over a shorter time, the labels' own jitter would pass for velocity
_LONGEST_STEP = 1.1  # s; labels further apart give no velocity


def matched_errors(sequence: Sequence, matching: Matching) -> dict[str, list[float]]:
    """The errors of each matched pair, by the names in `UNITS`. Empty for image boxes alone."""
    truth, tracks = matching.truth, matching.tracks
    rows = np.flatnonzero(matching.partner != UNMATCHED)
    true, found = truth[rows], tracks[matching.partner[rows]]
    errors = {}
    if not truth.in_metres:
        known = kitti_sensors.has_3d_box(true) & kitti_sensors.has_3d_box(found)
        if not known.any():
            return {}
        true, found = (kitti_sensors.in_lidar_frame(table[known]) for table in (true, found))
    elif "velocities" in found.extras:
        missed_by = found.extras["velocities"] - true_velocities(truth, sequence.times)[rows]
        errors["velocity"] = np.hypot(*missed_by[:, :2].T)
    errors["position"] = np.hypot(*(found.boxes - true.boxes)[:, :2].T)
    errors["heading"] = np.degrees(np.abs(wrapped(found.boxes[:, 6] - true.boxes[:, 6])))
    return {name: values[np.isfinite(values)].round(4).tolist() for name, values in errors.items()}


def median_errors(sequences: Iterable[Mapping[str, list[float]]]) -> dict[str, float]:
    """The median of each kind of error that the sequences have."""
    pooled: dict[str, list[float]] = {name: [] for name in UNITS}
    for errors in sequences:
        for name, values in errors.items():
            pooled[name] += values
    return {name: float(np.median(values)) for name, values in pooled.items() if values}


def true_velocities(truth: BoxTable, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each true box's velocity (N, 3) in m/s, from its object's boxes around it; else NaN."""
    if "velocities" in truth.extras:
        return truth.extras["velocities"]
    order = np.lexsort((truth.frames, truth.ids))
    stamps, centres = times[truth.frames[order]], truth.boxes[order, :3]
    breaks = (np.diff(truth.ids[order]) != 0) | (np.diff(stamps) > _LONGEST_STEP)
    velocities = np.full((len(truth), 3), np.nan)
    for rows in np.split(np.arange(len(truth)), np.flatnonzero(breaks) + 1):
        if len(rows) > 1:
            own = stamps[rows]
            ends = np.clip([own - _HALF_SPAN, own + _HALF_SPAN], own[0], own[-1])
            moves = [np.diff(np.interp(ends, own, axis), axis=0)[0] for axis in centres[rows].T]
            velocities[order[rows]] = np.transpose(moves / (ends[1] - ends[0]))
    return velocities

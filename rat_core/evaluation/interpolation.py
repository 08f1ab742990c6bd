"""Interpolating gaps in finished tracks. It uses later frames, so its results carry a note."""

import numpy as np

from rat_core.formats.boxes3d import wrapped
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

_ROUNDING = 1e-6  # s


def interpolate(tracks: BoxTable, sequence: Sequence, longest_gap: float) -> BoxTable:
    """Add boxes on a straight line between sightings at most `longest_gap` seconds apart."""
    order = np.lexsort((tracks.frames, tracks.ids))
    before, after = order[:-1], order[1:]
    times = sequence.times[tracks.frames]
    gaps = times[after] - times[before]
    bridged = (tracks.ids[before] == tracks.ids[after]) & (gaps > 0)
    bridged &= gaps <= longest_gap + _ROUNDING
    missing = np.where(bridged, tracks.frames[after] - tracks.frames[before] - 1, 0)

    before, after, gaps = before.repeat(missing), after.repeat(missing), gaps.repeat(missing)
    steps = np.arange(missing.sum()) - np.repeat(np.cumsum(missing) - missing, missing) + 1
    frames = tracks.frames[before] + steps
    share = np.clip((sequence.times[frames] - times[before]) / gaps, 0, 1)

    def between(column: np.ndarray) -> np.ndarray:
        return ((1 - share) * column[before].T + share * column[after].T).T

    def between_angles(angles: np.ndarray) -> np.ndarray:
        return wrapped(angles[before] + share * wrapped(angles[after] - angles[before]))

    boxes = between(tracks.boxes)
    extras = {name: between(column) for name, column in tracks.extras.items()}
    if tracks.in_metres:
        boxes[:, 6] = between_angles(tracks.boxes[:, 6])
    if tracks.is_offline:
        extras["detected"] = np.zeros(len(frames), bool)
        extras["confidences"] = np.zeros(len(frames))  # offline tracking would not vouch for them
    if "rotation3d" in extras:
        extras["rotation3d"] = between_angles(tracks.extras["rotation3d"])
    filled = BoxTable.build(
        frames,
        boxes,
        np.minimum(tracks.scores[before], tracks.scores[after]),
        tracks.ids[before],
        tracks.classes[before],
        extras,
    )
    return BoxTable.concatenate([tracks, filled])


def interpolation_note(longest_gap: float) -> str:
    """The note that goes with interpolated results."""
    return f"Offline: gaps of up to {longest_gap:g} s were interpolated."

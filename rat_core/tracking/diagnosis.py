"""Saying why a stream's input yields no tracks."""

from rat_core.kernels import Table
from rat_core.tracking.state import State

MIN_FRAMES, MIN_TIME = 5, 0.5  # s; a shorter spell without tracks is ordinary
ODD_STEP = 8.0  # s between frames: 120 Hz, if stamps are in milliseconds
IMAGE_ROW = "a finite score and a finite box with x2 > x1 and y2 > y1"


def diagnose(state: State) -> str | None:
    """A sentence that names what is wrong with the latest input, or None if nothing is."""
    step = min(state.clock.elapsed, state.clock.usual_step)
    return diagnose_stream(state.table.stream, state.late_in_a_row, step, IMAGE_ROW)


def diagnose_stream(streams: Table, late_in_a_row: int, step: float, usable: str) -> str | None:
    """The same for one `STREAM` row whose frames are `step` s apart. A good row has `usable`."""
    stream = streams[0]
    spell, policy = stream["unreported"], stream["policy"]
    if late_in_a_row >= MIN_FRAMES:
        return f"the last {late_in_a_row} frames were dropped, as their stamps do not advance"
    if spell["frames"] >= MIN_FRAMES and spell["seconds"] >= MIN_TIME:
        start = f"the last {spell['frames']} frames with detections gave no track"
        if not spell["rows"]:
            return f"{start}: no row has {usable}"
        needed = min(policy["guaranteed_score"], policy["birth_score"])
        if spell["best_score"] < needed:
            best = f"{spell['best_score']:.2f} on a scale of 0 to 1"
            return f"{start}: their best score is {best}, and a track needs {needed:g}"
        return f"{start}: no box that scores {needed:g} or more is seen steadily in one place"
    if step > ODD_STEP:
        return (
            f"frames are {step:g} s apart; stamps must be in seconds, so if these "
            "are in ms or ns, velocities and ages are wrong"
        )
    return None

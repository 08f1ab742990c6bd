"""`Tracker3D` and the 3D trackers on PyPI behind one interface, for metres.py.

The peers' environment has no `rat_core` and ours has no peers, so each imports its own late.
"""

import pickle
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

Stream = list[
    tuple[np.ndarray, np.ndarray, float]
]  # boxes (N, 7) in the fixed frame, scores, stamp
WARM_UP_FRAMES = 2
TIME_LIMIT = 2.0  # s of CPU, after which timing stops at the end of a frame


class Contender(NamedTuple):
    """Only `update` is timed, so none is charged for the form in which it wants its boxes."""

    update: Callable[..., Any]
    arguments: Callable[[np.ndarray, np.ndarray, float], tuple]
    boxes_and_ids: Callable[[Any], tuple[Any, Any]]


def ours(**keywords: Any) -> Contender:
    from rat_core import Tracker3D

    def arguments(boxes: np.ndarray, scores: np.ndarray, stamp: float) -> tuple:
        return boxes, scores, stamp, np.eye(4), "lidar", ["car"] * len(boxes)

    return Contender(Tracker3D(**keywords).update, arguments, lambda out: (out.boxes, out.ids))


def ab3dmot() -> Contender:
    """With its defaults. It takes boxes as KITTI does: y down, and the middle of the base."""
    from pure_ab_3d_mot.tracker import Ab3DMot

    def arguments(boxes: np.ndarray, scores: np.ndarray, stamp: float) -> tuple:
        x, y, z, length, width, height, yaw = boxes.T
        rows = np.column_stack([height, width, length, x, height / 2 - z, y, -yaw])
        return ({"dets": rows, "info": np.zeros((len(rows), 7))},)

    def boxes_and_ids(out: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        height, width, length, x, down, y, rotation, ids = out[0].T[:8]
        return np.column_stack([x, y, height / 2 - down, length, width, height, -rotation]), ids

    return Contender(Ab3DMot().track, arguments, boxes_and_ids)


def kinematic_tracker() -> Contender:
    """Constant velocity and size, with its default association. Yaw is the latest detection's."""
    from kinematic_tracker import NdKkfTracker

    tracker, yaws = NdKkfTracker([2, 1], [3, 3]), []
    tracker.set_measurement_cov(0.5**2 * np.eye(6))
    tracker.num_det_min = 0  # it then confirms a track at its second detection

    def arguments(boxes: np.ndarray, scores: np.ndarray, stamp: float) -> tuple:
        rows = len(yaws) + np.arange(len(boxes))
        yaws.extend(boxes[:, 6])
        return round(stamp * 1e9), np.ascontiguousarray(boxes[:, :6]), rows

    def boxes_and_ids(_: Any) -> tuple[list, list]:
        seen = [track for track in tracker.tracks_c[0] if track.id >= 0 and not track.num_miss]
        states = [track.kkf.kalman_filter.statePost[[0, 2, 4, 6, 7, 8], 0] for track in seen]
        boxes = [[*state, yaws[track.upd_id]] for state, track in zip(states, seen, strict=True)]
        return boxes, [track.creation_id for track in seen]

    return Contender(tracker.advance, arguments, boxes_and_ids)


def stone_soup() -> Contender:
    """Its Kalman filter and global nearest neighbour on the ground plane; the rest is detected."""
    from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
    from stonesoup.deleter.time import UpdateTimeStepsDeleter
    from stonesoup.hypothesiser.distance import DistanceHypothesiser
    from stonesoup.initiator.simple import SimpleMeasurementInitiator
    from stonesoup.measures import Mahalanobis
    from stonesoup.models.measurement.linear import LinearGaussian
    from stonesoup.models.transition import linear
    from stonesoup.predictor.kalman import KalmanPredictor
    from stonesoup.tracker.simple import MultiTargetTracker
    from stonesoup.types.detection import Detection
    from stonesoup.types.state import GaussianState
    from stonesoup.types.update import Update
    from stonesoup.updater.kalman import KalmanUpdater

    motion = linear.CombinedLinearGaussianTransitionModel([linear.ConstantVelocity(2.0)] * 2)
    model = LinearGaussian(4, (0, 2), 0.3**2 * np.eye(2))
    updater, prior = KalmanUpdater(model), GaussianState(np.zeros(4), np.diag([0, 50, 0, 50]))
    hypothesiser = DistanceHypothesiser(KalmanPredictor(motion), updater, Mahalanobis(), 4)
    tracker = MultiTargetTracker(
        initiator=SimpleMeasurementInitiator(prior, measurement_model=model),
        deleter=UpdateTimeStepsDeleter(4),
        detector=None,
        data_associator=GNNWith2DAssignment(hypothesiser),
        updater=updater,
    )
    numbers: dict[str, int] = {}

    def arguments(boxes: np.ndarray, scores: np.ndarray, stamp: float) -> tuple:
        now = datetime.min + timedelta(seconds=stamp)
        return now, {Detection(box[:2], now, model, metadata={"box": box}) for box in boxes}

    def boxes_and_ids(out: tuple) -> tuple[list, list]:
        seen = [track for track in out[1] if len(track) > 1 and isinstance(track.state, Update)]
        boxes = [[*track.state_vector[[0, 2], 0], *track.metadata["box"][2:]] for track in seen]
        return boxes, [numbers.setdefault(track.id, len(numbers)) for track in seen]

    return Contender(tracker.update_tracker, arguments, boxes_and_ids)


PEERS = {
    "pure-ab-3d-mot": ab3dmot,
    "kinematic-tracker": kinematic_tracker,
    "Stone Soup": stone_soup,
}


def track(name: str, streams: list[Stream]) -> list[list[list[float]]]:
    """For each stream, a fresh peer's rows: frame, id and box."""
    results = []
    for stream in streams:
        (update, arguments, boxes_and_ids), rows = PEERS[name](), []
        for index, frame in enumerate(stream):
            tracks = zip(*boxes_and_ids(update(*arguments(*frame))), strict=True)
            rows += [[index, int(track), *map(float, box)] for box, track in tracks]
        results.append(rows)
    return results


def cpu_time(name: str | dict[str, Any], stream: Stream) -> float:
    """Seconds per frame of a peer, or of a `Tracker3D` with these keywords."""
    update, arguments, _ = PEERS[name]() if isinstance(name, str) else ours(**name)
    times = []
    for frame in stream:
        call, started = arguments(*frame), time.process_time()
        update(*call)
        times.append(time.process_time() - started)
        if sum(times[WARM_UP_FRAMES:]) > TIME_LIMIT:
            break
    return float(np.mean(times[WARM_UP_FRAMES:]))


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    function, given = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[function](*given), answers)

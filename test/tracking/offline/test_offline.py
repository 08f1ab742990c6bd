"""Offline tracking through the library call, on scenes whose truth is known."""

import numpy as np
import pytest

from rat_core import Camera, InputError, Tracker, Tracker3D, track_offline
from rat_core.geometry.poses import level_camera
from rat_core.tracking.offline.smoothing import smooth


def walker(time, lane=0):
    x, y = 50 + 40 * time, 50 + 200 * lane
    return np.array([x, y, x + 40, y + 100])


def walking(seconds=8, hidden=lambda time: False, rate=10, noise=1.0, **keywords):
    """Two walkers in their lanes; the first is `hidden` at some times."""
    random = np.random.default_rng(0)
    for time in np.arange(seconds * rate) / rate:
        boxes = np.array([walker(time, lane) for lane in range(int(hidden(time)), 2)])
        boxes += random.normal(0, noise, boxes.shape)
        yield {"boxes": boxes, "scores": np.full(len(boxes), 0.9), "stamp": time, **keywords}


def test_a_gap_longer_than_the_tracker_bridges_is_linked_filled_and_listed():
    frames = list(walking(hidden=lambda time: 3 <= time < 4.5))
    online = Tracker(max_hidden=0.5)
    assert len({each for frame in frames for each in online.update(**frame).ids}) == 3

    tracks = track_offline(Tracker(max_hidden=0.5), iter(frames))
    assert set(tracks.ids) == {1, 2} and len(tracks) == 160
    assert tracks.frames[~tracks.detected].tolist() == list(range(30, 45))
    filled = tracks.boxes[~tracks.detected]
    assert filled == pytest.approx(np.array([walker(f / 10) for f in range(30, 45)]), abs=3)
    assert 0 < tracks.confidences[~tracks.detected].max() < tracks.confidences.max() <= 1
    assert tracks.links[["before", "after"]].tolist() == [(29, 45)]
    assert "machine-made" in tracks.note
    assert len(set(track_offline(Tracker(max_hidden=0.5), frames, link_probability=1).ids)) == 3


def test_boxes_are_smoother_than_the_detections_and_start_in_the_first_frame():
    tracks = track_offline(Tracker("bytetrack"), walking(rate=30, noise=2.0))
    assert len(tracks) == 2 * 240 and tracks.detected.all()
    lanes = tracks.boxes[:, 1] > 150
    truth = np.array([walker(f / 30, lane) for f, lane in zip(tracks.frames, lanes, strict=True)])
    assert np.std(tracks.boxes - truth) < 1
    assert np.median(tracks.velocities, axis=0) == pytest.approx([40, 0], abs=2)


def test_weak_detections_are_recovered_and_a_flash_is_dropped():
    frames = list(walking())
    for frame in frames[30:35]:
        frame["scores"][0] = 0.02
    frames[50]["boxes"] = np.vstack([frames[50]["boxes"], [900, 600, 940, 700]])
    frames[50]["scores"] = np.array([0.9, 0.9, 0.95])
    tracks = track_offline(Tracker("bytetrack"), frames)
    assert tracks.detected.all() and len(tracks) == 160
    assert tracks.detection_ids[32].tolist() == tracks.detection_ids[0].tolist()
    assert tracks.detection_ids[50][2] == -1


@pytest.mark.parametrize("cue", ["classes", "embeddings"])
def test_class_or_appearance_decides_what_motion_cannot(cue):
    """Two stand side by side, vanish, and come back the other way round, one step lower."""
    frames = []
    for frame in [*range(30), *range(60, 90)]:
        places = [(100, 100), (130, 100)] if frame < 30 else [(117, 110), (113, 70)]
        boxes = np.array([[x, y, x + 40, y + 100] for x, y in [*places, (500, 0), (800, 0)]], float)
        boxes += np.random.default_rng(frame).normal(0, 2, (4, 1))
        cues = {"classes": ["person", "car", "car", "car"], "embeddings": np.eye(4)}
        frames.append({"boxes": boxes, "scores": [0.9] * 4, "stamp": frame / 10, cue: cues[cue]})
    ids = track_offline(Tracker("bytetrack", max_hidden=0.5), frames).detection_ids
    assert ids[-1][0] != ids[0][1] and ids[-1][1] != ids[0][0]
    assert ids[-1][0] == ids[0][0]


def test_late_frames_bad_rows_and_a_restart_do_no_harm():
    frames = list(walking(3))
    frames[5]["boxes"][0] = np.nan
    tracks = track_offline(Tracker(first_id=2**40), [*frames[:9], frames[7], *frames[9:], *frames])
    assert np.isfinite(tracks.boxes).all() and 9 not in tracks.frames
    assert len(set(tracks.ids)) == 4 and tracks.ids.min() == 2**40
    assert not set(tracks.ids[tracks.frames < 31]) & set(tracks.ids[tracks.frames >= 31])


@pytest.mark.parametrize("kind", [Tracker, Tracker3D])
def test_nothing_gives_nothing(kind):
    for frames in ([], [{"boxes": [], "scores": [], "stamp": stamp} for stamp in (0, 1)]):
        tracks = track_offline(kind(), frames)
        assert len(tracks) == len(tracks.links) == 0 and len(tracks.detection_ids) == len(frames)


def test_bad_arguments_are_named():
    used = Tracker("bytetrack")
    used.update([], [], 0)
    for tracker, frames, cause in [
        (used, [], "seen no frames"),
        (Tracker, [], "must be a Tracker"),
        (Tracker("bytetrack"), [([], [], 0)], "dict"),
        (Tracker("bytetrack"), [{"boxes": [], "scores": []}], "stamp"),
    ]:
        with pytest.raises(InputError, match=cause):
            track_offline(tracker, frames)


def test_in_metres_an_object_has_one_size_class_and_heading_and_a_parked_one_one_pose():
    random, frames = np.random.default_rng(1), []
    for frame in range(60):
        pose = np.eye(4)
        pose[:2, 3] = 5e5 + 0.5 * frame, 4e6  # a map's coordinates
        boxes = np.array(
            [[30, 6, 0.8, 4.2, 1.8, 1.5, 0.3], [10 + 0.8 * frame, 0, 0.8, 4, 1.7, 1.5, 0]]
        )
        boxes += random.normal(0, 0.05, boxes.shape)
        boxes[:, 0] -= 0.5 * frame
        boxes[:, 6] += np.pi * (random.random(2) < 0.25)
        classes = ["van" if frame < 12 else "car", "car"]
        frames.append(
            {
                "boxes": boxes,
                "scores": [0.9, 0.9],
                "stamp": frame / 10,
                "pose": pose,
                "classes": classes,
            }
        )
    tracks = track_offline(Tracker3D(), frames)
    parked, moving = (tracks.ids == each for each in tracks.detection_ids[0])
    assert parked.sum() == moving.sum() == 60 and set(tracks.classes) == {"car"}
    assert len(np.unique(tracks.boxes[parked], axis=0)) == 1 and not tracks.velocities[parked].any()
    assert tracks.boxes[parked][0] == pytest.approx(
        [5e5 + 30, 4e6 + 6, 0.8, 4.2, 1.8, 1.5, 0.3], abs=0.08
    )
    assert len(np.unique(tracks.boxes[moving, 3:6], axis=0)) == 1
    assert np.abs(tracks.boxes[moving, 6]).max() < 0.1
    assert np.median(tracks.velocities[moving], axis=0) == pytest.approx([8, 0, 0], abs=0.2)


def test_sensors_out_of_order_give_one_box_for_each_stamp():
    camera, frames = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]], (640, 480), height=1.5), []
    for frame in range(30):
        shared = {"scores": [0.9], "classes": ["car"]}
        frames.append({"boxes": [[20, 0, 0.75, 4, 1.8, 1.5, 0]], "stamp": frame / 10, **shared})
        seen = {"boxes": [[295, 240, 345, 281.7]], "camera": camera, **shared}
        frames.append(seen | {"stamp": frame / 10 - 0.03})
    tracks = track_offline(Tracker3D(), frames)
    assert set(tracks.ids) == {1} and tracks.frames.tolist() == list(range(60))
    assert tracks.boxes[:, 0] == pytest.approx(20, abs=0.3)


def planar(x=0.0, y=0.0, z=0.0, yaw=0.0):
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1]])


EACH = "nij,nj->ni"  # a matrix for each vector
JUMPS = {  # what has become of the fixed frame by a time
    "wild": lambda time: planar(100 * (1.99 < time < 2.01)),
    "step": lambda time: planar(100 * (time > 1.99)),
    "small": lambda time: planar(2 * (time > 1.99)),
    "between sensors": lambda time: planar(100 * (time > 1.95)),
    "turns": lambda time: np.linalg.matrix_power(planar(30, -8, 1, 2), int(time / 1.195)),
}


@pytest.mark.parametrize("with_camera", [False, True])
@pytest.mark.parametrize("jump", JUMPS)
def test_a_jump_of_the_odometry_moves_the_labels_with_it_and_no_more(jump, with_camera):
    """A drive behind a parked car, and a moving one that is hidden over the jump."""
    camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]], (640, 480), height=1.5)

    def drive(jumped):
        for frame in range(40):
            time, size = frame / 10, [0.75, 4, 1.8, 1.5, 0]
            boxes = [[40 - 5 * time, 0, *size], [10 + 3 * time, -15, *size]]
            boxes = boxes[: 1 if 18 <= frame < 23 else 2]
            seen = {"boxes": boxes, "scores": [0.9] * len(boxes), "classes": ["car"] * len(boxes)}
            yield seen | {"stamp": time, "pose": jumped(time) @ planar(5 * time)}
            if with_camera and frame:
                time -= 0.03
                scale = 500 / (38 - 5 * time)
                box = [320 - 0.9 * scale, 240, 320 + 0.9 * scale, 240 + 1.5 * scale]
                pose = jumped(time) @ planar(5 * time) @ level_camera(1.5)
                seen = {"boxes": [box], "scores": [0.9], "classes": ["car"], "camera": camera}
                yield seen | {"stamp": time, "pose": pose}

    tracker, frames = Tracker3D(), list(drive(JUMPS[jump]))
    tracks = track_offline(tracker, frames)
    clean = track_offline(Tracker3D(), drive(lambda time: planar()))
    assert tracker.odometry_jumps and set(clean.ids) == {1, 2} and not clean.detected.all()
    assert tracks.ids.tolist() == clean.ids.tolist()
    back = np.linalg.inv([JUMPS[jump](frames[index]["stamp"]) for index in tracks.frames])
    headings = np.column_stack([np.cos(tracks.boxes[:, 6]), np.sin(tracks.boxes[:, 6])])
    centres = np.einsum(EACH, back[:, :3, :3], tracks.boxes[:, :3]) + back[:, :3, 3]
    assert centres == pytest.approx(clean.boxes[:, :3], abs=0.05)
    assert np.einsum(EACH, back[:, :2, :2], headings)[:, 0] == pytest.approx(1, abs=0.001)
    assert np.einsum(EACH, back[:, :3, :3], tracks.velocities) == pytest.approx(
        clean.velocities, abs=0.1
    )


def test_the_smoother_is_the_least_squares_solution():
    random = np.random.default_rng(2)
    times, values = np.cumsum(random.uniform(0.05, 0.2, 12)), random.normal(size=(12, 1))
    weights, constant, period = random.uniform(0.5, 2, 12), 0.2, 0.1
    normal = np.diag(np.column_stack([weights, np.zeros(12)]).ravel())
    for row, step in enumerate(np.diff(times)):
        noise = period / constant**4 * np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
        change = np.zeros((2, 24))
        change[:, 2 * row : 2 * row + 4] = [[-1, -step, 1, 0], [0, -1, 0, 1]]
        normal += change.T @ np.linalg.solve(noise, change)
    best = np.linalg.solve(normal, np.column_stack([weights * values[:, 0], np.zeros(12)]).ravel())
    means, rates, _ = smooth(
        times, values, weights, np.array([0, 12]), np.array([constant]), period
    )
    assert np.hstack([means, rates]).ravel() == pytest.approx(best, abs=0.01)

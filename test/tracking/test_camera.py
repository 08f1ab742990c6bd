"""What `Tracker.update(image=)` hands its associator, and what that does for the tracks."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from rat_core import InputError, Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.formats.datasets import open_sequences
from rat_core.runtime.backend import CpuBackend
from rat_core.tracking.learned.associator import LearnedAssociator, open_associator_model

SIZE = (640, 360)
A = np.array([[300.0, 100, 330, 190]])
COATS = np.array([(40, 40, 200), (200, 60, 40), (40, 190, 40), (30, 200, 220)])


class Spy(LearnedAssociator):
    """The default associator, which also keeps each frame's cues."""

    def __init__(self, **settings):
        super().__init__(CpuBackend(open_associator_model(None)))
        self.tracker = Tracker(self, **settings)

    def associate(self, table, detections, cues):
        self._cues = cues
        super().associate(table, detections, cues)

    def cues(self, stamp, boxes=A, **given):
        self._cues = None
        self.tracker.update(boxes, [0.9] * len(boxes), stamp, **given)
        return self._cues

    def shift(self, stamp, boxes=A, **given):
        warp = self.cues(stamp, boxes, **given).warp
        return warp[0, 2] if len(warp) else None


@pytest.fixture
def view(scenery):
    """The picture once the scenery has moved that far to the right."""
    world = scenery((SIZE[0] + 200, SIZE[1]))
    return lambda shift: world[:, 100 - shift :][:, : SIZE[0]].copy()


def near(value):
    return pytest.approx(value, rel=0.05)


def test_an_image_gives_a_warp_and_embeddings(view):
    spy = Spy()
    first = spy.cues(0.0, image=view(0))
    assert not len(first.warp) and first.image_size == SIZE
    assert np.linalg.norm(first.embeddings, axis=1) == pytest.approx([1])
    assert spy.shift(0.1, image=view(10)) == near(10)
    assert spy.shift(0.2, np.zeros((0, 4)), image=view(-10)[:, :, 1]) == near(-20)


def test_the_callers_own_cues_come_first(view):
    spy, own = Spy(), np.array([[0.0, 1.0]])
    spy.cues(0.0, image=view(0))
    cues = spy.cues(0.1, image=view(10), warp=np.eye(2, 3), embeddings=own)
    assert cues.warp.tolist() == np.eye(2, 3).tolist() and cues.embeddings.tolist() == own.tolist()
    # A descriptor of another size would wipe what the tracks have learned.
    assert not len(spy.cues(0.2, image=view(10)).embeddings)
    assert len(spy.cues(9.0, image=view(10)).embeddings)


def test_either_cue_can_be_turned_off_and_on_while_running(view):
    spy = Spy(camera_motion=False, appearance="none")
    for stamp in (0.0, 0.1):
        cues = spy.cues(stamp, image=view(0))
        assert not len(cues.warp) and not len(cues.embeddings)
    spy.tracker.configure(camera_motion=True, appearance="colour")
    assert len(spy.cues(0.2, image=view(0)).embeddings)
    assert spy.shift(0.3, image=view(10)) == near(10)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"appearance": "absent.onnx"}, "no file 'absent.onnx'"),
        ({"appearance": 3}, "must be text"),
        ({"appearance_scaling": "caffe"}, "one of imagenet, unit, bytes"),
        ({"camera_motion": "no"}, "true or false"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(setting, reason):
    tracker = Tracker()
    before = tracker.settings
    with pytest.raises(InputError, match=reason):
        tracker.configure(max_hidden=5, **setting)
    assert tracker.settings == before


@pytest.mark.parametrize(
    "image", [np.zeros((3, 90, 120)), np.zeros((0, 0, 3)), np.zeros(9), "a.jpg", [["a"]], [[1], []]]
)
def test_a_bad_image_is_refused_and_its_frame_can_be_sent_again(image):
    tracker = Tracker()
    with pytest.raises(InputError, match="image must"):
        tracker.update(A, [0.9], 0.0, image=image)
    assert tracker.update(A, [0.9], 0.0).accepted


def test_with_images_on_some_frames_a_pan_is_counted_once(view):
    spy = Spy()
    images = [view(4 * frame) if frame % 3 == 0 and frame < 10 else None for frame in range(20)]
    shifts = [spy.shift(frame / 30, image=image) for frame, image in enumerate(images)]
    assert shifts[:3] == [None] * 3 and shifts[3:15] == near([4] * 12) and shifts[-1] is None


def test_a_blank_image_gives_no_warp_even_in_a_pan(view):
    spy = Spy()
    images = [view(0), view(8), view(0) * 0, None, view(32), view(40)]
    shifts = [spy.shift(frame / 30, image=image) for frame, image in enumerate(images)]
    assert shifts == [None, near(8), None, None, None, near(8)]


def test_a_late_frames_image_is_not_remembered_and_a_reset_forgets(view):
    spy = Spy()
    spy.cues(1.0, image=view(0))
    assert spy.cues(0.95, image=view(-30)) is None
    assert spy.shift(1.1, image=view(10)) == near(10)
    assert spy.shift(5.0, image=view(20)) is None
    spy.tracker.reset()
    assert spy.shift(5.1, image=view(30)) is None


@pytest.mark.parametrize(("scale", "size"), [(3, (1920, 1080)), (1 / np.tile(SIZE, 2), None)])
def test_boxes_may_be_in_other_units_than_the_images_pixels(view, scale, size):
    plain, scaled = Spy(), Spy()
    for frame in range(2):
        expected = plain.cues(frame, image=view(10 * frame))
        cues = scaled.cues(frame, A * scale, image=view(10 * frame), image_size=size)
    assert cues.warp[0, 2] == near(10 * np.ravel(scale)[0])
    assert cues.embeddings[0] @ expected.embeddings[0] > 0.98


def test_tracks_follow_a_change_of_resolution(view):
    tracker = Tracker("bytetrack")
    for frame in range(5):
        before = tracker.update(A, [0.9], frame / 30, image=view(0))
    after = tracker.update(2 * A, [0.9], 5 / 30, image=cv2.resize(view(0), None, fx=2, fy=2))
    assert after.ids.tolist() == before.ids.tolist() == [1]


@pytest.mark.parametrize("preset", ["default", "bytetrack"])
def test_a_hidden_object_keeps_its_id_through_a_swing_of_the_camera(view, preset):
    def last_ids(with_images):
        tracker = Tracker(preset)
        for frame, shift in enumerate([-100] * 20 + [*range(-100, 101, 20)] + [100] * 10):
            boxes = (A + np.array([shift, 0, shift, 0]))[: abs(shift) == 100]
            image = view(shift) if with_images else None
            tracks = tracker.update(boxes, [0.9] * len(boxes), frame / 30, image=image)
        return tracks.ids.tolist()

    assert last_ids(True) == [1] and last_ids(False) == [2]


def meeting(cues_of):
    """Two of four people meet out of sight for 1.5 s, and each goes back the way they came."""
    tracker, ids = Tracker(), []
    for frame in range(76):
        gap = 4 * abs(frame - 40)
        lefts = np.array([305 - gap, 305 + gap, 20, 590])
        boxes = np.array([[left, 100, left + 30, 190] for left in lefts])
        shown = np.arange(2 if 33 <= frame <= 47 else 0, 4)
        cues = cues_of(boxes[shown], shown)
        tracks = tracker.update(boxes[shown], [0.9] * len(shown), frame / 10, **cues)
        ids.append(dict(zip(shown[tracks.detection_indices].tolist(), tracks.ids, strict=True)))
    return ids[30], ids[-1]


def test_colour_recovers_who_is_who_after_an_occlusion(view):
    def painted(boxes, people):
        image = view(0)
        for (left, top, right, bottom), coat in zip(boxes, COATS[people], strict=True):
            image[top:bottom, left:right] = image[top:bottom, left:right] // 5 + coat * 4 // 5
        return {"image": image}

    before, after = meeting(painted)
    assert after == before
    before, after = meeting(lambda *_: {})
    assert after != before


def test_embeddings_that_mean_nothing_change_nothing():
    generator = np.random.default_rng(0)
    noise = meeting(lambda boxes, _: {"embeddings": generator.normal(size=(len(boxes), 32))})
    constant = meeting(lambda boxes, _: {"embeddings": np.ones((len(boxes), 32))})
    assert noise == constant == meeting(lambda *_: {})


def test_opencv_is_loaded_only_when_an_image_comes():
    program = """
import sys, rat_core
tracker = rat_core.Tracker()
tracker.update([[0, 0, 9, 9]], [1], 0.0, warp=[[1, 0, 0], [0, 1, 0]], embeddings=[[1, 0]])
assert "cv2" not in sys.modules
tracker.update([[0, 0, 9, 9]], [1], 0.1, image=[[0] * 9] * 9)
assert "cv2" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_camera_helps_on_real_video(data):
    videos = [open_sequences(data / "MOT15" / name)[0] for name in ("PETS09-S2L1", "TUD-Campus")]
    without, with_camera = (
        score([(video, track_sequence(Tracker(), video, camera=camera)) for video in videos])
        for camera in (False, True)
    )
    assert with_camera.combined["HOTA"] > without.combined["HOTA"] + 2

"""The backbones and their RAM presets, through the public tracker."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rat_core import InputError, Ram, Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.formats.datasets import open_sequences
from rat_core.runtime.model_file import SHIPPED
from rat_core.simulation.clips import simulate_drive
from rat_core.tracking.settings import BACKBONES, STAGED
from rat_core.tracking.staged.associator import StagedAssociator

RED, BLUE = [1.0, 0.0], [0.0, 1.0]


def box(x, y=0.0):
    return [x, y, x + 50, y + 100]


def show(tracker, frame, xs, scores=None, **cues):
    """The id of each box at 30 Hz; 0 for one that is not reported."""
    scores = [0.9] * len(xs) if scores is None else scores
    tracks = tracker.update([box(x) for x in xs], scores, frame / 30, **cues)
    ids = dict(zip(tracks.detection_indices.tolist(), tracks.ids.tolist(), strict=True))
    return [ids.get(row, 0) for row in range(len(xs))]


@pytest.fixture(scope="module")
def drive():
    return simulate_drive(3, 4.0).frames


def run(tracker, frames, change=lambda boxes: boxes, **cues):
    outputs = (tracker.update(change(f.boxes), f.scores, f.stamp, **cues) for f in frames)
    return [(each.ids.tolist(), each.detection_indices.tolist()) for each in outputs]


@pytest.mark.parametrize("preset", STAGED)
def test_every_preset_keeps_ids_through_a_gap_and_bad_rows(preset):
    tracker = Tracker(preset)
    for frame in range(30):
        xs = [] if 15 <= frame < 20 else [4.0 * frame, np.nan, 400.0 - 3 * frame]
        assert show(tracker, frame, xs) == ([1, 0, 2] if xs else [])


@pytest.mark.parametrize(
    ("preset", "kept"), [("bytetrack", 1), ("ocsort", 0), ("jde", 0), ("iou", 0)]
)
def test_only_bytetrack_follows_weak_detections(preset, kept):
    tracker = Tracker(preset)
    show(tracker, 0, [0])
    assert show(tracker, 1, [1], [0.3]) == [kept]


@pytest.mark.parametrize(("preset", "found"), [("ocsort", 1), ("iou", 0)])
def test_ocsort_finds_an_object_that_stopped_while_hidden(preset, found):
    tracker = Tracker(preset)
    for frame in range(20):
        show(tracker, frame, [8.0 * frame])
    for frame in range(20, 40):
        show(tracker, frame, [])
    assert show(tracker, 40, [152.0]) == [found]


@pytest.mark.parametrize(("preset", "ids"), [("ocsort", [0, 1]), ("iou", [1, 0])])
def test_ocsort_prefers_the_direction_of_travel_to_a_little_more_overlap(preset, ids):
    tracker = Tracker(preset)
    for frame in range(20):
        show(tracker, frame, [0.5 * frame])
    assert show(tracker, 20, [10.0 - 8, 10.0 + 9]) == ids


def test_ocsort_refits_its_filter_as_if_it_had_seen_the_straight_path():
    path = [8.0 * min(frame, 19) + 0.5 * max(frame - 19, 0) for frame in range(31)]
    watching, blinking = Tracker("ocsort"), Tracker("ocsort")
    for frame, x in enumerate(path):
        show(watching, frame, [x])
        show(blinking, frame, [] if 20 <= frame < 30 else [x])
    seen, refitted = watching.predict(1.0), blinking.predict(1.0)
    assert refitted.ids.tolist() == [1]
    np.testing.assert_allclose(refitted.velocities, seen.velocities, atol=1e-6)
    np.testing.assert_allclose(refitted.boxes, seen.boxes, atol=1e-6)


def test_ocsort_refits_in_the_view_of_a_moving_camera():
    tracker, pan = Tracker("ocsort"), [[1, 0, 5], [0, 1, 0]]
    for frame in range(21):
        show(tracker, frame, [] if 10 <= frame < 20 else [5.0 * frame], warp=pan)
    np.testing.assert_allclose(tracker.predict(20 / 30).velocities, [[0, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("keywords", "ids"),
    [
        ({"preset": "jde"}, [2, 1]),
        ({"preset": "jde-stram"}, [2, 1]),
        ({"preset": "bytetrack", "look_weight": 0.5}, [2, 1]),
        ({"preset": "bytetrack"}, [1, 2]),
    ],
)
def test_embeddings_outweigh_overlap_where_they_are_used(keywords, ids):
    tracker = Tracker(**keywords)
    for frame in range(5):
        show(tracker, frame, [0, 12], embeddings=[RED, BLUE])
    assert show(tracker, 5, [0, 12], embeddings=[BLUE, RED]) == ids


def test_jde_does_not_match_a_twin_that_it_cannot_have_reached():
    tracker = Tracker("jde")
    for frame in range(10):
        show(tracker, frame, [0], embeddings=[RED])
    assert show(tracker, 10, [60], embeddings=[RED]) == [0]


@pytest.mark.parametrize("embeddings", [None, [[0.0, 0.0]], [[np.nan, 1.0]]])
def test_jde_falls_back_on_overlap_for_a_hidden_track(embeddings):
    tracker = Tracker("jde")
    show(tracker, 0, [0], embeddings=[RED])
    show(tracker, 1, [])
    assert show(tracker, 2, [5], embeddings=embeddings) == [1]


def test_look_weight_can_be_changed_while_running():
    tracker = Tracker("bytetrack")
    for frame in range(5):
        show(tracker, frame, [0, 12], embeddings=[RED, BLUE])
    tracker.configure(look_weight=1.0)
    assert show(tracker, 5, [0, 12], embeddings=[BLUE, RED]) == [2, 1]


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_ram_of_no_weight_leaves_its_backbone_as_it_is(backbone):
    drive = simulate_drive(1, 6.0).frames  # no track has more boxes on it than it can consider
    silent = Tracker(f"{backbone}-stram", ram_weight=0, ram_later_weight=0)
    assert run(silent, drive) == run(Tracker(backbone), drive)


def ram_that_always_agrees():
    """Its similarity is 1 for every pair, so that a stage's sum can be worked out by hand."""
    ram = Ram("tram", "cpu")
    ram.network = SimpleNamespace(run=lambda graph: [np.ones((len(graph.queries), 1))])
    return ram


@pytest.mark.parametrize(
    ("first", "later", "strong_id", "weak_id"),
    [(0.33, 0.33, 0, 0), (0.34, 0, 1, 0), (0, 0.34, 0, 1)],
)
def test_each_weight_acts_on_its_own_stage(first, later, strong_id, weak_id):
    """The IoU is 0.25, so a weight of a third lifts it to the threshold of 0.5."""
    for strength, expected in ((1.0, strong_id), (0.3, weak_id)):
        associator = StagedAssociator("bytetrack", ram_that_always_agrees())
        tracker = Tracker(associator, min_affinity=0.5, ram_weight=first, ram_later_weight=later)
        show(tracker, 0, [0])
        assert show(tracker, 1, [30], [strength]) == [expected]


def test_later_stages_can_have_a_ram_of_their_own():
    rams = Ram("tram", "cpu"), ram_that_always_agrees()
    tracker = Tracker(StagedAssociator("bytetrack", *rams), ram_later_weight=0.51)
    show(tracker, 0, [0])
    assert show(tracker, 1, [90], [0.3]) == [1]


@pytest.mark.parametrize(("keywords", "found"), [({}, 0), ({"min_fused_affinity": 0}, 1)])
def test_aligned_features_alone_make_no_match_by_default(keywords, found):
    tracker = Tracker(StagedAssociator("bytetrack", ram_that_always_agrees()), **keywords)
    show(tracker, 0, [0])
    assert show(tracker, 1, [51]) == [found]


def test_marks_reach_the_spatial_rule_and_unusable_ones_are_central(drive):
    def tracked(marks_of):
        tracker = Tracker("iou-sram", ram_weight=1.0, min_iou=0.9)
        outputs = (tracker.update(f.boxes, f.scores, f.stamp, marks=marks_of(f)) for f in drive)
        return [each.ids.tolist() for each in outputs]

    central = tracked(lambda frame: None)
    assert tracked(lambda frame: frame.boxes * np.nan) == central
    assert tracked(lambda frame: frame.boxes + 30 * np.sin(99 * frame.stamp)) != central


@settings(max_examples=8)
@given(
    st.sampled_from(["bytetrack-stram", "ocsort-stram"]),
    st.sampled_from([2.0**-11, 1.0, 4.0]),
    st.sampled_from([2.0**-10, 1.0, 2.0]),
    st.integers(-1000, 1000),
)
def test_pixel_scale_and_origin_do_not_matter(drive, preset, across, down, shift):
    scaled = run(Tracker(preset), drive, lambda boxes: (boxes + shift) * ([across, down] * 2))
    assert scaled == run(Tracker(preset), drive)


def test_a_crowd_of_thousands_keeps_its_ids():
    corners = 40.0 * np.mgrid[:50, :40].reshape(2, -1).T
    boxes, tracker = np.hstack([corners, corners + 30]), Tracker("bytetrack-stram")
    first, second = (tracker.update(boxes + 3 * n, np.ones(2000), n / 30) for n in range(2))
    assert len(second) == 2000
    assert (second.detection_indices == first.detection_indices).all()


def test_a_model_must_suit_its_preset():
    with pytest.raises(InputError, match="is a TRAM: use the preset jde-tram"):
        Tracker("jde-stram", model=SHIPPED / "tram.onnx")
    with pytest.raises(InputError, match="has no network"):
        Tracker("ocsort", model=SHIPPED / "tram.onnx")
    with pytest.raises(InputError, match="where ram is needed"):
        Tracker("iou-tram", model=SHIPPED / "default.onnx")


@pytest.mark.parametrize(("backbone", "least_hota"), [("bytetrack", 67.5), ("ocsort", 66.0)])
def test_accuracy_on_mot17(data, backbone, least_hota):
    sequences = open_sequences(data / "MOT17-val")
    plain, aligned = (
        score((each, track_sequence(Tracker(preset), each)) for each in sequences).combined
        for preset in (backbone, f"{backbone}-stram")
    )
    assert plain["HOTA"] >= least_hota
    assert aligned["IDSW"] < plain["IDSW"]
    assert aligned["IDF1"] >= plain["IDF1"]

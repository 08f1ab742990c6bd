import numpy as np
import pytest

from rat_core.geometry.boxes import Box, iou
from rat_core.simulation.clips import SCENARIOS, simulate_clip
from rat_core.simulation.occlusion import measure_visibility
from rat_core.simulation.world import Kind


def test_a_seed_fixes_the_clip():
    first, again, other = (simulate_clip(seed).frames[5].boxes for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_detections_are_sound_and_lie_on_their_objects(scenario):
    overlaps = []
    for seed in range(12):
        frames = simulate_clip(seed, scenario).frames
        assert (np.diff([frame.stamp for frame in frames]) > 0).all()
        for frame in frames[::10]:
            assert (
                np.isfinite(frame.scores).all() and (frame.boxes[:, 2:] > frame.boxes[:, :2]).all()
            )
            known = frame.identities[frame.identities >= 0]
            assert len(set(known)) == len(known)
            truth = dict(zip(frame.truth_ids, frame.truth_boxes, strict=True))
            overlaps += [
                iou(Box(*box), Box(*truth[identity]))
                for box, identity in zip(frame.boxes, frame.identities, strict=True)
                if identity in truth
            ]
    assert 0.7 < np.median(overlaps) < 0.97


def test_the_nearer_box_hides_the_further():
    boxes = np.array([[[0.0, 0, 100, 100], [50, 0, 150, 100], [950, 0, 1050, 100]]])
    visibility = measure_visibility(
        boxes, np.array([[5.0, 9, 9]]), np.full(3, Kind.VEHICLE), 1000.0, 1000.0
    )
    assert visibility.visible[0].tolist() == [1, 0.5, 1]
    assert visibility.inside[0].tolist() == [1, 1, 0.5]
    assert visibility.visible_boxes[0, 1].tolist() == [100, 0, 150, 100]

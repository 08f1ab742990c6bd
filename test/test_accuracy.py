"""Floors about a point under the measured figures, so that a regression fails."""

import pytest

from rat_core import Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.evaluation.unreported import unreported_share
from rat_core.formats.datasets import open_sequences
from rat_core.simulation.clips import simulate_clip
from rat_core.simulation.labelled import as_sequence


@pytest.mark.parametrize(
    ("preset", "folder", "detections", "every", "floor"),
    [
        ("bytetrack", "MOT17-val", None, 1, 67.5),
        ("default", "MOT17-val", None, 1, 69.0),
        ("default", "MOT17-val", None, 6, 68.0),
        ("default", "MOT20", None, 1, 75.5),
        ("default", "DanceTrack-val", None, 1, 57.0),
        ("default", "KITTI", "yolox_car", 1, 69.5),
        ("default", "KITTI", "yolox_pedestrian", 1, 47.5),
    ],
)
def test_hota(data, preset, folder, detections, every, floor):
    sequences = [each.every(every) for each in open_sequences(data / folder, detections=detections)]
    runs = [(each, track_sequence(Tracker(preset), each)) for each in sequences]
    assert score(runs).combined["HOTA"] >= floor
    assert preset != "default" or unreported_share(runs) <= 0.3


@pytest.mark.parametrize(
    ("scenario", "floors"),
    [
        ("street", (55.6, 55.3)),
        ("stage", (59.6, 28.8)),
        ("drive", (35.4, 33.0)),
        ("plane", (60.5, 60.7)),
    ],
)
def test_hota_on_the_simulator(scenario, floors):
    clips = (simulate_clip([77_000, seed], scenario) for seed in range(5))
    sequences = [as_sequence(clip, str(number)) for number, clip in enumerate(clips)]
    for preset, floor in zip(("default", "bytetrack"), floors, strict=True):
        runs = ((each, track_sequence(Tracker(preset), each)) for each in sequences)
        assert score(runs).combined["HOTA"] >= floor, preset


def test_unbounded_scores_need_no_setting(data):
    """DPM's scores are margins, which fixed thresholds suit less well."""
    sequences = open_sequences(data / "MOT17-val", detections="dpm.txt")

    def hota(preset):
        return score((s, track_sequence(Tracker(preset), s)) for s in sequences).combined["HOTA"]

    assert hota("default") > max(hota("bytetrack"), 25)

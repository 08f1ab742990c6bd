import numpy as np

from rat_core.tracking.image.records import BOX_TRACK, DETECTION
from rat_core.tracking.staged.pairs import MAX_CANDIDATES, overlapping_pairs


def test_a_track_keeps_the_detections_that_overlap_it_most():
    geometry, detections = np.zeros(2, BOX_TRACK), np.zeros(30, DETECTION)
    geometry["filter"]["width"]["value"] = geometry["filter"]["height"]["value"] = 100
    geometry["filter"]["x"]["value"] = 0, 91
    shifts = np.random.default_rng(0).permutation(30)
    detections["box"] = [(shift - 50, -50, shift + 50, 50) for shift in shifts]
    rows, columns, _ = overlapping_pairs(geometry, detections, 0.22)
    assert sorted(shifts[columns[rows == 0]]) == list(range(MAX_CANDIDATES))
    assert sorted(shifts[columns[rows == 1]]) == [28, 29]

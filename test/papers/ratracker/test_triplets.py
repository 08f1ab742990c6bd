import numpy as np

from rat_core.papers.ratracker.triplets import ious, spatial_positives, temporal_positives


def strips(*spans):
    return np.array([[left, 0.0, right, 1.0] for left, right in spans])


def test_a_temporal_positive_must_pass_the_threshold():
    previous, current = strips((0, 100), (200, 300)), strips((220, 320), (2, 102), (500, 600))
    assert np.argwhere(temporal_positives(previous, current, 0.9)).tolist() == [[0, 1]]
    assert np.argwhere(temporal_positives(previous, current, 0.5)).tolist() == [[0, 1], [1, 0]]


def test_the_matching_is_one_to_one_and_best_overall():
    previous, current = strips((0, 100), (30, 130)), strips((20, 120), (55, 155))
    assert ious(previous, current).argmax(axis=1).tolist() == [0, 0]
    assert temporal_positives(previous, current, 0.5).tolist() == [[True, False], [False, True]]


def test_a_mark_goes_to_the_box_that_covers_it_where_iou_would_choose_a_small_one():
    mark, boxes = strips((40, 60)), strips((0, 100), (45, 65))
    assert ious(mark, boxes).argmax() == 1
    assert spatial_positives(mark, boxes, 0.0).tolist() == [[True, False]]


def test_a_mark_must_pass_the_threshold():
    marks, boxes = strips((90, 110), (300, 310)), strips((0, 100))
    assert spatial_positives(marks, boxes, 0.0).tolist() == [[True], [False]]
    assert not spatial_positives(marks, boxes, 0.5).any()


def test_a_mark_inside_two_boxes_goes_to_the_one_that_it_fills_best():
    assert spatial_positives(strips((14, 76)), strips((0, 100), (5, 85)), 0.0).tolist() == [
        [False, True]
    ]

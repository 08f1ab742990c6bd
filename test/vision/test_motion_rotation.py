"""Warps from a camera's rotation, against OpenCV's projection of the same scene."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rat_core.geometry.camera import Camera
from rat_core.vision.motion_rotation import rotation_warp

MATRIX = np.array([[700.0, 0, 640], [0, 700, 360], [0, 0, 1]])
LENSES = [
    ("plumb_bob", np.zeros(5)),
    ("plumb_bob", np.array([-0.2, 0.05, 0, 0, 0])),
    ("equidistant", np.array([0.02, 0, 0, 0])),
]
ANGLE = st.floats(-0.05, 0.05)


def project(camera, point, turn):
    function = cv2.fisheye.projectPoints if camera.lens == "equidistant" else cv2.projectPoints
    return function(np.array([[point]]), np.array(turn), np.zeros(3), MATRIX, camera.distortion)[0]


@pytest.mark.parametrize(("lens", "distortion"), LENSES)
@settings(max_examples=30)
@given(st.tuples(ANGLE, ANGLE, ANGLE), st.floats(-0.7, 0.7), st.floats(-0.4, 0.4))
def test_an_object_anywhere_in_a_wide_view_is_carried_along(lens, distortion, turn, x, y):
    camera = Camera(MATRIX, (1280, 720), lens, distortion)
    before, after = (project(camera, (x, y, 1), each).ravel() for each in ((0.0, 0, 0), turn))
    boxes = np.array([[*(after - 20), *(after + 20)], [np.nan] * 4, [1e9, 0, 2e9, 10]])
    warp = rotation_warp(camera, cv2.Rodrigues(np.array(turn))[0], boxes)
    assert warp @ (*before, 1) == pytest.approx(after, abs=1)


def test_no_turn_is_no_motion_even_without_boxes_or_an_image_size():
    warp = rotation_warp(Camera(MATRIX, (0, 0)), np.eye(3), np.zeros((0, 4)))
    np.testing.assert_allclose(warp, np.eye(2, 3), atol=1e-9)


@pytest.mark.parametrize("rotation", [cv2.Rodrigues(np.array([0, 1.0, 0]))[0], np.eye(3) * np.nan])
def test_a_jump_in_the_odometry_gives_no_warp(rotation):
    assert rotation_warp(Camera(MATRIX, (1280, 720)), rotation, np.zeros((0, 4))) is None

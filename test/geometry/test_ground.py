import numpy as np
import pytest

from rat_core.geometry.camera import Camera
from rat_core.geometry.ground import find_footprints
from rat_core.geometry.ground_filter import GroundFilter
from rat_core.geometry.poses import ground_below_camera, pose_matrix

CAMERA = Camera(np.array([[800.0, 0, 640], [0, 800, 360], [0, 0, 1]]), (1280, 720))
ID = np.array([7])


def mounted(pitch=0.0, roll=0.0):
    turn = pose_matrix(np.zeros(3), np.array([0, 0, np.sin(roll / 2), np.cos(roll / 2)]))
    return np.linalg.inv(pose_matrix(*ground_below_camera(1.5, pitch))) @ turn


def person_at(x, y, pose):
    """The box of a flat figure, 0.5 m wide and 1.8 m tall."""
    corners = np.array([[x, y + side, z, 1] for side in (-0.25, 0.25) for z in (0, 1.8)])
    seen = (corners @ np.linalg.inv(pose).T)[:, :3] @ CAMERA.matrix.T
    pixels = seen[:, :2] / seen[:, 2:]
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])[None]


def footprint_at(x, y):
    return find_footprints(person_at(x, y, mounted()), CAMERA, mounted(), 100)


@pytest.mark.parametrize("roll", [0, np.pi / 2, np.pi, -np.pi / 2])
@pytest.mark.parametrize("pitch", [-0.05, 0, 0.1])
def test_a_person_is_found_where_they_stand(pitch, roll):
    pose = mounted(pitch, roll)
    found = find_footprints(person_at(15, -2, pose), CAMERA, pose, 100)
    np.testing.assert_allclose(found.positions, [[15, -2, 0]], atol=0.03)
    np.testing.assert_allclose(found.sizes, [[0.5, 1.8]], atol=0.04)


def test_no_position_above_the_horizon_or_out_of_range():
    feet = [200.0, 360, 361, 480]
    boxes = np.array([[600, foot - 50, 650, foot] for foot in feet])
    assert find_footprints(boxes, CAMERA, mounted(), 100).rows.tolist() == [3]
    assert len(find_footprints(np.zeros((0, 4)), CAMERA, mounted(), 100).rows) == 0


def test_range_is_less_sure_far_away_and_when_the_feet_are_out_of_view():
    near, far = footprint_at(10, 0).noise[0], footprint_at(40, 0).noise[0]
    assert far[0, 0] > 20 * near[0, 0] > 20 * near[1, 1]
    whole, cut = find_footprints(
        np.array([[600, 300, 700, 710], [600, 300, 700, 719.0]]), CAMERA, mounted(), 100
    ).noise
    assert cut[0, 0] > 5 * whole[0, 0]


def walked(seconds):
    ground = GroundFilter(lifetime=2.0)
    for stamp in np.arange(0, seconds + 0.01, 0.1):
        ground.update(ID, footprint_at(10, -2 + 1.5 * stamp), stamp)
    return ground


def test_velocity_is_in_metres_per_second():
    tracks = walked(3).predict(ID, 3.0)
    np.testing.assert_allclose(tracks.positions, [[10, 2.5, 0]], atol=0.05)
    np.testing.assert_allclose(tracks.velocities, [[0, 1.5]], atol=0.05)


def test_a_hidden_track_moves_on_less_and_less_surely_until_it_expires():
    ground = walked(3)
    now, later = ground.predict(ID, 3.0), ground.predict(ID, 4.0)
    assert later.unseen == pytest.approx([1])
    assert later.positions[0, 1] == pytest.approx(4, abs=0.1)
    assert (later.covariances[0].diagonal() > now.covariances[0].diagonal()).all()
    assert len(ground.predict(ID, 5.1).ids) == 0
    assert len(ground.predict(np.array([8]), 3.0).ids) == 0


def test_rows_follow_the_ids_that_were_asked_for():
    ground, pose = GroundFilter(2.0), mounted()
    for stamp, order in ((0.0, [1, 2, 3]), (0.1, [3, 1, 2])):
        boxes = np.concatenate([person_at(10, y, pose) for y in order])
        ground.update(np.array(order), find_footprints(boxes, CAMERA, pose, 100), stamp)
    asked = np.array([3, 9, 1])
    tracks = ground.predict(asked, 0.1)
    assert asked[tracks.rows].tolist() == tracks.ids.tolist() == [1, 3]
    np.testing.assert_allclose(tracks.positions[:, 1], [1, 3], atol=0.01)


def test_the_covariance_covers_ground_that_is_not_level():
    rng, inside = np.random.default_rng(0), []
    for _ in range(40):
        ground, slope = GroundFilter(2.0), rng.normal(0, np.radians(0.6))
        for stamp in np.arange(0, 2, 0.1):
            box = person_at(15, 1, mounted(slope + rng.normal(0, np.radians(0.25))))
            ground.update(ID, find_footprints(box, CAMERA, mounted(), 100), stamp)
        tracks = ground.predict(ID, stamp)
        error = tracks.positions[0, :2] - (15, 1)
        inside.append(error @ np.linalg.solve(tracks.covariances[0, :2, :2], error) < 5.99)
    assert np.mean(inside) >= 0.85


def test_moving_to_another_frame_keeps_the_place():
    ground = walked(3)
    ground.move(
        pose_matrix(np.array([100.0, 0, 1]), np.array([0, 0, 1.0, 1])), keep_velocities=True
    )
    np.testing.assert_allclose(ground.predict(ID, 3.0).positions, [[97.5, 10, 1]], atol=0.05)
    np.testing.assert_allclose(ground.predict(ID, 3.0).velocities, [[-1.5, 0]], atol=0.05)

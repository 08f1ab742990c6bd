import numpy as np
import pytest

from rat_core.geometry.forecast import Vehicle, predicted_paths, times_to_collision

VEHICLE = Vehicle(np.zeros(2), (4.0, 2.0), 0.0, np.array([10.0, 0.0]))


@pytest.mark.parametrize(
    ("place", "yaw", "velocity", "seconds"),
    [
        ((24, 0), 0, (0, 0), 2),  # standing ahead
        ((24, 0), 0, (5, 0), 4),  # slower
        ((24, 0), np.pi, (-10, 0), 1),  # oncoming
        ((23, -13), np.pi / 2, (0, 5), 2),  # crossing
        ((-14, 0), 0, (15, 0), 2),  # from behind
        ((1, 0), 0, (10, 0), 0),  # touching
        ((24, 0), 0, (10, 0), np.inf),  # as fast
        ((24, 2.1), 0, (0, 0), np.inf),  # in the next lane
        ((23, -40), np.pi / 2, (0, 5), np.inf),  # crosses behind
    ],
)
def test_time_to_collision_is_between_footprints(place, yaw, velocity, seconds):
    box = np.array([[*place, 0, 4, 2, 1.5, yaw]], float)
    assert times_to_collision(box, np.array([velocity]), VEHICLE) == pytest.approx(seconds)
    assert np.isnan(times_to_collision(box, np.array([velocity]), None))


def test_the_margin_grows_with_distance_and_leaves_the_time_as_it_is():
    boxes = np.array([[x, 2.5, 0, 4, 2, 1.5, 0] for x in (14, 34)])
    found = times_to_collision(boxes, np.zeros((2, 2)), VEHICLE._replace(spread=0.02))
    assert found == pytest.approx([np.inf, 3])


def test_a_car_follows_its_turn_and_a_person_goes_straight_both_less_and_less_surely():
    boxes = np.array([[0, 0, 0, 4, 2, 1.5, 0], [0, 0, 0, 0.6, 0.6, 1.7, 0]])
    velocities, covariances = np.tile((5.0, 0, 0), (2, 1)), np.tile(np.eye(6), (2, 1, 1))
    times, (car, person), spread = predicted_paths(
        boxes, velocities, np.full(2, 0.3), covariances, 3
    )
    np.testing.assert_allclose(person, np.outer(times, (5, 0, 0)))
    assert times[-1] == 3 and 3 < car[-1, 1] < 6.75 and 0.4 < car[-1, 2] < 0.9
    np.testing.assert_allclose(np.hypot(*np.diff(car[:, :2], axis=0).T), 2.5)
    assert (np.diff(spread[0, :, 0, 0]) > 0).all()

import numpy as np
import pytest

from rat_core.geometry.odometry import LeapDetector
from rat_core.geometry.poses import pose_matrix


def leaps(xs):
    detector = LeapDetector(1.0)
    poses = (pose_matrix((x, 0, 0), (0, 0, 0, 1)) for x in xs)
    return [step for step, pose in enumerate(poses) if detector.update(pose, step / 10)]


@pytest.mark.parametrize("speed", [0, 30])
@pytest.mark.parametrize("size", [3, 100])
def test_a_jump_is_one_leap_and_a_wild_pose_is_two(speed, size):
    steps = np.arange(20)
    travel = speed * steps / 10
    assert leaps(travel) == []
    assert leaps(travel + size * (steps >= 10)) == [10]
    assert leaps(travel + size * (steps == 10)) == [10, 11]


def test_a_sudden_lasting_change_of_speed_is_soon_taken_as_motion():
    assert leaps(3 * np.maximum(np.arange(20) - 9, 0)) == [10, 11]

import numpy as np
import pytest

from rat_core.geometry.poses import PoseTree, ground_below_camera, pose_matrix


def planar(x=0.0, y=0.0, yaw=0.0):
    return np.array([x, y, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)])


def driving(stamps, tree=None):
    tree = tree or PoseTree()
    for stamp in stamps:
        tree.add("odom", "base", stamp, planar(x=10 * stamp))
    return tree


def x_at(tree, stamp):
    return tree.lookup("odom", "base", stamp)[0, 3]


@pytest.mark.parametrize("pitch", [-0.2, 0, 0.3, np.pi / 2])
def test_the_ground_frame_is_level_and_under_the_camera(pitch):
    pose = np.linalg.inv(pose_matrix(*ground_below_camera(1.5, pitch)))
    np.testing.assert_allclose(pose[:3, 3], (0, 0, 1.5), atol=1e-12)
    np.testing.assert_allclose(pose[:3, 2], (np.cos(pitch), 0, -np.sin(pitch)), atol=1e-12)
    np.testing.assert_allclose(pose[:3, 0], (0, -1, 0), atol=1e-12)


def test_lookup_goes_up_one_branch_and_down_another():
    tree = PoseTree()
    tree.add("root", "a", None, planar(x=1, yaw=np.pi / 2))
    tree.add("root", "b", None, planar(y=2))
    tree.add("b", "c", None, planar(x=3))
    np.testing.assert_allclose(tree.lookup("a", "c", 5.0)[:3, 3], (2, -2, 0), atol=1e-12)
    assert tree.lookup("a", "elsewhere", 5.0) is None


def test_motion_is_interpolated_and_briefly_extrapolated():
    tree = driving([1.0, 1.2, 1.1])
    assert x_at(tree, 1.15) == pytest.approx(11.5)
    assert x_at(tree, 1.3) == pytest.approx(13)
    assert tree.lookup("odom", "base", 2.0) is None
    assert tree.lookup("odom", "base", 0.0) is None


def test_rotation_takes_the_short_way():
    tree = PoseTree()
    tree.add("odom", "base", 0.0, planar(yaw=3.1))
    tree.add("odom", "base", 1.0, planar(yaw=-3.1))
    assert tree.lookup("odom", "base", 0.5)[0, 0] == pytest.approx(-1)


@pytest.mark.parametrize("before", [[1e9], [-1e9], [40.0, 40.1]], ids=["future", "past", "loop"])
def test_it_recovers_from_a_jump_in_time(before):
    tree = driving([0.9, 1.0, *before, 1.1, 1.2])
    assert x_at(tree, 1.25) == pytest.approx(12.5)


def test_a_slow_turn_is_interpolated_at_a_steady_rate():
    tree = PoseTree()
    tree.add("odom", "base", 0.0, planar())
    tree.add("odom", "base", 1.0, planar(yaw=2))
    assert tree.lookup("odom", "base", 0.25)[0, 0] == pytest.approx(np.cos(0.5))


@pytest.mark.parametrize(("period", "holds", "lapses"), [(1.0, 1.9, 3.0), (0.02, 0.2, 0.3)])
def test_a_link_that_repeats_one_pose_holds_until_it_is_overdue(period, holds, lapses):
    tree = PoseTree()
    for stamp in (-period, 0.0):
        tree.add("odom", "base", stamp, planar(x=2))
    assert x_at(tree, holds) == 2 and tree.lookup("odom", "base", lapses) is None


def test_old_samples_are_forgotten():
    tree = driving(np.arange(0, 30, 0.1))
    assert tree.lookup("odom", "base", 5.0) is None
    assert x_at(tree, 25.0) == pytest.approx(250)


def test_cycles_and_invalid_links_do_no_harm():
    tree = driving([1.0])
    tree.add("odom", "base", 1.1, np.full(7, np.nan))
    tree.add("odom", "base", 1.1, np.zeros(7))
    tree.add("base", "odom", None, planar())
    assert tree.lookup("map", "base", 1.0) is None
    assert np.isfinite(tree.lookup("odom", "base", 1.1)).all()

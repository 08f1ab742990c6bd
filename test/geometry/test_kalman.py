import numpy as np
import pytest

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box


def started():
    state = np.zeros(1, kalman.FILTER)[0]
    kalman.start(state, Box(0.0, 0.0, 50.0, 100.0), kalman.SMOOTH)
    return state


def test_it_equals_the_matrix_form_at_irregular_steps():
    generator, state, noise = np.random.default_rng(0), started(), kalman.SMOOTH.centre
    mean, covariance = np.array([25.0, 0]), np.diag([state["x"]["variance"], noise.first_rate])
    for dt, x in generator.uniform([0.01, 0], [0.5, 90], (30, 2)):
        kalman.advance(state, dt, kalman.SMOOTH, False)
        kalman.correct(state, Box(x - 25, 0.0, x + 25, 100.0), 2.0)
        f = np.array([[1, dt], [0, 1]])
        q = noise.acceleration * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        mean, covariance = f @ mean, f @ covariance @ f.T + q + np.diag([noise.drift * dt, 0])
        gain = covariance[:, 0] / (covariance[0, 0] + 2 * kalman.MEASUREMENT_VARIANCE)
        mean, covariance = mean + gain * (x - mean[0]), covariance - np.outer(gain, covariance[0])
        assert state["x"].tolist() == pytest.approx((*mean, *covariance[0], covariance[1, 1]))


def test_many_short_steps_equal_one_long_one():
    short, long = started(), started()
    short["x"]["rate"] = long["x"]["rate"] = 40
    kalman.advance(long, 1.0, kalman.SMOOTH, False)
    for _ in range(50):
        kalman.advance(short, 0.02, kalman.SMOOTH, False)
    assert short["x"].tolist() == pytest.approx(long["x"].tolist())

import numpy as np
import pytest

from rat_core import InputError
from rat_core.geometry.camera import Camera

MATRIX = np.array([[600.0, 0, 640], [0, 610, 360], [0, 0, 1]])
SIZE = (1280, 720)


def plumb_bob(points, k1, k2, p1, p2, k3, k4=0, k5=0, k6=0):
    x, y = points.T
    r2 = x**2 + y**2
    radial = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    shift = [2 * p1 * x * y + p2 * (r2 + 2 * x**2), p1 * (r2 + 2 * y**2) + 2 * p2 * x * y]
    return points * radial[:, None] + np.transpose(shift)


def equidistant(points, *k):
    radius = np.linalg.norm(points, axis=1, keepdims=True)
    angle = np.arctan(radius)
    return points / radius * angle * (1 + sum(c * angle ** (2 * n + 2) for n, c in enumerate(k)))


@pytest.mark.parametrize(
    ("lens", "distort", "coefficients"),
    [
        ("plumb_bob", plumb_bob, [0, 0, 0, 0, 0]),
        ("plumb_bob", plumb_bob, [-0.3, 0.1, 0.001, -0.002, -0.01]),
        ("rational_polynomial", plumb_bob, [0.4, -0.1, 0.001, 0, 0.01, 0.7, -0.02, 0.005]),
        ("equidistant", equidistant, [0.05, -0.01, 0.002, 0]),
        ("equidistant", equidistant, [0, 0, 0, 0]),
    ],
)
def test_rays_undo_the_lens(lens, distort, coefficients):
    points = np.random.default_rng(0).uniform(-1, 1, (200, 2)) * (1.0, 0.6)
    pixels = distort(points, *coefficients) * (600, 610) + (640, 360)
    rays = Camera(MATRIX, SIZE, lens, np.array(coefficients, float)).rays(pixels)
    np.testing.assert_allclose(rays[:, :2] / rays[:, 2:], points, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(rays, axis=1), 1)


def test_a_pixel_that_the_lens_cannot_produce_has_no_ray():
    camera = Camera(MATRIX, SIZE, "plumb_bob", np.array([-0.5, 0, 0, 0, 0]))
    rays = camera.rays(np.array([[650.0, 370], [5000, 360]]))
    assert np.isfinite(rays[0]).all() and np.isnan(rays[1]).all()


@pytest.mark.parametrize("lens", ["plumb_bob", "equidistant"])
def test_whatever_the_lens_a_ray_leads_back_to_its_pixel(lens):
    noise, found = np.random.default_rng(0), 0
    for _ in range(200):
        coefficients = noise.normal(0, (0.2, 0.05, 0.002, 0.002))
        camera, pixels = Camera(MATRIX, SIZE, lens, coefficients), noise.uniform(0, SIZE, (200, 2))
        misses = abs(camera.pixels(camera.rays(pixels)) - pixels)
        found += np.isfinite(misses).mean()
        assert not (misses > 0.6).any()
    assert found > 140


def test_unusable_calibrations_are_named():
    with pytest.raises(InputError, match="not calibrated"):
        Camera(np.zeros((3, 3)), SIZE)
    with pytest.raises(InputError, match="double_sphere"):
        Camera(MATRIX, SIZE, "double_sphere", np.ones(2))

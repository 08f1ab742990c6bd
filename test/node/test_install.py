"""Each way of installing gives a package that tracks away from its sources."""

import os
import subprocess
import sys

import pytest

# Fails on any import of ROS or PyTorch, and prints where the package was found.
TRACK = """
import sys
sys.modules.update(rclpy=None, torch=None, cv2=None)
import rat_core
tracker = rat_core.Tracker()
for frame in range(10):
    tracks = tracker.update([[frame, 0, frame + 50, 100]], [0.9], stamp=frame / 30)
assert tracks.ids.tolist() == [1]
print(rat_core.__file__)
"""


def pip(*arguments):
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--quiet")
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *offline], check=True)


def wheel(checkout, folder):
    pip("wheel", "--wheel-dir", folder, checkout)
    return next(folder.glob("*.whl"))


def git_url(checkout, folder):
    git = ["git", "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]):
        subprocess.run([*git, *command, *["--quiet"] * (command[0] != "add")], check=True)
    return f"git+{checkout.as_uri()}"


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", [git_url, wheel])
def test_pip_installs_a_tracker_that_needs_no_checkout(checkout, tmp_path, source):
    site = tmp_path / "site"
    pip("install", "--no-compile", "--target", site, source(checkout, tmp_path))
    installed = files(site)
    assert files(site / "rat_core") == files(checkout / "rat_core")
    environment = {**os.environ, "PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert run(sys.executable, "-c", TRACK).startswith(str(site))
    assert "track" in run(site / "bin" / "rat", "--help")
    assert files(site) == installed  # so a read-only install works


def test_colcon_installs_the_code_and_what_launch_needs(install, checkout):
    found = subprocess.check_output(install.command(sys.executable, "-c", TRACK), text=True)
    assert found.startswith(str(install.prefix))
    for folder in ("launch", "config"):
        assert files(install.share / folder) >= files(checkout / folder) != set()
    assert (install.prefix / "share/ament_index/resource_index/packages/rat_tracker_ros").exists()

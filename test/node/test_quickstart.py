"""The commands of docs/quickstart.md, run with Debian's own Python and its old apt packages.

`make test-quickstart` runs this. It needs the packages in tools/debian-packages.txt, and PyPI.
ROS comes from this venv, so both Pythons must have the same minor version.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from rat_core.formats.bags.sequence import open_bag, read_bag_tracks

pytestmark = pytest.mark.skipif(
    not os.environ.get("RAT_QUICKSTART"), reason="`make test-quickstart` runs this"
)

PAGE = (Path(__file__).parents[2] / "docs/quickstart.md").read_text()
# apt's part is done beforehand.
PREAMBLE = "set -e; sudo() { :; }; rosdep() { :; }\n"
# The ROS wheels have no `ros2` command. Without it, start the node that the launch file starts.
REPLAY_WITHOUT_LAUNCH = """
ros2() { install/rat_tracker_ros/lib/rat_tracker_ros/replay_node "${4#bag:=}" -o "${5#output:=}"; }
"""


def commands(heading):
    return re.search(rf"## {heading}\n.*?```bash\n(.*?)```", PAGE, re.DOTALL)[1]


class Machine:
    """A home folder, and shells that see only the system's Python and ROS."""

    def __init__(self, home):
        self.home = home
        self._write_ros_setup()

    def _write_ros_setup(self):
        """As in /opt/ros: ROS's packages on PYTHONPATH, and none of this venv's others."""
        from ament_index_python import get_packages_with_prefixes

        site = Path(sysconfig.get_path("purelib"))
        (self.home / "ros").mkdir()
        for name in {*get_packages_with_prefixes(), "rpyutils"} - {"rat_tracker_ros"}:
            if (site / name).is_dir():
                (self.home / "ros" / name).symlink_to(site / name)
        # An upstream `ros2 launch` may have been added to the paths.
        added = os.environ.get("PYTHONPATH", "").split(":")
        added = [path for path in added if path and not Path(path, "rat_core").exists()]
        setup = f"export PYTHONPATH={':'.join([str(self.home / 'ros'), *added])}\n"
        if ros2 := shutil.which("ros2"):
            setup += f'ros2() {{ /usr/bin/python3 {ros2} "$@"; }}\n'
        (self.home / "ros/setup.bash").write_text(setup if ros2 else setup + REPLAY_WITHOUT_LAUNCH)

    def run(self, script):
        script = script.replace("/opt/ros/jazzy", "~/ros").replace("~", str(self.home))
        variables = {"PATH": "/usr/bin:/bin", "NUMBA_CACHE_DIR": str(self.home / "cache")}
        environment = {n: v for n, v in os.environ.items() if n != "VIRTUAL_ENV"} | variables
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-c", PREAMBLE + script], env=environment, **output)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def in_new_terminal(self, script):
        lines = commands("Install on Ubuntu").splitlines()
        return self.run("\n".join([*(n for n in lines if n.startswith(("source", "cd"))), script]))

    def track(self, kitti):
        """Follow the last section. Returns its output, the input sequence and the tracks."""
        self.run("rm -rf ~/KITTI ~/ws/drive ~/ws/tracked")
        (self.home / "KITTI").symlink_to(kitti)
        output = self.in_new_terminal(commands("Track a KITTI drive"))
        sequence = open_bag(self.home / "ws/drive")
        return output, sequence, read_bag_tracks(self.home / "ws/tracked", sequence)


@pytest.fixture(scope="module")
def machine(ros, checkout, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("home"))
    shutil.copytree(checkout, machine.home / "ws/src/rat_tracker_ros")
    machine.run(commands("Install on Ubuntu"))
    return machine


def test_the_venv_keeps_the_systems_old_packages(machine):
    system = "import coverage; assert coverage.version_info < (7, 6, 1)"  # what breaks Numba
    machine.run(f"python3 -c '{system}'")
    code = "import cv2, cv_bridge, numpy as np; print(np.__version__, cv2.__file__)"
    version, opencv = machine.in_new_terminal(f"python -c '{code}'").split()
    assert version.startswith("1.") and opencv.startswith("/usr/lib/")


def test_launch_files_can_import_their_helpers_without_the_venv(machine):
    machine.in_new_terminal("/usr/bin/python3 -c 'import rat_core.formats.config'")


def test_the_first_start_says_that_it_compiles_and_tracks(machine, tmp_path):
    rows = {
        "label_02": "{} 1 Car 0 0 0 100 100 200 180 1.5 1.6 4 0 1.6 15 0\n",
        "det/yolox_car": "{},100,100,200,180,0.9\n",
    }
    for folder, row in rows.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "0010.txt").write_text("".join(map(row.format, range(10))))
    shutil.rmtree(machine.home / "cache", ignore_errors=True)
    output, _, tracks = machine.track(tmp_path)
    assert re.search(r"\[WARN\].*Compiling", output), output  # in the node's log
    assert set(tracks.ids) == {1} and len(tracks.ids) >= 8


def test_a_real_drive_is_tracked_through_the_live_node(machine, data):
    output, sequence, tracks = machine.track(data / "KITTI")
    assert "answered 294 of 294 detections" in output
    assert len(tracks.ids) > 0.7 * len(sequence.detections.scores)
    assert len(set(tracks.ids)) < len(tracks.ids) / 10

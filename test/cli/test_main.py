import os
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rat_core.cli.main import COMMANDS
from rat_core.tracking.settings import DECLARED


def run_after(preamble, *arguments, **keywords):
    code = f"import sys\n{preamble}\nfrom rat_core.cli.main import main\nsys.exit(main())"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **keywords)


def without(*packages):
    return f"sys.modules.update(dict.fromkeys({packages}))"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_loads_nothing_slow(command):
    slow = ("numpy", "numba", "cv2", "torch", "onnxruntime", "trackeval", "rosbags")
    ran = run_after(without(*slow), command, "--help")
    assert ran.returncode == 0, ran.stderr
    assert f"rat {command}" in ran.stdout.partition("examples:")[2]


def test_every_setting_is_an_option(rat):
    text = rat("track", "--help").out
    assert all(f"--{setting.name.replace('_', '-')}" in text for setting in DECLARED)


@pytest.mark.parametrize(
    ("package", "extra", "arguments"),
    [
        ("trackeval", "eval", ["evaluate", ".", "."]),
        ("distributed", "cluster", ["track", ".", "-o", "out", "--scheduler", "inproc://none"]),
    ],
)
def test_a_missing_extra_is_named_with_its_install_command(mot_folder, package, extra, arguments):
    ran = run_after(without(package), *arguments, cwd=mot_folder)
    assert ran.returncode == 4
    assert ran.stderr.endswith(f"pip install 'rat_tracker_ros[{extra}]'\n")
    assert ran.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("package", "arguments", "advice"),
    [
        (
            "cv2",
            ["render", "a", "-o", "a.mp4", "-j1"],
            "pip install 'numpy<2' 'opencv-python<4.12'",
        ),
        ("trackeval", ["evaluate", ".", "."], "in a separate venv"),
    ],
)
def test_advice_keeps_numpy_1(mot_folder, package, arguments, advice):
    old_numpy = "import numba, numpy; numpy.__version__ = '1.24.2'"
    ran = run_after(f"{without(package)}; {old_numpy}", *arguments, cwd=mot_folder)
    assert ran.returncode == 4 and advice in ran.stderr


def test_a_broken_extra_is_not_called_missing(mot_folder):
    (mot_folder / "trackeval.py").write_text("import trackeval.absent")
    ran = run_after("", "evaluate", ".", ".", cwd=mot_folder)
    assert ran.returncode == 1 and "No module named 'trackeval.absent'" in ran.stderr


def test_version(rat):
    version = ElementTree.parse(Path(__file__).parents[2] / "package.xml").findtext("version")
    assert rat("--version") == (0, f"rat {version}\n", "")


def test_tracking_needs_no_extra_and_survives_an_ascii_locale(mot_folder):
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    extras = without("trackeval", "cv2", "torch", "optuna", "jinja2", "distributed")
    ran = run_after(extras, "track", mot_folder / "a", "-o", mot_folder / "out", env=ascii_only)
    assert ran.returncode == 0, ran.stderr
    assert "3 tracks" in ran.stdout


def test_bad_input_is_one_line(rat, tmp_path):
    ran = rat("track", tmp_path / "absent", "-o", tmp_path)
    assert ran == (2, "", f"rat: error: {tmp_path / 'absent'} does not exist\n")


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_sigterm_ends_a_command_and_leaves_no_scratch_files(tmp_path, jobs):
    data, videos = tmp_path / "data", tmp_path / "videos"
    data.mkdir()
    for name in "ab":
        (data / f"{name}.csv").write_text(
            "frame,x1,y1,x2,y2,score\n1,0,0,900,900,1\n9000,0,0,9,9,1"
        )
    words = ["render", data, "-o", videos, "--fps", "30", "--preset", "iou", "--jobs", jobs]
    with subprocess.Popen([sys.executable, "-m", "rat_core.cli", *words]) as command:
        while not list(videos.glob("*/*.mp4")):
            assert command.poll() is None
            time.sleep(0.01)
        command.terminate()
    assert command.returncode == 130 and not list(videos.iterdir())


def test_config_takes_only_the_trackers_section(rat, mot_folder, tmp_path):
    config = tmp_path / "robot.yaml"
    arguments = "track", mot_folder / "a", "-o", tmp_path / "out", "--config", config
    detector = "yolo: {ros__parameters: {model: yolo.pt, max_detections: 1}}\n"
    config.write_text(detector + "tracker: {ros__parameters: {camera.height: 1.5}}")
    assert "3 tracks" in rat(*arguments).out
    config.write_text(detector + "tracker: {ros__parameters: {max_age: 30}}")
    ran = rat(*arguments)
    assert ran.code == 2 and "no setting 'max_age'" in ran.err

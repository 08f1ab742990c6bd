"""The commands, code and parameter files that the manual shows."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from rat_core.cli.main import _parser
from rat_core.formats.config import read_parameters
from rat_core.formats.video import write_video
from rat_core.runtime.model_file import shipped_models
from rat_core.stream.bag import wants_fusion
from rat_core.stream.fusion_parameters import resolve_fusion
from rat_core.stream.parameters import OPTIONS, resolve

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These download, need a GPU or take minutes, so here they are only parsed. Other tests run them.
SLOW = ("adapt", "compile", "demo", "doctor", "export", "reproduce", "train")


def blocks(language):
    found = [
        (page.stem, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
        for page in PAGES
    ]
    return {name: texts for name, texts in found if texts}


def commands(program):
    """By page, the arguments of each command that runs this program."""
    found = {}
    for page, texts in blocks("bash").items():
        for line in "".join(texts).replace("\\\n", " ").splitlines():
            words = [w for w in shlex.split(line, comments=True) if not re.match(r"[A-Z_]+=", w)]
            if words[: len(program.split())] == program.split():
                found.setdefault(page, []).append(words[len(program.split()) :])
    return found


@pytest.fixture
def workplace(rat, pictured, red_finder, red_patch, ueanet_model, tmp_path, monkeypatch):
    """A folder with every file that the manual's examples read, but KITTI."""
    monkeypatch.chdir(tmp_path)
    for name in ("MOT17-02-FRCNN", "MOT17-04-FRCNN"):
        shutil.copytree(pictured, f"MOT17/train/{name}")
    shutil.copytree(pictured / "img1", "pictures")
    Path("predictions.json").write_text(
        '[{"image_id": "000001", "category_id": 1, "bbox": [5, 5, 20, 40], "score": 0.9}]'
    )
    write_video(Path("street.mp4"), [red_patch([20, 20, 90, 160])] * 10, 10)
    Path("runs/detect/predict/labels").mkdir(parents=True)
    Path("runs/detect/predict/labels/street_1.txt").write_text("0 0.5 0.5 0.1 0.2 0.9\n")
    shutil.copy(red_finder("yolov8", metadata={"names": "['car', 'bus', 'person']"}), "yolo.onnx")
    shutil.copy(shipped_models()["stram"], "stram.onnx")
    shutil.copy(ueanet_model.with_suffix(".association.onnx"), "ueanet.association.onnx")
    for name in ("ueanet.onnx", "resnet18.onnx"):
        shutil.copy(ueanet_model, name)
    assert rat("convert", pictured, "drive").code == 0
    shutil.copytree("drive", "fleet/first")


@pytest.mark.parametrize("page", commands("rat"))
def test_commands_work(rat, workplace, page, request):
    for words in commands("rat")[page]:
        _parser(words[:1]).parse_args(words)
        if words[0].startswith(SLOW) or page == "quickstart":  # test_quickstart.py runs that page
            continue
        if any("KITTI" in word for word in words):
            data = request.getfixturevalue("data")
            for file in data.glob("KITTI/**/0010.txt"):
                file.relative_to(data).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, file.relative_to(data))
        quick = ["--jobs", "1", *(["--trials", "2"] if words[0] == "tune" else [])]
        ran = rat(*words, *quick)
        assert ran.code == 0, (words, ran.err)


@pytest.mark.parametrize("page", blocks("python"))
def test_code_runs(workplace, red_patch, page):
    supervision = pytest.importorskip("supervision")
    boxes, scores = np.array([[900.0, 500, 1000, 700]]), np.array([0.9])
    optical = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1.6], [0, 0, 0, 1]])
    given = {
        **dict.fromkeys(("boxes", "track_boxes", "detection_boxes"), boxes),
        "scores": scores,
        "ious": np.ones((1, 1)),
        "stamp": 1.0,
        "image": red_patch([20, 20, 90, 160]),
        "detections": supervision.Detections(boxes, confidence=scores),
        "boxes_3d": [[10, 0, 1, 4, 2, 2, 0]],
        "matrix": [[1000, 0, 960], [0, 1000, 540], [0, 0, 1]],
        "lidar_pose": np.eye(4),
        "optical_pose": optical,
    }
    for code in blocks("python")[page]:
        exec(code, dict(given))


@pytest.mark.parametrize("page", blocks("yaml"))
def test_parameter_files_are_read(page, tmp_path):
    for text in blocks("yaml")[page]:
        (file := tmp_path / "parameters.yaml").write_text(text)
        if page == "fusion":
            assert resolve_fusion(wants_fusion([], file, True))
        else:
            given = read_parameters(file, OPTIONS)
            assert "qos_overrides" in text or resolve(given) != resolve({})


def test_launch_files_have_the_arguments_shown():
    shared = (ROOT / "rat_tracker_ros/launching.py").read_text()
    lines = [words for page in commands("ros2 launch rat_tracker_ros").values() for words in page]
    assert lines
    for file, *arguments in lines:
        source = (ROOT / "launch" / file).read_text() + shared
        assert [each for each in arguments if f'"{each.partition(":=")[0]}"' not in source] == []


def test_make_targets_and_extras_exist():
    makefile, setup = ((ROOT / name).read_text() for name in ("Makefile", "setup.py"))
    text = "".join(page.read_text() for page in PAGES)
    shown = [words[0] for page in commands("make").values() for words in page]
    for target in shown + re.findall(r"`make ([\w-]+)", text):
        assert f"\n{target}:" in makefile
    for extras in re.findall(r'pip install "\.\[(.*?)\]"', text):
        assert all(f'"{extra}"' in setup for extra in extras.split(","))

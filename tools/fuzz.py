"""Coverage-guided fuzzing of the parsers: of ROS messages, damaged MCAP files and text.

    pip install atheris
    python tools/fuzz.py message|objects|image|geometry|mcap|text -max_total_time=60

Further arguments go to libFuzzer. The kernels run as plain Python, so that their branches guide
the search, and so that a read or write out of bounds raises instead of passing unseen.
"""

import os
import struct
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["NUMBA_DISABLE_JIT"] = "1"

import atheris
import numpy as np

with atheris.instrument_imports(include=["rat_core"]):
    from rat_core.errors import InputError
    from rat_core.formats.bags.salvage import SalvagedMcap
    from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagWriter
    from rat_core.formats.config import load_settings
    from rat_core.formats.datasets import open_sequences
    from rat_core.formats.messages.cdr import PREAMBLE, Header, read_detections, write_detections
    from rat_core.formats.messages.detectors import READERS
    from rat_core.formats.messages.geometry import Transform, read_camera_info, write_transforms
    from rat_core.formats.messages.images import (
        decode_depth,
        decode_image,
        decode_matrix,
        read_image,
        write_image,
    )
    from rat_core.formats.messages.object_kernels import read_positions
    from rat_core.stream.status import Status
    from rat_core.stream.transforms import TransformBuffer
    from rat_core.tracking.settings import Settings

LONGEST_INPUT = 8192  # bytes
_LABEL = '{"id": "7", "category": "car", "box2d": {"x1": 1, "y1": 2, "x2": 30, "y2": 40}'
_FRAME = '[{"name": "v-0000001.jpg", "videoName": "v", "frameIndex": 0, "labels": [%s}]}]'
# Sound files. Each input replaces one of them, and the first part of its path is opened.
TEXTS = {
    "csv/a.csv": "stamp,x1,y1,x2,y2,score,class\n0.1,1,2,30,40,0.9,car\n0.2,1,2,30,40,0.8,car\n",
    "csv/a.gt.csv": 'stamp;id;x;y;w;h\n"0,1";1;1;2;30;40\n',
    "mot/det/det.txt": "1,-1,1,2,30,40,0.9,-1,-1,-1\n2,-1,1,2,30,40,0.8,-1,-1,-1\n",
    "mot/gt/gt.txt": "1,1,1,2,30,40,1,1,0.5\n",
    "mot/gmc.txt": "0 1 0 0 0 1 0\n1 1 0 2 0 1 3\n",
    "mot/seqinfo.ini": "[Sequence]\nframeRate=30\nseqLength=2\nimWidth=64\nimHeight=48\n",
    "kitti/label_02/0000.txt": "0 1 Car 0 0 0.1 1 2 30 40 1.5 1.6 4 1 1 9 0.1\n",
    "kitti/det/car/0000.txt": "0,1,2,30,40,0.9\n",
    "kitti/evaluate_tracking.seqmap.training": "0000 empty 000000 000002\n",
    "bdd/labels.json": _FRAME % _LABEL,
    "bdd/boxes.json": _FRAME % (_LABEL + ', "score": 0.9'),
    "tracker.yaml": "/**:\n  ros__parameters:\n    max_hidden: 1.5\n    preset: default\n",
}


def check_message(data: bytes) -> None:
    """Any bytes are refused with an InputError, or can be answered and read again."""
    try:
        read = read_detections(data, with_ids=True)
    except InputError:
        return
    numbers = np.arange(len(read.scores))
    answer = write_detections(
        read.header,
        read.boxes,
        read.scores,
        read.classes,
        numbers,
        detection_stamp_ns=read.detection_stamp_ns,
        source=data,
        poses=read.poses,
    )
    again = read_detections(answer, with_ids=True)
    assert (again.header, again.detection_stamp_ns) == (read.header, read.detection_stamp_ns)
    assert list(again.classes) == [label or "" for label in read.classes]
    assert list(again.ids) == list(map(str, numbers))
    assert np.array_equal(again.scores, read.scores, equal_nan=True)


def check_objects(data: bytes) -> None:
    """Every type's reader refuses any bytes, or gives columns of one length."""
    for reader in READERS.values():
        with suppress(InputError):
            read = reader(data, LONGEST_INPUT)
            columns = read.boxes, read.classes, read.quaternions, read.velocities, read.positions
            assert all(column is None or len(column) == len(read.scores) for column in columns)
            read_positions(data, read.poses)


def check_image(data: bytes) -> None:
    with suppress(InputError):
        assert decode_depth(data).ndim == 2
    with suppress(InputError):
        image = read_image(data)
        decode = decode_matrix if image.encoding == "32FC1" else decode_image
        assert decode(data).shape[:2] == (image.height, image.width)


def check_geometry(data: bytes) -> None:
    """Any bytes are a calibration or are refused, and leave TF with finite poses or none."""
    for rectified in (False, True):
        with suppress(InputError):
            read_camera_info(data, rectified)
    transforms = TransformBuffer(Status())
    transforms.receive("tf", data)
    pose = transforms.lookup("odom", "camera", 1.05)
    assert pose is None or np.isfinite(pose[:3, :3]).all()


def check_mcap(file: Path, data: bytes) -> None:
    """Any bytes give messages on the listed topics, or none; nothing is raised."""
    file.write_bytes(data)
    salvaged = SalvagedMcap(file)
    assert all(message.topic in salvaged.topics for message in salvaged.messages(salvaged.topics))


def check_text(folder: Path, data: bytes) -> None:
    """Any file is read or is refused with an InputError. The first byte says which it is."""
    name = list(TEXTS)[sum(data[:1]) % len(TEXTS)]
    (folder / name).write_bytes(data[1:])
    with suppress(InputError):
        read_texts(folder / Path(name).parts[0])
    (folder / name).write_text(TEXTS[name])


def read_texts(path: Path) -> None:
    if path.is_file():
        keywords = load_settings(path)
        Settings().changed(**{k: v for k, v in keywords.items() if hasattr(Settings, k)})
    else:
        for sequence in open_sequences(path):
            next(sequence.frames(), None)


def sample_texts(folder: Path) -> list[bytes]:
    for name, text in TEXTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for path in folder.iterdir():
        read_texts(path)
    return [bytes([number]) + text.encode() for number, text in enumerate(TEXTS.values())]


def sample_messages() -> list[bytes]:
    """Today's layout, and Foxy's, in which an empty image and a flag come before the id."""
    one, three = (
        write_detections(Header(5, "camera"), np.ones((n, 4)), np.ones(n), ["car", "", "7"][:n])
        for n in (1, 3)
    )
    empty_string = struct.pack("<I4x", 1)
    image = bytes(8) + empty_string + bytes(8) + empty_string + bytes(8)
    return [one, three, one[:-5] + image + bytes(4) + one[-5:]]


def sample_objects() -> list[bytes]:
    """Two detections of zeros, which Autoware's types accept, and with every string empty."""
    start = PREAMBLE + struct.pack("<8xI4xI", 1, 2)
    return [
        *sample_messages(),
        start + bytes(2000),
        start + 250 * struct.pack("<I4x", 1),
        start + 250 * struct.pack("<4xI", 1),
    ]


def sample_images() -> list[bytes]:
    kinds = {"32FC1": "<f4", "bayer_rggb16": "<u2", "yuyv": "<u2", "mono8": "u1"}
    return [write_image(Header(0), np.ones((2, 4), number), name) for name, number in kinds.items()]


def sample_geometry() -> list[bytes]:
    """A `TFMessage` and a `CameraInfo`."""
    links = [Transform("odom", "camera", t, (t, 0, 0, 0, 0, t / 10, 1)) for t in (1.0, 1.1)]
    matrices = (*np.eye(3).flat, *np.eye(3).flat, *np.eye(3, 4).flat)
    info = struct.pack("<8xI4xIII4xI4x30d24x?", 1, 48, 64, 1, 0, *matrices, False)
    return [write_transforms(links), PREAMBLE + info]


def sample_mcap(file: Path) -> bytes:
    with BagWriter(file) as bag:
        for time_ns, data in enumerate(sample_messages()):
            bag.write("/detections", DETECTIONS_TYPE, time_ns, data)
    return file.read_bytes()


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in (
        "message",
        "objects",
        "image",
        "geometry",
        "mcap",
        "text",
    ):
        sys.exit(__doc__)
    np.seterr(all="ignore")  # compiled code overflows silently too
    with TemporaryDirectory() as corpus, TemporaryDirectory() as scratch:
        file = Path(scratch, "fuzz.mcap")
        samples, check = sample_messages(), check_message
        if sys.argv[1] == "objects":
            samples, check = sample_objects(), check_objects
        if sys.argv[1] == "image":
            samples, check = sample_images(), check_image
        if sys.argv[1] == "geometry":
            samples, check = sample_geometry(), check_geometry
        if sys.argv[1] == "mcap":
            samples, check = [sample_mcap(file)], partial(check_mcap, file)
        if sys.argv[1] == "text":
            samples, check = sample_texts(Path(scratch)), partial(check_text, Path(scratch))
        for number, sample in enumerate(samples):
            Path(corpus, str(number)).write_bytes(sample)
        atheris.Setup([sys.argv[0], corpus, f"-max_len={LONGEST_INPUT}", *sys.argv[2:]], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

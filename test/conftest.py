"""Fixtures for every test."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from platformdirs import user_cache_path

# Property tests draw the same cases on every run, and a busy machine does not fail them.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# No test talks to another machine.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

# Compiled kernels are slow to make, so they alone stay in the user's cache.
os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("rat_tracker_ros")))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The folder of real benchmark data that RAT_DATA names."""
    if not os.environ.get("RAT_DATA"):
        pytest.skip("RAT_DATA does not name a folder of real benchmark data")
    folder = Path(os.environ["RAT_DATA"]).resolve()
    if not folder.is_dir():
        pytest.fail(f"RAT_DATA names {folder}, which is not a folder")
    return folder


@pytest.fixture(scope="session")
def scenery():
    """Makes a BGR picture of a (width, height), with detail at every scale as a street has."""
    cv2 = pytest.importorskip("cv2")

    @cache
    def paint(size, seed):
        generator = np.random.default_rng(seed)
        grids = [(size[1] // cell + 2, size[0] // cell + 2, 3) for cell in (6, 20, 70)]
        layers = [cv2.resize(generator.integers(0, 86, grid, np.uint8), size) for grid in grids]
        return sum(layers)

    return lambda size, seed=0: paint(size, seed).copy()


@pytest.fixture(scope="session")
def ueanet_model(tmp_path_factory):
    """A tiny UEANet that `rat train` has taught, with pseudo identities, on drawn scenes."""
    pytest.importorskip("timm", reason="the train extra is not installed")
    from rat_core.cli.main import main

    model = tmp_path_factory.mktemp("ueanet") / "my model.onnx"
    network = "--backbone test_resnet --no-pretrained --size 160 96 --strides 8 16 --channels 32"
    training = "--simulate 8 --epochs 8 --batch-size 8 --learning-rate 0.002 --embedding-size 32"
    assert main(["train", "ueanet", "-o", str(model), *network.split(), *training.split()]) == 0
    return model


@pytest.fixture
def rig_folder(tmp_path):
    """A lidar that drives north at 5 m/s for 3 s, past a parked and a moving car."""
    folder = tmp_path / "rigs" / "drive"
    folder.mkdir(parents=True)
    poses, boxes = ["stamp,x,y,z,qx,qy,qz,qw"], ["stamp,x,y,z,length,width,height,yaw,score,class"]
    truth = ["stamp,id,x,y,z,length,width,height,yaw,class"]
    for step in range(30):
        stamp, north = f"{100 + step / 10:.1f}", step / 2
        poses.append(f"{stamp},0.0,{north},1.5,0.0,0.0,0.707107,0.707107")
        for car, (x, y) in enumerate([(4.0, 30.0), (-4.0, 10.0 + step)], start=1):
            truth.append(f"{stamp},{car},{x},{y},0.75,4.5,1.8,1.5,1.5708,car")
            boxes.append(f"{stamp},{y - north},{-x},-0.75,4.5,1.8,1.5,0.0,0.9,car")
    for name, rows in {"lidar.poses": poses, "lidar": boxes, "truth": truth}.items():
        (folder / f"{name}.csv").write_text("\n".join(rows) + "\n")
    return folder


@pytest.fixture
def camera_rig(rig_folder):
    """That drive, also with a forward camera `front` whose frames fall between the lidar's."""
    poses, boxes = ["stamp,x,y,z,qx,qy,qz,qw"], ["stamp,x1,y1,x2,y2,score,class"]
    for step in np.arange(30) + 0.5:
        stamp, north = f"{100 + step / 10:.2f}", step / 2
        poses.append(f"{stamp},0.0,{north},1.5,-0.707107,0.0,0.0,0.707107")
        for x, y in [(4.0, 30.0), (-4.0, 10.0 + step)]:
            scales = 700 / (y - north + np.array([-2.25, 2.25]))
            columns = 640 + np.outer([x - 0.9, x + 0.9], scales)
            box = columns.min(), 360, columns.max(), 360 + 1.5 * scales[0]
            boxes.append(f"{stamp},{','.join(f'{edge:.1f}' for edge in box)},0.9,car")
    for name, rows in {"front.poses": poses, "front": boxes}.items():
        (rig_folder / f"{name}.csv").write_text("\n".join(rows) + "\n")
    matrix = "{rows: 3, cols: 3, data: [700, 0, 640, 0, 700, 360, 0, 0, 1]}"
    calibration = f"image_width: 1280\nimage_height: 720\ncamera_matrix: {matrix}\n"
    (rig_folder / "front.yaml").write_text(calibration)
    np.save(rig_folder / "front.embeddings.npy", np.tile(np.eye(2, 8), (30, 1)))
    return rig_folder


@pytest.fixture
def cluster(tmp_path_factory):
    """Two Dask workers on loopback."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster

"""The self-check and the move to the CPU, with faults put into a stand-in for the GPU."""

import numpy as np
import pytest

from rat_core import InputError, Tracker
from rat_core.errors import GpuError
from rat_core.runtime.backend import CpuBackend, open_backend
from rat_core.simulation.crowd import crowd
from rat_core.vision.detector import open_detector


def fall_off_the_bus(result):
    raise GpuError("the GPU has fallen off the bus")


def test_a_gpu_that_agrees_is_used(host_gpu):
    tracker = Tracker()
    before = host_gpu.launches
    tracker.update([[0, 0, 50, 100]], [0.9], 0.0)
    assert (tracker.backend, tracker.fallback) == ("tensorrt", None)
    assert host_gpu.launches == before + 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda result: result * 1.01,
        lambda result: result * np.nan,
        lambda result: result[::-1],
        lambda result: result + (len(result) == 1024),
    ],
    ids=["slightly off", "not finite", "rows reversed", "wrong at one size"],
)
def test_a_gpu_that_disagrees_is_not(host_gpu, spoil, caplog):
    host_gpu.spoil = spoil
    tracker = Tracker()
    assert tracker.backend == "cpu"
    assert "failed its self-check" in tracker.fallback and "self-check" in caplog.text
    with pytest.raises(InputError, match="'tensorrt' cannot run: it failed its self-check"):
        Tracker(backend="tensorrt")


def test_half_precision_is_allowed_more(host_gpu):
    host_gpu.spoil = lambda result: result * 1.01
    assert Tracker(backend="auto-fp16").backend == "tensorrt-fp16"
    host_gpu.spoil = lambda result: result * 1.1
    assert Tracker(backend="auto-fp16").backend == "cpu"


def test_a_graph_that_padding_would_change_is_kept_on_the_cpu(host_gpu, graph_from):
    model = graph_from("(float[N, 4] x) => (float[N, 4] y) { y = Softmax<axis = 0>(x) }")
    assert "self-check" in open_backend("auto", model).fallback


@pytest.mark.parametrize("name", ["auto", "tensorrt"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(fall_off_the_bus, "off the bus"), (lambda result: result + np.inf, "not finite")],
)
def test_a_fault_while_running_loses_no_track(host_gpu, name, spoil, cause, caplog):
    tracker, reference = Tracker(backend=name), Tracker(backend="cpu")
    for number, frame in enumerate(crowd(10, 20)):
        if number == 10:
            assert tracker.backend == "tensorrt"
            host_gpu.spoil, host_gpu.launches = spoil, 0
        tracks = tracker.update(*frame)
        assert np.array_equal(tracks.ids, reference.update(*frame).ids)
    assert len(tracks) > 5
    assert tracker.backend == "cpu" and cause in tracker.fallback
    assert host_gpu.launches == 1 and caplog.text.count("The CPU takes over") == 1


def test_bad_inputs_are_not_blamed_on_the_gpu(host_gpu, reid):
    model, (crop,) = reid
    gpu = open_backend("tensorrt", model, [crop])
    assert np.isnan(gpu.run([crop * np.nan])[0]).all()
    with pytest.raises(Exception, match="crops"):
        gpu.run([crop[:, :2]])
    assert (gpu.name, gpu.fallback) == ("tensorrt", None)


def test_above_the_largest_size_results_are_right_and_the_gpu_stays(host_gpu, reid):
    model, example = reid
    gpu, host_gpu.launches = open_backend("tensorrt", model, example), 0
    for count, launches in ((32, 1), (33, 1), (5, 2)):
        crops = [np.random.default_rng(count).random((count, 3, 64, 32), np.float32)]
        assert np.allclose(gpu.run(crops)[0], CpuBackend(model).run(crops)[0], atol=1e-5)
        assert host_gpu.launches == launches


def test_a_fault_under_the_appearance_network_is_reported_too(host_gpu, reid):
    tracker = Tracker("bytetrack", appearance=str(reid[0].path), camera_motion=False)
    assert tracker.fallback is None
    host_gpu.spoil = lambda result: result * np.nan
    tracker = Tracker("bytetrack", appearance=str(reid[0].path), camera_motion=False)
    assert "self-check" in tracker.fallback


@pytest.mark.parametrize("layout", ["yolov8", "yolo-nms", "detr", "rt-detr-official"])
def test_a_detector_runs_through_the_padded_buffers(host_gpu, red_finder, red_patch, layout):
    path, picture = red_finder(layout, free=layout == "detr"), red_patch([120, 60, 220, 200])
    detector = open_detector(path, "tensorrt")
    detector.detect(picture)  # a graph of any size is set up by its first image
    host_gpu.launches = 0
    found = detector.detect(picture)
    assert host_gpu.launches == 1 and detector.backend.name == "tensorrt"
    np.testing.assert_array_equal(found.boxes, open_detector(path, "cpu").detect(picture).boxes)
    host_gpu.spoil = lambda result: result + 0.5
    with pytest.raises(InputError, match="self-check"):
        open_detector(path, "tensorrt").detect(picture)

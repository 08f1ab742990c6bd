"""A tracker can be copied and pickled, so everything in it that holds a network must be too."""

import pickle
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

from rat_core.runtime import backend
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import open_model
from rat_core.vision.appearance.embedder import open_appearance

IMAGE = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
BOXES = [[5, 5, 30, 50], [40, 0, 70, 40]]


@pytest.fixture(params=[deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def copy(request):
    return request.param


def assert_same_results(first, second, inputs):
    for got, expected in zip(first.run(inputs), second.run(inputs), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_a_cpu_back_end_is_copied(shipped, samples_of, copy):
    original = open_backend("cpu", shipped)
    assert_same_results(copy(original), original, samples_of(shipped)[0])


def test_a_gpu_back_end_opens_again_by_name(host_gpu, reid, copy):
    original = open_backend("tensorrt-fp16", *reid)
    copied = copy(original)
    assert copied.name == "tensorrt-fp16"
    assert_same_results(copied, original, reid[1])
    assert not np.shares_memory(copied.run(reid[1])[0], original.run(reid[1])[0])


def test_a_copy_of_auto_takes_the_cpu_where_there_is_no_gpu(host_gpu, reid, monkeypatch):
    pickled = pickle.dumps(open_backend("auto", *reid))
    monkeypatch.setattr(backend, "absence", lambda runtime: "no TensorRT here")
    assert pickle.loads(pickled).name == "cpu"


def test_a_copy_does_not_go_back_to_a_gpu_that_failed(host_gpu, reid, copy):
    original = open_backend("tensorrt", *reid)
    host_gpu.spoil = lambda result: result * np.nan
    original.run(reid[1])
    copied = copy(original)
    assert copied.name == "cpu" and "not finite" in copied.fallback


def test_a_cuda_back_end_carries_its_weights(default, frames, tmp_path, monkeypatch, copy):
    cuda = pytest.importorskip("rat_core.runtime.cuda")
    monkeypatch.setattr(backend, "_gpu_class", lambda *_: lambda *a: cuda.TorchGpu(*a, "cpu"))
    files = [shutil.copy(each, tmp_path) for each in default.path.parent.glob("default.*")]
    original = open_backend("cuda", open_model(tmp_path / "default.onnx"))
    for file in files:
        Path(file).unlink()
    assert_same_results(copy(original), original, frames[-1])


def test_appearances_work_in_another_process_without_their_files(reid):
    originals = [open_appearance(source, "cpu") for source in ("colour", reid[0].path)]
    reid[0].path.unlink()
    script = """if True:
        import pickle, sys
        appearances, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump([each(*arguments) for each in appearances], sys.stdout.buffer)
    """
    given = pickle.dumps((deepcopy(originals), IMAGE, BOXES))
    results = pickle.loads(subprocess.check_output([sys.executable, "-c", script], input=given))
    for original, result in zip(originals, results, strict=True):
        np.testing.assert_array_equal(result, original(IMAGE, BOXES))

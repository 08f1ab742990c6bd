import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from rat_core import InputError, Tracker
from rat_core.runtime.backend import absence

without_tensorrt = pytest.mark.skipif(not absence("tensorrt"), reason="TensorRT is installed")


@pytest.mark.parametrize("preset", ["default", "bytetrack"])
def test_an_unknown_name_lists_the_known_ones(preset):
    with pytest.raises(InputError, match=r"no back end 'tensorRT'.*auto, cpu, tensorrt, cuda"):
        Tracker(preset, backend="tensorRT")


@without_tensorrt
@pytest.mark.parametrize("name", ["auto", "auto-fp16"])
def test_having_no_tensorrt_is_explained_but_is_no_fault(name, caplog):
    caplog.set_level("INFO", "rat_core.runtime")
    tracker = Tracker(backend=name)
    assert (tracker.backend, tracker.fallback) == ("cpu", None)
    assert [record.levelname for record in caplog.records] == ["INFO"]
    assert "on the CPU" in caplog.text and "is not installed" in caplog.text


@without_tensorrt
def test_without_tensorrt_nothing_for_a_gpu_is_imported():
    script = """if True:
        import sys
        from rat_core.runtime.backend import open_backend
        from rat_core.runtime.model_file import open_model, shipped_models
        open_backend("auto", open_model(shipped_models()["default"]))
        print(*{"torch", "onnx", "tensorrt", "cuda.bindings"} & set(sys.modules), end="")
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b""


@without_tensorrt
def test_tensorrt_asked_for_by_name_says_how_to_install_it():
    with pytest.raises(InputError, match=r"not installed; try pip install .*\[tensorrt\]"):
        Tracker(backend="tensorrt")


def test_tensorrt_without_a_driver(rtx_as_tensorrt):
    tracker = Tracker()
    assert tracker.backend == "cpu" and tracker.fallback.startswith("TensorRT cannot run: ")
    assert len(tracker.update([[0, 0, 50, 100]], [0.9], 0.0)) == 1
    with pytest.raises(InputError, match=r"'tensorrt' cannot run: .*(driver|NoDevice)"):
        Tracker(backend="tensorrt")


def test_jetpack_6_0_runs_on_the_cpu_and_says_why(rtx_as_tensorrt, monkeypatch):
    """A stand-in for its TensorRT 8.6, which has no strongly typed networks."""
    flags = SimpleNamespace(EXPLICIT_BATCH=0, EXPLICIT_PRECISION=1)
    old = SimpleNamespace(__version__="8.6.2", NetworkDefinitionCreationFlag=flags)
    monkeypatch.setattr(rtx_as_tensorrt, "trt", old)
    tracker = Tracker()
    assert tracker.backend == "cpu" and "TensorRT 8.6.2 is too old" in tracker.fallback
    with pytest.raises(InputError, match=r"too old: 10\.3 or later .* JetPack 6\.1"):
        Tracker(backend="tensorrt")


def test_tracking_starts_no_telemetry(tmp_path):
    """ONNX Runtime's would keep a device id and a queue of events in the user's cache."""
    kept = {name: os.environ[name] for name in ("PATH", "NUMBA_CACHE_DIR")}
    command = [sys.executable, "-c", "import rat_core; rat_core.Tracker()"]
    subprocess.run(command, env=kept | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())

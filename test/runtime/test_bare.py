"""`make test-gpu` must work on a borrowed machine, which has none of the other packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ABSENT = "cv2 hypothesis lz4 onnx platformdirs rosbags safetensors scipy timm tqdm yaml"
RUN = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
sys.path.append("benchmarks")
import gpu_speed, pytest, rat_core.training.metres_model
sys.exit(pytest.main(sys.argv[2:]))
"""


def test_the_gpu_tests_and_timings_need_few_packages():
    pytest.importorskip("torch")
    pytest.importorskip("cuda.bindings")
    quick = "tracked_frames or pinned or capture and not self_check"
    arguments = "--confcutdir=test/runtime", "test/runtime/test_hardware.py", "-k", quick
    variables = {"RAT_GPU": "stand-in", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-c", RUN, ABSENT, *arguments],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and " 4 passed" in done.stdout, done.stdout + done.stderr

"""The CPU cores that this process may use, some of which a Jetson's power modes switch off."""

import os
import subprocess
import sys
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_offline_cores(cpu_folder: Path = Path("/sys/devices/system/cpu")) -> None:
    """Raise an `ImportError` if offline cores would make ONNX Runtime abort this process.

    Some of its Arm builds, from 1.21 on, abort as they load. An abort cannot be caught, so the
    installed build is tried in another process.
    """
    try:
        online, present = ((cpu_folder / n).read_text().strip() for n in ("online", "present"))
    except OSError:  # not Linux, or a container without /sys
        return
    if online == present:
        return
    trial = subprocess.run([sys.executable, "-c", "import onnxruntime"], capture_output=True)
    if trial.returncode < 0:  # killed by a signal
        raise ImportError(
            f"ONNX Runtime aborts here, where only CPU cores {online} of {present} are online. "
            "Run `pip install 'onnxruntime<1.21'`, or choose a power mode with all cores "
            "(`nvpmodel` on a Jetson)"
        )

"""Multi-object tracking from boxes, without ROS."""

import os
import platform
from typing import TYPE_CHECKING, Any

from rat_core.cores import check_offline_cores
from rat_core.errors import InputError

if TYPE_CHECKING:
    from rat_core.geometry.camera import Camera
    from rat_core.tracking.fusion.report import Tracks3D
    from rat_core.tracking.offline.tracker import track_offline
    from rat_core.tracking.staged.ram import Ram
    from rat_core.tracking.tracker import Tracker
    from rat_core.tracking.tracker3d import Tracker3D
    from rat_core.tracking.tracks import Tracks

__all__ = [
    "Camera",
    "InputError",
    "Ram",
    "Tracker",
    "Tracker3D",
    "Tracks",
    "Tracks3D",
    "track_offline",
]

# ONNX Runtime reads this as it loads. Without it, its wheels send usage events to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
if platform.machine() == "aarch64":
    check_offline_cores()


def _load(name: str) -> Any:
    """Import the public classes on first use, as Numba loads too slowly for `rat --help`."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        if name == "track_offline":  # apart from the rest, as it loads SciPy
            from rat_core.tracking.offline.tracker import track_offline

            return track_offline
        from rat_core.geometry.camera import Camera
        from rat_core.tracking.fusion.report import Tracks3D
        from rat_core.tracking.staged.ram import Ram
        from rat_core.tracking.tracker import Tracker
        from rat_core.tracking.tracker3d import Tracker3D
        from rat_core.tracking.tracks import Tracks
    except AttributeError as error:  # Python would report only that `name` does not exist
        raise ImportError(f"a package that {name} needs failed to load: {error}") from error
    globals().update(Ram=Ram, Tracker=Tracker, Tracks=Tracks)
    globals().update(Camera=Camera, Tracker3D=Tracker3D, Tracks3D=Tracks3D)
    return globals()[name]


if not TYPE_CHECKING:  # a type checker would take any misspelt name for Any
    __getattr__ = _load

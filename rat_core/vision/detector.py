"""Opening a detector's ONNX file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rat_core.cores import usable_cores
from rat_core.errors import InputError
from rat_core.models.kinds import UEANET
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import open_graph
from rat_core.vision.detection.detected import Detected, Detector
from rat_core.vision.detection.exported import ExportedDetector
from rat_core.vision.detection.ueanet import UeanetDetector

_UNNAMED = "numbers; to name them, list them one a line in yolo.names beside yolo.onnx"


def open_detector(path: Path | str, backend: str = "auto", scaling: str | None = None) -> Detector:
    """Open an export of YOLO, YOLOX, DETR or RT-DETR, or a file from `rat train ueanet`.

    Args:
        path: The ONNX file.
        backend: Where the network runs. On the CPU it uses every core.
        scaling: One of `SCALINGS`, for a network that was not trained on its family's usual pixels.
    """
    model = open_graph(Path(path).expanduser(), threads=usable_cores())
    if not model.about:
        return ExportedDetector(model, backend, scaling)
    if model.kind != UEANET:
        raise InputError(f"{model.path} is a {model.kind!r} model, where a detector is needed")
    return UeanetDetector(model, open_backend(backend, model))


def chosen_classes(detector: Detector, wanted: Iterable[str]) -> list[str]:
    """The detector's own names for classes that are given by name, in any case, or by number."""
    names, chosen = list(detector.classes), []
    by_name = {name.lower(): name for name in names}
    for text in wanted:
        if text.lower() in by_name:
            chosen.append(by_name[text.lower()])
        elif text.isdecimal() and (not names or int(text) < len(names)):
            chosen.append(names[int(text)] if names else str(int(text)))
        else:
            known = ", ".join(dict.fromkeys(names)) or _UNNAMED
            raise InputError(f"the detector has no class {text!r}; its classes are {known}")
    return chosen


def of_classes(found: Detected, names: dict[str, str]) -> Detected:
    """Only the detections whose class is a key of `names`, renamed to its value."""
    found = found.rows(np.array([name in names for name in found.classes], bool))
    return found._replace(classes=np.array([names[name] for name in found.classes], object))

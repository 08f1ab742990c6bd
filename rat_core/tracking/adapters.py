"""supervision's `Detections` and Ultralytics' `Results`, as a tracker's input and output.

Neither package is imported. Their objects are recognised by their attributes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np

from rat_core.errors import InputError
from rat_core.tracking.tracks import Tracks


class _SupervisionDetections(Protocol):
    tracker_id: Any


class _UltralyticsResults(Protocol):
    orig_img: Any


Detections = TypeVar("Detections", bound=_SupervisionDetections | _UltralyticsResults)
Update = Callable[..., Tracks]  # takes the keywords of `Tracker.update`, all but the stamp

_EXACT_IN_FLOAT32 = 2**24


def is_adaptable(detections: Any) -> bool:
    """Whether this is an object of either package, or the list that Ultralytics wraps one in."""
    if isinstance(detections, list) and detections:
        detections = detections[0]
    return hasattr(detections, "tracker_id") or hasattr(detections, "orig_shape")


def with_track_ids(detections: Any, update: Update, cues: dict[str, Any]) -> Any:
    """Track one frame, and return a new object of the same type with the rows that have an id.

    The `cues`, which are keywords of `update`, replace any that the detections supply.
    """
    cues = {name: value for name, value in cues.items() if value is not None}
    if hasattr(detections, "tracker_id"):
        return _track_supervision(detections, update, cues)
    if hasattr(detections, "orig_img"):
        return _track_ultralytics(detections, update, cues)
    wanted = "one frame's supervision Detections or Ultralytics Results"
    hint = ", such as model(image)[0]" if is_adaptable(detections) else ""
    raise InputError(f"detections must be {wanted}{hint}; not a {type(detections).__name__}")


def _track_supervision(detections: Any, update: Update, cues: dict[str, Any]) -> Any:
    scores, classes, data = detections.confidence, detections.class_id, detections.data
    frame = {
        "boxes": detections.xyxy,
        "scores": np.ones(len(detections)) if scores is None else scores,
        "classes": data.get("class_name") if classes is None else classes,
        "angles": _angles(data["xyxyxyxy"]) if "xyxyxyxy" in data else None,
    }
    rows, ids = _rows_and_ids(update(**frame | cues))
    return replace(detections[rows], tracker_id=ids)


def _track_ultralytics(results: Any, update: Update, cues: dict[str, Any]) -> Any:
    field = "boxes" if getattr(results, "obb", None) is None else "obb"
    given = getattr(results, field)
    if given is None:
        raise InputError("these Ultralytics results have no boxes; use a model that detects")
    boxes = given.cpu().numpy()
    frame = {
        "boxes": boxes.xyxy,
        "scores": boxes.conf,
        "classes": boxes.cls.astype(np.int64),
        "angles": _angles(boxes.xyxyxyxy) if field == "obb" else None,
        "image": results.orig_img if results.orig_img.shape[2:] in ((), (1,), (3,)) else None,
        "image_size": results.orig_shape[::-1],
    }
    rows, ids = _rows_and_ids(update(**frame | cues))

    # Ultralytics keeps the id in a column of floats, between the box and the score.
    kept, is_small = boxes.data[rows], ids.max(initial=0) <= _EXACT_IN_FLOAT32
    table = np.column_stack([kept[:, : 5 if field == "obb" else 4], ids, kept[:, -2:]])
    if isinstance(given.data, np.ndarray):
        table = table.astype(np.float32 if is_small else np.float64)
    else:
        table = (given.data.float() if is_small else given.data.double()).new_tensor(table)
    tracked = results[rows]
    setattr(tracked, field, type(given)(table, given.orig_shape))
    return tracked


def _rows_and_ids(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """The detections that have a track, in the caller's order, and their ids."""
    order = np.argsort(tracks.detection_indices)
    return tracks.detection_indices[order], tracks.ids[order]


def _angles(corners: Any) -> np.ndarray:
    """The direction (N,) of the longer side of rectangles with corners (N, 4, 2), in radians."""
    sides = np.diff(np.asarray(corners, float).reshape(-1, 4, 2)[:, :3], axis=1)
    longer = sides[np.arange(len(sides)), np.square(sides).sum(axis=2).argmax(axis=1)]
    return np.arctan2(longer[:, 1], longer[:, 0])

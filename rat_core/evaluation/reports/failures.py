"""A sequence's errors: each true object's timeline, and the longest failures."""

import base64
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rat_core.evaluation.matching import UNMATCHED, Matching, match
from rat_core.evaluation.overlay import FALSE, MISSED, SWITCH
from rat_core.evaluation.saved_runs import SavedResults
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image
from rat_core.vision.drawing import draw_boxes

WORST = 6  # failures of each kind that are kept
_CROP_SIDE = 160  # px
_COLOURS = {"switch": SWITCH, "miss": MISSED, "false": FALSE}


class _Failure(NamedTuple):
    kind: str
    frames: int  # how many it affects
    what: str
    first: int
    last: int
    boxes: dict[int, NDArray[np.float64]]  # to show, by frame


def explain(saved: SavedResults, classes: list[str]) -> dict[str, Any]:
    """The timelines and worst failures of one sequence's results, as plain JSON."""
    sequence, tracks = saved.open()
    matching = match(sequence, tracks, classes)
    numbers = sequence.frame_numbers.tolist()
    identities = list(_rows_by_id(matching.truth.ids, matching.scored))
    kinds = (_switches(matching, identities), _misses(matching, identities), _false(matching))
    worst = [each for kind in kinds for each in sorted(kind, key=lambda f: -f.frames)[:WORST]]
    crops = _crops(sequence, worst)
    return {
        "first": min(numbers, default=0),
        "last": max(numbers, default=0),
        "identities": [_timeline(matching, rows, numbers) for rows in identities],
        "failures": [
            {
                "kind": failure.kind,
                "frames": failure.frames,
                "what": failure.what,
                "sequence": sequence.name,
                "first": numbers[failure.first],
                "last": numbers[failure.last],
                "crops": pictures,
            }
            for failure, pictures in zip(worst, crops, strict=True)
        ],
    }


def _rows_by_id(ids: NDArray[np.int64], among: NDArray[np.bool_]) -> Iterator[NDArray[np.int64]]:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return _segments(rows, ids[rows])


def _segments(rows: NDArray[np.int64], *keys: NDArray[Any]) -> Iterator[NDArray[np.int64]]:
    """The rows, cut wherever any of the keys changes."""
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(keys).any(axis=0)) + 1)


def _unbroken(rows: NDArray[np.int64], frames: NDArray[np.int64]) -> NDArray[np.int64]:
    """A key that stays the same while the rows' frames are consecutive."""
    return frames[rows] - np.arange(len(rows))


def _track_ids(matching: Matching, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    partners = matching.partner[rows]
    ids = np.full(len(rows), UNMATCHED)
    ids[partners != UNMATCHED] = matching.tracks.ids[partners[partners != UNMATCHED]]
    return ids


def _timeline(matching: Matching, rows: NDArray[np.int64], numbers: list[int]) -> dict[str, Any]:
    frames = matching.truth.frames
    spans = []
    for part in _segments(rows, _track_ids(matching, rows), _unbroken(rows, frames)):
        track = int(_track_ids(matching, part)[0]) if matching.partner[part[0]] >= 0 else None
        spans.append([numbers[frames[part[0]]], numbers[frames[part[-1]]], track])
    return {
        "id": int(matching.truth.ids[rows[0]]),
        "class": str(matching.truth.classes[rows[0]]),
        "spans": spans,
        "switches": [numbers[frame] for frame in frames[rows[matching.switched[rows]]]],
    }


def _switches(matching: Matching, identities: list[NDArray[np.int64]]) -> Iterator[_Failure]:
    """A switch counts the shorter of the segments on its two sides."""
    truth = matching.truth
    for rows in identities:
        rows = rows[matching.partner[rows] != UNMATCHED]
        for before, after in pairwise(_segments(rows, _track_ids(matching, rows))):
            ends = np.array([before[-1], after[0]])
            if matching.switched[after[0]]:
                old, new = _track_ids(matching, ends)
                what = f"object {truth.ids[after[0]]} went from track {old} to track {new}"
                first, last = truth.frames[ends].tolist()
                boxes = {first: truth.boxes[ends[0]], last: truth.boxes[ends[1]]}
                yield _Failure("switch", min(len(before), len(after)), what, first, last, boxes)


def _misses(matching: Matching, identities: list[NDArray[np.int64]]) -> Iterator[_Failure]:
    for rows in identities:
        what = f"object {matching.truth.ids[rows[0]]} had no track"
        yield from _unmatched(
            "miss", what, matching.truth, rows[matching.partner[rows] == UNMATCHED]
        )


def _false(matching: Matching) -> Iterator[_Failure]:
    for rows in _rows_by_id(matching.tracks.ids, matching.false):
        what = f"track {matching.tracks.ids[rows[0]]} matched no object"
        yield from _unmatched("false", what, matching.tracks, rows)


def _unmatched(
    kind: str, what: str, table: BoxTable, rows: NDArray[np.int64]
) -> Iterator[_Failure]:
    for part in _segments(rows, _unbroken(rows, table.frames)):
        middle = part[len(part) // 2]
        boxes = {int(table.frames[middle]): table.boxes[middle]}
        yield _Failure(kind, len(part), what, table.frames[part[0]], table.frames[part[-1]], boxes)


def _crops(sequence: Sequence, failures: list[_Failure]) -> list[list[dict[str, Any]]]:
    """Each failure's boxes as frame number and JPEG, from one pass over the images."""
    crops: list[list[dict[str, Any]]] = [[] for _ in failures]
    frames = sorted({frame for failure in failures for frame in failure.boxes})
    images = sequence.images(frames) if sequence.images else ()
    for frame, image in zip(frames, images, strict=False):
        for failure, pictures in zip(failures, crops, strict=True):
            if frame in failure.boxes and image is not None:
                jpeg = _crop(image, failure.boxes[frame], _COLOURS[failure.kind])
                pictures.append({"frame": int(sequence.frame_numbers[frame]), "jpeg": jpeg})
    return crops


def _crop(image: Image, box: NDArray[np.float64], colour: tuple[int, int, int]) -> str:
    """A square around the box with some of its surroundings, as base64 JPEG."""
    scale = _CROP_SIDE / max(1.4 * np.abs(box[2:] - box[:2]).max(), 32)
    shift = _CROP_SIDE / 2 - scale * (box[:2] + box[2:]) / 2
    warp = np.column_stack([scale * np.eye(2), shift])
    crop = np.asarray(cv2.warpAffine(image, warp, (_CROP_SIDE, _CROP_SIDE)), np.uint8)
    draw_boxes(crop, scale * box + np.tile(shift, 2), colour)
    jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return base64.b64encode(jpeg.tobytes()).decode()

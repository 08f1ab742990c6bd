"""A video of a sequence's tracks, with their errors marked where there is ground truth."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rat_core.errors import InputError
from rat_core.evaluation.birds_eye import SIDE, draw_from_above
from rat_core.evaluation.fusing import as_scored
from rat_core.evaluation.running import TrackerSetup
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.boxes3d import projected_boxes
from rat_core.formats.results import read_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG, Source
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image, first_image, write_video
from rat_core.jobs.runner import Job
from rat_core.progress import progress
from rat_core.vision.drawing import Trails, blank_canvas, draw_boxes, draw_tracks
from rat_core.vision.labels import Labels

MISSED, FALSE, SWITCH = (0, 140, 255), (60, 60, 255), (255, 60, 255)  # BGR
_SWITCH_SHOWN_FOR = 0.5  # s; one frame is too brief to see
_CANVAS_SIDES = (320, 1920)  # px; a blank canvas whose longer side is outside these is rescaled
_MARGIN = np.array([-3, -3, 3, 3])  # px; keeps a mark from hiding the track's own box


def render(
    sequence: Sequence,
    tracks: BoxTable,
    path: Path,
    errors: bool = True,
    classes: list[str] | None = None,
) -> None:
    """Write the video. With `errors`, those in `classes` (default: all scored ones) are marked."""
    draw = draw_views if sequence.sensors else draw_frames
    images = draw(sequence, tracks, errors=errors, classes=classes)
    write_video(path, progress(images, sequence.name, sequence.length, "frame"), sequence.rate)


def rendering_job(source: Source, tracks: Path | TrackerSetup, path: Path, *options: Any) -> Job:
    """A job that renders a results file, or a tracker's output. `options` go to `render`."""
    inputs = source.files + ((tracks,) if isinstance(tracks, Path) else tracks.files)
    return Job(source.name, partial(_render_source, source, tracks, path, *options), inputs, path)


def _render_source(source: Source, tracks: Path | TrackerSetup, path: Path, *options: Any) -> str:
    sequence = source.open()
    table = read_results(tracks, sequence) if isinstance(tracks, Path) else tracks.track(sequence)
    if not sequence.sensors and kitti_sensors.has_3d_box(table).any():
        with suppress(InputError):  # without calibration and poses, there is only the image
            options_3d = replace(source.options, sensors=(kitti_sensors.CAMERA,))
            sequence = replace(source, options=options_3d).open()
    render(sequence, table, path, *options)
    return f"{source.name}: {path}"


def draw_frames(
    sequence: Sequence, tracks: BoxTable, *, errors: bool = True, classes: list[str] | None = None
) -> Iterator[Image]:
    """Each frame with ids, trails and marked errors."""
    marked = errors and sequence.truth is not None
    marks = _marks(sequence, tracks, classes) if marked else {}
    scale, backgrounds = _backgrounds(sequence, tracks)
    trails = Trails()
    numbers, stamps = sequence.frame_numbers, sequence.times
    frames = zip(tracks.slices(sequence.length), backgrounds, strict=False)
    for index, (rows, background) in enumerate(frames):
        image, ids, boxes = background.copy(), tracks.ids[rows], tracks.boxes[rows] * scale
        trails.draw(image, ids, boxes, stamps[index])
        labels = Labels(image)
        labels.caption(f"{sequence.name}  frame {numbers[index]}")
        draw_tracks(image, ids, boxes, tracks.classes[rows], labels)
        for (label, colour), table in marks.items():
            wrong = table.boxes[slice(*np.searchsorted(table.frames, [index, index + 1]))]
            draw_boxes(image, wrong * scale + _MARGIN, colour, label, labels)
        labels.draw()
        yield image


def draw_views(
    sequence: Sequence, tracks: BoxTable, *, errors: bool = True, classes: list[str] | None = None
) -> Iterator[Image]:
    """Each frame of a sequence with sensors: a camera's view, if any, and the view from above."""
    scored, truth, marks = as_scored(sequence, tracks), sequence.truth if errors else None, {}
    if sequence.benchmark == RIG:
        tracks, pictures = scored, _camera_views(sequence, scored)
        marks = {} if truth is None else _marks(sequence, tracks, classes)
    else:
        pictures = draw_frames(sequence, scored, errors=errors, classes=classes)
        tracks = tracks if tracks.in_metres else kitti_sensors.in_fixed_frame(tracks, sequence)
        truth = truth and kitti_sensors.in_fixed_frame(truth, sequence)
    for above in draw_from_above(sequence, tracks, truth, marks):
        picture = next(pictures, None)
        yield above if picture is None else np.hstack([_as_high_as_view(picture), above])


def _camera_views(sequence: Sequence, tracks: BoxTable) -> Iterator[Image]:
    """The tracks as a rig's first camera sees them; nothing if it has none."""
    for sensor in sequence.sensors:
        if sensor.camera and len(sensor.frames):
            inverses = np.linalg.inv(sensor.latest_poses(tracks.frames))
            boxes = projected_boxes(tracks.boxes, inverses, sensor.camera)
            view = Sequence(sensor.name, sequence.length, sequence.stamps, images=sensor.images)
            shown = replace(tracks, boxes=boxes)[~np.isnan(boxes[:, 0])]
            return draw_frames(replace(view, image_size=sensor.camera.size), shown)
    return iter(())


def _as_high_as_view(picture: Image) -> Image:
    """Shrunk or padded to the height of the view from above, with the even width of a video."""
    if len(picture) > SIDE:
        picture = np.asarray(cv2.resize(picture, (picture.shape[1] * SIDE // len(picture), SIDE)))
    spare = SIDE - len(picture)
    return np.pad(picture, [(spare // 2, spare - spare // 2), (0, picture.shape[1] % 2), (0, 0)])


def _marks(
    sequence: Sequence, tracks: BoxTable, classes: list[str] | None
) -> dict[tuple[str, tuple[int, int, int]], BoxTable]:
    from rat_core.evaluation.matching import match  # needs the eval extra; plain overlays do not
    from rat_core.evaluation.rules import classes_to_score, name_of_one_class, own_classes

    own_name = name_of_one_class(own_classes(sequence))
    chosen = classes_to_score(sequence.benchmark, classes, tracks.labels, own_name)
    matching = match(sequence, tracks, chosen)
    recent = np.zeros(len(tracks), bool)
    for row in matching.partner[matching.switched]:
        last_frame = tracks.frames[row] + int(_SWITCH_SHOWN_FOR * sequence.rate)
        soon = slice(row, np.searchsorted(tracks.frames, last_frame, side="right"))
        recent[soon] |= tracks.ids[soon] == tracks.ids[row]
    return {
        ("missed", MISSED): matching.truth[matching.missed],
        ("false", FALSE): tracks[matching.false],
        ("switch", SWITCH): tracks[recent],
    }


def _backgrounds(sequence: Sequence, tracks: BoxTable) -> tuple[float, Iterator[Image]]:
    """What to draw on, and the scale from box coordinates to its pixels."""
    first = first_image(sequence.images, sequence.length)
    if sequence.images and first is not None:
        return 1.0, _filled(sequence.images(range(sequence.length)), np.zeros_like(first))
    size = np.array(sequence.image_size or _extent(sequence.truth or tracks), float)
    scale = 1.0 if _CANVAS_SIDES[0] <= size.max() <= _CANVAS_SIDES[1] else 1280 / size.max()
    width, height = np.maximum(2 * np.ceil(size * scale / 2), 64).astype(int).tolist()
    return scale, repeat(blank_canvas((width, height)))


def _filled(images: Iterator[Image | None], latest: Image) -> Iterator[Image]:
    """A frame with no image of its own shows the one before, so the video does not flicker."""
    for image in images:
        latest = latest if image is None else image
        yield latest


def _extent(table: BoxTable) -> tuple[float, float]:
    """The size of an image that holds 99% of the boxes."""
    corners = table.boxes[:, 2:][(table.boxes[:, 2:] > 0).all(axis=1)]
    width, height = 1.05 * np.percentile(corners, 99, axis=0) if len(corners) else (1280, 720)
    return float(width), float(height)

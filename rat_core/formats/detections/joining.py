"""Joining `--detections`, in any format, to sequences that bring the images."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats import footage
from rat_core.formats.bags.folder import is_bag
from rat_core.formats.benchmarks import bdd, kitti, mot
from rat_core.formats.detections import coco, yolo
from rat_core.formats.detections.frames import Frames
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.columns import IMAGE_BOXES, BoxFile
from rat_core.formats.text.rows import TextTable
from rat_core.formats.video import first_image

_OWN_PLACES = (".txt", ".csv", ".tsv", ".json", "/det/det.txt", "")  # after a sequence's name
_MOT_WIDTHS = range(7, 15)  # KITTI's layouts have fewer columns, or more
_LARGEST_FRACTION = 2.0  # boxes that all lie within it are in fractions of the image


def is_foreign(path: Path) -> bool:
    """Whether `path` or its first entry is COCO's or Ultralytics', which no benchmark reads."""
    return any(coco.is_coco(p) or yolo.is_yolo(p) for p in [path, *visible_files(path)[:1]])


def without_detections(options: ReadOptions) -> ReadOptions:
    """The options with which to find and read the sequences that `joined` takes."""
    return replace(options, detections=None, with_detections=False)


def joined(sources: list[Source], options: ReadOptions) -> list[Source]:
    """The sources, each with its part of the detections that the options name."""
    if not (sources and options.detections and options.with_detections):
        return [replace(source, options=options) for source in sources]
    place, result = Path(options.detections).absolute(), []
    if not place.exists():
        raise InputError(f"{place} does not exist")
    if is_bag(place):
        raise InputError(f"{place} is a bag, which has its own frames; give it as DATA")
    for source in sources:
        candidates = [place / f"{source.name}{ending}" for ending in _OWN_PLACES]
        own = [path for path in candidates if path.exists()]
        if len(own) > 1 and own[1] != candidates[-1]:
            raise InputError(f"{own[0]} and {own[1]} are both detections for {source.name}")
        path, is_shared = (own[0], False) if own else (place, len(sources) > 1)
        files = yolo.label_files(path) if path.is_dir() else [path]
        if not files and visible_files(path) and not (path / "labels").is_dir():
            raise InputError(f"{path} has no {source.name}.txt, .csv or .json, nor a file a frame")
        reader = partial(_read, source, path, is_shared)
        result.append(
            replace(source, files=(*source.files, *files), reader=reader, options=options)
        )
    return result


def _read(source: Source, path: Path, is_shared: bool, options: ReadOptions) -> Sequence:
    sequence = source.reader(without_detections(options))
    if not options.with_detections:
        return sequence
    stems = _picture_stems(source, sequence)
    frames = Frames(path, source.name, sequence.length, stems, options.first_frame, is_shared)
    size = sequence.image_size or _first_image_size(sequence)
    if path.is_dir():
        if size is None:
            raise InputError(f"{source.name} gives no image size, which the boxes in {path} need")
        table = yolo.read_detections(frames, size)
    elif path.suffix.lower() != coco.SUFFIX:
        table = _read_text(frames, sequence)
    elif bdd.is_scalabel(path):
        table = bdd.read_detections(path, source.name, alone=not is_shared)
        table = replace(table, frames=replace(frames, is_shared=False).by_number(table.frames, 0))
    else:
        table = coco.read_detections(frames)
    if options.label and len(table.labels) == 1 and table.labels[0].isdecimal():
        table = replace(table, classes=np.full(len(table), ""))  # the number names nothing
    return replace(sequence, detections=_in_pixels(table, size, path) if size else table)


def _picture_stems(source: Source, sequence: Sequence) -> tuple[str, ...]:
    """Each frame's picture's name. A benchmark's pictures are named by number, even if absent."""
    for pictures in map(footage.pictures_in, source.files):
        if len(pictures) == sequence.length:
            return tuple(picture.stem for picture in pictures)
    is_video = source.benchmark == "plain"
    return () if is_video else tuple(f"{number:06d}" for number in sequence.frame_numbers)


def _first_image_size(sequence: Sequence) -> tuple[int, int] | None:
    image = first_image(sequence.images, sequence.length)
    return None if image is None else (image.shape[1], image.shape[0])


def _read_text(frames: Frames, sequence: Sequence) -> BoxTable:
    """CSV with a header, or else MOTChallenge's or KITTI's rows, told apart by their width."""
    text = TextTable(frames.path)
    header = next(filter(IMAGE_BOXES.fits, text.headings()), [])
    named, usual = IMAGE_BOXES.named_columns(header), None
    if header and not named.keys() >= {"frame", "id", "left", "width"}:  # as MOTChallenge's has
        file = BoxFile(frames.path)
        classes = file.classes()
    elif header or text.width in _MOT_WIDTHS:
        (file, classes), usual = mot.open_detections(frames.path), 1
    else:
        (file, classes), usual = kitti.open_detections(frames.path), 0
    if "frame" not in file and len(file.text):
        return file.detections(_frames_at(file, sequence), classes)
    numbers = np.unique(file.all_rows.whole_numbers("frame"))  # an empty frame's row counts too
    rows = np.searchsorted(numbers, file.whole_numbers("frame"))
    return file.detections(frames.by_number(numbers, usual)[rows], classes)


def _frames_at(file: BoxFile, sequence: Sequence) -> np.ndarray:
    """The frame nearest to each row's time, as programs round a video's times differently."""
    if "stamp" not in file:
        raise file.text.error(0, "the header must name a 'frame' or a 'stamp' column")
    stamps, times = file.stamps(), sequence.times
    nearest = np.searchsorted((times[:-1] + times[1:]) / 2, stamps)
    is_near = np.abs(times[nearest] - stamps) < 1 / (3 * sequence.rate)
    span = f"{sequence.rate:g} Hz from {times[0]:g} to {times[-1]:g} s"
    file.require(is_near, "stamp", f"no frame is at the time {{}}; they come at {span}")
    return nearest


def _in_pixels(table: BoxTable, size: tuple[int, int], path: Path) -> BoxTable:
    """Scale boxes that are fractions of the image, and refuse those that cannot be of it."""
    if not (np.abs(table.boxes) > _LARGEST_FRACTION).any():
        table = replace(table, boxes=table.boxes * np.tile(size, 2))
    low, high = np.maximum(table.boxes[:, :2], 0), np.minimum(table.boxes[:, 2:], size)
    shown = np.count_nonzero((high > low + 1).all(axis=1))
    if 2 * shown < len(table):
        raise InputError(
            f"{path}: most boxes are empty or outside the {size[0]} x {size[1]} image; check their "
            "scale, and give a text file a header such as frame,x1,y1,x2,y2,score"
        )
    return table

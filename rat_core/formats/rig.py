"""A rig: a folder with each sensor's detections and poses, and any ground truth in metres."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.calibration import read_camera
from rat_core.formats.sensors import Sensor, choose_sensors
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG, ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable, first_repeat
from rat_core.formats.text import plain
from rat_core.formats.text.columns import BOXES_3D, IMAGE_BOXES, POSES, BoxFile
from rat_core.formats.text.rows import TextTable

SUFFIX = plain.SUFFIX
_POSES, _TRUTH = ".poses.csv", "truth.csv"
_VELOCITY = ("vx", "vy", "vz")
_QUATERNION_TOLERANCE = 0.05  # of its length


class _SensorFiles(NamedTuple):
    poses: Path
    detections: Path
    calibration: Path
    embeddings: Path


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The rig at `path`, or those directly under it."""
    folders = [path] if _sensor_files(path) else list(filter(_sensor_files, visible_files(path)))
    if folders and (options.detections or options.lidar or options.fuse or options.fps):
        cause = "a rig names its own sensors and stamps; choose among its sensors with --sensors"
        raise InputError(f"{path}: {cause}")
    sources = []
    for folder in folders:
        files = {file for own in _sensor_files(folder).values() for file in own}
        files |= {folder / _TRUTH, *visible_files(folder, SUFFIX)}
        sources.append(
            Source(folder.name, RIG, tuple(sorted(files)), partial(_read, folder), options)
        )
    return sources


def holds_3d_boxes(path: Path) -> bool:
    """Whether a file's header names a 3D box and no image box's corners."""
    headers = filter(BOXES_3D.fits, TextTable(path).headings())
    return any("right" not in IMAGE_BOXES.named_columns(header) for header in headers)


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """Read one rig's tracks: the columns of its ground truth, and optionally velocities."""
    return _read_objects(BoxFile(path, kind=BOXES_3D), sequence.times)


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The tracks in the fixed frame, a row for each at each stamp."""
    return plain.table_text(tracks, partial(_columns, sequence))


def _columns(sequence: Sequence, tracks: BoxTable) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {"stamp": sequence.times[tracks.frames], "id": tracks.ids}
    columns |= dict(zip(BOXES_3D.forms[0], tracks.boxes.round(4).T, strict=True))
    columns |= {"class": tracks.classes, "score": tracks.scores}
    if "confidences" in tracks.extras:
        columns["confidence"] = tracks.extras["confidences"].round(4)
    if "velocities" in tracks.extras:
        columns |= dict(
            zip(_VELOCITY, tracks.extras["velocities"].astype(float).round(4).T, strict=True)
        )
    return columns | plain.offline_columns(tracks)


def _sensor_files(folder: Path) -> dict[str, _SensorFiles]:
    """Each sensor's files, of which only the poses need exist."""
    files = sorted(file.name for file in folder.glob("[!.]*"))  # none if it cannot be listed
    names = [name[: -len(_POSES)] for name in files if name.lower().endswith(_POSES)]
    suffixes = (_POSES, SUFFIX, ".yaml", ".embeddings.npy")
    return {name: _SensorFiles(*(_file(folder, name + end) for end in suffixes)) for name in names}


def _file(folder: Path, name: str) -> Path:
    """The file of that name, in any letter case."""
    alike = (file for file in visible_files(folder) if file.name.lower() == name.lower())
    return folder / name if (folder / name).exists() else next(alike, folder / name)


def _read(folder: Path, options: ReadOptions) -> Sequence:
    files, truth_path = _sensor_files(folder), _file(folder, _TRUTH)
    chosen = []
    if options.with_detections:
        available = [name for name, own in files.items() if own.detections.is_file()]
        chosen = choose_sensors(available, options.sensors, folder.name)
        if not options.sensors:
            _refuse_missing_poses(folder, [path for own in files.values() for path in own])
    poses = {name: BoxFile(own.poses, kind=POSES) for name, own in files.items()}
    stamps = sensed = plain.distinct_stamps(list(poses.values()))
    plain.check_unit(stamps, folder)
    truth_file = None
    if options.with_truth and truth_path.is_file():
        truth_file = BoxFile(truth_path, kind=BOXES_3D)
        stamps = _with_truth_stamps(sensed, truth_file)
    sensors = []
    for name, own in files.items():
        sensor = _posed_sensor(name, poses[name], stamps)
        if own.calibration.is_file() and (name in chosen or not options.with_detections):
            sensor = replace(sensor, camera=read_camera(own.calibration))
        sensors.append(_with_detections(sensor, own, stamps, options) if name in chosen else sensor)
    return Sequence(
        folder.name,
        len(stamps),
        stamps,
        truth=_read_objects(truth_file, stamps, scored=True) if truth_file else None,
        benchmark=RIG,
        labelled=_labelled_frames(truth_file, sensors, stamps) if truth_file else None,
        sensors=tuple(sensors),
    )


def _refuse_missing_poses(folder: Path, known: list[Path]) -> None:
    """A file of detections without poses must not be left out in silence."""
    for path in visible_files(folder, SUFFIX):
        for kind in () if path in known else (BOXES_3D, IMAGE_BOXES):
            file = None
            with suppress(InputError):
                file = BoxFile(path, kind=kind)
            if file and file.header and "id" not in file and path.name.lower() != _TRUTH:
                raise InputError(f"{path} holds detections, but there is no {path.stem}{_POSES}")


def _with_truth_stamps(stamps: NDArray[np.float64], truth: BoxFile) -> NDArray[np.float64]:
    """The sensors' stamps, and the ground truth's where no sensor has a frame."""
    own = plain.distinct_stamps([truth.all_rows])
    if len(own) and len(stamps) and (own[0] > stamps[-1] + 1 or own[-1] < stamps[0] - 1):
        raise InputError(f"{truth.text.path}: its stamps are not from the sensors' clock")
    return np.union1d(stamps, own[plain.nearest_frames(own, stamps) < 0])


def _posed_sensor(name: str, file: BoxFile, stamps: NDArray[np.float64]) -> Sensor:
    from scipy.spatial.transform import Rotation

    frames, values = plain.frames_at(file, stamps), file.boxes()
    is_unit = np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) < _QUATERNION_TOLERANCE
    is_pose = is_unit & np.isfinite(values).all(axis=1)
    file.require(is_pose, "stamp", "the pose at {} needs a finite position and a unit quaternion")
    if (repeat := first_repeat(frames, frames)) is not None:
        raise file.text.error(repeat, "an earlier row has the same stamp")
    poses = np.tile(np.eye(4), (len(frames), 1, 1))
    if len(frames):
        poses[:, :3, :3], poses[:, :3, 3] = (
            Rotation.from_quat(values[:, 3:]).as_matrix(),
            values[:, :3],
        )
    order = np.argsort(frames)
    return Sensor(name, frames[order], poses[order])


def _with_detections(
    sensor: Sensor, files: _SensorFiles, stamps: NDArray[np.float64], options: ReadOptions
) -> Sensor:
    camera = sensor.camera
    try:
        file = BoxFile(files.detections, kind=IMAGE_BOXES if camera else BOXES_3D)
    except InputError as error:
        hint = (
            ""
            if camera or "header" not in str(error)
            else f"; a camera needs {files.calibration.name}"
        )
        raise InputError(f"{error}{hint}") from None
    frames = plain.nearest_frames(file.stamps(), stamps)
    cause = f"{files.poses.name} has no pose at the time {{}}"
    file.require(np.isin(frames, sensor.frames), "stamp", cause)
    extras = _velocities(file)
    if camera and options.with_embeddings and files.embeddings.is_file():
        extras["embeddings"] = _read_embeddings(files.embeddings, len(frames))
    return replace(sensor, detections=file.detections(frames, file.classes(), extras))


def _read_embeddings(path: Path, rows: int) -> NDArray[np.float32]:
    try:
        embeddings = np.asarray(np.load(path), np.float32)
    except (ValueError, TypeError, EOFError):
        raise InputError(f"{path}: not a NumPy file of numbers") from None
    if embeddings.ndim != 2 or len(embeddings) != rows:
        raise InputError(f"{path}: expected a row for each of {rows} boxes, not {embeddings.shape}")
    return embeddings


def _velocities(file: BoxFile) -> dict[str, NDArray[np.floating]]:
    if "vx" not in file:
        return {}
    vertical = file.numbers("vz") if "vz" in file else np.zeros(len(file.text))
    return {"velocities": np.column_stack([file.numbers("vx"), file.numbers("vy"), vertical])}


def _read_objects(file: BoxFile, stamps: NDArray[np.float64], scored: bool = False) -> BoxTable:
    frames = plain.frames_at(file, stamps)
    ids, boxes = file.identities(frames)
    scores = file.scores() != 0 if scored else file.scores()
    return BoxTable.build(frames, boxes, scores, ids, plain.classes_of(file), _velocities(file))


def _labelled_frames(
    truth: BoxFile, sensors: list[Sensor], stamps: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """The frames with ground truth, and all those of a sensor that was labelled frame by frame."""
    frames = np.unique(plain.frames_at(truth.all_rows, stamps))
    labelled = np.isin(np.arange(len(stamps)), frames)
    for sensor in sensors:
        steps = np.diff(np.searchsorted(sensor.frames, frames))
        if np.isin(frames, sensor.frames).all() and (not len(steps) or np.median(steps) == 1):
            labelled[sensor.frames] = True
    return labelled

"""The demo's pictures: the street as each camera sees it and from above, with the tracks."""

from collections.abc import Iterator

import cv2
import numpy as np

from rat_core.formats.boxes3d import corners
from rat_core.formats.messages.overlay import NEAREST, projected_edges
from rat_core.formats.sensors import Sensor
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image
from rat_core.geometry.camera import Camera
from rat_core.simulation.demo import Drive
from rat_core.simulation.traffic import LANE
from rat_core.vision.colours import Colour, colour_of
from rat_core.vision.drawing import pixels_of
from rat_core.vision.labels import Labels

SHRINK = 0.625  # of the cameras' images
ABOVE = (480, 720)  # px
PIXELS_PER_METRE, BEHIND = 9.0, 32.0  # from above; m
LABELLED_WITHIN, DRAWN_WITHIN = 25.0, 45.0  # m, in a camera's view; between, only the id shows
TEXT = 0.5  # OpenCV's font scale

SKY, GRASS, WHITE = (235, 206, 160), (96, 140, 104), (255, 255, 255)  # BGR
# Each strip's edges in lanes to the left of the vehicle, its colour, and whether it is dashed.
STRIPS = (
    (-2.4, 4.2, (170, 176, 178), False),
    (-1.45, 3.5, (74, 70, 68), False),
    (-0.52, -0.48, (220, 220, 220), False),
    (0.48, 0.52, (220, 220, 220), True),
    (1.48, 1.52, (220, 220, 220), False),
)
PAINTS = ((60, 60, 170), (150, 100, 60), (200, 200, 200), (50, 50, 50), (140, 140, 145))
STEP, BEYOND = 3.0, 150.0  # m: a dash; the road that is drawn past each end of the drive
FACES = np.array([[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [1, 3, 7, 5]])
SHADES = (0.8, 0.8, 0.62, 0.62, 1.0)


def draw_demo(drive: Drive, tracks: BoxTable) -> Iterator[Image]:
    """Each frame: the cameras' views, one above the other, beside the view from above."""
    (sequence, world), road = drive, _road(drive.world.vehicle)
    cameras = [sensor for sensor in sequence.sensors if sensor.camera]
    for index, rows in enumerate(tracks.split(sequence.length)):
        views = [_camera_view(each, index, road, drive, rows) for each in cameras]
        above = _view_from_above(world.vehicle[index], road, world.boxes[index], rows)
        yield np.hstack([np.vstack(views), above])


def _road(vehicle: np.ndarray) -> list[tuple[Colour, np.ndarray]]:
    """Coloured quadrilaterals (N, 4, 3) along the vehicle's path, given as x, y, yaw (T, 3)."""
    ends = vehicle[[0, -1]]
    ends[:, :2] += [[-BEYOND], [BEYOND]] * np.column_stack([np.cos(ends[:, 2]), np.sin(ends[:, 2])])
    path = np.vstack([ends[0], vehicle, ends[1]])
    along = np.r_[0, np.hypot(*np.diff(path[:, :2], axis=0).T).cumsum()]
    x, y, yaw = (np.interp(np.arange(0, along[-1], STEP), along, column) for column in path.T)
    middle = np.column_stack([x, y, 0 * x])
    left, strips = LANE * np.column_stack([-np.sin(yaw), np.cos(yaw), 0 * x]), []
    for first, second, colour, is_dashed in STRIPS:
        a, b = middle + first * left, middle + second * left
        strips.append((colour, np.stack([a[:-1], a[1:], b[1:], b[:-1]], axis=1)[:: 1 + is_dashed]))
    return strips


def _camera_view(
    sensor: Sensor,
    index: int,
    road: list[tuple[Colour, np.ndarray]],
    drive: Drive,
    tracks: BoxTable,
) -> Image:
    assert sensor.camera is not None
    width, height = (round(SHRINK * side) for side in sensor.camera.size)
    camera = Camera(sensor.camera.matrix * [[SHRINK], [SHRINK], [1]], (width, height))
    pose, image = sensor.poses[index], np.full((height, width, 3), SKY, np.uint8)

    def fill(polygons: np.ndarray, colour: Colour) -> None:
        points = (polygons - pose[:3, 3]) @ pose[:3, :3]
        points = points[(points[..., 2] > 4 * NEAREST).any(axis=1)]
        points[..., 2] = np.maximum(points[..., 2], NEAREST)
        for polygon in pixels_of(camera.pixels(points.reshape(-1, 3))).reshape(-1, 4, 2):
            cv2.fillConvexPoly(image, polygon, colour, cv2.LINE_AA)

    image[round(camera.pixels((pose[:3, 2] * (1, 1, 0) @ pose[:3, :3])[None])[0, 1]) :] = GRASS
    for colour, quadrilaterals in road:
        fill(quadrilaterals, colour)
    boxes = drive.world.boxes[index]
    for number in np.argsort(-np.hypot(*(boxes[:, :2] - pose[:2, 3]).T)):
        for box, paint in _parts(boxes[number], drive.world.classes[number], number):
            faces = corners(box[None])[0, FACES]
            middles = faces.mean(axis=1)
            for face in np.flatnonzero(
                ((middles - box[:3]) * (pose[:3, 3] - middles)).sum(axis=1) > 0
            ):
                blue, green, red = (round(SHADES[face] * part) for part in paint)
                fill(faces[face, None], (blue, green, red))

    ranges = np.hypot(*(tracks.boxes[:, :2] - pose[:2, 3]).T)
    outlines, labels = projected_edges(tracks.boxes, camera, pose), []
    for row in np.argsort(-ranges)[(ranges > DRAWN_WITHIN).sum() :]:
        edges = pixels_of(outlines[row][np.isfinite(outlines[row]).all(axis=(1, 2))])
        if ((edges >= 0) & (edges < camera.size)).all(axis=2).any():
            track, is_near = int(tracks.ids[row]), ranges[row] < LABELLED_WITHIN
            cv2.polylines(
                image, list(edges), False, colour_of(track), 1 + int(is_near), cv2.LINE_AA
            )
            detail = f" {tracks.classes[row]} {ranges[row]:.0f} m" if is_near else ""
            labels.append((track, edges.min(axis=(0, 1)).tolist(), detail))
    _draw_labels(image, f"{sensor.name} camera", labels[::-1])
    return image


def _parts(box: np.ndarray, kind: str, number: int) -> list[tuple[np.ndarray, Colour]]:
    """An object as boxes, from the ground up: its body, and its cabin or head."""
    paint, is_vehicle = PAINTS[number % len(PAINTS)], kind in ("car", "truck")
    layers = [
        (0, 0.45, 0.5, 0.6, (70, 50, 40)),
        (0.45, 0.85, 0.6, 0.8, paint),
        (0.85, 1, 0.35, 0.35, (150, 180, 225)),
    ]
    if is_vehicle:
        top = (0.6, 1, 0.55, 0.9, (110, 90, 70)) if kind == "car" else (0.6, 1, 1, 1, paint)
        layers = [(0, 0.15, 0.75, 0.95, (25, 25, 25)), (0.15, 0.6, 1, 1, paint), top]
    parts = []
    for low, high, length, width, colour in layers:
        part = box * (1, 1, 1, length, width, high - low, 1)
        part[2] += box[5] * (low + high - 1) / 2
        parts.append((part, colour))
    return parts


def _view_from_above(
    vehicle: np.ndarray, road: list[tuple[Colour, np.ndarray]], truth: np.ndarray, tracks: BoxTable
) -> Image:
    image, (cos, sin) = (
        np.full((*ABOVE[::-1], 3), GRASS, np.uint8),
        (np.cos(vehicle[2]), np.sin(vehicle[2])),
    )
    axes = PIXELS_PER_METRE * np.array([[sin, -cos], [-cos, -sin]])
    origin = 0.55 * ABOVE[0], ABOVE[1] - PIXELS_PER_METRE * BEHIND

    def place(points: np.ndarray) -> np.ndarray:
        return pixels_of((points[..., :2] - vehicle[:2]) @ axes + origin)

    own = np.array([[*vehicle[:2], 0, 4.4, 1.8, 1.5, vehicle[2]]])
    bodies = [
        (colour, corners(boxes)[:, FACES[-1]])
        for colour, boxes in (((135,) * 3, truth), (WHITE, own))
    ]
    for colour, quadrilaterals in (*road, *bodies):
        for polygon in place(quadrilaterals):
            cv2.fillConvexPoly(image, polygon, colour, cv2.LINE_AA)
    labels, velocities = [], tracks.extras["velocities"]
    for row, outline in enumerate(place(corners(tracks.boxes)[:, FACES[-1]])):
        if ((outline >= 0) & (outline < ABOVE)).all(axis=1).any():
            track, speed = int(tracks.ids[row]), np.hypot(*velocities[row, :2])
            cv2.polylines(image, [outline], True, colour_of(track), 2, cv2.LINE_AA)
            start, end = place(tracks.boxes[row, :3] + [[0], [1]] * velocities[row]).tolist()
            cv2.arrowedLine(image, start, end, colour_of(track), 1, cv2.LINE_AA)
            detail = f": {speed:.0f} m/s" if speed > 0.5 else ""
            labels.append((track, [int(outline[:, 0].max()) + 3, start[1] + 8], detail))
    _draw_labels(image, "from above; grey is the truth", labels)
    return image


def _draw_labels(image: Image, caption: str, tracks: list[tuple[int, list[int], str]]) -> None:
    """Each track's id at a point, with a detail where there is room."""
    labels = Labels(image, TEXT)
    labels.caption(caption)
    for track, point, detail in tracks:
        labels.add(str(track), point * 2, colour_of(track), detail)
    labels.draw()

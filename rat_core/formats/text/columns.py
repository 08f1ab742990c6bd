"""From the columns of a text table to boxes, by its header or else by the format's own order."""

import re
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES
from rat_core.formats.table import BoxTable, first_repeat
from rat_core.formats.text.rows import TextTable

# Each column's usual headings, best first.
_HEADINGS = {
    "frame": "frame frameid frameindex frameidx framenumber framenum frameno",
    "stamp": "stamp timestamp time t seconds",
    "id": "id trackid trackerid objectid targetid identity track",
    "left": "left x1 xmin minx xtl tlx xleft topleftx x",
    "top": "top y1 ymin miny ytl tly ytop toplefty y",
    "right": "right x2 xmax maxx xbr brx xright bottomrightx",
    "bottom": "bottom y2 ymax maxy ybr bry ybottom bottomrighty",
    "width": "width w sizex",
    "height": "height h sizey",
    "centre_x": "cx xc centerx xcenter centroidx xmid",
    "centre_y": "cy yc centery ycenter centroidy ymid",
    "score": "score confidence conf probability prob confidencescore",
    "class": "class classname label category type classid categoryid cls",
    "visibility": "visibility vis",
    "truncation": "truncation truncated",
    "occlusion": "occlusion occluded",
}
_METRIC_HEADINGS = {name: _HEADINGS[name] for name in ("stamp", "id", "score", "class")} | {
    "x": "x cx centerx xcenter tx",
    "y": "y cy centery ycenter ty",
    "z": "z cz centerz zcenter tz",
    "length": "length l sizex dx",
    "width": "width w sizey dy",
    "height": "height h sizez dz",
    "yaw": "yaw heading theta rotationz",
    **{f"v{axis}": f"v{axis} velocity{axis} vel{axis}" for axis in "xyz"},
    **{f"q{axis}": f"q{axis} quat{axis} orientation{axis}" for axis in "xyzw"},
}
_BOX_PREFIX = re.compile(r"^(?:bounding)?(?:bbox|box|bb|rect|roi|detection|det)(?:[23]d)?")
_SECONDS_PER_UNIT = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_CORNERS = ["left", "top", "right", "bottom"]
_CENTRE_AND_SIZE = ["centre_x", "centre_y", "width", "height"]
_CORNER_AND_SIZE = ["left", "top", "width", "height"]
_LARGEST_EXACT = 2**53  # above it, a float cannot tell neighbouring ids apart


@dataclass(frozen=True)
class Layout:
    """A format's columns in order, of which the first `required` must be there."""

    names: tuple[str, ...]
    required: int


@dataclass(frozen=True)
class RowKind:
    """What a file's rows hold: its columns' headings, and the sets of them that make a row."""

    headings: dict[str, str]
    forms: tuple[list[str], ...]
    example: str  # a header

    def named_columns(self, header: list[str]) -> dict[str, int]:
        """The place of each column that the header names."""
        plain = [_name_and_unit(heading)[0] for heading in header]
        prefixed = [_BOX_PREFIX.sub("", name) if _BOX_PREFIX.match(name) else "" for name in plain]
        columns = {}
        for name, headings in self.headings.items():
            # Beside bb_left or bbox_width, a plain x or width belongs to the world or the image.
            order = (prefixed, plain) if any(name in f for f in self.forms) else (plain, prefixed)
            found = [given.index(h) for given in order for h in headings.split() if h in given]
            if found:
                columns[name] = found[0]
        return columns

    def form(self, columns: dict[str, int]) -> list[str]:
        """The first form whose columns are all there; empty if there is none."""
        return next((form for form in self.forms if set(form) <= set(columns)), [])

    def fits(self, header: list[str]) -> bool:
        """Whether a header names one of the forms."""
        return bool(self.form(self.named_columns(header)))


IMAGE_BOXES = RowKind(
    _HEADINGS, (_CORNERS, _CENTRE_AND_SIZE, _CORNER_AND_SIZE), "frame,x1,y1,x2,y2,score"
)
BOXES_3D = RowKind(
    _METRIC_HEADINGS,
    (["x", "y", "z", "length", "width", "height", "yaw"],),
    "stamp,x,y,z,length,width,height,yaw",
)
POSES = RowKind(
    _METRIC_HEADINGS, (["x", "y", "z", "qx", "qy", "qz", "qw"],), "stamp,x,y,z,qx,qy,qz,qw"
)


class BoxFile:
    """A text file with a box, or a pose, on each row.

    Args:
        path: The file.
        layouts: Without a header, the first one that the rows are wide enough for applies.
        kind: What the rows hold.
    """

    def __init__(self, path: Path, *layouts: Layout, kind: RowKind = IMAGE_BOXES) -> None:
        self.text, self.kind = TextTable(path), kind
        self.header = next(filter(kind.fits, self.text.headings()), [])
        self.columns = kind.named_columns(self.header)
        if kind is IMAGE_BOXES and "right" not in self and BOXES_3D.fits(self.header):
            cause = "these are 3D boxes, which are read from a rig: a folder with SENSOR.poses.csv"
            raise InputError(f"{path}: {cause}")
        self.layout = next((each for each in layouts if each.required <= self.text.width), None)
        if self.layout:
            ordered = {name: at for at, name in enumerate(self.layout.names[: self.text.width])}
            if not self.header or _agree(self.columns, ordered):
                self.columns = ordered
        if not self.columns and (len(self.text) or self.text.preamble):
            raise self._unrecognised(layouts)
        self.all_rows = copy(self)  # a row with a time and no box stands for an empty frame
        box = [self.columns[name] for name in kind.form(self.columns)]
        if box and (is_null := self.text.is_null(box)).any():
            self.text = self.text.select(~is_null)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers, (N,)."""
        return self._numbers([name])[:, 0]

    def classes(self) -> NDArray[np.str_]:
        """Each row's class as text, (N,); empty if the file has none."""
        if "class" not in self:
            return np.full(len(self.text), "")
        return self.text.texts(self.columns["class"])

    def require(self, good: ArrayLike, name: str, cause: str) -> None:
        """Raise at the first row that is not good. `cause` has {} where the cell goes."""
        self.text.require(good, self.columns.get(name, 0), cause)

    def whole_numbers(self, name: str) -> NDArray[np.int64]:
        """A column of integers, which may be written as 1.0."""
        values = self.numbers(name)
        whole = (np.abs(values) <= _LARGEST_EXACT) & (values == np.round(values))
        self.require(whole, name, f"the {name} is {{}}, not a whole number of at most 15 digits")
        return values.astype(np.int64)

    def frames(self, first: int, length: int | None = None) -> NDArray[np.int64]:
        """Each row's frame as an index from 0, where the file counts from `first`."""
        frames = self.whole_numbers("frame") - first
        self.require(frames >= 0, "frame", f"frame {{}}, but frames are counted from {first}")
        if length is None:
            end, cause = MAX_FRAMES, f"frame {{}} is past the limit, {MAX_FRAMES}"
        else:
            end, cause = length, f"frame {{}}, but the sequence ends at {first + length - 1}"
        self.require(frames < end, "frame", cause)
        return frames

    def stamps(self) -> NDArray[np.float64]:
        """Each row's time in seconds."""
        values = self.numbers("stamp")
        self.require(np.isfinite(values), "stamp", "the time is {}")
        if not len(values):
            return values
        return values * _SECONDS_PER_UNIT[_name_and_unit(self.header[self.columns["stamp"]])[1]]

    def boxes(self) -> NDArray[np.float64]:
        """Each row's box, (N, 4) as x1, y1, x2, y2; a 3D box or a pose is (N, 7)."""
        names = self.kind.form(self.columns) or self.kind.forms[0]
        boxes = self._numbers(names)
        with np.errstate(invalid="ignore", over="ignore"):
            if names == _CENTRE_AND_SIZE:
                boxes[:, :2] -= boxes[:, 2:] / 2
            if names in (_CENTRE_AND_SIZE, _CORNER_AND_SIZE):
                boxes[:, 2:] += boxes[:, :2]
        return boxes

    def scores(self) -> NDArray[np.float64]:
        """Each row's score; 1 if the file has none."""
        return self.numbers("score") if "score" in self else np.ones(len(self.text))

    def detections(
        self,
        frames: NDArray[np.int64],
        classes: NDArray[np.str_],
        extras: dict[str, NDArray[Any]] | None = None,
    ) -> BoxTable:
        """The rows as detections. Bad boxes stay in, for the tracker to drop and count."""
        known = self.columns.values()
        unknown = [cell for at, cell in enumerate(self.header) if cell and at not in known]
        if "score" not in self and unknown:
            raise InputError(
                f"{self.text.path}: no score column; if it is one of {unknown}, call it 'score', "
                "and if there is none, add one of ones"
            )
        return BoxTable.build(frames, self.boxes(), self.scores(), classes=classes, extras=extras)

    def identities(
        self, frames: NDArray[np.int64], among: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The ids and boxes of tracks, checked; `among` leaves out rows that need no id."""
        ids, boxes = self.whole_numbers("id"), self.boxes()
        self.require(np.isfinite(boxes).all(axis=1), "id", "the box of id {} is not finite")
        among = np.ones(len(ids), bool) if among is None else among
        self.require((ids >= 0) | ~among, "id", "the id is {}; these look like detections")
        rows = np.flatnonzero(among)
        repeat = first_repeat(frames[rows], ids[rows])
        if repeat is not None:
            row = int(rows[repeat])
            raise self.text.error(row, f"id {ids[row]} appears twice in one frame")
        return ids, boxes

    def _numbers(self, names: list[str]) -> NDArray[np.float64]:
        missing = [name for name in names if name not in self]
        if missing and len(self.text):
            raise self.text.error(0, f"there is no {missing[0]} column")
        return self.text.numbers([self.columns.get(name, 0) for name in names])

    def _unrecognised(self, layouts: tuple[Layout, ...]) -> InputError:
        if layouts:
            shortest = layouts[-1]
            expected = f"expected the columns {', '.join(shortest.names[: shortest.required])}"
        else:
            expected = f"expected a header such as {self.kind.example} above the rows"
        if len(self.text):
            return self.text.error(0, expected)
        return InputError(f"{self.text.path}, line 1: no rows of numbers; {expected}")


def _name_and_unit(heading: str) -> tuple[str, str]:
    """'Time (ms)' and 'time_ms' both give ('time', 'ms'). The unit defaults to seconds."""
    words = re.findall(r"[a-z0-9]+", heading.lower().replace("\u00b5", "u"))
    if len(words) > 1 and words[-1] in _SECONDS_PER_UNIT:
        return "".join(words[:-1]), words[-1]
    name = "".join(word for word in words if word not in ("px", "pixels", "position", "m", "rad"))
    return name.replace("centre", "center"), "s"


def _agree(named: dict[str, int], ordered: dict[str, int]) -> bool:
    """Whether a header only spells out the format's own order."""
    shared = [*IMAGE_BOXES.form(named), *({"frame", "id", "score", "class"} & set(named))]
    return all(named[name] == ordered.get(name) for name in shared)

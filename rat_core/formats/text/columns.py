"""From the columns of a text table to boxes, by its header or else by the format's own order."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES
from rat_core.formats.table import BoxTable, first_repeat
from rat_core.formats.text.rows import TextTable

# Each column's usual headings, best first: MOTChallenge has both bb_left and a world x.
_HEADINGS = {
    "frame": "frame frameid frameindex frameidx framenumber framenum frameno",
    "stamp": "stamp timestamp time t seconds",
    "id": "id trackid trackerid objectid targetid identity track",
    "left": "left bbleft bboxleft x1 xmin xtl bboxx x",
    "top": "top bbtop bboxtop y1 ymin ytl bboxy y",
    "right": "right bbright bboxright x2 xmax xbr",
    "bottom": "bottom bbbottom bboxbottom y2 ymax ybr",
    "width": "bbwidth bboxwidth bboxw width w sizex",
    "height": "bbheight bboxheight bboxh height h sizey",
    "centre_x": "cx xc centerx centrex xcenter xcentre",
    "centre_y": "cy yc centery centrey ycenter ycentre",
    "score": "score confidence conf probability prob",
    "class": "class classname label category type classid categoryid cls",
    "visibility": "visibility vis",
    "truncation": "truncation truncated",
    "occlusion": "occlusion occluded",
}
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


class BoxFile:
    """A text file with a box on each row."""

    def __init__(self, path: Path, *layouts: Layout) -> None:
        """Without a header, the first layout that the rows are wide enough for applies."""
        self.text = TextTable(path)
        self.header = next(filter(_names_a_box, self.text.headings()), [])
        self.columns = _named_columns(self.header)
        fitting = [layout for layout in layouts if layout.required <= self.text.width]
        if fitting:
            ordered = {name: at for at, name in enumerate(fitting[0].names[: self.text.width])}
            if not self.header or _agree(self.columns, ordered):
                self.columns = ordered
        if not self.columns and (len(self.text) or self.text.preamble):
            raise self._unrecognised(layouts)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers."""
        return self._numbers([name])[:, 0]

    def texts(self, name: str) -> NDArray[np.str_]:
        """A column as text, or empty text if the file lacks it."""
        return self.text.texts(self.columns[name]) if name in self else np.full(len(self.text), "")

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
            self.require(
                frames < MAX_FRAMES, "frame", f"frame {{}} is past the limit, {MAX_FRAMES}"
            )
        else:
            last = first + length - 1
            self.require(frames < length, "frame", f"frame {{}}, but the sequence ends at {last}")
        return frames

    def stamps(self) -> NDArray[np.float64]:
        """Each row's time in seconds."""
        values = self.numbers("stamp")
        self.require(np.isfinite(values), "stamp", "the time is {}")
        return values * _SECONDS_PER_UNIT[_name_and_unit(self.header[self.columns["stamp"]])[1]]

    def boxes(self) -> NDArray[np.float64]:
        """Each row's box as x1, y1, x2, y2."""
        names = _box_columns(self.columns) or _CORNERS
        boxes = self._numbers(names)
        with np.errstate(invalid="ignore", over="ignore"):
            if names == _CENTRE_AND_SIZE:
                boxes[:, :2] -= boxes[:, 2:] / 2
            if names != _CORNERS:
                boxes[:, 2:] += boxes[:, :2]
        return boxes

    def scores(self) -> NDArray[np.float64]:
        """Each row's score; 1 if the file has none."""
        return self.numbers("score") if "score" in self else np.ones(len(self.text))

    def detections(self, frames: NDArray[np.int64]) -> BoxTable:
        """The rows as detections. Bad boxes stay in, for the tracker to drop and count."""
        known = self.columns.values()
        unknown = [cell for at, cell in enumerate(self.header) if cell and at not in known]
        if "score" not in self and unknown:
            raise InputError(
                f"{self.text.path}: no score column; if it is one of {unknown}, call it 'score', "
                "and if there is none, add one of ones"
            )
        return BoxTable.build(frames, self.boxes(), self.scores(), classes=self.texts("class"))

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
            expected = "expected a header such as frame,x1,y1,x2,y2,score above the rows"
        if len(self.text):
            return self.text.error(0, expected)
        return InputError(f"{self.text.path}, line 1: no rows of numbers; {expected}")


def _name_and_unit(heading: str) -> tuple[str, str]:
    """'Time (ms)' and 'time_ms' both give ('time', 'ms'). The unit defaults to seconds."""
    words = re.findall(r"[a-z0-9]+", heading.lower().replace("\u00b5", "u"))
    if len(words) > 1 and words[-1] in _SECONDS_PER_UNIT:
        return "".join(words[:-1]), words[-1]
    return "".join(word for word in words if word not in ("px", "pixels")), "s"


def _named_columns(header: list[str]) -> dict[str, int]:
    given = [_name_and_unit(heading)[0] for heading in header]
    columns = {}
    for name, headings in _HEADINGS.items():
        found = next((heading for heading in headings.split() if heading in given), None)
        if found:
            columns[name] = given.index(found)
    return columns


def _box_columns(columns: dict[str, int]) -> list[str] | None:
    forms = (_CORNERS, _CENTRE_AND_SIZE, _CORNER_AND_SIZE)
    return next((form for form in forms if set(form) <= set(columns)), None)


def _names_a_box(header: list[str]) -> bool:
    return _box_columns(_named_columns(header)) is not None


def _agree(named: dict[str, int], ordered: dict[str, int]) -> bool:
    """Whether a header only spells out the format's own order."""
    shared = [*(_box_columns(named) or []), *({"frame", "id", "score", "class"} & set(named))]
    return all(named[name] == ordered.get(name) for name in shared)

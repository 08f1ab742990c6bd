"""Tables of numbers in text files, as programs and spreadsheets save them."""

import csv
import json
import re
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rat_core.errors import InputError

_SEPARATORS = "\t;|,"  # commas last: beside any of the others they are decimal marks
_FILLER = _SEPARATORS + ' "\x1a\xa0'  # a row of nothing else is empty
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(N/A|[A-Z/0]+[!?])[\t;|,])")  # a spreadsheet's #REF! is a bad cell
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
# A line, which goes on past any line break in a quoted cell.
_RECORD = re.compile(rf'(#.*|(?:(?<![^\s;|,]){_QUOTED}(?![^\s;|,])|"|[^"\n]+)*)\n')
_NULLS = ("", "none", "null", "na", "<na>")
_MARKED = re.compile(r"-?\d+[.,]\d+")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path, **keywords: Any) -> Any:
    """The content of a JSON file. The keywords are those of `json.loads`."""
    try:
        return json.loads(read_text(path), **keywords)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None


class TextTable:
    """The data rows of a file. Lines above them are its `preamble`; comments are left out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = _split_lines(read_text(path))
        filled = [index for index, line in enumerate(lines) if line.strip(_FILLER)]
        start = next((index for index in filled if _is_data(lines[index])), len(lines))
        self.preamble = [lines[index] for index in filled if index < start]
        repeated = set(self.preamble)  # files joined end to end repeat their header
        self._indices = [
            index
            for index in filled[len(self.preamble) :]
            if lines[index] not in repeated and not _COMMENT.match(lines[index])
        ]
        self._rows = [lines[index] for index in self._indices]
        self._sample = next((at for at, row in enumerate(self._rows) if not _is_blank(row)), 0)
        self._separator = _separator_of(self._rows[self._sample]) if self._rows else None
        self.width = _filled_width(self.cells(self._sample)) if self._rows else 0
        self._check_widths()

    def __len__(self) -> int:
        return len(self._rows)

    def error(self, row: int, cause: str) -> InputError:
        """An error that points at a row's line in the file."""
        return InputError(f"{self.path}, line {self._indices[row] + 1}: {cause}")

    def require(self, good: ArrayLike, column: int, cause: str) -> None:
        """Raise at the first row that is not good. `cause` has {} where the cell goes."""
        if not np.all(good):
            row = int(np.argmin(good))
            raise self.error(row, cause.format(self.cells(row)[column]))

    def headings(self) -> list[list[str]]:
        """The cells of each line above the data, nearest first."""
        lines = [line.lstrip("# ") for line in reversed(self.preamble)]
        return [_split(line, _separator_of(line)) for line in lines]

    def cells(self, row: int) -> list[str]:
        """One row's cells."""
        return _split(self._rows[row], self._separator)

    def select(self, kept: NDArray[np.bool_]) -> "TextTable":
        """A copy with only the rows where `kept` (N,) is true."""
        table = copy(self)
        table._rows = list(compress(self._rows, kept))
        table._indices = list(compress(self._indices, kept))
        return table

    def is_null(self, columns: list[int]) -> NDArray[np.bool_]:
        """Which rows (N,) have nothing, or a word such as None, in all of the columns."""
        if self._load(columns[:1]) is not None:
            return np.zeros(len(self), bool)
        texts = [np.char.lower(self.texts(column)) for column in columns]
        return np.asarray(np.isin(texts, _NULLS).all(axis=0))

    def texts(self, column: int) -> NDArray[np.str_]:
        """A column as text, (N,)."""
        rows = (self.cells(row) for row in range(len(self)))
        return np.array(["".join(cells[column : column + 1]) for cells in rows], np.str_)

    def numbers(self, columns: list[int]) -> NDArray[np.float64]:
        """Columns as numbers, (N, len(columns))."""
        values = self._load(columns)
        return self._numbers_by_cell(columns) if values is None else values

    def _load(self, columns: list[int]) -> NDArray[np.float64] | None:
        if self._rows and self._decimal_mark == ".":
            form: dict[str, Any] = {"comments": None, "quotechar": '"', "ndmin": 2}
            with suppress(ValueError):
                return np.loadtxt(self._rows, delimiter=self._separator, usecols=columns, **form)
        return None

    def _numbers_by_cell(self, columns: list[int]) -> NDArray[np.float64]:
        """The slow way, which reads decimal commas and can say which cell is wrong."""
        values = np.empty((len(self), len(columns)))
        for row in range(len(self)):
            cells = self.cells(row)
            for place, column in enumerate(columns):
                cell = cells[column] if column < len(cells) else ""
                if _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] != self._decimal_mark:
                    cause = f"the mark in {cell!r} may stand for decimals or for thousands"
                    raise self.error(
                        row, f"{cause}; save it comma-separated, with no thousands marks"
                    )
                try:
                    values[row, place] = float(cell.replace(",", ".").replace("\u2212", "-"))
                except ValueError:
                    found = repr(cell[:40]) if cell else "empty"
                    raise self.error(row, f"column {column + 1} is {found}, not a number") from None
        return values

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The point or the comma, by the first number that cannot be read as thousands."""
        if self._separator == "," or not any("," in row or ";" in row for row in self._rows):
            return "."
        cells = (cell for row in range(len(self)) for cell in self.cells(row))
        for cell in filter(_MARKED.fullmatch, cells):
            if not _MAYBE_THOUSANDS.fullmatch(cell):
                return "," if "," in cell else "."
        return None

    def _check_widths(self) -> None:
        """A row with a cell too few or too many would put its values in the wrong columns."""
        if self._separator is None:
            counts = np.array([len(line.split()) for line in self._rows])
        else:
            counts = np.array([line.count(self._separator) for line in self._rows])
        for row in np.flatnonzero(counts != counts[self._sample : self._sample + 1]).tolist():
            cells = self.cells(row)
            fits = len(cells) == len(self.cells(self._sample)) or _filled_width(cells) == self.width
            if not fits and not (cells[-1] and _is_blank(self._rows[row])):
                first = f"line {self._indices[self._sample] + 1} has {self.width} columns"
                raise self.error(row, f"{first}, and this {len(cells)}")


def _split_lines(text: str) -> list[str]:
    """One item per line. A row of several lines takes the first, and leaves the others empty."""
    if '"' not in text:
        return text.split("\n")
    records = _RECORD.findall(text + "\n")
    return [line for record in records for line in (record, *[""] * record.count("\n"))]


def _count_cells(line: str) -> tuple[int, int, int]:
    """How many of a line's cells are numbers, words, and empty or null."""
    separator = _separator_of(line)
    cells = _split(line, separator) if separator else re.findall(f"[^{_FILLER}]+", line)
    numbers = sum(bool(_NUMBER.fullmatch(cell.replace(",", "."))) for cell in cells)
    nulls = sum(cell.lower() in _NULLS for cell in cells)
    return numbers, len(cells) - numbers - nulls, nulls


def _is_blank(line: str) -> bool:
    """Whether a row has null cells in place of a box."""
    numbers, _, nulls = _count_cells(line)
    return numbers < 4 and nulls > 0


def _is_data(line: str) -> bool:
    """Enough numbers for a box, or nothing but numbers: a damaged row must not pass as a title."""
    numbers, words, _ = _count_cells(line)
    is_sentence = _separator_of(line) is None and words >= numbers
    return not _COMMENT.match(line) and (not words or (numbers >= 4 and not is_sentence))


def _separator_of(line: str) -> str | None:
    """The separator that splits a line into columns; None stands for runs of white space."""
    # As in "1,5 2,5": decimal commas between spaces.
    if re.search(r'\d,\d+"? +"?-?\d+,\d', line) and not re.search("[\t;|]", line):
        return None
    line = re.sub(_QUOTED, "q", line.strip())
    return next((mark for mark in _SEPARATORS if line.count(mark) >= 3), None)


def _split(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error:  # a cell of over 128 kB, or a NUL: not a row, as the caller will report
        return [line]
    return [cell.strip() for cell in cells]


def _filled_width(cells: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)

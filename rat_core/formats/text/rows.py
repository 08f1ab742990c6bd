"""Tables of numbers in text files, as programs and spreadsheets save them."""

import csv
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rat_core.errors import InputError

_SEPARATORS = "\t;|,"  # commas last: beside any of the others they are decimal marks
_FILLER = _SEPARATORS + ' "\x1a\xa0'  # a row of nothing else is empty
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(N/A|[A-Z/0]+[!?])[\t;|,])")  # a spreadsheet's #REF! is a bad cell
_MARKED = re.compile(r"-?\d+[.,]\d+")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None


class TextTable:
    """The rows of a file, less empty rows, comments and anything above the first row of numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines = read_text(path).split("\n")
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
        self._separator = _separator_of(self._rows[0]) if self._rows else None
        self.width = _filled_width(self.cells(0)) if self._rows else 0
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

    def texts(self, column: int) -> NDArray[np.str_]:
        """A column as text."""
        rows = (self.cells(row) for row in range(len(self)))
        return np.array(["".join(cells[column : column + 1]) for cells in rows], np.str_)

    def numbers(self, columns: list[int]) -> NDArray[np.float64]:
        """Columns as numbers, one row per row."""
        if not self._rows:
            return np.empty((0, len(columns)))
        if self._decimal_mark == ".":
            with suppress(ValueError):
                return np.loadtxt(
                    self._rows,
                    comments=None,
                    delimiter=self._separator,
                    usecols=columns,
                    quotechar='"',
                    ndmin=2,
                )
        return self._numbers_by_cell(columns)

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
        for row in np.flatnonzero(counts != counts[:1]).tolist():
            cells = self.cells(row)
            if len(cells) != len(self.cells(0)) and _filled_width(cells) != self.width:
                cause = (
                    f"line {self._indices[0] + 1} has {self.width} columns, and this {len(cells)}"
                )
                raise self.error(row, cause)


def _is_data(line: str) -> bool:
    """Enough numbers for a box, or nothing but numbers: a damaged row must not pass as a title."""
    separator = _separator_of(line)
    cells = _split(line, separator) if separator else re.findall(f"[^{_FILLER}]+", line)
    numbers = sum(bool(_NUMBER.fullmatch(cell.replace(",", "."))) for cell in cells)
    words = sum(map(bool, cells)) - numbers
    is_sentence = separator is None and words >= numbers
    return not _COMMENT.match(line) and (not words or (numbers >= 4 and not is_sentence))


def _separator_of(line: str) -> str | None:
    """The separator that splits a line into columns; None stands for runs of white space."""
    # As in "1,5 2,5": decimal commas between spaces.
    if re.search(r'\d,\d+"? +"?-?\d+,\d', line) and not re.search("[\t;|]", line):
        return None
    return next((mark for mark in _SEPARATORS if line.strip().count(mark) >= 3), None)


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

"""Tracks as a table: printed, or as a pandas DataFrame."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas

# The columns that a field becomes, by its name and the shape of one row. Others are left out.
_COLUMNS = {
    ("frames", ()): ("frame",),
    ("ids", ()): ("id",),
    ("classes", ()): ("class",),
    ("boxes", (4,)): ("x1", "y1", "x2", "y2"),
    ("boxes", (7,)): ("x", "y", "z", "length", "width", "height", "yaw"),
    ("velocities", (2,)): ("vx", "vy"),
    ("velocities", (3,)): ("vx", "vy", "vz"),
    ("scores", ()): ("score",),
    ("confidences", ()): ("confidence",),
    ("turn_rates", ()): ("turn_rate",),
    ("yaw_variances", ()): ("yaw_variance",),
    ("still", ()): ("still",),
    ("ages", ()): ("age",),
    ("unseen", ()): ("unseen",),
    ("detection_indices", ()): ("detection_index",),
    ("detected", ()): ("detected",),
}
_NOT_PRINTED = ("turn_rate", "yaw_variance", "detection_index")  # to keep a line short
_MOST_ROWS_PRINTED = 20


class Tabular:
    """A dataclass of arrays with one row per track."""

    __slots__ = ()
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def to_dataframe(self) -> "pandas.DataFrame":
        """A copy as a pandas DataFrame, with columns such as id, x1 and vx. It needs pandas."""
        import pandas

        return pandas.DataFrame(self._columns(), copy=True)

    def __repr__(self) -> str:
        count, half = len(self), _MOST_ROWS_PRINTED // 2
        title = f"{type(self).__name__}: {count} row{'' if count == 1 else 's'}"
        if not count:
            was_accepted = getattr(self, "accepted", True)
            return title if was_accepted else f"{title}; the frame was dropped for its stamp"
        is_cut = count > _MOST_ROWS_PRINTED
        shown = np.r_[:half, -half:0] if is_cut else np.arange(count)
        columns = []
        for name, values in self._columns().items():
            if name not in _NOT_PRINTED:
                cells = [name, *map(_cell, values[shown].tolist())]
                width = max(map(len, cells))
                columns.append([cell.rjust(width) for cell in cells])
        lines = ["  ".join(row) for row in zip(*columns, strict=True)]
        if is_cut:
            lines.insert(1 + half, "...")
        return "\n".join([title, *lines])

    def _columns(self) -> dict[str, np.ndarray]:
        columns: dict[str, np.ndarray] = {}
        for (field, shape), names in _COLUMNS.items():
            if hasattr(self, field) and (values := getattr(self, field)).shape[1:] == shape:
                columns |= dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
        return columns


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, 2) + 0.0:.2f}"  # adding 0 turns -0.00 into 0.00
    return "-" if value is None else str(value)

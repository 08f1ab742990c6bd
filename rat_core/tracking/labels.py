"""The caller's classes, integers or strings, as integer codes for the kernels and back."""

from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.tracking.table import TrackTable
from rat_core.tracking.votes import NO_LABEL

LOWEST_INTEGER = -(2**62)  # codes below this stand for strings
MAX_IDLE_NAMES = 4096
_UNKNOWN: dict[Any, int] = {None: NO_LABEL, "": NO_LABEL}


class Labels:
    """An integer is its own code. A string's is its hash, whatever order strings arrive in."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = dict(_UNKNOWN)
        self._names: dict[int, Any] = {NO_LABEL: None}
        self._in_use = False

    def encode(self, classes: Any, count: int, table: TrackTable) -> np.ndarray:
        given = np.asarray(classes, dtype=object if isinstance(classes, list | tuple) else None)
        if given.shape != (count,) and (count or given.size):
            raise InputError(f"classes must have shape ({count},) like scores, not {given.shape}")
        self._in_use = True
        if given.dtype.kind in "iu":
            return given.astype(np.int64).reshape(count)
        if len(self._codes) > MAX_IDLE_NAMES + 2 * table.count:
            self._forget_all_but(table)
        try:
            codes = [self._codes.get(name) or self._learn(name) for name in given.ravel().tolist()]
        except (TypeError, OverflowError) as error:
            raise InputError(f"classes must be integers or strings: {error}") from error
        return np.array(codes, np.int64)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        if not self._in_use:
            return np.empty(len(codes), object)
        numbers = codes.tolist()
        if min(numbers, default=0) >= LOWEST_INTEGER:
            return codes
        return np.fromiter(map(self._names.get, numbers, numbers), object, len(numbers))

    def _learn(self, name: Any) -> int:
        if isinstance(name, str | bytes):
            digest = blake2b(ascii(name).encode(), digest_size=7).digest()
            code = LOWEST_INTEGER - 1 - int.from_bytes(digest, "little")
            self._codes[name], self._names[code] = code, name
            return code
        number: Any = name.item() if hasattr(name, "item") else name
        if isinstance(number, Real) and not np.isfinite(float(number)):
            return NO_LABEL
        is_whole = isinstance(number, Real) and not float(number) % 1
        if not is_whole or abs(number) > -LOWEST_INTEGER:
            raise InputError(f"classes must be integers or strings, not {name!r}")
        return int(number)

    def _forget_all_but(self, table: TrackTable) -> None:
        """Free text as a class must not fill the memory."""
        votes = table.tracks[: table.count]["classes"]
        in_use = {
            NO_LABEL,
            *votes["first"]["label"].tolist(),
            *votes["second"]["label"].tolist(),
        }
        self._names = {code: name for code, name in self._names.items() if code in in_use}
        self._codes = _UNKNOWN | {name: code for code, name in self._names.items()}

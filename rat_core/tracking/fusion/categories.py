"""What a class's name says about an object's size and motion."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from rat_core.kernels import kernel

UNKNOWN, PERSON, CYCLE, CAR, VAN, TRUCK, BUS = range(7)
CATEGORY_COUNT = 7

_WORDS = {
    CYCLE: "bicycle bicyclist bike cyclist motorbike motorcycle motorcyclist rider scooter moped",
    PERSON: "person pedestrian people human adult child worker",
    BUS: "bus tram coach",
    TRUCK: "truck lorry trailer",
    VAN: "van minivan pickup",
    CAR: "car vehicle automobile suv taxi",
}

# By category:       unknown person cycle car   van   truck bus
LENGTHS = np.array([1.0, 0.7, 1.75, 4.0, 5.0, 8.0, 11.5])  # m
WIDTHS = np.array([1.0, 0.65, 0.6, 1.7, 1.9, 2.5, 2.7])  # m
HEIGHTS = np.array([1.6, 1.72, 1.65, 1.52, 2.1, 3.1, 3.3])  # m
HEIGHT_SPREADS = np.array([0.5, 0.07, 0.12, 0.09, 0.14, 0.2, 0.1])  # one sigma, as a share
SPEEDS = np.array([8.0, 1.5, 5.0, 10.0, 10.0, 10.0, 10.0])  # m/s, one sigma, if it moves


@lru_cache(maxsize=4096)
def category_of(name: Any) -> int:
    """The category of a class such as "Car" or "vehicle.bus.rigid". A number has none."""
    words = set(re.findall("[a-z]+", name.lower())) if isinstance(name, str) else set()
    return next((each for each, known in _WORDS.items() if words & set(known.split())), UNKNOWN)


@kernel
def category_by_size(length: float, width: float, height: float) -> int:
    """The category whose motion suits a box in metres that has no known class."""
    if max(length, width) > 2.8:
        return CAR
    return PERSON if max(length, width) < 1.2 and 1.2 < height < 2.2 else UNKNOWN


@kernel
def mismatch(a: int, b: int) -> float:
    """0 for categories that agree, 1 for those that detectors do not confuse, and else between."""
    if a == b or min(a, b) == UNKNOWN:
        return 0.0
    if min(a, b) >= CAR:
        return 0.15
    return 0.5 if max(a, b) == CYCLE else 1.0

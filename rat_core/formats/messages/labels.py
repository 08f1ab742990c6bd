"""Classes by the numbers of `autoware_perception_msgs/ObjectClassification`."""

import re
from functools import lru_cache

from rat_core.tracking.fusion import categories

CLASS_NAMES = (
    *("unknown", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian"),
    *("animal", "hazard", "over_drivable", "under_drivable"),
)
PEDESTRIAN = CLASS_NAMES.index("pedestrian")

_NAME_OF_CATEGORY = {
    categories.PERSON: "pedestrian",
    categories.CYCLE: "bicycle",
    categories.CAR: "car",
    categories.VAN: "car",
    categories.TRUCK: "truck",
    categories.BUS: "bus",
}
_NAME_OF_WORD = {
    **dict.fromkeys(["motorcycle", "motorbike", "motorcyclist", "moped"], "motorcycle"),
    **dict.fromkeys(["animal", "dog", "cat", "horse", "cow", "sheep", "deer"], "animal"),
    "trailer": "trailer",
}


@lru_cache(maxsize=1024)
def label_of(name: object) -> int:
    """The number that suits a detector's class, such as "Person" or "vehicle.bus"; 0 if none."""
    text = str(name).lower()
    if text not in CLASS_NAMES:
        special = filter(None, map(_NAME_OF_WORD.get, re.findall("[a-z]+", text)))
        text = next(special, None) or _NAME_OF_CATEGORY.get(categories.category_of(text), "unknown")
    return CLASS_NAMES.index(text)

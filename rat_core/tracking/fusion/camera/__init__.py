"""Image boxes in metres: each is the outline of a cuboid that stands on the ground.

Range follows from the class's height and the ground contact together, or from a depth. An edge
that the image's border has cut says only that the object reaches at least that far.
"""

from rat_core.tracking.fusion.camera.association import compare, expect, record_occluder
from rat_core.tracking.fusion.camera.estimation import correct, start
from rat_core.tracking.fusion.camera.placing import identify, place
from rat_core.tracking.fusion.camera.view import is_cut

__all__ = [
    "compare",
    "correct",
    "expect",
    "identify",
    "is_cut",
    "place",
    "record_occluder",
    "start",
]

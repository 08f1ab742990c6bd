"""The colour of each track, in pictures and in RViz."""

import colorsys
from functools import lru_cache

Colour = tuple[int, int, int]  # blue, green, red

_GOLDEN_RATIO = 0.618033988749895  # steps of it keep the hues of consecutive ids far apart


@lru_cache(maxsize=4096)
def colour_of(track_id: int) -> Colour:
    """A bright colour that is always the same for an id. Never red, which marks errors."""
    hue = 0.12 + 0.63 * (int(track_id) * _GOLDEN_RATIO % 1)
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.7 if hue < 0.55 else 0.5, 1.0)
    return round(255 * blue), round(255 * green), round(255 * red)

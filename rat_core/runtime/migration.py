"""Bringing the metadata of older model files up to date. Their graphs are used as they are."""

import json
import re
from typing import Any

from rat_core.models.kinds import ASSOCIATOR

# Words in the names of an associator's columns: format 1's, and today's.
_WORDS = {
    "belief": "objectness",
    "believed": "sure",
    "covered": "occlusion",
    "strength": "score",
    "surprise": "innovation",
    "verdicts": "outputs",
}


def from_format_1(about: dict[str, Any]) -> dict[str, Any]:
    """A format 1 file's metadata, with today's names for its columns."""
    if about["kind"] != ASSOCIATOR:
        return about
    layout = re.sub(
        "[a-z]+", lambda word: _WORDS.get(word[0], word[0]), json.dumps(about.get("layout"))
    )
    return about | {"layout": json.loads(layout)}

"""COCO's detection format, with a video, frame numbers and track ids."""

import json
from collections.abc import Iterator
from typing import Any

from rat_core.formats.labelling import common
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

SUFFIX = ".json"


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The file, in pieces."""
    width, height = common.image_size(tracks, sequence)
    categories = {name: number for number, name in enumerate(common.class_names(tracks), 1)}
    suffix = ".png" if sequence.benchmark == "KITTI" else ".jpg"
    image = {"width": width, "height": height, "video_id": 1}
    head = {
        "info": {"description": common.description(tracks)},
        "licenses": [],
        "videos": [{"id": 1, "name": sequence.name}],
        "categories": [
            {"id": n, "name": name, "supercategory": ""} for name, n in categories.items()
        ],
        "images": [
            {"id": index + 1, "file_name": f"{number:06d}{suffix}", "frame_id": index, **image}
            for index, number in enumerate(sequence.frame_numbers.tolist())
        ],
    }
    yield json.dumps(head).removesuffix("}") + ', "annotations": ['
    for number, annotation in enumerate(_annotations(tracks, categories), 1):
        yield "," * (number > 1) + "\n" + json.dumps({"id": number, **annotation})
    yield "\n]}\n"


def _annotations(tracks: BoxTable, categories: dict[str, int]) -> Iterator[dict[str, Any]]:
    for rows in tracks.chunks():
        attributes = common.attributes(rows) | {"track_id": rows.ids.tolist()}
        for row, (x1, y1, x2, y2) in enumerate(rows.boxes.tolist()):
            own = {name: values[row] for name, values in attributes.items()}
            yield {
                "image_id": int(rows.frames[row]) + 1,
                "category_id": categories[common.class_name(rows.classes[row])],
                "bbox": [round(value, 4) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round((x2 - x1) * (y2 - y1), 4),
                "iscrowd": 0,
                "segmentation": [],
                "score": own.pop("score"),
                "track_id": own["track_id"],
                "attributes": own,  # where CVAT and Datumaro look for the track's id
            }

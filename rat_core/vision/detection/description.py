"""What a detector's file says of itself, in its metadata or in the files that lie beside it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rat_core.errors import InputError
from rat_core.runtime.model_file import ModelFile

MAX_CLASSES = 100_000
PREPROCESSOR = "preprocessor_config"  # Hugging Face's; `rat export-detector` stores it as metadata
# By COCO's category number. Detectors with 80 classes leave out the unused numbers.
_COCO_NUMBERED = (
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,"
    "couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,"
    "microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,"
    "toothbrush"
)


@dataclass(frozen=True)
class Description:
    """The facts that a graph's shapes do not show. Each is empty if the file does not give it.

    Attributes:
        names: The classes, by number.
        metadata: The graph's own, as Ultralytics writes it.
        preprocessor: The settings of a Hugging Face image processor.
    """

    names: list[str]
    metadata: dict[str, str]
    preprocessor: dict[str, Any]

    def numbers(self, key: str) -> list[int]:
        """A metadata entry such as "32" or "[640, 640]"."""
        return [int(text) for text in re.findall(r"(?<![.\d])\d+", self.metadata.get(key, ""))]


def describe(model: ModelFile) -> Description:
    """Read a detector's description. MODEL.names, with a class on each line, goes first."""
    metadata = model.session.get_modelmeta().custom_metadata_map
    try:
        if (listing := model.path.with_suffix(".names")).is_file():
            lines = listing.read_text(encoding="utf-8-sig").splitlines()
            names = [line.strip() for line in lines if line.strip()]
        else:
            # YAML reads both JSON and the Python literals that Ultralytics writes.
            given = yaml.load(metadata.get("names", ""), yaml.BaseLoader)
            names = _by_number(given or _beside(model.path, "config").get("id2label") or [])
        stored = json.loads(metadata.get(PREPROCESSOR, "{}"))
        return Description(names, metadata, dict(stored or _beside(model.path, PREPROCESSOR)))
    except (AttributeError, TypeError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{model.path}: its classes or settings cannot be read: {error}") from None


def class_names(given: list[str], count: int) -> list[str]:
    """A name for each class: those given, else COCO's if the count is COCO's, else its number."""
    numbered = _COCO_NUMBERED.split(",")
    usual = {len(names): names for names in (numbered, list(filter(None, numbered)))}
    names = given or usual.get(count, [""] * count)
    return [name or str(number) for number, name in enumerate(names)]


def _by_number(names: Any) -> list[str]:
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    numbered = {int(number): str(name) for number, name in pairs}
    if (count := max(numbered, default=-1) + 1) > MAX_CLASSES:
        raise ValueError(f"there are more than {MAX_CLASSES:,} classes")
    return [numbered.get(number, "") for number in range(count)]


def _beside(model: Path, name: str) -> dict[str, Any]:
    """A JSON file of a Hugging Face export, whose graphs may be in a folder called onnx."""
    folder = model.parent.parent if model.parent.name == "onnx" else model.parent
    files = [each / f"{name}.json" for each in (model.parent, folder)]
    found = [file for file in files if file.is_file() and model.stem.startswith("model")]
    return json.loads(found[0].read_bytes()) if found else {}

"""CVAT for video 1.1: an XML file with an element for each track, and frames from 0."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from rat_core.formats.labelling import common
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

SUFFIX = ".xml"
_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_INPUTS = {  # each attribute's input type, default and values; a number's are min, max and step
    "score": ("number", "0", "-1000\n1000\n0.0001"),
    "confidence": ("number", "1", "0\n1\n0.0001"),
    "detected": ("checkbox", "false", "false"),
}


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The file, a track at a time."""
    yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
    yield _text(_meta(tracks, sequence))
    order = np.argsort(tracks.ids, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(tracks.ids[order])) + 1):
        if len(rows):
            yield _text(_track(tracks[rows], sequence.length))
    yield "</annotations>\n"


def _meta(tracks: BoxTable, sequence: Sequence) -> Element:
    meta = Element("meta")
    task = _add(meta, "task", name=common.class_name(sequence.name), size=sequence.length)
    _fill(task, mode="interpolation", overlap=0, start_frame=0, stop_frame=sequence.length - 1)
    labels = SubElement(task, "labels")
    for name in common.class_names(tracks):
        declared = SubElement(_add(labels, "label", name=name, type="rectangle"), "attributes")
        for attribute in common.attributes(tracks[:0]):
            kind, default, values = _INPUTS[attribute]
            entry = _add(declared, "attribute", name=attribute, mutable=True, input_type=kind)
            _fill(entry, default_value=default, values=values)
    width, height = common.image_size(tracks, sequence)
    _add(task, "original_size", width=width, height=height)
    _fill(meta, description=common.description(tracks))
    return meta


def _track(rows: BoxTable, length: int) -> Element:
    names, counts = np.unique(rows.classes, return_counts=True)
    label = common.class_name(names[counts.argmax()])
    track = Element("track", id=str(rows.ids[0]), label=label, source="auto")
    frames, attributes = rows.frames.tolist(), common.attributes(rows)
    for row, (frame, following) in enumerate(zip(frames, [*frames[1:], length], strict=True)):
        corners = {name: f"{x:.6g}" for name, x in zip(_CORNERS, rows.boxes[row], strict=True)}
        # CVAT carries a track on until a box marks it as outside.
        for outside in range(1 + (following > frame + 1)):
            flags = {"outside": str(outside), "occluded": "0", "keyframe": "1", "z_order": "0"}
            box = SubElement(track, "box", {"frame": str(frame + outside), **flags, **corners})
            for name, values in attributes.items():
                SubElement(box, "attribute", name=name).text = str(values[row]).lower()
    return track


def _add(parent: Element, tag: str, **children: object) -> Element:
    return _fill(SubElement(parent, tag), **children)


def _fill(element: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(element, tag).text = str(value)
    return element


def _text(element: Element) -> str:
    indent(element)
    return tostring(element, "unicode") + "\n"

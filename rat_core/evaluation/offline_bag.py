"""Offline tracking of a bag: the node's pipeline reads it, and labels are written at the end."""

import json
import time
from typing import Any

import numpy as np

from rat_core.evaluation.offline import Labels, as_table
from rat_core.evaluation.review import write_review
from rat_core.evaluation.statistics import TrackStatistics
from rat_core.formats.bags import topics, types
from rat_core.formats.bags.folder import bag_name
from rat_core.formats.bags.info import text_message
from rat_core.formats.bags.sensors import detections_3d
from rat_core.formats.bags.storage import BagWriter
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.formats.text.plain import SOURCE
from rat_core.stream.detections import DetectionFrame
from rat_core.tracking.offline.passes import Passes
from rat_core.tracking.offline.tracker import conclude

TRACKS_3D, DETAILS, NOTE_TOPIC = "/tracks_3d", "/offline/boxes", "/offline/note"
RECENT = 16  # messages


class NoOutputs:
    """Takes a pipeline's online outputs, and writes none."""

    time_ns = 0

    def has_subscribers(self, topic: str) -> bool:
        return False

    def publish(self, topic: str, serialise: Any) -> None:
        pass


class BagLabeller:
    """Takes the place of a pipeline's tracker, and keeps the frames that pass through it.

    Args:
        pipeline: One that has tracked nothing.
        fixed_frame: That of tracks in metres; None for image boxes.
    """

    def __init__(self, pipeline: Any, fixed_frame: str | None = None) -> None:
        self._passes, self._fixed_frame = Passes(pipeline.tracker), fixed_frame
        self._messages: list[tuple[Header, int]] = []  # each output's header and time (ns)
        self._places: list[int] = []  # each frame's output
        self._cameras: list[np.ndarray | None] = []
        self.configure_sensor, self.reset = self._passes.configure_sensor, self._passes.restart
        pipeline.tracker = self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._passes.tracker, name)

    def update(self, boxes: np.ndarray, scores: np.ndarray, stamp: float, **cues: Any) -> Any:
        tracks = self._passes.forward({"boxes": boxes, "scores": scores, "stamp": stamp, **cues})
        self._cameras.append(boxes if "camera" in cues else None)
        self._places.append(max(len(self._messages) - 1, 0))
        return tracks

    update_camera = update

    def add(self, frame: DetectionFrame, tracks: Any) -> None:
        """Note that the pipeline has answered a frame."""
        header = Header(frame.stamp_ns, self._fixed_frame or frame.header.frame_id)
        # Sensors that share a stamp share a message.
        recent = range(len(self._messages))[-RECENT:] if self._fixed_frame else ()
        place = next((i for i in recent if self._messages[i][0] == header), len(self._messages))
        if place == len(self._messages):
            self._messages.append((header, frame.received_ns))
        if frame.stamp_source != "absent":
            self._places[-1] = place

    def write(
        self, writer: BagWriter, report: dict[str, Any], frames: dict[int, BoxTable] | None = None
    ) -> dict[str, Any]:
        """Write the labels into a bag, and the links beside it.

        Returns the online pass's `report`, updated. `frames` gets the labels by stamp (ns).
        """
        started = time.perf_counter()
        found, places = conclude(self._passes), np.array(self._places, np.int64)
        self._passes.close()
        table, statistics = as_table(found, places, self._cameras), TrackStatistics()
        start_ns = self._messages[0][1] if self._messages else 0
        writer.write(NOTE_TOPIC, types.TEXT_TYPE, start_ns, text_message(found.note))
        for (header, time_ns), part in zip(
            self._messages, table.slices(len(self._messages)), strict=True
        ):
            rows = table[part]
            columns = header, rows.boxes, rows.scores, rows.classes.tolist(), rows.ids
            if self._fixed_frame:
                writer.write(TRACKS_3D, types.DETECTIONS_3D_TYPE, time_ns, detections_3d(*columns))
            else:
                data = write_detections(*columns)
                writer.write(topics.TRACKS, types.DETECTIONS_TYPE, time_ns, data)
            writer.write(DETAILS, types.TEXT_TYPE, time_ns, _details(header, rows))
            statistics.add(header.seconds, rows.ids.tolist())
            if frames is not None:
                frames[header.stamp_ns] = rows
        for end in ("before", "after"):
            found.links[end] = places[found.links[end]]
        stamps = np.array([header.seconds for header, _ in self._messages])
        sequence = Sequence(bag_name(writer.path), len(stamps), stamps)
        write_review(writer.path, Labels(table, found.links), sequence, boxes=False)
        seconds = report["tracking_seconds"] + time.perf_counter() - started
        return report | {
            "statistics": statistics.summary(),
            "tracking_seconds": seconds,
            "note": found.note,
        }


def _details(header: Header, rows: BoxTable) -> bytes:
    """What a detection message has no field for, as JSON in the order of its boxes."""
    details = {
        "source": SOURCE,
        "stamp_ns": header.stamp_ns,
        "id": rows.ids.tolist(),
        "detected": rows.extras["detected"].tolist(),
        "confidence": rows.extras["confidences"].astype(float).round(4).tolist(),
        **({"velocity": rows.extras["velocities"].tolist()} if rows.in_metres else {}),
    }
    return text_message(json.dumps(details))

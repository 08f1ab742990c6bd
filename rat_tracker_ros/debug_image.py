"""A picture of one frame's detections and tracks."""

import numpy as np
from sensor_msgs.msg import Image

from rat_core import Tracks
from rat_core.formats.messages.cdr import Header
from rat_core.stream.step import Frame
from rat_tracker_ros.images import from_bgr
from rat_tracker_ros.metric_messages import header_message

DEFAULT_SIZE = (1920, 1080)
LARGEST_SIDE = 8192
GREY = (160, 160, 160)


def debug_image(
    frame: Frame, tracks: Tracks, image: np.ndarray | None, size: tuple[int, int] | None
) -> Image:
    """Tracks in colour and other detections in grey, on the image or else on a blank canvas."""
    from rat_core.vision.drawing import blank_canvas, draw_boxes, draw_tracks  # loads OpenCV

    width, height = np.minimum(size or DEFAULT_SIZE, LARGEST_SIDE)
    canvas = blank_canvas((width, height)) if image is None else image.copy()
    draw_boxes(canvas, np.delete(frame.boxes, tracks.detection_indices, axis=0), GREY)
    draw_tracks(canvas, tracks.ids, tracks.boxes, tracks.classes)
    return from_bgr(canvas, header_message(Header(frame.stamp_ns, frame.header.frame_id)))

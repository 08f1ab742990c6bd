"""The names of the message types that detections come in."""

DETECTIONS_TYPE = "vision_msgs/msg/Detection2DArray"
DETECTIONS_3D_TYPE = "vision_msgs/msg/Detection3DArray"
AUTOWARE_TYPE = "autoware_perception_msgs/msg/DetectedObjects"
AUTOWARE_FEATURE_TYPE = "tier4_perception_msgs/msg/DetectedObjectsWithFeature"
YOLO_TYPE = "yolo_msgs/msg/DetectionArray"

IMAGE_BOX_TYPES = (DETECTIONS_TYPE, AUTOWARE_FEATURE_TYPE, YOLO_TYPE)
METRIC_BOX_TYPES = (DETECTIONS_3D_TYPE, AUTOWARE_TYPE)

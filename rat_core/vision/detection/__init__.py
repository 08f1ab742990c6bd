"""Running detectors: UEANet, and the ONNX exports of YOLO and DETR."""

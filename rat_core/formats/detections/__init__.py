"""Detections that come apart from their images, as other tools save them."""

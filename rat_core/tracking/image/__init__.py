"""The geometry of boxes in an image: their inputs, filter and camera cues."""

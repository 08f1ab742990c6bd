"""Tracks for labelling tools. These formats are written, and not read."""

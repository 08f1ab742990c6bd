"""Tracking a whole recording: both ways, then linking, filling and smoothing."""

"""Tracking in metres: sensors, their measurement models, and the associators."""

"""Simulated scenes, cameras and detectors. They need no PyTorch and no data."""

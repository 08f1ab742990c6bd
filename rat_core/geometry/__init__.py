"""Boxes, spatial search, filters, cameras and poses."""

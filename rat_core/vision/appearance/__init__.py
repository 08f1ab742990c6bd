"""Appearance embeddings for the boxes in an image."""

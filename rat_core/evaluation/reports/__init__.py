"""Scores as tables, and the HTML report of what went wrong."""

"""Stored results as labelled tables."""

"""Numba pieces that the tracking methods share."""

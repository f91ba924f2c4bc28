"""Detectors for fishtrack, found through the `fishtrack.backends` entry-point group."""

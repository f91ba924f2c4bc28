"""Readers and writers of detections and tracks. They need NumPy alone."""

from fishtrack.formats.boxes import Boxes
from fishtrack.formats.mot import SequenceInfo, find_sequence_info, read_boxes, read_sequence_info, write_mot
from fishtrack.formats.tracks_csv import TracksWriter, TrackTable, read_tracks, write_crossings

__all__ = [
    "Boxes",
    "SequenceInfo",
    "TrackTable",
    "TracksWriter",
    "find_sequence_info",
    "read_boxes",
    "read_sequence_info",
    "read_tracks",
    "write_crossings",
    "write_mot",
]

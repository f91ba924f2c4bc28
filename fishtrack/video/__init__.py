"""Video in, tracks out: frame sources, the pipeline, and the files that a run leaves."""

from fishtrack.errors import needs_extra

with needs_extra("cpu"):
    from fishtrack.video.drawing import Annotator
    from fishtrack.video.encoding import VideoWriter
    from fishtrack.video.frames import Frame
    from fishtrack.video.naming import Name
    from fishtrack.video.pipeline import follow
    from fishtrack.video.reporting_again import report_again
    from fishtrack.video.run import track_video
    from fishtrack.video.settings import DetectorSettings, Settings
    from fishtrack.video.sources import open_source
    from fishtrack.video.summary import Summary

__all__ = [
    "Annotator",
    "DetectorSettings",
    "Frame",
    "Name",
    "Settings",
    "Summary",
    "VideoWriter",
    "follow",
    "open_source",
    "report_again",
    "track_video",
]

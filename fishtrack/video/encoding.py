"""Write H.264 that browsers and players accept."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np

from fishtrack.video.frames import Image

_TICK = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg's number for the matrix that OpenCV converts with; untagged, players would guess


class VideoWriter:
    """An MP4 file, as a context manager. An odd width or height gains one repeated line, as H.264 needs.

    Args:
        size: width and height of the images.
        fps: the usual rate. Each frame is shown at its own time.
    """

    def __init__(self, path: str | Path, size: tuple[int, int], fps: float) -> None:
        self._container = av.open(str(Path(path).absolute()), "w", "mp4", options={"movflags": "+faststart"})
        self._stream = self._container.add_stream(
            "libx264",
            Fraction(fps).limit_denominator(10**6 if fps < 1 else 1001),
            {"preset": "superfast", "crf": "23"},
        )
        self._padding = size[0] % 2, size[1] % 2
        codec = self._stream.cctx
        codec.width, codec.height = size[0] + self._padding[0], size[1] + self._padding[1]
        codec.pix_fmt, codec.colorspace, codec.thread_type = "yuv420p", _BT601, "FRAME"
        codec.time_base = self._stream.time_base = _TICK
        self._ticks = -1

    def write(self, image: Image, time: float) -> None:
        """Add a BGR image, to be shown `time` seconds into the video."""
        right, below = self._padding
        even = (
            cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE) if right or below else image
        )
        planes = np.asarray(cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        self._ticks = max(round(time / _TICK), self._ticks + 1)
        frame.pts, frame.time_base = self._ticks, _TICK
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            with self._container:
                self._container.mux(self._stream.encode(None))
        else:
            with suppress(av.FFmpegError):  # the first error is the one to report
                self._container.close()

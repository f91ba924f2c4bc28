"""A live source that always gives its newest picture.

A thread receives packets, which is cheap enough never to fall behind, and keeps only those since the
last key frame. They are decoded when a picture is wanted. So no delay builds up, even where decoding
every frame would be too slow.
"""

import errno
import math
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from fishtrack.video.conversion import Converter
from fishtrack.video.frames import Frame

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
STALL = 5.0  # seconds without a packet, after which a connection is given up
_OPENING = 15.0  # seconds
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 20.0  # seconds between attempts to connect
_MOST_PACKETS = 1500  # for a stream with hardly any key frames
_TICK = 1e-6  # seconds, in the times that packets carry through the decoder
_LEAST_STRETCH, _MOST_STRETCH = 1.005, 8  # of a pixel: less is an encoder's rounding, and more a wrong tag
_NO_ANSWER = "it does not answer"

_STREAM_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "analyzeduration": "500000"}
_MADE_UP_CLOCKS = {"mpjpeg", "mjpeg", "jpeg_pipe", "image2", "h264", "hevc"}  # FFmpeg assumes 25 fps
_DEVICE_FORMATS = {"darwin": "avfoundation", "win32": "dshow"}
# AVFoundation opens a camera only at the top frame rate of one of its modes, and has no "any".
_MAC_FRAME_RATES = ("30", "29.97", "25", "24", "20", "15", "60", "59.94", "50", "10", "7.5", "5")
_POLL = 0.004  # seconds between reads of a device that has no frame yet
_DRIFT = 2e-5  # seconds a frame, by which a camera's clock may be slow
_MOST_LAG = 2.0  # seconds by which a camera's clock may fall behind ours before it is set again


def is_stream(source: str) -> bool:
    return "://" in source


def is_device(source: str) -> bool:
    return source.isdecimal() or source.startswith(("/dev/", "video="))


def _open(source: str, kind: str | None = None, /, **options: str) -> InputContainer:
    return av.open(source, "r", kind, options, timeout=(_OPENING, STALL))


class Camera:
    """An address, a USB camera, or a file at its true speed. Times are on the `monotonic` clock.

    Args:
        news: is set whenever there is something to take.

    Attributes:
        trouble: why the last connection ended. It never holds the address.
        received: how many frames have come so far, used or not.
    """

    def __init__(self, source: str, news: Event) -> None:
        self._source, self._news = source, news
        self.is_file = not is_stream(source) and not is_device(source)
        self.trouble, self.received = "no picture has come yet", 0
        self._lock, self._decoding, self._stopping = Lock(), Lock(), Event()
        self._packets: deque[av.Packet[Any]] = deque(maxlen=_MOST_PACKETS)
        self._decoder: VideoCodecContext | None = None
        self._has_skipped, self._aspect = False, 1.0
        self._newest: av.VideoFrame | None = None
        self._converter: Converter | None = None
        self._shape, self._time = (0, 0, 1.0), -math.inf
        self._thread = Thread(target=self._stay_connected, name="camera", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    @property
    def has_ended(self) -> bool:
        """Only a file ends."""
        return not self._thread.is_alive() and not self._packets and self._newest is None

    def catch_up(self) -> None:
        """Decode what has come, so that `take` has little left to do. Any thread may call this."""
        if len(self._packets) > 1:  # else the work may be for a frame that is never taken
            with self._decoding:
                self._decode()

    def take(self) -> Frame | None:
        """The newest picture, if there is one that has not been taken. Call it from one thread."""
        with self._decoding:
            self._decode()
            newest, self._newest = self._newest, None
        if newest is None:
            return None
        if self._converter is None or self._shape != (newest.height, newest.width, self._aspect):
            self._shape = (newest.height, newest.width, self._aspect)
            self._converter = Converter(newest, self._shape[2])
        self._time = max(self._time, monotonic() if newest.pts is None else newest.pts * _TICK)
        return Frame(self.received - 1, self._time, self._converter(newest, grey=False))

    def _decode(self) -> None:
        with self._lock:
            packets, decoder = list(self._packets), self._decoder
            has_skipped, self._has_skipped = self._has_skipped, False
            self._packets.clear()
        if decoder is None:
            return
        if has_skipped and decoder.has_b_frames:
            decoder.flush_buffers()  # or it would give the old frames that it holds back
        for packet in packets:
            with suppress(av.FFmpegError):  # the next key frame mends it
                for frame in decoder.decode(packet):
                    self._newest = self._newest if frame.is_corrupt else frame

    def _stay_connected(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            before = self.received
            try:
                with self._open() as container:
                    self._receive(container)
                self.trouble = "the stream ended"
            except av.ExitError:
                self.trouble = _NO_ANSWER
            except Exception as error:  # whose full text would hold the address
                self.trouble = getattr(error, "strerror", None) or "it sends no video that can be read"
            pause = _FIRST_PAUSE if self.received > before else min(2 * pause, _LONGEST_PAUSE)
            if self.is_file or self._stopping.wait(pause):
                return

    def _open(self) -> InputContainer:
        source = self._source
        if self.is_file:
            return _open(f"file:{source}")
        if is_stream(source):
            return _open(source, **_STREAM_OPTIONS)
        kind = _DEVICE_FORMATS.get(sys.platform, "v4l2")
        if kind != "avfoundation":
            return _open(f"/dev/video{source}" if kind == "v4l2" and source.isdecimal() else source, kind)
        for rate in _MAC_FRAME_RATES[:-1]:
            with suppress(av.FFmpegError):  # a wrong rate and a missing camera give the same error
                return _open(source, kind, framerate=rate)
        return _open(source, kind, framerate=_MAC_FRAME_RATES[-1])

    def _demux(self, container: InputContainer, stream: VideoStream) -> Iterator["av.Packet[Any]"]:
        """The stream's packets. AVFoundation does not wait for the next one, but answers EAGAIN."""
        last = monotonic()
        while True:
            try:
                for packet in container.demux(stream):
                    yield packet
                    last = monotonic()
                return
            except BlockingIOError:
                if monotonic() - last > STALL:
                    raise TimeoutError(errno.ETIMEDOUT, _NO_ANSWER) from None
                if self._stopping.wait(_POLL):
                    return

    def _receive(self, container: InputContainer) -> None:
        stream = container.streams.video[0]
        decoder, tick = stream.cctx, float(stream.time_base or 0)
        has_clock = self.is_file or container.format.name not in _MADE_UP_CLOCKS
        if decoder is None:
            raise LookupError
        aspect = float(stream.sample_aspect_ratio or decoder.sample_aspect_ratio or 1)
        self._aspect = aspect if _LEAST_STRETCH <= max(aspect, 1 / aspect) <= _MOST_STRETCH else 1.0
        offset, sent = math.inf, 0.0  # from the camera's clock to ours, and the time on that clock
        for packet in self._demux(container, stream):
            if not packet.size:
                continue
            stamps = [stamp * tick for stamp in (packet.dts, packet.pts) if stamp is not None and has_clock]
            if self.is_file:
                sent = stamps[0] if stamps else sent + 1 / float(stream.guessed_rate or 25)
                self._stopping.wait(min(sent + offset - monotonic(), STALL) if offset < math.inf else 0)
            else:
                sent = stamps[0] if stamps else monotonic()
            if self._stopping.is_set():
                return
            # The packet that came soonest after it was sent has met the least delay.
            lag = monotonic() - sent
            offset = lag if lag > offset + _MOST_LAG else min(offset + _DRIFT, lag)
            packet.pts, packet.dts = round((max(stamps, default=sent) + offset) / _TICK), None
            self._keep(packet, decoder)

    def _keep(self, packet: "av.Packet[Any]", decoder: VideoCodecContext) -> None:
        with self._lock:
            if packet.is_keyframe or decoder is not self._decoder:
                self._has_skipped |= bool(self._packets)
                self._packets.clear()
            self._packets.append(packet)
            self._decoder, self.trouble = decoder, "its pictures cannot be decoded"
            self.received += 1
        self._news.set()

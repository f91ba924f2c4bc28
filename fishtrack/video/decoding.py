"""Video files, through PyAV."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from fishtrack.common.display import as_clock
from fishtrack.errors import InputError
from fishtrack.video.conversion import DEEP_GREY, Converter
from fishtrack.video.frames import (
    SAMPLES_FOR_COLOUR,
    START,
    Frame,
    FrameSource,
    Image,
    Position,
    ask_for_fps,
    is_coloured,
    white_level,
)
from fishtrack.video.packets import Clock, Decoded, declared_duration, stamp_of

_NO_CLOCK = av.format.Flags.no_timestamps
_NEAR_THE_START = 40  # frames that are quicker to decode than to seek past
_LONGEST_WAIT = 0.5  # seconds decoded for each further sample after a key frame
_SPARSE = 4  # frames between samples, from which those that no other is built from need not be decoded
_LEADS = (0, 2, 12)  # seconds before a frame to seek to; some formats land after the key frame that it needs
_NEARLY_SQUARE = 0.005  # encoders leave such ratios when they round a size, and scaling would only blur
_MOST_ASPECT = 8
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")  # FFmpeg plays text, and any .bin, as a terminal would


class VideoFile(FrameSource):
    """A video with its own timestamps, counted from its first frame. `fps`, if given, replaces them.

    Its pixels are made square, unless `as_stored`.
    """

    def __init__(self, path: Path, fps: float | None = None, *, as_stored: bool = False) -> None:
        self.path, self.damage = path, []
        self._has_fixed_rate = fps is not None
        with self._open() as container:
            stream = container.streams.video[0]
            if container.format.name == "image2" or container.format.name.endswith("_pipe"):
                raise InputError(f"{path} is an image, not a video: give the folder that holds the frames")
            rate = stream.average_rate or stream.guessed_rate
            if not fps and (not rate or _NO_CLOCK in av.format.Flags(container.format.flags)):
                raise ask_for_fps(path)
            self._period = float(1 / rate) if rate else 1 / (fps or 1)
            self.fps = fps or 1 / self._period
            self._duration = declared_duration(container)
            self.length = stream.frames or round(self._duration / self._period) or None
            first = next(iter(Decoded(container)), None)
            self._first_stamp = None if first is None else stamp_of(container)(first)
            aspect = float(stream.sample_aspect_ratio or stream.cctx.sample_aspect_ratio or 1)
        if first is None:
            raise InputError(f"{path} is corrupt: none of its frames can be decoded")
        self._start = first.time or 0.0
        self._bad_tags = []
        if not 1 / _MOST_ASPECT <= aspect <= _MOST_ASPECT:
            self._bad_tags.append(
                f"{path} says that its pixels are {aspect:.3g} times as wide as high, which no camera's are: "
                "they were taken as square"
            )
        is_square = as_stored or self._bad_tags or abs(aspect - 1) < _NEARLY_SQUARE
        self._convert = Converter(first, 1.0 if is_square else aspect)
        self.size, self.stretch = self._convert.size, self._convert.stretch
        if first.format.name in DEEP_GREY:
            self._convert.white = white_level(
                frame.to_ndarray() for frame in self._spread(SAMPLES_FOR_COLOUR)
            )

    def frames(
        self, every: int = 1, *, grey: bool = False, also_grey: bool = False, start: Position = START
    ) -> Iterator[Frame]:
        self.damage = [*self._bad_tags]
        index, time, first_fault = -1, -self._period, None
        with self._open() as container:
            container.streams.video[0].cctx.thread_type = "AUTO"
            decoded, clock = Decoded(container), Clock(container, self._period)
            for frame in decoded:
                before, time = time, clock.time_of(frame)
                if decoded.is_damaged and first_fault is None:
                    first_fault = time
                # Frames lost to damage keep their numbers, which the gap in time gives away.
                index += max(round((time - before) / self._period), 1) if decoded.is_damaged else 1
                if (start.frame + index) % every == 0:
                    shown = index / self.fps if self._has_fixed_rate else time
                    copy = self._convert(frame, grey=True) if also_grey else None
                    yield Frame(
                        start.frame + index, start.time + shown, self._convert(frame, grey=grey), copy
                    )

        length = (index + 1) / self.fps if self._has_fixed_rate else time + self._period
        self.end = Position(start.frame + index + 1, start.time + length)
        if decoded.reached < self._duration - 3 * self._period or decoded.ends_badly:
            self.damage.append(
                f"{self.path} is cut short or damaged: it stops after frame {index}, at {as_clock(time)}"
                + (f" of {as_clock(self._duration)}" if self._duration else "")
            )
        elif decoded.is_damaged:
            near = as_clock(time if first_fault is None else first_fault)
            self.damage.append(
                f"{self.path} is damaged, first near {near}: frames were left out or patched up"
            )

    def sample(self, count: int, *, grey: bool = False) -> list[Image]:
        return [self._convert(frame, grey=grey) for frame in self._spread(count)]

    def frames_near(self, time: float, every: int = 1) -> Iterator[Frame]:
        """Every so many frames from the key frame at or before `time`. None, if the file cannot seek."""
        with self._open() as container, suppress(av.FFmpegError):
            stream = container.streams.video[0]
            container.seek(round((self._start + time) / (stream.time_base or 1)), stream=stream)
            for frame in islice(Decoded(container), 0, None, every):
                if frame.time is None:
                    return
                shown = frame.time - self._start
                yield Frame(round(shown / self._period), shown, self._convert(frame, grey=False))

    def still(self, index: int, time: float, slack: float = 0.0) -> Image | None:
        wanted = self._start + (index * self._period if self._has_fixed_rate else time)
        with self._open() as container, suppress(av.FFmpegError):
            stream = container.streams.video[0]
            if index < _NEAR_THE_START:
                found = next(islice(Decoded(container), index, None), None)
                return None if found is None else self._convert(found, grey=False)
            container.seek(round(wanted / (stream.time_base or 1)), stream=stream)
            for frame in Decoded(container):
                if frame.time is None or frame.time > wanted + 2 * self._period:
                    break  # a file with no index: no picture is better than a wrong one
                if frame.time > wanted - slack - self._period / 2:
                    return self._convert(frame, grey=False)
        return None

    def stills(self, positions: Sequence[Position]) -> Iterator[Image | None]:
        done = 0
        for lead in _LEADS:
            for image in self._sought(positions[done:], lead):
                done += 1
                yield image
        # With no index or with broken timestamps, only counting from the start is exact.
        frames, frame = self.frames(), None
        for position in positions[done:]:
            if frame is None or frame.index < position.frame:
                frame = next((each for each in frames if each.index >= position.frame), None)
            yield frame.image if frame and frame.index == position.frame else None

    def _sought(self, positions: Sequence[Position], lead: float) -> Iterator[Image]:
        """These frames after one seek, for as long as each has the very timestamp that it should."""
        if not positions or (origin := self._first_stamp) is None:
            return
        with self._open() as container, suppress(av.FFmpegError, IndexError):
            stream, stamp = container.streams.video[0], stamp_of(container)
            stream.cctx.thread_type, tick = "AUTO", float(stream.time_base or 1)
            wanted = (
                origin + (self._ticks[frame] if self._has_fixed_rate else round(time / tick))
                for frame, time in positions
            )
            target: int | None = next(wanted)
            container.seek(max((target or 0) - round(lead / tick), 0), stream=stream)
            for decoded in Decoded(container):
                if target is None or (found := stamp(decoded)) is None or found > target:
                    return
                if found == target:
                    yield self._convert(decoded, grey=False)
                    target = next(wanted, None)

    @cached_property
    def _ticks(self) -> list[int]:
        """Each frame's timestamp from the first, which a rate that was given does not tell."""
        with self._open() as container:
            packets = (each for each in container.demux(video=0) if each.size and not each.is_discard)
            stamps = sorted(each for each in map(stamp_of(container), packets) if each is not None)
            if container.format.name != "avi":  # frames before the first key frame cannot be decoded
                stamps = [each for each in stamps if each >= (self._first_stamp or 0)]
        return [each - stamps[0] for each in stamps]

    def has_colour(self) -> bool:
        return self._has_colour

    @cached_property
    def _has_colour(self) -> bool:
        frames = self._spread(SAMPLES_FOR_COLOUR, wait=0)
        return any(is_coloured(self._convert(frame, grey=False)) for frame in frames)

    def _open(self) -> InputContainer:
        try:
            # An absolute path, so that FFmpeg never takes "12:30.mp4" for a protocol.
            container = av.open(str(self.path.absolute()))
        except av.FFmpegError as error:
            if isinstance(error, PermissionError):
                raise InputError(f"cannot read {self.path}: {error.strerror}") from None
            raise InputError(
                f"{self.path} is not a video, or is corrupt, or its recording was never finished"
            ) from None
        codec = container.streams.video[0].cctx if container.streams.video else None
        if codec is None or codec.name in _TEXT_CODECS:
            container.close()
            raise InputError(f"{self.path} holds no video that can be decoded")
        return container

    def _spread(self, count: int, wait: float = _LONGEST_WAIT) -> Iterator[av.VideoFrame]:
        """Frames from all over, for little decoding: key frames, and if those are few, some after each."""
        with self._open() as container:
            stream = container.streams.video[0]
            wanted: dict[int, int] = defaultdict(int)
            first_seen: dict[int, int] = {}  # a recording that loops has the same key frames again and again
            for share in (np.arange(count) + 0.5) / count if self._duration else ():
                position = int((self._start + share * self._duration) / (stream.time_base or 1))
                with suppress(av.FFmpegError):  # past the end of a file that is cut short
                    container.seek(position, stream=stream)
                    key = next(container.demux(stream))
                    if key.size:
                        wanted[first_seen.setdefault(hash(bytes(key)), key.pts or key.dts or 0)] += 1
            gap = min(wait, self._duration / count or wait)
            if wait and max(wanted.values(), default=0) > 2:  # threads pay only for a run of frames
                stream.cctx.thread_type = "AUTO"
            taken = 0
            for position, number in wanted.items():
                container.seek(position, stream=stream)
                for frame in self._spaced(container, gap, number if wait else 1):
                    taken += 1
                    yield frame
        if not taken:  # the file has no index to seek in
            with self._open() as container:
                yield from self._spaced(container, gap, count)

    def _spaced(self, container: InputContainer, gap: float, count: int) -> Iterator[av.VideoFrame]:
        step = max(int(gap / self._period), 1)
        if step >= _SPARSE:
            container.streams.video[0].cctx.skip_frame = "NONREF"
        clock, taken = Clock(container, self._period), 0
        for decoded, frame in enumerate(Decoded(container)):
            if max(decoded, round(clock.time_of(frame) / self._period)) >= taken * step:
                yield frame
                if (taken := taken + 1) == count:
                    return

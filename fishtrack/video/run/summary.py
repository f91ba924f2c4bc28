"""What a run found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fishtrack.common.display import as_clock
from fishtrack.sequence import Crossing

_SHOWN = 5


@dataclass
class Summary:
    """The outcome of `track_video`. `str(summary)` is what the command prints.

    Attributes:
        frames: how many were tracked.
        duration: seconds of the recording that they cover.
        ids: how many different ids were given.
        boxes, filled: rows of tracks.csv, and how many of them were predicted or filled in.
        crossings: least sure first, with the source's own frame numbers.
        id_accuracy: each fish's estimated share of right ids, where appearance could judge it.
        attention: a line for each thing that the report lists as needing attention, the gravest first.
        warnings: the detector's own, damage to the source, and what the run's checks found.
        elapsed: seconds that the run took.
        empty_arenas: those of several in which no fish was found.
    """

    detector: str
    method: str
    refined: bool
    frames: int = 0
    duration: float = 0.0
    ids: int = 0
    boxes: int = 0
    filled: int = 0
    crossings: list[Crossing] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    elapsed: float = 0.0
    files: list[Path] = field(default_factory=list)
    id_accuracy: dict[int, float] = field(default_factory=dict)
    empty_arenas: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Tracked {self.frames:,} frames ({as_clock(self.duration)}) in {self.elapsed:.1f} s."
        yield f"  Detector  {self.detector}"
        yield f"  Method    {self.method}{', refined' if self.refined else ''}"
        yield (
            f"  Fish      {self.ids:,} ids, {self.boxes / max(self.frames, 1):.1f} in a frame on average"
            + (f", {self.filled / self.boxes:.1%} of boxes filled in" if self.filled else "")
        )
        if self.empty_arenas:
            yield f"  No fish   in {', '.join(self.empty_arenas)}"
        if self.attention:
            yield "Needs attention" + (
                f", first of {len(self.attention):,}:" if self.attention[_SHOWN:] else ":"
            )
        yield from (f"  {line}" for line in self.attention[:_SHOWN])
        if self.crossings:
            yield f"Least sure crossings, of {len(self.crossings):,}:"
        for frame, time, (first, second), confidence in self.crossings[:_SHOWN]:
            yield f"  {as_clock(time):>9}  frame {frame:<7} ids {first} and {second}, {confidence:.0%} sure"
        yield f"Wrote {', '.join(map(str, self.files))}"

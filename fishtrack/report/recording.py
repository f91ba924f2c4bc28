"""The report on one recording."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fishtrack.common.columns import TrackTable
from fishtrack.common.display import as_clock, as_span
from fishtrack.health.measures import NEVER_MOVED, Measures
from fishtrack.health.signs import MOTIONLESS, OFF_BALANCE, SLOWED, Sign, find_signs
from fishtrack.kernels.records import Integers
from fishtrack.report import charts
from fishtrack.report.page import Notice, render, tone_of
from fishtrack.report.pictures import Pictures, Still, take_pictures
from fishtrack.report.rings import ring_places
from fishtrack.report.samples import Samples
from fishtrack.report.sheets import write_fish, write_group
from fishtrack.report.timeline import Timeline
from fishtrack.tracks import UNKNOWN

FILES = FISH, GROUP, PAGE = "fish.csv", "group.csv", "report.html"

_MOST_FISH, _MOST_NOTICES, _MOST_SNAPSHOTS, _MOST_CROSSINGS = 600, 60, 12, 100
_MOST_BOXES = 2000  # of each kind, in a sampled frame
_LARGEST_EMBEDDED_VIDEO = 10_000_000  # bytes
_SEEN = {OFF_BALANCE: "was off balance", MOTIONLESS: "stayed motionless", SLOWED: "swam far less than usual"}


class Card(NamedTuple):
    """One fish on the page. `bands` are its row of the timeline, as path data by tone."""

    id: int
    label: str
    measures: dict[str, Any]
    tags: list[tuple[str, str]]
    speeds: charts.Curve
    bands: dict[str, str]
    portrait: bytes | None


def write_report(
    folder: Path,
    measures: Measures,
    title: str,
    *,
    still: Still | None = None,
    video: Path | None = None,
    tracks: Iterable[TrackTable] = (),
    crossings: Sequence[tuple[int, float, tuple[int, int], float]] | None = None,
    warnings: Sequence[str] = (),
    samples: Samples | None = None,
    corrections: str = "",
    details: Mapping[str, Any] | None = None,
    experiment: Mapping[str, Any] | None = None,
) -> list[Sign]:
    """Write report.html, fish.csv and group.csv, and return what needs attention.

    Args:
        still: gives the recording's frames, for the pictures.
        video: the annotated video, which will lie beside the page.
        tracks: those that were measured, once more, to ring fish in the video.
        crossings: least sure first, or None if the tracks were not refined.
        samples: frames to show with their boxes, if there is a `still`.
        corrections: how the tracks were corrected, if they were.
        details: how the tracks were made, as rows for the foot of the page.
        experiment: from `experiment_on_page`.
    """
    log, signs = measures.log, find_signs(measures)
    shown = _choose_fish(measures, signs)
    ids = set(measures.ids[shown].tolist())
    portraits = (
        {fish: each for fish, each in samples.portraits.best.items() if fish in ids} if samples else {}
    )
    moments = [(sign.id, sign.start) for sign in signs[:_MOST_NOTICES]]
    moments += [(fish, time) for _, time, pair, _ in (crossings or ())[:_MOST_CROSSINGS] for fish in pair]
    pictures = take_pictures(still, log.cover, portraits, signs[:_MOST_SNAPSHOTS]) if still else Pictures()
    timeline = Timeline(measures, shown)
    is_small = video and video.stat().st_size <= _LARGEST_EMBEDDED_VIDEO
    page = render(
        "recording.html",
        title=title,
        measures=measures,
        log=log,
        notices=[
            _notice(sign, measures, pictures.snapshots.get(place), can_seek=bool(video))
            for place, sign in enumerate(signs[:_MOST_NOTICES])
        ],
        signs=signs,
        flagged=len({sign.id for sign in signs}),
        has_states=bool({*log.states} - {UNKNOWN}),
        cards=_cards(measures, shown, signs, pictures, timeline),
        legend=timeline.legend(),
        bins=len(measures.group["time"]),
        curves={
            name: charts.curve(values, 1 if name == "polarisation" else None)
            for name, values in measures.group.items()
        },
        plan=charts.on_plan(log, log.extent).round().clip(1),
        outline=charts.polyline(charts.on_plan(log, log.arena.corners), [True] * len(log.arena.corners)),
        paths=charts.trajectories(log),
        ends=charts.path_ends(log),
        bar=charts.scale_bar(measures),
        rings=ring_places(tracks, moments) if video else {},
        heat=charts.heat_map(log),
        backdrop=pictures.backdrop,
        video=video and video.name,
        video_bytes=video.read_bytes() if video and is_small else None,
        crossings=crossings,
        most_crossings=_MOST_CROSSINGS,
        label=lambda fish: label_of(fish, log.names),
        warnings=warnings,
        samples=samples.with_pictures(still) if samples and still else [],
        most_boxes=_MOST_BOXES,
        corrections=corrections,
        details=details or {},
        experiment=experiment,
    )
    write_fish(folder / FISH, measures)
    write_group(folder / GROUP, measures)
    (folder / PAGE).write_text(page, encoding="utf-8")
    return signs


def label_of(fish: int, names: Mapping[int, str]) -> str:
    return names.get(fish) or f"Fish {fish}"


def headline(sign: Sign, names: Mapping[int, str]) -> str:
    """What was seen, and no more: only a vet can say why."""
    if sign.is_state:
        return f"{label_of(sign.id, names)}: classed as {sign.kind}"
    return f"{label_of(sign.id, names)}: {_SEEN[sign.kind]}"


def _notice(sign: Sign, measures: Measures, snapshot: bytes | None, *, can_seek: bool) -> Notice:
    log, span = measures.log, as_span(sign.seconds)
    if sign.is_state:
        detail = f"The detector gave it this state for {span}"
    elif sign.kind == OFF_BALANCE:
        detail = f"Beside this tank's swimming fish, it looked belly-up, on end or on its side for {span}"
    elif sign.kind == MOTIONLESS:
        detail = f"It kept to one spot, or only drifted, for {span}"
    else:
        detail = f"For {span}, its speed was far below its own earlier speed and that of the others"
    lasts = sign.end >= log.duration - max(1.0, 2 * log.frame_time)
    return Notice(
        headline(sign, log.names),
        f"{detail}, up to the end." if lasts else f"{detail}, last at {as_clock(sign.end)}.",
        _tone(sign),
        snapshot,
        f"From {as_clock(sign.start)}",
        sign.start if can_seek else None,
        sign.id,
    )


def _tone(sign: Sign) -> str:
    return tone_of(sign.kind) if sign.is_state or sign.kind == OFF_BALANCE else "sign"


def _choose_fish(measures: Measures, signs: Sequence[Sign]) -> Integers:
    """Places in `ids`: those that need attention, then as many of the longest seen as fit, by id."""
    flagged = measures.ids.searchsorted([*dict.fromkeys(sign.id for sign in signs)])[:_MOST_FISH]
    longest = np.argsort(-measures.fish["seen"], kind="stable")
    return np.concatenate(
        (flagged, np.sort(longest[~np.isin(longest, flagged)][: _MOST_FISH - len(flagged)]))
    )


def _cards(
    measures: Measures, shown: Integers, signs: Sequence[Sign], pictures: Pictures, timeline: Timeline
) -> list[Card]:
    tags: dict[int, list[tuple[str, str]]] = {}
    for fish in measures.ids[shown][~measures.moved[shown]].tolist():
        tags[fish] = [("plain", NEVER_MOVED)]
    for sign in signs:
        tags.setdefault(sign.id, []).append((_tone(sign), sign.kind))
    return [
        Card(
            fish,
            label_of(fish, measures.log.names),
            {name: column[place] for name, column in measures.fish.items()},
            tags.get(fish, []),
            speeds,
            bands,
            pictures.portraits.get(fish),
        )
        for place, fish, speeds, bands in zip(
            shown, measures.ids[shown].tolist(), timeline.speeds(), timeline.bands(), strict=True
        )
    ]

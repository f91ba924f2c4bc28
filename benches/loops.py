"""False alerts in looped real clips: python -m benches.loops [--hours 24]

Each clip is tracked once. Its tracks and its sampled bodies are then played to and fro through the watch's
rules, with default settings, for an equal share of the hours. So no new picture comes after the first pass,
and the detector and the tracker are not run again.
"""

import argparse
import logging
from collections import Counter
from time import process_time
from unittest.mock import patch

import numpy as np

from benches.balance import real_clips
from fishtrack import Tracker
from fishtrack.health.episodes import AlertRules, Episodes
from fishtrack.health.posture import postures
from fishtrack.video import open_source
from fishtrack.video.pipeline import follow

KEPT = 10  # frames a second
STRIDE = 5  # kept frames from one that is played to the next, so two a second


def cached(path, detector):
    source, frames = open_source(path), []
    for step in follow(source, detector, Tracker(fps=source.fps)):
        if step.frame % round(source.fps / KEPT) == 0 and (frames or len(step.tracks)):
            boxes = np.column_stack((step.tracks.xyxy, step.tracks.score))[~step.tracks.filled]
            samples = postures.sample_bodies(step.image, boxes, from_above=True, from_side=True)
            frames.append((step.tracks, samples))
    return frames, round(source.fps / KEPT) / source.fps


def alerts_in(frames, frame_time, seconds):
    """The cached samples stand in for the picture."""
    episodes, last, alerts = Episodes(AlertRules(), has_pictures=True), len(frames) - 1, Counter()
    last -= last % STRIDE == 0  # so that each pass meets other frames
    with patch.object(postures, "sample_bodies", lambda samples, *_, **__: samples):
        for index in range(0, round(seconds / frame_time), STRIDE):
            tracks, samples = frames[abs((index + last) % (2 * last) - last)]
            alerts.update(
                each.kind for each in episodes.update(tracks, index * frame_time, samples) if each.is_alert
            )
    return alerts, episodes.knows_balance


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hours", type=float, default=24)
    logging.disable(logging.WARNING)
    clips = [*real_clips()]
    hours = parser.parse_args().hours / len(clips)
    print("| Clip | Hours | Balance was judged | Alerts | CPU |\n|---|---|---|---|---|")
    for name, path, detector in clips:
        frames, started = cached(path, detector), process_time()
        alerts, is_judged = alerts_in(*frames, 3600 * hours)
        told = ", ".join(f"{count} {kind}" for kind, count in alerts.items()) or "none"
        print(
            f"| {name} | {hours:.2f} | {is_judged} | {told} | {process_time() - started:.0f} s |", flush=True
        )

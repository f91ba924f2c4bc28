"""Identities from pixels, with the background detector.

    python -m benches.identities [clips] [strangers] [scenes]

The clips' identities are model-labelled, by features much like the tracker's own. The scenes are real fish on
simulated paths. A share of right ids is of the labelled fish, under the best one-to-one pairing of ids.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from benches.composite import CLIPS, Composite, read_labels
from benches.data import DATA
from fishtrack import Recording, load_detector, track_sequence
from fishtrack.video import open_source

PIECE, PAUSE = 2.0, 10.0  # seconds
TRIALS = 20
SCENES = (
    Composite(8, 600, 1, fps=15, drift=True),
    Composite(30, 60, 2, drift=True),
    Composite(100, 20, 3, 10),
)


def found_at(labels, tracks):
    """The row of `tracks` at each label's x and y, or -1."""
    if not len(tracks):
        return np.full(len(labels), -1)
    centres, lengths = (
        (tracks.xyxy[:, :2] + tracks.xyxy[:, 2:]) / 2,
        (tracks.xyxy[:, 2:] - tracks.xyxy[:, :2]).max(1),
    )
    away = np.linalg.norm(labels[:, None, 2:4] - centres, axis=2) / lengths
    return np.where(away.min(axis=1) < 0.5, away.argmin(axis=1), -1)


def at_labels(labels, results, column, missing):
    """A column of the tracks, for each label of each frame."""
    return np.concatenate(
        [
            np.append(getattr(tracks, column), missing)[found_at(true, tracks)]
            for true, tracks in zip(labels, results, strict=True)
        ]
    )


def right_ids(labels, results):
    true, found = np.vstack(labels)[:, 1].astype(int), at_labels(labels, results, "id", 0)
    table = np.zeros((true.max() + 1, found.max() + 1))
    np.add.at(table, (true, found), found > 0)
    return 100 * table[linear_sum_assignment(-table)].sum() / len(true)


def right_headings(labels, results):
    """Percent within 30 degrees."""
    turns = at_labels(labels, results, "heading", np.nan) - np.vstack(labels)[:, 4]
    return 100 * np.mean(np.abs((turns + 180) % 360 - 180) < 30)


class Clip:
    def __init__(self, name):
        source, labels = open_source(DATA / "video" / name), read_labels(name)
        self.fps, self.count = source.fps, CLIPS[name]
        self.frames = [frame.image for frame in source.frames(grey=True)]
        self.labels = [labels[labels[:, 0] == index] for index in range(len(self.frames))]

    def track(self, order, count, times=None, change=lambda frame: frame, **options):
        """Live and refined tracks of these frames, from their pixels."""
        detector, recording = load_detector(count=count), Recording(fps=self.fps, count=count, **options)
        detector.calibrate([change(self.frames[index]) for index in order[:: len(order) // 32]])
        frames = (change(self.frames[index]) for index in order)
        times = np.arange(len(order)) / self.fps if times is None else times
        live = [
            recording.update(detector(frame), frame, time=time)
            for frame, time in zip(frames, times, strict=True)
        ]
        return live, recording.refine()

    def in_pieces(self, count, seed):
        pieces = np.split(
            np.arange(len(self.frames)), range(0, len(self.frames), round(PIECE * self.fps))[1:]
        )
        pieces = [pieces[k] for k in np.random.default_rng(seed).permutation(len(pieces))]
        order = np.concatenate(pieces)
        times = np.arange(len(order)) / self.fps + PAUSE * np.repeat(range(len(pieces)), [*map(len, pieces)])
        return right_ids([self.labels[index] for index in order], self.track(order, count, times)[1])

    def across_halves(self, count, backwards=False):
        """Percent of right and of wrong names in one half, turned and dimmed, from the other's gallery."""
        first, second = np.array_split(np.arange(len(self.frames)), 2)[:: -1 if backwards else 1]
        height, width = self.frames[0].shape
        saved, labels = self.track(first, count)[1], [self.labels[index] for index in first]
        true, ids = np.vstack(labels)[:, 1], at_labels(labels, saved, "id", 0)
        name_of = {fish: f"fish {np.bincount(ids[true == fish]).argmax()}" for fish in np.unique(true)}
        with tempfile.TemporaryDirectory() as folder:
            saved.gallery.save(gallery := Path(folder, "gallery.json"))
            _, results = self.track(
                second,
                count,
                None,
                lambda frame: cv2.convertScaleAbs(frame[::-1, ::-1], alpha=0.6),
                gallery=gallery,
            )
        labels = [self.labels[index] * [1, 1, -1, -1, 1] + [0, 0, width, height, 0] for index in second]
        names, expected = (
            at_labels(labels, results, "name", ""),
            [name_of.get(fish) for fish in np.vstack(labels)[:, 1]],
        )
        return 100 * np.mean(names == expected), 100 * np.mean((names != expected) & (names != ""))

    def among_strangers(self, tracked, saved_fish, present_fish):
        """The fish named rightly, wrongly, and the known ones, where each half shows only some of the fish.

        `tracked` is the whole clip's tracks. The other fish are left without boxes.
        """
        first, second = np.array_split(np.arange(len(self.frames)), 2)
        flip = np.tile(self.frames[0].shape[::-1], 2)

        def of(fish, half):
            return [
                tracked[index][np.isin(tracked[index].id, fish) & ~tracked[index].filled] for index in half
            ]

        def true_ids(results, rows):
            pairs = np.vstack(
                [np.c_[t.id, r[t.det_index, 4]][~t.filled] for t, r in zip(results, rows, strict=True)]
            )
            return {
                int(own): np.bincount(np.int64(pairs[pairs[:, 0] == own, 1])).argmax() for own in pairs[:, 0]
            }

        rows, frames = of(saved_fish, first), (self.frames[index] for index in first)
        saved = track_sequence([each[:, :4] for each in rows], fps=self.fps, refine=True, frames=frames)
        fish_of = {f"fish {own}": fish for own, fish in true_ids(saved, rows).items()}
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            saved.gallery.save(gallery := Path(folder, "gallery.json"))
            rows = of(present_fish, second)
            frames = (cv2.convertScaleAbs(self.frames[index][::-1, ::-1], alpha=0.6) for index in second)
            dets = [flip - each[:, [2, 3, 0, 1]] for each in rows]
            results = track_sequence(dets, fps=self.fps, refine=True, frames=frames, gallery=gallery)
        truth = true_ids(results, rows)
        are_right = [fish_of[name] == truth[own] for own, name in results.gallery.names.items()]
        return sum(are_right), len(are_right) - sum(are_right), len(np.intersect1d(saved_fish, present_fish))


def report_strangers():
    print("| Clip | Fish replaced by strangers | Known fish named | Wrong names | Fish in view |")
    print("|---" * 5 + "|")
    for name, count in CLIPS.items():
        clip, random = Clip(name), np.random.default_rng(4)
        tracked = clip.track(np.arange(len(clip.frames)), count)[1]
        for replaced in (1, 2, count // 2):
            orders = (1 + random.permutation(count) for _ in range(TRIALS))
            trials = [clip.among_strangers(tracked, fish[replaced:], fish[:-replaced]) for fish in orders]
            right, wrong, known = np.sum(trials, axis=0)
            in_view = TRIALS * (count - replaced)
            print(f"| {name} | {replaced} | {right} of {known} | {wrong} | {in_view} |", flush=True)


def report_clips():
    print(
        "| Clip | Count | Ids | Live / refined, no frames | With frames | Pieces | Names / wrong | Headings |"
    )
    print("|---" * 8 + "|")
    for name in CLIPS:
        clip = Clip(name)
        for count in (clip.count, None):
            order = np.arange(len(clip.frames))
            live, refined = clip.track(order, count)
            shares = (
                " / ".join(f"{right_ids(clip.labels, each):.1f}" for each in both)
                for both in (clip.track(order, count, appearance=False), (live, refined))
            )
            print(
                f"| {name} | {count or ''} | {len(np.unique(np.vstack(refined)[:, 4]))} "
                f"| {' | '.join(shares)} "
                f"| {np.mean([clip.in_pieces(count, seed) for seed in (30, 31, 32)]):.1f} "
                + "| {:.1f} / {:.1f} ".format(*np.mean([clip.across_halves(count, way) for way in (0, 1)], 0))
                + f"| {right_headings(clip.labels, refined):.1f} |",
                flush=True,
            )


def report_scenes():
    print("| Fish | Seconds | Right ids with no frames: live / refined | With frames | Its own estimate |")
    print("|---" * 5 + "|")
    for scene in SCENES:
        detector, labels = load_detector(count=scene.fish), []
        detector.calibrate(scene.samples())
        runs = [(Recording(fps=scene.fps, count=scene.fish, appearance=sees), []) for sees in (False, True)]
        for frame, truth in scene:
            touches = ((truth[:, None, :2] < truth[:, 2:4]) & (truth[:, None, 2:4] > truth[:, :2])).all(
                axis=2
            )
            alone = truth[touches.sum(axis=1) == 1]
            labels.append(np.column_stack([alone[:, [4, 4]], (alone[:, :2] + alone[:, 2:4]) / 2]))
            dets = detector(frame)
            for recording, live in runs:
                live.append(recording.update(dets, frame))
        refined = [recording.refine() for recording, _ in runs]
        cells = (
            f"{right_ids(labels, live):.1f} / {right_ids(labels, results):.1f}"
            for (_, live), results in zip(runs, refined, strict=True)
        )
        estimate = (
            f"{100 * np.mean([*refined[1].id_accuracy.values()]):.1f}" if refined[1].id_accuracy else "none"
        )
        print(f"| {scene.fish} | {scene.seconds} | {' | '.join(cells)} | {estimate} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["clips", "strangers", "scenes"])
    for part in parser.parse_args().parts:
        {"clips": report_clips, "strangers": report_strangers, "scenes": report_scenes}[part]()


if __name__ == "__main__":
    main()

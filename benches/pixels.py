"""Pixels to tracks with the background detector: on composited scenes, and on the three lab clips.

    python -m benches.pixels [--method NAME] [--seconds S] [--seeds N ...] [--only scenes|clips]

The scenes are real zebrafish crops on simulated paths, so they have ground truth. The clips have none:
their figures show that the tracks are whole and smooth, and prove nothing about swaps.
"""

import argparse
import math
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment

from benches.composite import Composite
from benches.data import DATA
from fishtrack import Recording, load_detector
from fishtrack.evaluation import evaluate
from fishtrack.video import follow, open_source

CLIPS = {"zebrafish-8.avi": 8, "zebrafish-14.mp4": 14, "guppies-8.mp4": 8}


def overlaps(boxes, others):
    one, other = boxes[:, None, :4], others[None, :, :4]
    shared = (np.minimum(one, other)[..., 2:] - np.maximum(one, other)[..., :2]).clip(0).prod(axis=2)
    return shared / (sum((box[..., 2:] - box[..., :2]).prod(axis=2) for box in (one, other)) - shared)


def first_wrong_frames(truth, results):
    """For each fish, the frame in which it first has an id other than its first one, or infinity.

    A fish is judged only while its box overlaps no other's, as boxes cannot say who is who in a crossing.
    """
    own, wrong = np.zeros(len(truth[0])), np.full(len(truth[0]), math.inf)
    for frame, (true, tracks) in enumerate(zip(truth, results, strict=True)):
        is_alone = (overlaps(true, true) > 0).sum(axis=1) == 1
        iou = overlaps(true, tracks.xyxy)
        for fish, track in zip(*linear_sum_assignment(-iou), strict=True):
            if is_alone[fish] and iou[fish, track] >= 0.5:
                own[fish] = own[fish] or tracks.id[track]
                if own[fish] != tracks.id[track]:
                    wrong[fish] = min(wrong[fish], frame)
    return wrong


def both_ways(recording, online, refine):
    yield "online", online
    if refine:
        yield "refined", recording.refine()


def score_scene(scene, method, refine):
    """IDF1, switches and each fish's seconds to a wrong id, for each (count, frames given, stage)."""
    detectors = {count: load_detector(count=count) for count in (None, scene.fish)}
    samples = scene.samples()
    for detector in detectors.values():
        detector.calibrate(samples)
    runs = {
        (count, sees): (Recording(method, fps=scene.fps, count=count if method == "fish" else None), [])
        for count, sees in product(detectors, (False, True))
    }
    truth = []
    for frame, true in scene:
        truth.append(true)
        dets = {count: detector(frame) for count, detector in detectors.items()}
        for (count, sees), (recording, online) in runs.items():
            online.append(recording.update(dets[count], frame if sees else None))

    scores = {}
    for (count, sees), run in runs.items():
        for stage, results in both_ways(*run, refine):
            found = evaluate(truth, results)
            wrong = first_wrong_frames(truth, results) / scene.fps
            scores[count is not None, sees, stage] = found.idf1, found.id_switches, wrong
    return scores


def report_scenes(method, refine, seconds, seeds):
    def timed(time):
        return f"{time:.1f} s" if time < math.inf else f"over {seconds:g} s"

    print(
        f"Composited scenes of {seconds:g} s. Over seeds {seeds}: mean IDF1, total switches, median times.\n"
    )
    print(
        "| Fish | Light | Count | Frames | Stage | IDF1 | Switches | First wrong id | For the median fish |"
    )
    print("|---" * 9 + "|")
    for fish, (light, change) in product((8, 100), {"steady": None, "changes": seconds / 2}.items()):
        scenes = [score_scene(Composite(fish, seconds, seed, change), method, refine) for seed in seeds]
        for counted, sees, stage in scenes[0]:
            idf1, switches, wrong = zip(*(scores[counted, sees, stage] for scores in scenes), strict=True)
            first, typical = np.median(np.min(wrong, axis=1)), np.median(wrong)
            print(
                f"| {fish} | {light} | {'yes' if counted else 'no'} | {'yes' if sees else 'no'} | {stage} "
                f"| {np.mean(idf1):.1f} | {sum(switches)} | {timed(first)} | {timed(typical)} |",
                flush=True,
            )


def describe_tracks(results):
    """The number of ids, the least share of frames that one is on a detection, and the largest jump."""
    rows = np.concatenate([np.asarray(tracks) for tracks in results])
    length = np.median(np.hypot(*(rows[:, 2:4] - rows[:, :2]).T))
    tracks = [rows[rows[:, 4] == fish] for fish in np.unique(rows[:, 4])]
    detected = min((track[:, 7] >= 0).sum() for track in tracks) / len(results)
    steps = np.concatenate([np.diff((track[:, :2] + track[:, 2:4]) / 2, axis=0) for track in tracks])
    return len(tracks), detected, np.hypot(*steps.T).max() / length


def report_clips(method, refine):
    print("Lab clips. A jump is between two boxes of one id, in fish lengths.\n")
    print("| Clip | Fish | Count | Stage | Mean found | Ids | Least on a detection | Largest jump |")
    print("|---" * 8 + "|")
    for (clip, fish), counted in product(CLIPS.items(), (False, True)):
        source, count = open_source(DATA / "video" / clip), fish if counted else None
        recording = Recording(method, fps=source.fps, count=count if method == "fish" else None)
        online = [step.tracks for step in follow(source, load_detector(count=count), recording)]
        for stage, results in both_ways(recording, online, refine):
            found = np.mean([(~tracks.filled).sum() for tracks in results])
            ids, detected, jump = describe_tracks(results)
            print(
                f"| {clip} | {fish} | {'yes' if counted else 'no'} | {stage} "
                f"| {found:.2f} | {ids} | {detected:.1%} | {jump:.2f} |",
                flush=True,
            )
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default="fish")
    parser.add_argument("--seconds", type=float, default=30, help="length of each scene")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="100 and 101 were tuned on")
    parser.add_argument("--only", choices=["scenes", "clips"])
    parser.add_argument("--online", action="store_true", help="leave out refining")
    arguments = parser.parse_args()
    if arguments.only != "scenes":
        report_clips(arguments.method, not arguments.online)
    if arguments.only != "clips":
        report_scenes(arguments.method, not arguments.online, arguments.seconds, arguments.seeds)


if __name__ == "__main__":
    main()

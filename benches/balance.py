"""Loss of balance with no labels, as `fishtrack track` reports it.

    python -m benches.balance [belly-up] [head-down] [flank] [goldfish] [untouched]

The first three are composited on real clips. farm-tank.mp4 is tracked with stored boxes, which were found in
the untouched frames. `goldfish` and `untouched` are real.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benches.data import DATA
from benches.goldfish import stills
from benches.trouble import encode
from fishtrack import load_detector
from fishtrack.formats import read_tracks
from fishtrack.formats.saved import read_marks
from fishtrack.health.posture.flanks import ODD, builds_of, oddness
from fishtrack.health.posture.samples import sample_bodies
from fishtrack.video import open_source, track_video

FARM = DATA / "video" / "farm-tank.mp4"
IN_VIEW = 150  # frames, which are 5 s
FOLDS = 4
BY_SUBTRACTION = (
    *("zebrafish-8.avi", "zebrafish-14.mp4", "guppies-8.mp4", "freezing-zebrafish.mp4", "splash.mp4"),
    *("goldfish-on-black.mp4", "side-view.mp4", "planted-tank.mp4"),
)


class Stored:
    """A detector that gives rows of frame, id, x1, y1, x2, y2, score in turn."""

    def __init__(self, rows):
        self._rows, self._frame = rows, -1

    def __call__(self, image):
        self._frame += 1
        return self._rows[self._rows[:, 0] == self._frame, 2:]


def farm_boxes(kind):
    file = {"true": "owlvit/gt/gt", "OWL-ViT": "owlvit/det/det", "YOLOX": "yolox/det/det"}[kind]
    rows = np.loadtxt(DATA / "tracking" / "open" / f"farm-{file}.txt", delimiter=",")[:, :7]
    rows[:, 0] += 299 if kind == "YOLOX" else -1
    rows[:, 4:6] += rows[:, 2:4]
    return rows


def real_clips():
    """Each untouched clip's name, its path, and a new detector for it."""
    for clip in BY_SUBTRACTION:
        yield clip, DATA / "video" / clip, load_detector("background")
    for clip in ("planted-tank.mp4", "aquarium-moving-camera.mp4"):
        yield f"{clip}, YOLOX", DATA / "video" / clip, load_detector(DATA / "models" / "yolox_nano_fish.onnx")
    for kind in ("true", "OWL-ViT", "YOLOX"):
        yield f"{FARM.name}, {kind} boxes", FARM, Stored(farm_boxes(kind))


def redraw(image, empty, box, linear, strength=1.0):
    """Cut the fish in a box from the empty tank, and lay it down under a linear map about its centre."""
    (x1, y1, x2, y2), centre = np.clip(box, 0, None).round().astype(int), (box[:2] + box[2:]) / 2
    reach = round(np.hypot(x2 - x1, y2 - y1) / 2) + 4
    left, top = (centre - reach).clip(0).astype(int)
    window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
    part, bed = np.float32(image[window]), np.float32(empty[window])
    cover, inside = (
        np.zeros(part.shape[:2], np.float32),
        np.s_[max(y1 - top, 0) : y2 - top, max(x1 - left, 0) : x2 - left],
    )
    contrast = cv2.blur(np.abs(part - bed).max(axis=2), (3, 3))[inside]
    cover[inside] = (5 * contrast / max(np.quantile(contrast, 0.95), 1) - 1).clip(0, 1)
    middle = centre - (left, top) - 0.5
    warp = np.column_stack((linear, middle - linear @ middle))
    fish, moved = (
        cv2.warpAffine(each, warp, cover.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        for each in (part, cover)
    )
    part += (bed - part) * cover[..., None]
    image[window] = part + (fish - part) * (strength * moved[..., None])


def track(folder, video, detector):
    """The marks of fish that were off balance, and the report's lines about them."""
    summary = track_video(video, folder / "run", detector, overwrite=True)
    marks = read_marks(folder / "run" / "detections.npz")
    return marks[marks["off_balance"]], [line for line in summary.attention if "off balance" in line]


def overlaps(box, boxes):
    shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(axis=1)
    return shared / (np.prod(box[2:] - box[:2]) + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - shared)


def judge(marks, truth, altered):
    """The altered fish that were flagged, and the other fish that were for over a second."""
    found, wrong = set(), []
    for mark in marks:
        rows = truth[truth[:, 0] == mark["frame"]]
        shares = overlaps(mark["box"], rows[:, 2:6])
        if (fish := rows[shares.argmax(), 1]) not in altered:
            wrong.append(fish)
        elif shares.max() > 0.4 and mark["frame"] >= altered[fish]:
            found.add(fish)
    return found, {fish for fish in wrong if wrong.count(fish) > 3}


def farm(folder, is_head_down):
    """Each fish that stays for 5 s is turned in one of the folds, at a random frame that leaves that long."""
    source, truth, random = open_source(FARM), farm_boxes("true"), np.random.default_rng(0)
    # The water is the bluest that each pixel gets.
    samples = np.array(source.sample(24))
    bluest = np.argsort(samples[..., 2].astype(int) - samples[..., 0], axis=0)[3]
    empty = cv2.medianBlur(np.take_along_axis(samples, bluest[None, ..., None], axis=0)[0], 15)
    frames_of = {fish: truth[truth[:, 1] == fish, 0] for fish in np.unique(truth[:, 1])}
    starts = {
        fish: random.choice(at[: len(at) - IN_VIEW + 1])
        for fish, at in frames_of.items()
        if len(at) >= IN_VIEW
    }
    linear = np.array([[0.0, 1], [1, 0]]) if is_head_down else np.diag([1.0, -1])
    totals = {kind: np.zeros(5, int) for kind in (["true"] if is_head_down else ["true", "OWL-ViT"])}
    for fold in range(FOLDS):
        altered, boxes = dict([*starts.items()][fold::FOLDS]), truth.copy()
        is_turned = truth[:, 0] >= np.array([altered.get(fish, np.inf) for fish in truth[:, 1]])
        if is_head_down:
            centres, sides = (truth[:, 2:4] + truth[:, 4:6]) / 2, (truth[:, 4:6] - truth[:, 2:4])[:, ::-1]
            boxes[is_turned, 2:6] = np.hstack((centres - sides / 2, centres + sides / 2))[is_turned]

        def draw(frame, turned=truth[is_turned]):
            image = frame.image.copy()
            for row in turned[turned[:, 0] == frame.index]:
                redraw(image, empty, row[2:6].clip(0, np.tile(source.size, 2) - 3), linear)
            return image

        if not (video := folder / f"farm-{is_head_down:d}-{fold}.mp4").exists():
            encode(video, map(draw, source.frames()), round(source.fps), source.size)
        for kind, total in totals.items():
            dets = boxes if kind == "true" else farm_boxes(kind)
            found, wrong = judge(track(folder, video, Stored(dets))[0], boxes, altered)
            hits = [
                row[1]
                for row in boxes[is_turned]
                if overlaps(row[2:6], dets[dets[:, 0] == row[0], 2:6]).max() > 0.4
            ]
            boxed = {fish for fish in altered if hits.count(fish) >= IN_VIEW}
            total += len(found), len(altered), len(found & boxed), len(boxed), len(wrong)
    for kind, total in totals.items():
        print(
            f"  {kind} boxes:",
            "{} of {} flagged ({} of {} boxed for 5 s), and {} untouched fish".format(*total),
        )


def flank(folder):
    """From 8 s on, one fish is 1.6 times as broad and has 0.4 of its contrast. That look is made up."""
    source = open_source(DATA / "video" / "zebrafish-8.avi")
    track(folder, source.path, None)
    tracks, empty = read_tracks(folder / "run" / "tracks.csv"), np.uint8(np.median(source.sample(9), axis=0))
    truth = np.column_stack((tracks.frame, tracks.id, tracks.xyxy, np.full(len(tracks), 0.9)))
    start, total = round(8 * source.fps), np.zeros(3, int)
    for fish in np.unique(tracks.id)[::2]:

        def draw(frame, own=tracks[(tracks.id == fish) & (tracks.frame >= start)]):
            image, now = frame.image.copy(), own[own.frame == frame.index]
            for box, heading in zip(now.xyxy, np.radians(np.nan_to_num(now.heading)), strict=True):
                across = np.array([-np.sin(heading), np.cos(heading)])
                redraw(
                    image,
                    empty,
                    box + np.array([-2, -2, 2, 2]),
                    np.eye(2) + 0.6 * np.outer(across, across),
                    0.4,
                )
            return image

        if not (video := folder / f"flank-{fish}.mp4").exists():
            encode(video, map(draw, source.frames()), round(source.fps), source.size)
        found, wrong = judge(track(folder, video, Stored(truth))[0], truth, {fish: start})
        total += len(found), 1, len(wrong)
    print("  {} of {} flagged, and {} untouched fish".format(*total))


def goldfish(folder):
    """With no tracks, the one template is the median of all their boxes, the dead fish's too."""
    labelled = [
        (builds_of(sample_bodies(image, dets[:, :5], from_above=True, from_side=False)), dets[:, 5] == 1)
        for image, dets in stills()
    ]
    template = np.median(np.concatenate([builds for builds, _ in labelled]), axis=0)[None]
    scored = [(oddness(builds, template), is_dead) for builds, is_dead in labelled]
    first = sum(odd[is_dead].max() > odd[~is_dead].max() for odd, is_dead in scored)
    dead, alive = (np.concatenate([odd[is_dead == wanted] for odd, is_dead in scored]) for wanted in (1, 0))
    print(f"  The dead fish is the oddest in {first} of {len(scored)} stills")
    print(f"  Median oddness: {np.median(dead):.1f} dead, {np.median(alive):.1f} alive. A flag needs {ODD:g}")


def untouched(folder):
    for name, path, detector in real_clips():
        print(f"  {name}: {'; '.join(track(folder, path, detector)[1]) or 'no flag'}", flush=True)


if __name__ == "__main__":
    parts = {
        "belly-up": lambda folder: farm(folder, False),
        "head-down": lambda folder: farm(folder, True),
        **{part.__name__: part for part in (flank, goldfish, untouched)},
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument(
        "-o", type=Path, metavar="DIR", help="keep the composited videos here, and reuse them"
    )
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.o or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in arguments.parts or parts:
            print(name, flush=True)
            parts[name](folder)

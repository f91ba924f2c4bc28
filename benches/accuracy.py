"""Rebuild the accuracy tables with TrackEval, peers included: python -m benches.accuracy [--no-peers]"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np

from benches.data import DATA
from benches.peers import PEERS
from fishtrack import track_sequence
from fishtrack.evaluation import combine, evaluate
from fishtrack.formats import Boxes, read_boxes, read_sequence_info

# Each suite's folder, and the step between the frames that it keeps.
SUITES = {"fish": ("fish", 1), "fish-5fps": ("fish", 5), "fish-real": ("fish-real", 1), "dance": ("dance", 1)}
TARGETS = {"fish": (75, 70, 62, 51), "fish, refined": (80, 74, 67, 55)}
# No parameter was fitted to these.
SET_ASIDE = {
    "crocea-13",
    "mft25-BT-001",
    "dancetrack0007",
    "dancetrack0034",
    "dancetrack0063",
    "dancetrack0090",
}


class Sequence(NamedTuple):
    name: str
    fps: float
    count: int | None
    dets: list
    truth: Boxes


def load(folder, step):
    info = read_sequence_info(folder / "seqinfo.ini")
    found = read_boxes(folder / "det" / "det.txt")
    rows = np.column_stack([found.xyxy, found.score])
    dets = [rows[span] for span in found.spans(np.arange(0, info.length, step))]
    return Sequence(
        folder.name, info.fps / step, info.count, dets, read_boxes(folder / "gt" / "gt.txt").every(step)
    )


def ours(sequence, counted=False, change=lambda dets: dets, **options):
    count = sequence.count if counted else None
    return track_sequence(map(change, sequence.dets), fps=sequence.fps, count=count, **options)


def theirs(peer, sequence):
    update = peer.make(sequence.fps).update
    return [peer.rows(update(peer.convert(dets))) for dets in sequence.dets]


RUNS = {
    "fish": ours,
    "fish, refined": partial(ours, refine=True),
    "fish, count": partial(ours, counted=True),
    "fish, count, refined": partial(ours, counted=True, refine=True),
    "fish, scores x 0.6": partial(ours, change=lambda dets: dets * [1, 1, 1, 1, 0.6]),
    "fish, no scores": partial(ours, change=lambda dets: dets[dets[:, 4] > 0.3, :4]),
    "bytetrack": partial(ours, method="bytetrack"),
}


def print_table(title, scores, is_included, targets):
    print(f"\n{title}: HOTA / IDF1 / id switches\n\n| Tracker | {' | '.join(SUITES)} |\n{'|---' * 5}|")
    for name, by_suite in scores.items():
        cells = []
        for column, pairs in enumerate(by_suite):
            included = [score for sequence, score in pairs if is_included(sequence)]
            total = combine(included) if included else None
            cell = f"{total.hota:.1f} / {total.idf1:.1f} / {total.id_switches}" if total else ""
            cells.append(f"{cell} (target {targets[name][column]})" if name in targets else cell)
        print(f"| {name} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true")
    runs = dict(RUNS)
    if not parser.parse_args().no_peers:
        runs |= {
            name: partial(theirs, peer) for name, peer in PEERS.items() if not name.startswith("fishtrack")
        }
    suites = [
        [load(path, step) for path in sorted(DATA.glob(f"tracking/{name}/*"))]
        for name, step in SUITES.values()
    ]
    if not all(suites):
        parser.error(f"{DATA} has no tracking suites: set FISHTRACK_DATA")
    scores = {
        name: [
            [(sequence, evaluate(sequence.truth, run(sequence))) for sequence in suite] for suite in suites
        ]
        for name, run in runs.items()
    }
    print_table("All sequences", scores, lambda sequence: True, TARGETS)
    print_table("Sequences set aside", scores, lambda sequence: sequence.name in SET_ASIDE, {})
    print_table("Closed tanks", scores, lambda sequence: sequence.count is not None, {})


if __name__ == "__main__":
    main()

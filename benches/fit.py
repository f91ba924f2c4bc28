"""Fit the fish method's parameters, and score the fit with each source of data left out in turn.

    python -m benches.fit [--trials 160] [--ablate]

Every trial scales all parameters of `FITTED` up or down at random, and tracks and refines every sequence.
Half the trials play the sequences backwards, which gives the same fish other crossings to get wrong. A
fit is a regression on the trials' scores over the sources that it may see, and one step uphill. So the fits
that leave out a source share their trials, and none has seen its source's scores. The model's terms and
`FITTED` were chosen with all sources in view, so that much is not left out.
"""

import argparse
from multiprocessing import Pool

import numpy as np

from benches.hota import hota, labelled
from benches.suites import FARM_STARTS, SOURCES, SUITES, farm_frames, load_suite
from fishtrack.kernels.boxes import BOX
from fishtrack.kernels.jit import entry, kernel
from fishtrack.kernels.rows import AHEAD_Y, DET_INDEX, ID, MOVED
from fishtrack.methods.base import REFUSED, Limits, Setting
from fishtrack.methods.fish import method
from fishtrack.methods.fish.parameters import FITTED, Parameters
from fishtrack.methods.fish.scene_model import new_model
from fishtrack.methods.fish.thumbnails import NO_THUMBNAILS, take_thumbnails
from fishtrack.refine.linking import link_again
from fishtrack.refine.recorder import keep_frame
from fishtrack.refine.smoothing import smooth_tracks
from fishtrack.refine.tracklets import LIVE, Detections

# The log of the factor by which a trial scales each parameter. The two clutter levels decide which fish are
# kept, which users are promised, so they may move little.
STEPS = dict.fromkeys(Parameters._fields, 0.35) | dict.fromkeys(
    ("least_noise", "shape_weight", "match_worth"), 0.2
)
STEPS |= {"return_worth": 0.15, "clutter": 0.03, "moving_clutter": 0.08}
WEIGHTS = {
    "open": 0.36,
    "fish-real": 0.18,
    "fish": 0.16,
    "fish-5fps": 0.1,
    "dance": 0.14,
    "farm, frames": 0.06,
}
# The values that switch each term off.
WITHOUT = {name: 0.0 for name in Parameters._fields if name.endswith(("_cost", "_wander"))}
WITHOUT |= {"hiding": 1.0, "nesting": 1.0}
WITHOUT |= dict.fromkeys(
    ("edge_noise", "merged_noise", "first_step", "strength_worth", "velocity_weight"), 0.0
)
WITHOUT |= dict.fromkeys(("thumbnail_weight", "filter_share", "vaguest_shown"), 0.0)
WITHOUT |= {"agitation_memory": 1e9, "tails": 1e3, "shape_weight": 1.0, "shape_smoothing": 1.0}

_step = kernel(method.step)


@entry
def _track(rows, starts, elapsed, thumbnails, storage, scenes):
    """What `track_sequence` does, with no Python between the frames."""
    output, output_starts = np.empty((4 * len(rows) + 5000, AHEAD_Y + 1)), np.zeros(len(starts), np.int64)
    live, camera = np.zeros(len(rows), LIVE), np.empty((len(starts) - 1, 2))
    for frame in range(len(starts) - 1):
        start, stop, written = starts[frame], starts[frame + 1], output_starts[frame]
        end = _step(rows[start:stop], elapsed, thumbnails[start:stop], storage, scenes, output, written)
        assert end != REFUSED
        for track in output[written:end]:
            if track[DET_INDEX] >= 0:
                said = live[start + int(track[DET_INDEX])]
                said.id, said.moved = track[ID], track[MOVED] > 0
        output_starts[frame + 1] = end
        camera[frame, 0], camera[frame, 1] = scenes[0].camera_x, scenes[0].camera_y
    return output[: output_starts[-1]], output_starts, live, camera


class Case:
    """A sequence, laid out for the kernels."""

    storage = np.zeros(5000, method.Fish.TRACK)

    def __init__(self, sequence, with_frames=False, step=1):
        self.sequence, self.suite = sequence, "farm, frames" if with_frames else sequence.suite
        dets, truth = sequence.dets[::step], sequence.truth
        self.rows, self.starts = np.vstack(dets), np.cumsum([0, *map(len, dets)])
        self.boxes = np.empty(len(self.rows), BOX)
        keep_frame.call(self.rows, np.zeros((0, 8)), self.boxes, np.empty(len(self.rows), LIVE), 0)
        frames = np.arange(len(dets))[::step][truth.frame[::step]]
        starts = frames.searchsorted(np.arange(len(self.starts)))
        self.truth = labelled(truth.xyxy[::step], truth.id[::step], starts)
        self.thumbnails = NO_THUMBNAILS
        if with_frames:
            thumbnails = [*map(take_thumbnails.call, farm_frames(sequence), sequence.dets)]
            self.thumbnails = np.concatenate(thumbnails[::step])

    def score(self, parameters):
        """HOTA and the number of ids, live and refined."""
        fps = self.sequence.fps
        scenes = method.Fish(method.FishOptions(), Setting(fps, None, False, 0), parameters).scenes
        *live, said, camera = _track(self.rows, self.starts, 1 / fps, self.thumbnails, self.storage, scenes)
        recorded = Detections(self.boxes, self.starts, np.arange(len(camera)) / fps, camera, self.thumbnails)
        models = new_model(parameters, Limits(), 0, 1 / fps)
        linked = link_again(recorded, said, models, None)
        results = live, smooth_tracks(recorded, linked.links, linked.ids, models)
        found = [labelled(rows[:, :4], rows[:, ID], starts) for rows, starts in results]
        return [[hota(self.truth, tracks)[0], tracks[0]["index"].max(initial=-1) + 1] for tracks in found]


CASES, BACKWARDS = [], []


def load_cases():
    CASES.extend(Case(sequence) for suite in SUITES for sequence in load_suite(suite))
    CASES.extend([Case(case.sequence, True) for case in CASES if case.sequence.name in FARM_STARTS])
    BACKWARDS.extend(Case(case.sequence, case.suite == "farm, frames", -1) for case in CASES)


def score(parameters, trial=0):
    """(cases, live or refined, HOTA or ids)"""
    return np.array([case.score(parameters) for case in (CASES, BACKWARDS)[trial % 2]])


def score_all(pool, trials):
    return np.array(pool.starmap(score, zip(trials, range(len(trials)), strict=True)))


def objective(scores, left_out=None):
    """Weighted HOTA, less a penalty where a farm, salmon or ant sequence has far too many ids or too few."""
    suites = [case.suite for case in CASES]
    weights = np.array([WEIGHTS[case.suite] / suites.count(case.suite) for case in CASES])
    weights *= [case.sequence.source != left_out for case in CASES]
    true_ids = np.array([[case.sequence.true_ids] for case in CASES])
    is_counted = np.array([[case.sequence.source in ("farm", "salmon", "ants")] for case in CASES])
    miscount = is_counted * np.maximum(np.abs(np.log(scores[..., 1].clip(1) / true_ids)) - 0.1, 0)
    return (scores[..., 0] - 8 * miscount).mean(axis=-1) @ weights / weights.sum()


def scaled(moves, start=FITTED):
    return Parameters(
        *(np.array(start) * np.exp(np.array([STEPS[name] for name in start._fields]) * moves)).tolist()
    )


def fit(moves, ups, downs, left_out=None):
    """One step uphill, as long as a trial's scaling of two parameters at most. Noise makes no step."""
    rises = (objective(ups, left_out) - objective(downs, left_out)) / 2
    slopes = np.linalg.lstsq(moves, rises)[0]
    noise = np.std(rises - moves @ slopes) / np.sqrt(len(moves))
    step = np.sign(slopes) * np.maximum(np.abs(slopes) / noise - 1, 0) / 4
    return rounded(scaled(step * min(1, np.sqrt(2) / max(np.linalg.norm(step), 1e-9))), 2)


def rounded(parameters, digits):
    return Parameters(*(float(f"{value:.{digits}g}") for value in parameters))


def print_row(name, scores):
    by_suite = (scores[[case.suite == suite for case in CASES], :, 0].mean(axis=0) for suite in WEIGHTS)
    print(
        f"| {name} | {' | '.join(f'{live:.1f} / {refined:.1f}' for live, refined in by_suite)} |", flush=True
    )


def print_ablation(pool):
    """One swap moves a score by more than most terms do, so each is tried on a few nearby sets."""
    print(f"\nChange without each term\n\n| Without | Objective | {' | '.join(SOURCES)} |")
    print("|---" * (len(SOURCES) + 2) + "|")
    bases = [scaled(moves, FITTED) for moves in np.random.default_rng(0).normal(0, 0.3, (4, len(FITTED)))]
    full = score_all(pool, bases)
    for name, off in WITHOUT.items():
        scores = score_all(pool, [base._replace(**{name: off}) for base in bases])
        changes = (scores - full)[..., 0].mean(axis=(0, 2))
        by_source = (changes[[case.sequence.source == source for case in CASES]].mean() for source in SOURCES)
        change = (objective(scores) - objective(full)).mean()
        print(f"| {name} | {change:+.2f} | {' | '.join(f'{each:+.1f}' for each in by_source)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=160, help="each takes about 2 s of one core")
    parser.add_argument("--ablate", action="store_true", help="do not fit, but switch each term off in turn")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with Pool(arguments.workers, load_cases) as pool:
        load_cases()
        if arguments.ablate:
            return print_ablation(pool)
        moves = np.random.default_rng(0).choice([-1.0, 1.0], (arguments.trials // 2, len(FITTED)))
        ups, downs = (score_all(pool, [*map(scaled, sign * moves)]) for sign in (1, -1))
    left_out, fitted = np.zeros_like(ups[0]), fit(moves, ups, downs)
    for source in SOURCES:
        parameters = fit(moves, ups, downs, source)
        for k, case in enumerate(CASES):
            if case.sequence.source == source:
                left_out[k] = case.score(parameters)
    print(f"HOTA, live / refined\n\n| Parameters | {' | '.join(WEIGHTS)} |\n{'|---' * (len(WEIGHTS) + 1)}|")
    print_row("Fitted with each source left out", left_out)
    rows = {
        "Fitted to all": fitted,
        "Those, to one digit": rounded(fitted, 1),
        "As shipped": FITTED,
        "As shipped, to one digit": rounded(FITTED, 1),
    }
    for name, parameters in rows.items():
        print_row(name, score(parameters))
    print("\n| Left out | HOTA | Ids | True ids |\n|---|---|---|---|")
    for case, ((live, live_ids), (refined, ids)) in zip(CASES, left_out, strict=True):
        if case.suite in ("open", "fish-real", "farm, frames"):
            name = case.sequence.name + ", frames" * (case.suite == "farm, frames")
            print(
                f"| {name} | {live:.1f} / {refined:.1f} | {live_ids:.0f} / {ids:.0f} "
                f"| {case.sequence.true_ids} |"
            )
    return print(f"\n{fitted}")


if __name__ == "__main__":
    main()

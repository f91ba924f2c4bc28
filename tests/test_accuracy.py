"""Accuracy on real data must not drop. The floors leave a point, since one swap can cost that much."""

import numpy as np
import pytest

from benches.hota import hota, labelled
from benches.suites import load_suite
from fishtrack import Recording
from fishtrack.formats import Boxes

# HOTA, live and refined.
FLOORS = {
    "open": (60.5, 62.4),
    "fish-real": (57.4, 58.8),
    "fish": (71.2, 77.6),
    "fish-5fps": (70.1, 75.1),
    "dance": (51.8, 56.4),
}


def as_labelled(boxes, frames):
    return labelled(boxes.xyxy, boxes.id, boxes.frame.searchsorted(np.arange(frames + 1)))


def track(sequence):
    recording = Recording(fps=sequence.fps)
    return [recording.update(dets) for dets in sequence.dets], recording.refine()


def score(sequence, results):
    return hota(
        *(as_labelled(boxes, len(results)) for boxes in (sequence.truth, Boxes.from_frames(results)))
    )[0]


@pytest.mark.parametrize(("suite", "floors"), FLOORS.items())
def test_hota_on_each_suite(data, suite, floors):
    scores = [
        [score(sequence, results) for results in track(sequence)] for sequence in load_suite(suite, data)
    ]
    assert (np.mean(scores, axis=0) > floors).all(), np.mean(scores, axis=0)


def test_passing_animals_get_about_as_many_ids_as_there_are(data):
    for sequence in load_suite("open", data):
        if sequence.source in ("salmon", "ants"):
            # Live, salmon that fade in and out miss the aim of a fifth.
            leeways = 0.35 if sequence.source == "salmon" else 0.2, 0.2
            for results, leeway in zip(track(sequence), leeways, strict=True):
                ids = len(np.unique(np.vstack(results)[:, 4]))
                assert ids == pytest.approx(sequence.true_ids, rel=leeway)


def test_the_quick_hota_is_trackevals(data):
    evaluate = pytest.importorskip("fishtrack.evaluation").evaluate
    sequence = next(each for each in load_suite("open", data) if each.name == "gmot-insect-3")
    live, _ = track(sequence)
    assert score(sequence, live) == pytest.approx(evaluate(sequence.truth, live).hota)


def test_the_lab_clips_fish_keep_their_identities_and_headings(data):
    pytest.importorskip("av")
    from benches.identities import Clip, right_headings, right_ids

    clip = Clip("zebrafish-14.mp4")
    _, refined = clip.track(np.arange(len(clip.frames)), 14)
    assert right_ids(clip.labels, refined) > 99
    assert right_headings(clip.labels, refined) > 97  # these fish face a current, and drift backwards
    assert clip.in_pieces(14, seed=0) > 98
    with pytest.warns(UserWarning, match="perhaps swapped"):  # two fish are hardly apart in the first half
        right, wrong = clip.across_halves(14)
    assert right > 80 and wrong < 0.5

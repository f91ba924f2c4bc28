import math

import cv2
import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack_exporters import augment
from fishtrack_exporters.datasets import Dataset, Sample, read_dataset
from fishtrack_exporters.recipes import PRESETS, Recipe, choose_recipe
from tests.exporters.labelled import write_yolo


@pytest.fixture
def upright_fish(tmp_path):
    """One oval fish, seen from the side: its back is red and its belly blue."""
    image = np.zeros((192, 256, 3), np.uint8)
    for start, colour in ((180, (0, 0, 255)), (0, (255, 0, 0))):
        cv2.ellipse(image, (128, 96), (40, 20), 0, start, start + 180, colour, cv2.FILLED)
    cv2.imwrite(path := tmp_path / "fish.png", image)
    return Dataset(("healthy",), [Sample(path, (256, 192), np.array([[88.0, 76, 169, 117, 0]]))], [])


def back_and_belly(picture):
    redness = picture[..., 2].astype(int) - picture[..., 0]
    return np.argwhere(redness > 60), np.argwhere(redness < -60)


def tilts(dataset, recipe):
    """In degrees from upright, of each fish that is wholly in its picture."""
    pictures = augment.Pictures(dataset, recipe)
    found = []
    for number in range(150):
        picture, boxes = pictures.make(number)
        for x1, y1, x2, y2 in boxes[:, :4].round().astype(int):
            back, belly = back_and_belly(picture[y1:y2, x1:x2])
            if len(boxes) == 1 and min(len(back), len(belly)) > 0.3 * (x2 - x1) * (y2 - y1):
                down, across = belly.mean(axis=0) - back.mean(axis=0)
                found.append(abs(math.degrees(math.atan2(across, down))))
    return found


@pytest.mark.parametrize("preset", PRESETS)
def test_no_preset_turns_a_healthy_fish_over(upright_fish, preset):
    assert 3 < max(tilts(upright_fish, choose_recipe(preset, size=256, mosaic=0))) < 20


def test_from_above_any_way_up_is_shown(upright_fish):
    assert max(tilts(upright_fish, Recipe(size=256, mosaic=0, from_above=True))) > 170


@pytest.mark.parametrize("mosaic", [0, 1])
def test_boxes_follow_the_pixels(upright_fish, mosaic):
    pictures = augment.Pictures(upright_fish, Recipe(size=256, mosaic=mosaic, from_above=True))
    tight = []
    for number in range(60):
        picture, boxes = pictures.make(number)
        for x1, y1, x2, y2 in boxes[:, :4].round().astype(int):
            fish = np.concatenate(back_and_belly(picture[y1:y2, x1:x2]))
            tight.append(len(fish) / ((x2 - x1) * (y2 - y1)))
    assert len(tight) > 50
    assert min(tight) > 0.55
    assert np.median(tight) == pytest.approx(math.pi / 4, abs=0.05)


def test_a_picture_depends_on_the_seed_and_its_number_alone(tmp_path):
    dataset = read_dataset(write_yolo(tmp_path))
    first, second, other = (augment.Pictures(dataset, Recipe(size=128, seed=seed)) for seed in (1, 1, 2))
    first.make(0)
    assert first.shape == (96, 128)
    assert np.array_equal(first.make(5)[0], second.make(5)[0])
    assert not np.array_equal(first.make(5)[0], other.make(5)[0])


def test_images_with_a_rare_class_are_repeated():
    counts = np.array([[3, 0]] * 8 + [[1, 1], [0, 0]])
    assert augment.repeats(counts).tolist() == [1] * 8 + [3, 1]


def test_dye_colours_the_fish_but_not_its_white_parts_or_the_water():
    image = np.full((60, 60, 3), (120, 110, 60), np.uint8)
    image[25:35, 15:35], image[25:35, 35:45] = (0, 140, 255), 255
    box = np.array([[12.0, 20, 48, 40, 0]])
    dyed = np.array([augment.dye(image, box, np.random.default_rng(seed)) for seed in range(40)])
    changed = (dyed != image).any(axis=(0, 3))
    assert changed[25:35, 15:35].all()
    assert changed.sum() == 10 * 20
    assert len(np.unique(dyed[:, 30, 20], axis=0)) == 5


def test_the_presets_hold_the_papers_settings():
    croaker, guppy = choose_recipe("croaker"), choose_recipe(network="faster-rcnn")
    assert (croaker.network, croaker.width, croaker.total_steps(5986)) == ("improved-yolox", "s", 448_950)
    assert (croaker.learning_rate, croaker.momentum, croaker.decay) == (0.01, 0.937, 0.0005)
    assert (guppy.learning_rate, guppy.final_rate, guppy.momentum, guppy.decay) == (0.001, 0.1, 0.9, 0.0005)
    assert choose_recipe("croaker", steps=10).total_steps(5986) == 10


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "carp"},
        {"width": "xl"},
        {"size": 100},
        {"steps": 0},
        {"minutes": math.nan},
        {"steps": 1, "epochs": 1},
    ],
)
def test_a_bad_setting_is_named(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        choose_recipe(**changes)

"""From simulated footage to labels and a model. A finder of red boxes stands in for OWL-ViT's network."""

import json
import zipfile

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from typer.testing import CliRunner

from fishtrack import load_detector
from fishtrack.cli.app import app
from fishtrack.errors import FishtrackError, InputError
from fishtrack.video import VideoWriter
from fishtrack_exporters import labelling
from fishtrack_exporters.augment import Pictures
from fishtrack_exporters.datasets import Dataset, Sample, read_dataset, read_image
from fishtrack_exporters.labelling import NoFishError, label_footage, sources, teaching
from fishtrack_exporters.labelling.owlvit_teacher import OwlVitTeacher
from fishtrack_exporters.labelling.sampling import varied_bursts
from fishtrack_exporters.recipes import Recipe
from fishtrack_exporters.student import labelled_dataset, student_recipe
from tests.exporters.labelled import write_yolo
from tests.monitor.parts import PASSWORD, TOKEN, HttpCamera
from tests.naive import iou_table

pytestmark = pytest.mark.usefixtures("one_thread")

FPS = 10


class RedFinder(OwlVitTeacher):
    """Like OWL-ViT, it misses what is a small share of its view."""

    looks, stop_after = 0, None

    def __init__(self, *_):
        pass

    def __call__(self, image):
        if RedFinder.looks == RedFinder.stop_after:
            raise KeyboardInterrupt
        RedFinder.looks += 1
        is_red = (image[..., 2] > 170) & (image[..., 1] < 90)
        found = cv2.connectedComponentsWithStats(is_red.view(np.uint8))[2][1:]
        rows = [(x, y, x + w, y + h, 0.8, 0) for x, y, w, h, _ in found if w > max(image.shape) / 20]
        return np.array(rows, float).reshape(-1, 6)


@pytest.fixture(autouse=True)
def loads(monkeypatch):
    """One item for each time that OWL-ViT is loaded."""
    loads = []
    monkeypatch.setattr(teaching, "load_owlvit", lambda *_: loads.append(1))
    monkeypatch.setattr(teaching, "OwlVitTeacher", RedFinder)
    monkeypatch.setattr(RedFinder, "looks", 0)
    return loads


def red_fish(index):
    x, y = 10 + abs(3 * index % 200 - 100), 20 + abs(index % 60 - 30)
    return np.array([x, y, x + 36, y + 16])


def reef(index, size=(160, 96), fish=True):
    """A rough bed, filmed by a camera that moves."""
    bed = np.random.default_rng(0).integers(90, 170, (12, 20, 3), np.uint8)
    image = np.roll(cv2.resize(bed, size, interpolation=cv2.INTER_NEAREST), 2 * index, axis=1)
    x1, y1, x2, y2 = red_fish(index)
    image[y1:y2, x1:x2] = (30, 30, 230) if fish else image[y1:y2, x1:x2]
    return image


def film(path, picture, frames=60):
    with VideoWriter(path, picture(0).shape[1::-1], FPS) as writer:
        for index in range(frames):
            writer.write(picture(index), index / FPS)
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return film(tmp_path_factory.mktemp("footage") / "reef tank.mp4", reef)


def overlaps(dataset, truth=red_fish):
    """Of each frame's labels with its true box."""
    return [
        iou_table(sample.boxes[:, :4], truth(int(sample.image.stem[-7:]))[None])[:, 0].tolist()
        for sample in (*dataset.train, *dataset.held_out)
    ]


def test_a_video_becomes_a_detector_that_says_where_its_labels_came_from(video, tmp_path):
    options = "--size 96 --steps 90 --batch 4 --mosaic 0"
    result = CliRunner().invoke(app, ["train", str(video), "-o", str(tmp_path), *options.split()])
    assert result.exit_code == 0, result.exception
    assert "labelled by OWL-ViT" in result.output and "Agreement with the model-labelled" in result.output
    assert "not accuracy" in json.loads((tmp_path / "scores.json").read_text())["meaning"]
    assert read_image(tmp_path / "contact-sheet.png").std() > 10
    best = load_detector(tmp_path / "model.onnx", score=0.01)(reef(75))[:1, :4]
    assert iou_table(best, red_fish(75)[None]) > 0.5

    with zipfile.ZipFile(tmp_path / "labels.zip") as archive:
        coco = json.loads(archive.read("annotations/instances_train.json"))
        assert {f"images/train/{image['file_name']}" for image in coco["images"]} < set(archive.namelist())
    assert coco["info"]["description"].startswith("Model-labelled by OWL-ViT")
    assert all(len(each) == 1 and each[0] > 0.75 for each in overlaps(read_dataset(tmp_path / "labels")))


def larvae(index):
    """Three that swim on a bare bed, and a stouter one that never moves."""
    image = np.full((160, 240, 3), 200, np.uint8)
    for lane in range(3):
        x = 25 + abs((index * (5 + lane) + 70 * lane) % 380 - 190)
        cv2.ellipse(image, (x, 25 + 30 * lane), (13, 3), 0, 0, 360, (60, 60, 60), -1)
    cv2.ellipse(image, (120, 135), (11, 6), 0, 0, 360, (120, 120, 120), -1)
    return image


def test_lab_footage_needs_no_download_and_its_still_fish_is_not_background(tmp_path, loads):
    dataset = label_footage([film(tmp_path / "lab.mp4", larvae)], tmp_path / "run")
    assert (dataset.teacher, loads) == ("the background detector", [])
    for sample in dataset.train:
        assert (sample.boxes[:, 3] < 100).sum() == 3
        either = np.concatenate([sample.boxes, sample.unsure])[:, :4]
        assert iou_table(either, np.array([[109, 129, 132, 142]])).max() > 0.6


def test_small_fish_are_found_in_tiles_and_give_a_larger_input(tmp_path):
    video = film(tmp_path / "wide.mp4", lambda index: reef(index, (1024, 320)), frames=18)
    dataset = label_footage([video], tmp_path / "run", teacher="owlvit")
    assert all(len(each) == 1 and each[0] > 0.75 for each in overlaps(dataset))
    assert (student_recipe(dataset).size, student_recipe(dataset, size=320).size) == (1184, 320)


def test_windows_of_a_large_image_mostly_show_a_fish(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), reef(0, (1024, 512)))
    dataset = Dataset(
        ("fish",), [Sample(tmp_path / "a.png", (1024, 512), np.array([[*red_fish(0), 0.0]]))], []
    )
    made = list(map(Pictures(dataset, Recipe(size=1024, crop=96, mosaic=0)).make, range(40)))
    centres = [
        image[int(y1 + y2) // 2, int(x1 + x2) // 2] for image, rows in made for x1, y1, x2, y2, _ in rows
    ]
    assert {image.shape for image, _ in made} == {(96, 96, 3)}
    assert 15 < len(centres) < 35 and all(red > 1.5 * green for _, green, red in centres)


def test_with_no_fish_nothing_is_trained(tmp_path):
    empty = film(tmp_path / "empty.mp4", lambda index: reef(index, fish=False), frames=18)
    result = CliRunner().invoke(app, ["train", str(empty), "-o", str(tmp_path / "run")])
    assert isinstance(result.exception, NoFishError) and "No fish was found" in str(result.exception)
    assert {file.name for file in (tmp_path / "run").iterdir()} == {"labelling.json", "sampled-frames"}
    with pytest.raises(NoFishError, match="blank"):
        label_footage([film(tmp_path / "night.mp4", lambda index: 0 * reef(0), 9)], tmp_path / "other")


def test_labelling_resumes_and_another_run_is_refused(video, tmp_path, monkeypatch):
    options = {"teacher": "owlvit", "frames": 12}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(labelling, "_SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(RedFinder, "stop_after", 10)
        label_footage([video], tmp_path, **options)
    first = label_footage([video], tmp_path, **options)
    assert label_footage([video], tmp_path, **options).fingerprint == first.fingerprint
    assert RedFinder.looks == 3 + 12  # the trial, and each frame once
    for changes, cause in (({"teacher": "background"}, "taught by OWL-ViT"), ({"frames": 24}, "--frames")):
        with pytest.raises(InputError, match=cause):
            label_footage([video], tmp_path, **options | changes)
    with pytest.raises(InputError, match=r"another run, on reef tank\.mp4"):
        label_footage([video, video], tmp_path, **options)
    (tmp_path / "labelling.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        label_footage([video], tmp_path, **options)
    (tmp_path / "labelling.json").unlink()
    with pytest.raises(InputError, match="labels exists already"):
        label_footage([video], tmp_path, **options)


def test_frames_come_from_all_over_and_show_what_is_rare(tmp_path):
    video = film(
        tmp_path / "a.mp4", lambda index: 255 - reef(0) if 70 <= index < 76 else reef(0) + index % 7, 120
    )
    (source,) = sources.open_sources([video], None, tmp_path)
    starts = [burst[0].index for _, burst in varied_bursts(source, 12)]
    assert [start // 30 for start in starts] == [0, 1, 2, 3] and 70 <= starts[2] < 76


def test_a_long_video_is_sought_in(tmp_path, monkeypatch):
    video = film(tmp_path / "a.mp4", reef, 600)
    monkeypatch.setattr(sources, "_LONGEST_DECODED", 100)
    bursts = [burst for _, burst in varied_bursts(sources.open_sources([video], None, tmp_path)[0], 12)]
    assert len(bursts) == 4 and bursts[-1][0].index > 350
    for frame in (frame for burst in bursts for frame in burst):
        assert cv2.absdiff(frame.image, reef(frame.index)).mean() < 8


def test_photos_of_any_size_are_labelled_and_a_broken_one_is_named(tmp_path):
    for index in range(8):
        cv2.imwrite(str(tmp_path / f"{index}.png"), reef(index, (160 + 8 * index, 96)))
    (tmp_path / "9.jpg").write_text("not a photo")
    for again in (False, True):  # the second time, the results lie among the photos
        assert labelled_dataset([str(tmp_path)], tmp_path / "run", "auto", print) is None
        dataset = label_footage([tmp_path], tmp_path / "run", say=(said := []).append)
        assert [len(each) for each in overlaps(dataset)] == [1] * 8
        assert again or "Left out files that cannot be read as images: 9.jpg." in said


def test_a_camera_is_filmed_and_its_address_is_kept_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    camera, said = HttpCamera(reef), []
    try:
        dataset = label_footage([camera.url], tmp_path / "run", duration=3, teacher="owlvit", say=said.append)
    finally:
        camera.stop()
    assert all(len(sample.boxes) == 1 for sample in dataset.train)
    monkeypatch.setattr(sources, "_PATIENCE", 0.3)
    for address, duration in ((camera.url, 1), (camera.url, None), (camera.url.removeprefix("http://"), 1)):
        with pytest.raises(FishtrackError, match=r"No picture came|--duration|starts with") as error:
            label_footage([address], tmp_path / "other", duration=duration)
        said.append(str(error.value))
    written = [file.name.encode() + file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    everything = b"".join(written) + " ".join(said).encode()
    assert PASSWORD.encode() not in everything and TOKEN.encode() not in everything


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.mp4", "does not exist"),
        ("notes.md", "is not a video"),
        ("empty", "holds no photos"),
        ("VIDEO --duration 5", "is for a camera"),
        ("VIDEO --teacher me", "teacher"),
        ("VIDEO --size 100", "multiple of 32"),
        ("VIDEO --device cuda:99", "cannot train on"),
        ("labelled VIDEO", "cannot be mixed"),
        ("labelled --teacher owlvit", "has labels"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(video, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_yolo(tmp_path / "labelled")
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.md").write_text("fish")
    words = [str(video) if word == "VIDEO" else word for word in arguments.split()]
    error = CliRunner().invoke(app, ["train", *words, "-o", "run"]).exception
    assert isinstance(error, InputError) and cause in str(error)
    assert not (tmp_path / "run").exists()

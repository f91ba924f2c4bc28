import json
import shutil
import struct

import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack_exporters.datasets import read_dataset
from tests.exporters import labelled
from tests.exporters.labelled import boxes_of, write, write_coco, write_image, write_voc, write_yolo


def content(dataset):
    return {
        sample.image.stem: [(*np.round(row[:4], 3), dataset.classes[int(row[4])]) for row in sample.boxes]
        for sample in (*dataset.train, *dataset.held_out)
    }


def stems(samples):
    return [sample.image.stem for sample in samples]


def edit(path, change):
    write(path, change(path.read_text()))


def refusal(root):
    with pytest.raises(InputError) as caught:
        read_dataset(root)
    return str(caught.value)


TRUTH = {str(i): [(*box[:4], labelled.CLASSES[box[4]]) for box in boxes_of(i)] for i in range(10)}


@pytest.mark.parametrize("write_set", [write_yolo, write_voc, write_coco])
def test_each_format_gives_the_same_boxes(tmp_path, write_set):
    assert content(read_dataset(write_set(tmp_path))) == TRUTH


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace(" ", "\t ").replace("\n", " \n\n"),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace("\n", " 0.93\n"),
        lambda text: text.replace("1 0.", "1.0 0.", 1) if text.startswith("1") else text + text,
        lambda text: "# class x y w h\n" + text,
    ],
)
def test_yolo_lines_as_they_are_really_written(tmp_path, change):
    edit(write_yolo(tmp_path) / "labels/3.txt", change)
    assert content(read_dataset(tmp_path)) == TRUTH


def test_a_polygon_gives_its_bounds_and_keypoints_are_ignored(tmp_path):
    write(write_yolo(tmp_path) / "labels/0.txt", "1 0.25 0.5 0.5 0.25 0.75 0.75")
    assert content(read_dataset(tmp_path))["0"] == [(32, 24, 96, 72, "dead")]
    write(tmp_path / "data.yaml", "names: {0: no, 1: '007'}\nkpt_shape: [1, 2]")
    assert content(read_dataset(tmp_path))["0"] == [(0, 36, 64, 60, "007")]


def test_every_bad_yolo_label_is_reported_by_file_and_line(tmp_path):
    write(write_yolo(tmp_path) / "labels/2.txt", "0 .5 .5 .1 .1\n2 .5 .5 .1 .1\n\n0 64 48 10 10\n0 .5 .5 .1")
    write(tmp_path / "labels/7.txt", "0 .5 nan .1 .1\n0 1.4 .5 .1 .1")
    (tmp_path / "labels/8.txt").write_text("0 .5 .5 .1 .1", encoding="utf-16")
    (tmp_path / "images/9.png").write_bytes(b"")
    message = refusal(tmp_path)
    for expected in (
        "labels/2.txt:2: there is no class 2",
        "labels/2.txt:4: 64 is not a fraction",
        "labels/2.txt:5: expected a class and 4 numbers",
        "labels/7.txt:1: 'nan' is not a number",
        "labels/7.txt:2: the box lies outside",
        "labels/8.txt: is not UTF-8",
        "images/9.png: cannot be read",
    ):
        assert expected in message


def test_bad_voc_labels_are_reported_by_file_and_line(tmp_path):
    labels = write_voc(tmp_path) / "Annotations"
    edit(labels / "1.xml", lambda text: text.replace("<name>dead</name>", ""))
    edit(labels / "2.xml", lambda text: text[:-8])
    edit(labels / "3.xml", lambda text: text.replace("<width>128", "<width>256"))
    message = refusal(tmp_path)
    assert "1.xml:8: the object has no <name>" in message
    assert "2.xml: is not valid XML" in message
    assert "3.xml: the boxes were drawn on 256x96 pixels" in message


def test_bad_coco_labels_are_reported_by_entry(tmp_path):
    coco = labelled.coco_content(range(10))
    coco["annotations"][2]["category_id"] = 1
    coco["annotations"][3]["bbox"] = [0.1, 0.1, 0.5, 0.5]
    del coco["annotations"][4]["bbox"]
    write(write_coco(tmp_path) / "labels.json", json.dumps(coco))
    message = refusal(tmp_path)
    assert "annotations[2]: no category has the id 1" in message
    assert "annotations[3]: bbox [0.1, 0.1, 0.5, 0.5] looks like fractions" in message
    assert "annotations[4]: 'bbox' is missing" in message
    write(tmp_path / "labels.json", json.dumps(coco, indent=1)[:-30])
    assert "is not valid JSON" in refusal(tmp_path)


def test_voc_as_it_is_really_written(tmp_path):
    labels = write_voc(tmp_path) / "Annotations"
    edit(labels / "1.xml", lambda text: text.replace("1.png", "2.png").replace(">dead<", "> dead\n<"))
    edit(labels / "2.xml", lambda text: text.replace("128", "0"))
    edit(labels / "6.xml", lambda text: text.replace("min", "@").replace("max", "min").replace("@", "max"))
    (labels / "3.xml").rename(labels / "renamed.xml")
    write(labels / "._4.xml", "macOS leaves these")
    write_image(tmp_path / "SegmentationClass/5.png")
    assert content(read_dataset(tmp_path)) == TRUTH


def test_names_that_differ_in_case_are_one_class(tmp_path):
    edit(write_voc(tmp_path) / "Annotations/1.xml", lambda text: text.replace("dead", "Dead"))
    assert read_dataset(tmp_path).classes == ("Dead", "healthy")


def test_coco_with_foreign_paths_and_roboflows_empty_first_category(tmp_path):
    coco = labelled.coco_content(range(10), name="C:\\Users\\me\\fish\\{}.png")
    coco["categories"].insert(0, {"id": 0, "name": "fishes"})
    coco["annotations"].append({"image_id": 1, "category_id": 7, "bbox": [0, 0, 99, 90], "iscrowd": 1})
    write(write_coco(tmp_path) / "labels.json", json.dumps(coco))
    dataset = read_dataset(tmp_path)
    assert dataset.classes == labelled.CLASSES
    assert content(dataset) == TRUTH


def test_an_unlabelled_image_is_left_out_but_an_empty_label_means_no_fish(tmp_path):
    (write_yolo(tmp_path) / "labels/0.txt").unlink()
    write(tmp_path / "labels/1.txt", "")
    dataset = read_dataset(tmp_path)
    assert "0" not in content(dataset)
    assert content(dataset)["1"] == []
    assert "Left out images with no label file: images/0.png." in dataset.notes


def test_a_photo_is_turned_as_its_exif_tag_says(tmp_path):
    (write_yolo(tmp_path) / "images/0.png").unlink()
    write_image(photo := tmp_path / "images/0.JPG")
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    photo.write_bytes(b"\xff\xd8\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + photo.read_bytes()[2:])
    assert read_dataset(tmp_path).train[0].size == (96, 128)


def test_what_is_ambiguous_is_refused(tmp_path):
    shutil.copytree(write_yolo(tmp_path) / "labels", tmp_path / "labels-old")
    assert "labels too. Keep one" in refusal(tmp_path)
    shutil.rmtree(tmp_path / "labels-old")
    write(tmp_path / "labels/classes.txt", "dead\nhealthy")
    assert "disagrees with another list" in refusal(tmp_path)
    for names in tmp_path.rglob("classes.txt"):
        names.unlink()
    assert "class 1 has no name" in refusal(tmp_path)


def test_too_little_is_refused(tmp_path):
    assert "There is no data set" in refusal(tmp_path / "absent")
    write_image(tmp_path / "images/0.png")
    assert "Found 1 images" in refusal(tmp_path)
    assert "At least 5" in refusal(write_yolo(tmp_path, range(3)))


def roboflow(root):
    write_yolo(root, range(2), "valid/images", "valid/labels")
    write_yolo(root, range(2, 10), "train/images", "train/labels")
    write(root / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [healthy, dead]")


def ultralytics(root):
    write_yolo(root, range(2), "images/june", "labels/june")
    write_yolo(root, range(2, 10), "images/may", "labels/may")
    write(root / "fish.yml", "path: /elsewhere\ntrain: [images/may]\nval: D:\\x\\images\\june\nnames: [a, b]")


def darknet(root):
    write_yolo(root, images="obj", labels="obj")
    write(root / "train.txt", "\n".join(f"data/obj/{index}.png" for index in range(2, 10)))
    write(root / "test.txt", "data/obj/0.png\ndata/obj/1.png")


def voc_lists(root):
    for side, indices in {"trainval": range(10), "val": range(2), "train": range(2, 10)}.items():
        write(write_voc(root) / f"ImageSets/Main/{side}.txt", "\n".join(map(str, indices)))


def coco_years(root):
    write_coco(root, range(2), "val2017", "annotations/instances_val2017.json")
    write_coco(root, range(2, 10), "train2017", "annotations/instances_train2017.json")
    write(root / "annotations/all.json", json.dumps(labelled.coco_content(range(10))))


@pytest.mark.parametrize("layout", [roboflow, ultralytics, darknet, voc_lists, coco_years])
def test_a_given_split_is_kept(tmp_path, layout):
    layout(tmp_path)
    dataset = read_dataset(tmp_path)
    assert stems(dataset.held_out) == ["0", "1"]
    assert stems(dataset.train) == list("23456789")


def test_the_same_name_on_both_sides_finds_its_own_image(tmp_path):
    write_yolo(tmp_path, range(5), "images/train", "labels/train")
    write_yolo(tmp_path, range(2), "images/val", "labels/val")
    write(tmp_path / "labels/val/0.txt", "")
    dataset = read_dataset(tmp_path)
    assert [len(sample.boxes) for sample in dataset.held_out] == [0, 2]
    assert [len(sample.boxes) for sample in dataset.train] == [2] * 5


def test_without_a_split_neighbouring_frames_stay_on_one_side(tmp_path):
    dataset = read_dataset(write_yolo(tmp_path, range(100)))
    train, held_out = (np.array(stems(side), int) for side in (dataset.train, dataset.held_out))
    assert held_out.tolist() == list(range(80, 100))
    assert np.abs(train[:, None] - held_out).min() == 5


def test_a_class_seen_only_at_the_end_is_not_all_held_out(tmp_path):
    write_yolo(tmp_path, range(50))
    for index in range(42):
        edit(tmp_path / f"labels/{index}.txt", lambda text: text.splitlines()[0])
    assert any((sample.boxes[:, 4] == 1).any() for sample in read_dataset(tmp_path).train)


@pytest.mark.parametrize(
    ("name", "classes", "sides"),
    [
        ("aquarium-voc", ("Fish",), (38, 10)),
        ("goldfish-alive-dead", ("alive_fish", "dead_fish"), (38, 10)),
        ("roboflow-aquarium", ("fish", "puffin", "shark", "starfish", "stingray"), (240, 63)),
    ],
)
def test_real_data_sets_are_read_unchanged(data, name, classes, sides):
    dataset = read_dataset(data / "images" / name)
    assert (dataset.classes, len(dataset.train), len(dataset.held_out)) == (classes, *sides)


def test_the_goldfish_labels_agree_in_both_formats(data):
    yolo, voc = (read_dataset(data / "images/goldfish-alive-dead", name) for name in ("yolo", "voc"))
    for one, other in zip(yolo.train, voc.train, strict=True):
        np.testing.assert_allclose(one.boxes, other.boxes, atol=1.01)

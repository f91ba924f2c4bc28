import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fishtrack.errors import InputError
from fishtrack.formats import (
    Boxes,
    SequenceInfo,
    find_sequence_info,
    read_boxes,
    read_sequence_info,
    write_mot,
)

CLEAN = "1,-1,10.5,20,30,40.25,0.9,-1,-1,-1\n1,-1,1100,5,8,6,0.4,-1,-1,-1\n4,-1,12,21,30,40,0.8,-1,-1,-1\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"
LINES = CLEAN.splitlines(keepends=True)
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n \n,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces only": CLEAN.replace(",", "  "),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quotes": "".join('"' + line.strip().replace(",", '","') + '"\n' for line in LINES),
    "last comma": CLEAN.replace("\n", ",\n"),
    "header": HEADER + CLEAN,
    "title": "Boxes for frame 1 to 4 of tank 7\n" + CLEAN,
    "title and header": "Tank 3, 2024\n\n" + HEADER.upper() + CLEAN,
    "unknown header": "Bild,Nr,a,b,c,d,e,f,g,i\n" + CLEAN,
    "unsorted": LINES[2] + LINES[0] + LINES[1],
    "frames from 0": "0" + LINES[0][1:] + "0" + LINES[1][1:] + "3" + LINES[2][1:],
    "corners": "score,frame,x1,y1,x2,y2\n.9,1,10.5,20,40.5,60.25\n.4,1,1100,5,1108,11\n.8,4,12,21,42,61\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="étang n° 1.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_detections(saved, form):
    frames = [dets.tolist() for dets in read_boxes(saved(SAVED_AS[form])).detections(5)]
    assert frames == [
        [[10.5, 20, 40.5, 60.25, 0.9, 0], [1100, 5, 1108, 11, 0.4, 0]],
        [],
        [],
        [[12, 21, 42, 61, 0.8, 0]],
        [],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n5,-1,n/a,1,1,1,1\n", "line 5: 'n/a' in column 3"),
        (HEADER + CLEAN + "5,-1,3", "line 5: expected 7 values, found 3"),
        ("0.04,-1,1,1,1,1,1\n", "line 1: the frame must be a whole number"),
        ("1700000000000,-1,1,1,1,1,1\n", "line 1: the frame must be .* to 50,000,000"),
        ("1,2.5,1,1,1,1,1\n", "line 1: the id must be"),
        ("0 0.5 0.5 0.1 0.1\n", "found 5 values"),
        (CLEAN.replace(".", ","), "Decimal commas need semicolons"),
        ("1;-1;20;5;8;6;0,4\n2;-1;1.100;5;8;6;0,4\n", "line 2: 1.100 may have decimals or thousands"),
        ("id,frame,cx,cy,w,h\n1,1,5,5,2,2\n", "cannot tell the columns"),
        ("dear diary\n", "no rows of numbers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_boxes(saved(text))


def test_gzip_whole_and_cut_short(saved):
    packed = gzip.compress(CLEAN.encode())
    assert len(read_boxes(saved(packed, "det.txt.gz"))) == 3
    with pytest.raises(InputError, match="cannot read"):
        read_boxes(saved(packed[:-12], "det.txt.gz"))


def test_only_ground_truth_has_a_class_in_its_eighth_column(saved):
    assert read_boxes(saved("1,1,0,0,5,5,0,7,0.5\n")).class_id.tolist() == [7]
    assert read_boxes(saved("1,1,0,0,5,5,1,7.2,3.1,0\n")).class_id.tolist() == [0]


@pytest.mark.parametrize("row", ["1,-1,0,0,5,5", "1,-1,0,0,5,5,-1,-1,-1,-1"])
def test_boxes_without_scores_score_one(saved, row):
    assert read_boxes(saved(row)).score.tolist() == [1]


def test_the_first_frame_can_be_stated(saved):
    assert read_boxes(saved(CLEAN), first_frame=0).frame.tolist() == [1, 1, 4]
    with pytest.raises(InputError, match="from 1"):
        read_boxes(saved(SAVED_AS["frames from 0"]), first_frame=1)


@given(st.lists(st.integers(0, 3), max_size=6), st.sampled_from([1e-3, 1, 4000]))
def test_written_boxes_come_back(tmp_path_factory, counts, scale):
    rng = np.random.default_rng(0)
    boxes = Boxes.from_frames(
        np.c_[(rng.random((n, 4)) + np.r_[0, 0, 1, 1]) * scale, range(n)] for n in counts
    )
    path = tmp_path_factory.getbasetemp() / "written.txt"
    write_mot(path, boxes)
    again = read_boxes(path)
    assert (again.frame.tolist(), again.id.tolist()) == (boxes.frame.tolist(), boxes.id.tolist())
    np.testing.assert_allclose(again.xyxy, boxes.xyxy, rtol=1e-5)


def test_every_nth_frame_is_renumbered():
    boxes = Boxes.from_frames([[0, 0, 1, 1, frame]] for frame in range(7)).every(3)
    assert (boxes.frame.tolist(), boxes.id.tolist()) == ([0, 1, 2], [0, 3, 6])


def test_seqinfo_as_people_type_it(saved):
    text = (
        "\ufeff[sequence]\r\nname=100% fish\r\n  FrameRate = 29,97 ; NTSC\r\n\r\nseqLength=12\r\nfishCount=2"
    )
    assert read_sequence_info(saved(text)) == SequenceInfo(fps=29.97, length=12, count=2)


@pytest.mark.parametrize("line", ["frameRate=0", "frameRate=fast", "seqLength=1.5", "frameRate"])
def test_a_bad_seqinfo_names_the_key(saved, line):
    with pytest.raises(InputError, match=line.partition("=")[0]):
        read_sequence_info(saved(f"[Sequence]\n{line}\n"))


def test_seqinfo_serves_only_its_own_sequence(saved, tmp_path):
    saved("[Sequence]\nframeRate=25\n", "seqinfo.ini")
    assert find_sequence_info(tmp_path / "det" / "det.txt").fps == 25
    assert find_sequence_info(tmp_path / "holiday" / "det.txt").fps is None

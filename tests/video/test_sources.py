import av
import cv2
import numpy as np
import pytest

from fishtrack.errors import InputError
from fishtrack.video import open_source
from tests.video.clips import encode, find_bright, noisy, picture, true_boxes

CONTAINERS = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.mov", "mpeg4")]


def boxes_in(image):
    return [box[:4] for box in find_bright(image)]


def shown_index(image):
    return boxes_in(image)[0][0] - 4


@pytest.mark.parametrize(("name", "codec"), [*CONTAINERS, ("a.ts", "libx264"), ("a.avi", "libx264")])
@pytest.mark.parametrize("grey", [False, True])
def test_every_frame_comes_with_its_index_and_time(tmp_path, name, codec, grey):
    source = open_source(encode(tmp_path / name, codec=codec))
    frames = list(source.frames(grey=grey))
    assert [frame.index for frame in frames] == [shown_index(frame.image) for frame in frames] == [*range(40)]
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 25)
    assert frames[0].image.shape == ((96, 160) if grey else (96, 160, 3))
    assert (source.fps, source.size, source.length, source.damage) == (25, (160, 96), 40, [])


def test_a_variable_rate_keeps_its_times_also_on_every_third_frame(tmp_path):
    times = np.cumsum(np.resize([0.02, 0.05, 0.3, 0.033], 40))
    source = open_source(encode(tmp_path / "a.mp4", times=times))
    frames = list(source.frames(3))
    assert [frame.index for frame in frames] == [*range(0, 40, 3)]
    assert [frame.time for frame in frames] == pytest.approx(times[::3] - times[0])
    assert source.damage == []


def test_a_tag_that_is_not_utf8_does_not_matter(tmp_path):
    path = encode(tmp_path / "a.mkv")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Läöü".encode("latin-1")))
    assert len(list(open_source(path).frames())) == 40


def test_fps_replaces_the_clock(tmp_path):
    assert [frame.time for frame in open_source(encode(tmp_path / "a.mp4"), 500).frames(20)] == [0, 0.04]


def test_time_runs_on_where_two_files_were_joined(tmp_path):
    path = encode(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    times = [frame.time for frame in open_source(path).frames()]
    assert len(times) >= 79
    assert min(np.diff(times)) > 0.039 and times[-1] == pytest.approx(79 / 25, abs=0.05)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("grey", [False, True])
def test_a_rotation_tag_is_obeyed(tmp_path, degrees, mirrored, grey):
    source = open_source(encode(tmp_path / "a.mp4", [picture(0)] * 2, turn=(degrees, mirrored)))
    upright = np.rot90(picture(0), degrees // 90)[:, :: -1 if mirrored else 1]
    assert boxes_in(next(source.frames(grey=grey)).image) == boxes_in(upright)
    assert source.size == upright.shape[1::-1]


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv420p10le", "bgr0", "gray"])
@pytest.mark.parametrize("grey", [False, True])
def test_odd_sizes_in_any_layout(tmp_path, layout, grey):
    path = encode(tmp_path / "a.mkv", [picture(0, (157, 93))] * 2, codec="ffv1", layout=layout)
    image = next(open_source(path).frames(grey=grey)).image
    assert image.shape[:2] == (93, 157) and image.flags.c_contiguous and image.flags.writeable
    assert boxes_in(image) == true_boxes(0)


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("kind", ["png", "tif", "video"])
def test_16_bit_footage_uses_the_whole_8_bit_range(tmp_path, white, kind):
    images = [(picture(index)[..., 0] / 255 * white).round().astype(np.uint16) for index in range(3)]
    if kind == "video":
        source = open_source(encode(tmp_path / "a.mkv", images, codec="ffv1", layout="gray16le"))
    else:
        for index, image in enumerate(images):
            cv2.imwrite(str(tmp_path / f"{index}.{kind}"), image)
        source = open_source(tmp_path, 10)
    np.testing.assert_array_equal([frame.image for frame in source.frames()], [*map(picture, range(3))])


def test_drawing_on_a_frame_does_not_reach_the_decoder(tmp_path):
    for frame in open_source(encode(tmp_path / "a.avi", codec="mpeg4")).frames(grey=True):
        assert boxes_in(frame.image) == true_boxes(frame.index)
        frame.image[:] = 255


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_a_truncated_file_gives_what_it_has_and_says_where_it_stops(tmp_path, name, codec):
    path = encode(tmp_path / name, noisy(60), codec=codec, options={"g": "10", "bf": "0", "b": "2M"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    source = open_source(path)
    frames = list(source.frames())
    assert 5 < len(frames) < 55
    assert [shown_index(frame.image) for frame in frames[:-1]] == [*range(len(frames) - 1)]
    assert f"stops after frame {len(frames) - 1}" in source.damage[0] and "of 0:02.4" in source.damage[0]
    assert len(source.sample(8)) >= 3


def test_damage_in_the_middle_is_passed_over_and_reported(tmp_path):
    path = encode(tmp_path / "a.mp4", noisy(60), options={"g": "10", "bf": "0", "b": "2M"})
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][29]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 16)
    source = open_source(path)
    last = list(source.frames())[-1]
    assert (last.index, last.time, shown_index(last.image)) == (59, pytest.approx(59 / 25), 59)
    assert "is damaged, first near 0:01" in source.damage[0]


def test_sound_that_outlasts_the_picture_is_not_damage(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video, audio = container.add_stream("ffv1", 25), container.add_stream("pcm_s16le", 8000)
        container.mux(video.encode(av.VideoFrame.from_ndarray(picture(0), "bgr24")) + video.encode(None))
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 48_000), np.int16), "s16", "stereo")
        sound.sample_rate, sound.pts = 8000, 0
        container.mux(audio.encode(sound) + audio.encode(None))
    source = open_source(tmp_path / "a.mkv")
    assert (len(list(source.frames())), source.damage) == (1, [])


@pytest.mark.parametrize(("name", "codec"), [*CONTAINERS, ("a.ts", "libx264"), ("a.h264", "libx264")])
@pytest.mark.parametrize("key_every", ["5", "250"])
def test_samples_cover_the_recording(tmp_path, name, codec, key_every):
    path = encode(
        tmp_path / name, [picture(index) for index in range(80)], codec=codec, options={"g": key_every}
    )
    shown = [shown_index(image) for image in open_source(path, 25).sample(8, grey=True)]
    assert len(set(shown)) >= 6 and min(shown) <= 15 and max(shown) >= 60


def test_a_recording_that_loops_is_not_sampled_at_one_picture(tmp_path):
    images = [picture(index % 40) for index in range(640)]
    path = encode(tmp_path / "loop.mov", images, codec="png", layout="rgb24")
    assert len({shown_index(image) for image in open_source(path).sample(8, grey=True)}) >= 4


@pytest.mark.parametrize(("colour", "expected"), [((230, 230, 230), False), ((40, 120, 250), True)])
def test_colour_is_noticed(tmp_path, colour, expected):
    assert open_source(encode(tmp_path / "a.mp4", [picture(0, colour=colour)] * 3)).has_colour() is expected


def test_a_folder_is_read_in_natural_order_and_a_bad_image_leaves_a_gap(tmp_path):
    for index in range(12):
        cv2.imwrite(str(tmp_path / f"shot{index}.PNG"), picture(index))
    for junk in ("._shot1.png", "notes.txt", "shot5.PNG"):
        (tmp_path / junk).write_text("junk")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=4\n")
    source = open_source(tmp_path)
    found = [(frame.index, frame.time, shown_index(frame.image)) for frame in source.frames()]
    assert found == [(index, index / 4, index) for index in range(12) if index != 5]
    assert "shot5.PNG (frame 5)" in source.damage[0]


@pytest.mark.parametrize("grey", [False, True])
def test_a_photos_rotation_tag_is_obeyed(tmp_path, grey):
    pillow = pytest.importorskip("PIL.Image")
    tags = pillow.Exif()
    tags[274] = 6  # Orientation: turn clockwise
    pillow.fromarray(picture(0)).save(tmp_path / "1.jpg", exif=tags)
    image = next(open_source(tmp_path, 10).frames(grey=grey)).image
    assert image.ndim == 3 - grey and boxes_in(image) == boxes_in(np.rot90(picture(0), -1))


def test_an_image_of_another_size_is_named(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), picture(0))
    cv2.imwrite(str(tmp_path / "plot.png"), picture(0, (200, 100)))
    with pytest.raises(InputError, match=r"plot\.png is 200x100"):
        list(open_source(tmp_path, 10).frames())


def test_a_colon_in_a_name_is_not_a_protocol(tmp_path, monkeypatch):
    encode(tmp_path / "a.mp4").rename(tmp_path / "pond:12 é.mp4")
    monkeypatch.chdir(tmp_path)
    assert open_source("pond:12 é.mp4").length == 40


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.mp4", "does not exist"),
        ("empty.mp4", "is empty"),
        ("junk.mp4", "not a video"),
        ("nothing", "holds no images"),
        ("images", "--fps"),
        ("images/1.png", "is an image"),
        ("raw.h264", "--fps"),
        ("det.txt", "--fps"),
        ("header.csv", "holds no detections"),
    ],
)
def test_a_source_that_cannot_be_used_names_the_cause(tmp_path, name, message):
    for folder in ("nothing", "images"):
        (tmp_path / folder).mkdir()
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 1000)
    (tmp_path / "det.txt").write_text("1,-1,0,0,5,5,1\n")
    (tmp_path / "header.csv").write_text("frame,id,left,top,width,height\n")
    cv2.imwrite(str(tmp_path / "images" / "1.png"), picture(0))
    encode(tmp_path / "raw.h264", [picture(0)] * 3)
    with pytest.raises(InputError, match=message):
        open_source(tmp_path / name)

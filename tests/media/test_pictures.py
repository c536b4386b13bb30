"""Stacks, animations, given images and spans."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jaxtd
from jaxtd import JaxtdError
from jaxtd.media.images import ImageFiles
from jaxtd.media.opening import kind_of, media_of
from jaxtd.media.spans import Excerpt
from jaxtd.media.video import Video
from tests.making import numbered, numbers_of, write_pages, write_video


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", {}),
        ("a.TIFF", {"compression": "tiff_lzw"}),
        ("big.tif", {"big_tiff": True}),
        ("a.webp", {"duration": 200}),
        ("a.png", {"duration": 200}),
        ("a.apng", {"duration": 200}),
        ("a.avif", {"duration": 200}),
    ],
)
def test_a_file_of_many_pictures_is_a_clip(name, options):
    write_pages(name, numbered(range(12)), **options)
    media = media_of(name)
    timeline = media.timeline()
    assert kind_of(name) == "clip" and numbers_of(jaxtd.read_clip(name)) == list(range(12))
    assert numbers_of(media.frames(timeline.select(np.array([3, 11])))) == [3, 11]
    assert timeline.seconds == (pytest.approx(2.4) if "duration" in options else None)
    assert kind_of(write_pages(name, numbered([1]))) != "clip"


def test_a_thumbnail_makes_no_stack_and_is_no_frame(capsys):
    frames = list(numbered(range(3)))
    assert kind_of(write_pages("a.tif", [frames[0], frames[0][::4, ::4]])) == "image"
    assert numbers_of(jaxtd.read_clip(write_pages("a.tif", [*frames, frames[0][::4, ::4]]))) == [0, 1, 2]
    assert "differ in size" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("ImageJ=1.54\nimages=12\nchannels=2\nframes=6\n", "channels or depth"),
        ('<OME><Pixels SizeC="1" SizeT="4" SizeZ="3"/></OME>', "channels or depth"),
        ('{"shape": [6, 2, 48, 64]}', "channels or depth"),
        ("ImageJ=1.54\nimages=20\nframes=20\n", "12 of its 20 pages"),
        ("ImageJ=1.54\nimages=12\nslices=12\n", None),
        ('<OME><Pixels SizeC="3" SizeT="12" SizeZ="1"/></OME>', None),
        ('{"shape": [12, 48, 64, 3]}', None),
    ],
)
def test_pages_that_are_not_all_times_are_named(description, message):
    write_pages("a.tif", numbered(range(12)), description=description)
    if message:
        with pytest.raises(JaxtdError, match=message):
            jaxtd.read_clip("a.tif")
    else:
        assert len(jaxtd.read_clip("a.tif")) == 12


@pytest.mark.parametrize(
    ("description", "warned"),
    [
        ("ImageJ=1.54\nimages=3\nchannels=3\n", True),
        ('<OME><Pixels SizeC="3" SizeT="1" SizeZ="1"/></OME>', True),
        ("ImageJ=1.54\nimages=3\nframes=3\n", False),
        ('<OME><Pixels SizeC="3" SizeT="3" SizeZ="1"/></OME>', False),  # three frames in RGB
    ],
)
def test_pages_that_are_called_channels_get_a_warning(description, warned, capsys):
    write_pages("a.tif", numbered(range(3)), description=description)
    assert numbers_of(jaxtd.read_clip("a.tif")) == [0, 1, 2]
    assert ("calls its pages channels" in capsys.readouterr().err) == warned


@pytest.mark.parametrize("name", ["a.tif", "a.webp"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_stack_that_is_cut_short_is_named(name):
    content = Path(write_pages(name, numbered(range(12)))).read_bytes()
    for share in (0.01, 0.3, 0.5, 0.9):
        Path(name).write_bytes(content[: int(len(content) * share)])
        with pytest.raises(JaxtdError, match=name):
            jaxtd.read_clip(name)


def test_a_folder_of_stacks_is_not_taken_for_frames(tmp_path):
    write_pages("a.tif", numbered(range(3)))
    with pytest.raises(JaxtdError, match=r"a\.tif has many frames"):
        jaxtd.read_clip(tmp_path)


@pytest.mark.parametrize(
    ("shape", "warned"),
    [
        *[(shape, True) for shape in [(40, 48, 12), (64, 64, 200), (48, 40, 15, 3), (32, 32, 20), (24, 32, 100)]],
        *[(shape, False) for shape in [(12, 40, 48), (400, 16, 16), (100, 64, 36), (16, 64, 36, 3), (30, 36, 64)]],
    ],
)
def test_an_array_with_time_last_is_warned_of(shape, warned, capsys):
    np.save("a.npy", np.zeros(shape, np.uint8))
    assert jaxtd.read_clip("a.npy").shape[:3] == shape[:3]
    assert (f"{shape[0]} frames of {shape[1]} × {shape[2]}" in capsys.readouterr().err) == warned


@pytest.mark.parametrize("kind", ["video", "array", "stack", "folder", "files"])
def test_a_span_of_frames_includes_both_ends(kind, tmp_path):
    frames = numbered(range(12))
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(f"{number}.png")
    np.save("a.npy", frames)
    media = {
        "video": lambda: Video(str(write_video("a.mp4", frames))),
        "array": lambda: media_of("a.npy"),
        "stack": lambda: media_of(write_pages("a.tif", frames)),
        "folder": lambda: media_of(tmp_path),
        "files": lambda: ImageFiles("clip", tuple(f"{number}.png" for number in range(12))),
    }[kind]()
    spans = {(3, 5): [3, 4, 5], (None, 0): [0], (10, None): [10, 11], (10, 30): [10, 11]}
    for (start, end), numbers in spans.items():
        span = Excerpt(media, start, end, in_frames=True)
        assert numbers_of(span.frames(span.timeline())) == numbers
        assert ("past the file's end" in span.timeline().note) == (end == 30)
    assert len({Excerpt(media, *ends, in_frames=True).digest() for ends in spans}) == len(spans)
    with pytest.raises(JaxtdError, match="in a file of 12 frames"):
        Excerpt(media, 12, 20, in_frames=True).timeline()
    if kind != "video":
        with pytest.raises(JaxtdError, match=r"no timestamps.*start_frame"):
            Excerpt(media, 0, 1).timeline()


def test_seconds_past_the_end_are_warned_of():
    video = Video(str(write_video("a.mp4", numbered(range(30)))))
    exact, past, far = (Excerpt(video, 1, end).timeline() for end in (3.05, 4, 30))
    assert exact.seconds == past.seconds == far.seconds == pytest.approx(2)
    assert not exact.note and "runs past" in past.note and "may be frames" in far.note
    with pytest.raises(JaxtdError, match="likely to be frames"):
        Excerpt(video, 10, 30).timeline()
    assert (
        Excerpt(video, 1, 2.5).name == "a.mp4#t=1,2.5"
        and Excerpt(video, 1, 2.5).digest() == video.digest() + "#t=1,2.5"
    )


def test_a_recording_is_scanned_once_for_all_its_spans(monkeypatch):
    scans, timeline = [], Video.timeline
    monkeypatch.setattr(Video, "timeline", lambda self: scans.append(1) or timeline(self))
    for count in (30, 20):
        write_video("a.mp4", numbered(range(count)))
        assert [len(Excerpt(Video("a.mp4"), start, None).timeline().keys) for start in (0, 1)] == [count, count - 10]
    assert len(scans) == 2


def frames_named(names):
    Path("clip").mkdir()
    for name, frame in zip(names.split(), numbered(range(len(names.split())))):
        Image.fromarray(frame).save(Path("clip", name))
    return media_of("clip")


@pytest.mark.parametrize(
    "names",
    [
        "0.0.png 0.04.png 0.1.png 0.12.png 0.2.png 10.0.png",
        "t1.2.png t1.9.png t1.10.png t1.11.png t2.0.png",
        "cam1.5.png cam1.15.png",
        "31-12-2020.png 01-01-2021.png 13-01-2021.png 02-02-2021.png",
        "12-31-2020.png 01-13-2021.png 02-01-2021.png",
    ],
)
def test_frames_named_for_their_times_are_in_order(names):
    media = frames_named(names)
    assert numbers_of(media.frames(media.timeline())) == list(range(len(names.split())))
    assert not media.timeline().note


@pytest.mark.parametrize(
    ("names", "note"),
    [
        ("1.jpg 2.jpg thumbnail.jpg", "not all named alike"),
        ("1.jpg 2.jpg 1.png 2.png", "not all named alike"),
        ("1_rgb.png 2_rgb.png 1_depth.png 2_depth.png", "not all named alike"),
    ],
)
def test_images_that_may_be_no_one_sequence_are_named(names, note):
    assert note in frames_named(names).timeline().note


def test_dates_that_may_have_the_day_or_the_month_first_are_refused():
    with pytest.raises(JaxtdError, match="day or the month first"):
        frames_named("01-02-2021.png 02-01-2021.png").timeline()


def test_long_arrays_with_time_last_and_masks_are_named():
    for shape in [(64, 64, 100), (112, 112, 180), (120, 160, 200)]:
        assert "height, width, time" in media_of(np.zeros(shape, np.uint8)).timeline().note
    for shape in [(64, 64, 64), (90, 120, 160), (100, 100, 150), (200, 64, 100)]:
        assert not media_of(np.zeros(shape, np.uint8)).timeline().note
    assert "only 0 and 1" in media_of(np.ones((4, 8, 8), np.uint8)).timeline().note

"""The generated inputs on which the commands are timed. Each is made once, and kept."""

import functools
import io
import itertools
import shutil
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

RATE = 25  # of videos and tracks alike
LABELS = ("groom", "rear", "walk")
_CLIP_SECONDS = 2
CLIP_FRAMES = _CLIP_SECONDS * RATE
_POINTS = ("nose", "neck", "back", "hip", "tail")


class Input(NamedTuple):
    name: str
    words: str  # with a place for its size
    small: int
    large: int
    write: Callable[[Path, int], None]

    def folder(self, kept: Path, size: int) -> Path:
        folder = kept / f"{self.name}-{size}"
        if not folder.exists():
            partial = kept / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            self.write(partial, size)
            partial.rename(folder)
        return folder


@functools.cache
def _footage(width: int, height: int, seed: int) -> bytes:
    """A thing that moves over a still scene, under a camera's noise."""
    rng = np.random.default_rng(seed)
    scene = rng.integers(40, 200, (height // 8, width // 8), np.uint8).repeat(8, 0).repeat(8, 1)
    thing = rng.integers(0, 250, (height // 12, height // 12), np.uint8).repeat(4, 0).repeat(4, 1)
    noise = rng.integers(0, 6, (2 * height, width), np.uint8)
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=width, height=height)
        for number, shift in enumerate(rng.integers(height, size=CLIP_FRAMES)):
            picture = scene.copy()
            left = number * (width - len(thing)) // CLIP_FRAMES
            picture[len(thing) : 2 * len(thing), left : left + len(thing)] = thing
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture + noise[shift : shift + height], "gray")))
        container.mux(stream.encode())
    return file.getvalue()


def _video(path: Path, footage: bytes, seconds: int) -> None:
    """The footage again and again, without encoding it anew. Its title makes the file unlike every other."""
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as container:
        container.metadata["title"] = path.name
        for start in range(0, seconds, _CLIP_SECONDS):
            with av.open(io.BytesIO(footage)) as source:
                stream = container.streams[0] if start else container.add_stream_from_template(source.streams[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.pts += int(Fraction(start) / packet.time_base)
                    packet.dts += int(Fraction(start) / packet.time_base)
                    packet.stream = stream
                    container.mux(packet)


def _bouts(frames: int, seed: int) -> Iterator[tuple[str, int, int]]:
    """Each one's label, first frame and last frame."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(RATE // 2, 4 * RATE, 2 * frames // RATE).cumsum()
    for number, (first, after) in enumerate(itertools.pairwise([0, *edges[edges < frames].tolist()])):
        if number % 4 != 3:
            yield LABELS[(number + seed) % len(LABELS)], first, after - 1


def _list_of_bouts(path: Path, names: list[str], frames: int, seed: int = 0) -> None:
    rows = [
        f"{name},{label},{first},{last}\n"
        for number, name in enumerate(names)
        for label, first, last in _bouts(frames, seed + number)
    ]
    path.write_text("".join(["path,label,start_frame,end_frame\n", *rows]))


def _clips(folder: Path, count: int) -> None:
    for number in range(count):
        _video(folder / LABELS[number % 2] / f"{number}.mp4", _footage(640, 360, number % 15), _CLIP_SECONDS)


def _one_video(width: int, height: int, folder: Path, seconds: int) -> None:
    _video(folder / "video.mp4", _footage(width, height, 0), seconds)


def _labelled_videos(folder: Path, count: int) -> None:
    names = [f"{number}.mp4" for number in range(count)]
    for number, name in enumerate(names):
        _video(folder / name, _footage(640, 360, number), 20)
    _list_of_bouts(folder / "labels.csv", names, 20 * RATE)


def _tracks(count: int, folder: Path, minutes: int) -> None:
    """DeepLabCut's CSV of two animals. Each file repeats a minute of its own."""
    columns = list(itertools.product(("a", "b"), _POINTS, ("x", "y", "likelihood")))
    header = [["scorer", *["DLC"] * len(columns)]]
    header += [[title, *names] for title, names in zip(("individuals", "bodyparts", "coords"), zip(*columns))]
    names = [f"tracks/{number}.csv" for number in range(count)]
    (folder / "tracks").mkdir()
    minute = 60 * RATE
    frames = 60 * RATE * minutes // count
    for number, name in enumerate(names):
        rng = np.random.default_rng(number)
        places = 300 + rng.normal(0, 2, (minute, 2, 1, 2)).cumsum(0) + rng.normal(0, 1, (minute, 2, len(_POINTS), 2))
        places[..., 0] += 15 * np.arange(len(_POINTS))
        likelihoods = rng.uniform(0.85, 1, (minute, 2, len(_POINTS), 1))
        rows = np.concatenate([places, likelihoods], -1).reshape(minute, -1).round(3).tolist()
        lines = [",".join(map(str, row)) for row in rows]
        with (folder / name).open("w") as file:
            file.writelines(",".join(cells) + "\n" for cells in header)
            file.writelines(f"{frame},{lines[frame % minute]}\n" for frame in range(frames))
    _list_of_bouts(folder / "labels.csv", names, frames)


def _arrays(folder: Path, count: int) -> None:
    """Windows of a sensor's six channels, whose class is how fast they swing."""
    rng = np.random.default_rng(0)
    for number in range(count):
        kind = number % len(LABELS)
        (folder / LABELS[kind]).mkdir(exist_ok=True)
        readings = np.sin(0.1 * (kind + 1) * np.arange(128)[:, None] + rng.uniform(0, 6, 6)) + rng.normal(size=(128, 6))
        np.save(folder / LABELS[kind] / f"{number}.npy", readings.astype(np.float32))


def _codings(folder: Path, count: int) -> None:
    """Two coders' lists of recordings of ten minutes."""
    names = [f"{number}.mp4" for number in range(count)]
    _list_of_bouts(folder / "first.csv", names, 600 * RATE)
    _list_of_bouts(folder / "second.csv", names, 600 * RATE, seed=3)


def _list(folder: Path, rows: int) -> None:
    lines = (f"c{n % 400}/{n}.mp4,c{n % 400},{n // 5}\n" for n in range(rows))
    (folder / "list.csv").write_text("".join(["path,label,group\n", *lines]))


def _label_files(folder: Path, count: int) -> None:
    """Each has 1,000 frames, as a label on each line or as columns of 0 and 1. Indexing opens no video."""
    lines = "".join(f"label {frame // 50 % 5}\n" for frame in range(1000))
    flags = ",background,a,b\n" + "".join(f"{n},0,{n // 50 % 2},{n // 70 % 2}\n" for n in range(1000))
    for number in range(count):
        (folder / f"{number}.mp4").touch()
        (folder / f"{number}_labels.csv").write_text(flags if number % 2 else lines)


CLIPS = Input("clips", "{:,} clips", 10, 300, _clips)
VIDEO = Input("video", "{:,} s of 360p", 2, 600, functools.partial(_one_video, 640, 360))
SHORT_VIDEO = VIDEO._replace(large=80)
FULL_HD = Input("1080p", "{:,} s of 1080p", 2, 60, functools.partial(_one_video, 1920, 1080))
SHORT_FULL_HD = FULL_HD._replace(large=20)
LABELLED_VIDEOS = Input("videos", "{:,} videos", 4, 0, _labelled_videos)
TRACKS = Input("tracks", "{:,} min in 30 tracks", 15, 600, functools.partial(_tracks, 30))
LONG_TRACK = Input("track", "{:,} min in one track", 1, 600, functools.partial(_tracks, 1))
ARRAYS = Input("arrays", "{:,} arrays", 30, 10_000, _arrays)
CODINGS = Input("codings", "{:,} coded sessions", 2, 300, _codings)
LIST = Input("list", "{:,} rows", 800, 250_000, _list)
LABEL_FILES = Input("label-files", "{:,} label files", 10, 5000, _label_files)
NOTHING = Input("nothing", "", 0, 0, lambda folder, size: None)

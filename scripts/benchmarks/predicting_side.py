"""The cost of using a trained model. Its weights are random, which changes no timing."""

import contextlib
import dataclasses
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import jax
import numpy as np
import psutil
from common import labelled_videos, serve

import jaxtd
from jaxtd import cli
from jaxtd.config.architecture import Preprocessing
from jaxtd.inference import batches, network
from jaxtd.media.video import Video
from jaxtd.reports import overlay
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.transforms import stream

RESNET = {"model.encoder": "resnet18", "model.features": "average", "model.hidden": 64}
MODELS = {
    "the reference model": ("vgg_gru", {}),
    "ResNet-18 at 112²": ("vgg_gru", RESNET | {"data.size": 112}),
    "`small` at 32²": ("events", {"task.per_frame": False}),
}


@contextlib.contextmanager
def _run(preset: str, settings: dict[str, object]) -> Iterator[str]:
    record, rng = Record(jaxtd.load_config(preset, settings), ("0", "1")), np.random.default_rng(0)
    if record.config.data.tracks:
        record = dataclasses.replace(record, preprocessing=Preprocessing((0.0,), (1.0,)))
    startup.start()
    weights = {
        name: (rng.random(shape.shape, np.float32) - 0.5) / 10 + (shape.ndim == 1)
        for name, shape in network.weight_shapes(record).items()
    }
    with tempfile.TemporaryDirectory() as folder:
        Run(folder).write_record(record)
        checkpoints.save(Run(folder).checkpoints, checkpoints.Checkpoint(checkpoints.Progress(), weights, {}))
        yield folder


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def pushing() -> dict[str, list[float]]:
    """For each model, the seconds of a pushed frame and of the encoder alone on that frame."""
    return {name: _pushing(preset, settings | {"data.frames": 16}) for name, (preset, settings) in MODELS.items()}


def _pushing(preset: str, settings: dict[str, object]) -> list[float]:
    with _run(preset, settings) as run:
        predictor = jaxtd.Predictor(run)
    live = predictor.stream()
    model = predictor._network
    frame = np.random.default_rng(0).integers(0, 256, (*model.record.config.data.shape, 3), np.uint8)
    while not live.push(frame):
        pass
    pairs: list[tuple[float, float]] = []
    while len(pairs) < 10 or sum(map(sum, pairs)) < 1.5:  # in turns, since a shared machine's speed drifts
        pairs.append(
            (
                _seconds(live.push, frame),
                _seconds(lambda: jax.block_until_ready(model.encode({"frames": frame[None]}))),
            )
        )
    return [statistics.median(side) for side in zip(*pairs)]


def short_arrays(count: int = 1000) -> dict[str, list[float]]:
    """For each model, the seconds of `predict` on that many arrays, and of the model's own batches on as many."""
    rng = np.random.default_rng(0)
    readings = [rng.normal(size=(length, 6)).astype(np.float32) for length in rng.integers(32, 65, count)]
    videos = [rng.integers(0, 256, (length, 64, 64, 3), np.uint8) for length in rng.integers(8, 13, count)]
    small = list(rng.integers(0, 256, (count, 8, 32, 32, 3), np.uint8))
    sensors = {"data.channels": "0,1,2,3,4,5", "data.rate": 30, "data.fps": 30, "data.frames": 64}
    models = {
        "sensors": ("tracks", sensors | {"task.per_frame": False}, readings),
        "sensors, for each frame": ("tracks", sensors, readings),
        "video, `small` at 32²": ("events", {"task.per_frame": False, "data.frames": 8}, small),
        "video, ResNet-18 at 64²": ("vgg_gru", RESNET | {"data.size": 64, "data.frames": 8}, videos),
    }
    return {name: _short_arrays(*model) for name, model in models.items()}


def _short_arrays(preset: str, settings: dict[str, object], clips: list[np.ndarray]) -> list[float]:
    with _run(preset, settings) as run:
        estimator = jaxtd.load(run)
    model = estimator._fitted.network_for([])
    size = batches.batch_size(model.record, len(clips), len(model.devices.local))
    batch = stream.blank(model.streams, size, model.record.window), np.ones((size, model.record.window), bool)

    def own_batches() -> None:
        for _ in range(0, len(clips), size):
            model.devices.fetch(model.send(*batch))

    estimator.predict(clips[:size])
    pairs = [(_seconds(estimator.predict, clips), _seconds(own_batches)) for _ in range(3)]
    return [statistics.median(side) for side in zip(*pairs)]


def files(videos: str) -> dict[str, float]:
    """Clips a second of the two commands, whole, with their programs in the compilation cache."""
    # With the cache on, the second round would only recall the first one's answers.
    settings = {"data.size": 64, "data.frames": 8, "train.batch_size": 16, "data.cache": "off"}
    with _run("vgg_gru", RESNET | settings) as run:
        commands = {
            "predict": ["predict", run, videos],
            "eval": ["eval", run, "--data.path", videos, "--data.cache", "off"],
        }
        with contextlib.redirect_stdout(io.StringIO()):
            rounds = [{name: _seconds(_command, words) for name, words in commands.items()} for _ in range(2)]
    return {name: len(labelled_videos(videos)) / seconds for name, seconds in rounds[-1].items()}


def _command(words: list[str]) -> None:
    if cli.main(words):
        raise SystemExit(f"jaxtd {words[0]} failed.")


def _video(path: Path, count: int, width: int = 128, height: int = 96, rate: int = 25) -> Path:
    """A drifting texture."""
    texture = (
        np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=rate, width=width, height=height, options={"preset": "ultrafast"})
        for shift in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(texture, shift, 1), "rgb24")))
        container.mux(stream.encode())
    return path


def busy(minutes: int) -> dict[str, float]:
    """The share of the cores' time that `predict` uses on a long video, from the start of its process."""
    with _run("vgg_gru", RESNET | {"task.per_frame": True, "data.fps": 10, "data.frames": 32}) as run:
        for seconds in (10, 60 * minutes):  # The first fills the cache of compiled programs.
            video = _video(Path(run, f"{seconds}.mp4"), 25 * seconds, 320, 240)
            command, before = [sys.executable, "-m", "jaxtd", "predict", run, video], os.times()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            after = os.times()
    used, passed = sum(after[2:4]) - sum(before[2:4]), after.elapsed - before.elapsed
    return {"share": used / passed / len(os.sched_getaffinity(0)), "seconds": passed}


def _overlaid(video: Path, count: int, each_frame: Callable[[int], object] = lambda _: None) -> None:
    def caption(row: int) -> str:
        each_frame(row)
        return f"groom {row % 100}%"

    lane = overlay.Lane("", np.eye(3, dtype=bool)[np.arange(count) // 20 % 3])
    said = overlay.Overlay(np.arange(count), ["groom", "rear", "walk"], [lane], caption)
    with open(video.with_name("overlay.mp4"), "w+b") as file:
        overlay.write(file, Video(str(video)), jaxtd.DataConfig(), said)


def _encoded_again(video: Path) -> None:
    """With the overlay's own settings, and no conversion to RGB."""
    with av.open(str(video)) as source, av.open(str(video.with_name("plain.mp4")), "w") as container:
        old = source.streams.video[0].codec_context
        stream = container.add_stream("libx264", 25, overlay.QUALITY, width=old.width, height=old.height)
        old.thread_type = stream.codec_context.thread_type = "AUTO"
        for frame in source.decode(video=0):
            frame.pict_type = av.video.frame.PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def overlay_speed(width: int, height: int, count: int) -> list[float]:
    """Frames a second of the overlay, and of encoding the video again."""
    with tempfile.TemporaryDirectory() as folder:
        video = _video(Path(folder, "a.mp4"), count, width, height)
        return [count / _seconds(_overlaid, video, count), count / _seconds(_encoded_again, video)]


def overlay_memory(count: int) -> list[int]:
    """The most anonymous memory in the first tenth of a video, and in all of it."""
    process, samples = psutil.Process(), []
    with tempfile.TemporaryDirectory() as folder:
        video = _video(Path(folder, "a.mp4"), count, 320, 240, 10)
        _overlaid(video, count, lambda row: row % 100 or samples.append(process.memory_info()))
    used = [sample.rss - sample.shared for sample in samples]
    return [max(used[: len(used) // 10]), max(used)]


def memory(frames: list[int]) -> list[int]:
    """The most anonymous memory while the preset `events` goes through a video of each length."""
    with _run("events", {}) as run:
        videos = [_video(Path(run, f"{count}.mp4"), count) for count in frames]
        predictor, process = jaxtd.Predictor(run), psutil.Process()

        def most(video: Path) -> int:
            samples = (process.memory_info() for one in predictor.timeline(video) if one.frame % 50 == 0)
            return max(sample.rss - sample.shared for sample in samples)

        return [most(video) for video in videos]


if __name__ == "__main__":
    startup.own_process()  # as the command line does
    serve(globals())

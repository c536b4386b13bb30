"""The cost of using a trained model. Its weights are random, which changes no timing."""

import contextlib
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
from common import serve

import jaxtd
from jaxtd.inference import network
from jaxtd.media.video import Video
from jaxtd.reports import overlay
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime import startup

RESNET = {"model.encoder": "resnet18", "model.features": "average", "model.hidden": 64}
MODELS = {
    "the reference model": ("vgg_gru", {}),
    "ResNet-18 at 112²": ("vgg_gru", RESNET | {"data.size": 112}),
}


@contextlib.contextmanager
def _run(preset: str, settings: dict[str, object]) -> Iterator[str]:
    record, rng = Record(jaxtd.load_config(preset, settings), ("0", "1")), np.random.default_rng(0)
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

"""The work that a command cannot do without, in seconds. Each part is timed alone, on data that it need not check."""

import contextlib
import functools
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import jax
import numpy as np
import pandas as pd
from commands_inputs import CLIP_FRAMES, RATE
from jaxtd_side import trainer_for

from jaxtd.inference import network
from jaxtd.reports import overlay
from jaxtd.runs.directory import Run
from jaxtd.transforms import stream

_CORES = len(os.sched_getaffinity(0))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _on_all_cores(work: Callable[[Path], object], paths: Iterable[Path]) -> float:
    """Or on one, where threads only hold each other up. The first files decide."""
    paths = list(paths)

    def seconds(threads: int, some: list[Path]) -> float:
        with ThreadPoolExecutor(threads) as pool:
            shares = [some[first::threads] for first in range(threads)]
            return _seconds(lambda: list(pool.map(lambda share: [work(path) and None for path in share], shares)))

    sample = paths[: len(paths) // 10]
    return seconds(min(_CORES, 1, key=lambda threads: seconds(threads, sample)) if sample[1:] else _CORES, paths)


def _each_call(call: Callable[[], object]) -> float:
    """The first two compile and warm up."""
    times: list[float] = []
    while len(times) < 5 or sum(times[2:]) < 0.3:
        times.append(_seconds(lambda: jax.block_until_ready(call())))
    return float(np.median(times[2:]))


@functools.cache
def starting(*libraries: str) -> float:
    """Python, with the libraries that the rest of the floor uses."""
    code = "; ".join(["pass", *(f"import {name}" for name in libraries), *["jax.devices()"] * ("jax" in libraries)])
    return min(_seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True)) for _ in range(2))


@functools.cache
def decoding(folder: Path, share: float = 0, side: int | None = None, is_written: bool = False) -> float:
    """Every frame. FFmpeg converts that `share` of them to RGB, at `side` if given. A single video gets its threads."""
    videos = list(folder.rglob("*.mp4"))

    def decode(path: Path) -> None:
        converter = av.video.reformatter.VideoReformatter()
        with av.open(path) as container, tempfile.TemporaryFile() if is_written else contextlib.nullcontext() as file:
            container.streams.video[0].thread_type = "NONE" if videos[1:] else "AUTO"
            for number, frame in enumerate(container.decode(video=0)):
                if int((number + 1) * share) > int(number * share):
                    pixels = converter.reformat(frame, side, side, "rgb24", threads=1).to_ndarray()
                    if file:
                        file.write(pixels.tobytes())

    return _on_all_cores(decode, videos)


def decoding_for(run: Path, folder: Path, is_written: bool = False) -> float:
    """With the frames that the run's model sees, at its size."""
    data = Run(run).record().config.data
    return decoding(folder, data.fps / RATE if data.fps else data.frames / CLIP_FRAMES, data.shape[0], is_written)


def encoding_again(folder: Path) -> float:
    """With the settings of `--video`, and no conversion to RGB."""

    def encode() -> None:
        with av.open(folder / "video.mp4") as source, av.open(io.BytesIO(), "w", "mp4") as container:
            old = source.streams.video[0].codec_context
            new = container.add_stream("libx264", RATE, overlay.QUALITY, width=old.width, height=old.height)
            old.thread_type = new.codec_context.thread_type = "AUTO"
            for frame in source.decode(video=0):
                frame.pict_type = av.video.frame.PictureType.NONE
                container.mux(new.encode(frame))
            container.mux(new.encode())

    return _seconds(encode)


@functools.cache
def reading_tracks(folder: Path) -> float:
    return _on_all_cores(lambda path: len(pd.read_csv(path, skiprows=4, header=None)), folder.glob("tracks/*"))


@functools.cache
def reading_tables(folder: Path, pattern: str = "*.csv") -> float:
    return _on_all_cores(lambda path: len(pd.read_csv(path)), folder.glob(pattern))


@functools.cache
def reading_arrays(folder: Path) -> float:
    return _on_all_cores(lambda path: len(np.load(path)), folder.rglob("*.npy"))


def writing_table(rows: int, columns: int) -> float:
    table = pd.DataFrame(np.random.default_rng(0).random((rows // 10, columns)).round(6))
    return 10 * _seconds(table.to_csv)


@functools.cache
def _network(run: Path) -> network.Network:
    return network.Network(*network.load(run, None, trust_code=False))


@functools.cache
def _each_window(run: Path) -> float:
    model = _network(run)
    shape = model.record.config.train.batch_size, model.record.window
    batch = stream.blank(model.streams, *shape), np.ones(shape, bool)
    return _each_call(lambda: model.send(*batch)) / shape[0]


def model_on_clips(run: Path, clips: int) -> float:
    """The model's own batches, with a window for each clip."""
    return clips * _each_window(run)


def model_in_time(run: Path, seconds: float) -> float:
    """The model's own batches, on windows that do not overlap."""
    record = Run(run).record()
    return seconds * (record.config.data.fps or RATE) / record.window * _each_window(run)


def answering_singly(run: Path, frames: int) -> float:
    """The encoder on one frame at a time, and the rest of the model on the window that ends with it."""
    model = _network(run)
    frame = stream.blank(model.streams, 1 + model.extra_frames)
    held = [model.encode(frame)] * (model.record.window - model.extra_frames - 1)
    return frames * _each_call(lambda: model.read_held([*held, model.encode(frame)]))


@functools.cache
def each_step(run: Path) -> float:
    """Of training as that run was trained, on a batch that is in memory."""
    with contextlib.redirect_stderr(io.StringIO()):
        trainer, batch = trainer_for(Run(run).record().config)
    return _each_call(lambda: trainer.advance(batch).loss)

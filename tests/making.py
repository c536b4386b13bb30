"""Small files, configs and processes for the tests."""

import dataclasses
import json
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

import jaxtd
from jaxtd.config import settings
from jaxtd.config.loading import validate
from jaxtd.data import dataset
from jaxtd.data.sampling import Sampler
from jaxtd.inference import network
from jaxtd.media.example import SAME_BYTES
from jaxtd.profiling.clock import Clock
from jaxtd.runs import checkpoints, metrics
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.training import build, initialize
from jaxtd.training.plan import make_plan
from jaxtd.transforms.signals.body import BodySignals
from jaxtd.transforms.tracks import Tracks

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
TINY = ROOT / "tests" / "tiny.py"
JAXTD = [sys.executable, "-m", "jaxtd"]


def tiny(overrides=None):
    return jaxtd.load_config(TINY, overrides)


def grey_frames(levels, size=(32, 48)):
    return np.array(levels, np.uint8)[:, None, None, None] * np.ones((*size, 3), np.uint8)


def levels_of(frames):
    return [round(float(frame.mean())) for frame in frames]


def numbered(numbers):
    """Frames of 48 x 64 that show a number as 8 bars across their top half, lowest bit on the left."""
    frames = np.full((len(numbers), 48, 64, 3), 128, np.uint8)
    frames[:, :24] = (np.array(numbers)[:, None] >> np.arange(64) // 8 & 1)[:, None, :, None] * 255
    return frames


def numbers_of(frames):
    return [sum(1 << bit for bit in range(8) if frame[12, 8 * bit + 4, 1] > 127) for frame in frames]


def write_pages(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def write_video(path, frames, fps=10, times=None, codec="libx264", pixels="yuv420p", tune=None, muxer=None, **options):
    """`times` are seconds for each frame. `tune` may change the stream before it is written."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if codec == "libx264":  # Splits and folds follow a file's bytes, which would otherwise differ from run to run.
        options["x264-params"] = ":".join(filter(None, [SAME_BYTES, options.get("x264-params")]))
    with av.open(str(path), "w", options=muxer) as container:
        stream = container.add_stream(codec, rate=fps, options={"crf": "4", **options})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], pixels
        tick = Fraction(1, 1000) if times is not None else Fraction(1, fps)
        context.time_base = tick
        if tune:
            tune(stream)
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = number if times is None else round(times[number] * 1000), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def fading(number, frames=12, size=(24, 32)):
    """Even numbers grow brighter and odd ones darker, over a texture of their own."""
    texture = np.random.default_rng(number).integers(0, 40, (*size, 3))
    clip = (np.linspace(20, 200, frames)[:, None, None, None] + texture).astype(np.uint8)
    return clip[::-1] if number % 2 else clip


def texture(seed, side):
    coarse = np.random.default_rng(seed).integers(0, 256, (side // 4, side // 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def moving(right, down, pan=0, frames=6, seed=0):
    """A square from the middle of a 96 x 128 scene, by that many pixels a frame, while the camera pans."""
    clip = []
    for n in range(frames):
        scene, top, left = texture(seed, 160)[:96].copy(), 28 + n * down, 44 + n * right
        scene[top : top + 40, left : left + 40] = texture(1, 40)
        clip.append(scene[:, n * pan : n * pan + 128])
    return np.array(clip)


def pairs(count=20, classes=2, **shape):
    return [(fading(number, **shape), number % classes) for number in range(count)]


def class_folders(root, count=20):
    for number in range(count):
        write_video(root / ("brighter", "darker")[number % 2] / f"{number}.mp4", fading(number))
    return root


def sampled(timeline, data, draws=None):
    """The positions of one window; by default, of evaluation's."""
    sampler = Sampler(data)
    kept, stride = sampler.keep(timeline)
    extent = sampler.extent(len(kept), stride, len(timeline.keys), timeline.seconds)
    return kept[sampler.sample(extent, np.full(data.frames, 0.5) if draws is None else draws)]


def load(data, given=None):
    return dataset.load(jaxtd.Config(data=data), given)


def assembled(config, data):
    plan = make_plan(config, data)
    clips = dataset.load(plan.config, plan.pairs)
    return build.components(*initialize.first_checkpoint(plan, clips), clips, plan.devices, Clock())


def first_batch(parts):
    return parts.loader.training(parts.dataset.epoch, 0, range(1))[0]


def losses(run):
    lines = [line for line in metrics.read(Run(run)) if "loss" in line]
    assert len({line["step"] for line in lines}) == len(lines)
    return [line["loss"] for line in lines]


def summary_of(run):
    return json.loads((Path(run) / "summary.json").read_text())


def start(*arguments, **options):
    return subprocess.Popen(
        [*JAXTD, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, err
    assert "Traceback" not in err, err
    return out, err


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.01)


STORED_TASKS = {
    "multilabel": ("multilabel", False, lambda n: ["a", "b"][n % 2 :]),
    "regress": ("regress", False, lambda n: {"speed": n / 4}),
    "events": ("classify", True, lambda n: ["background"] * (2 + n % 3) + ["fall"] * (10 - n % 3)),
    "flow": ("regress", False, lambda n: {"right": n % 4}),
}


def stored_task(name, steps):
    """The config and data of a run in tests/fixtures/tasks1. They must stay as they are."""
    kind, per_frame, label = STORED_TASKS[name]
    chosen = {"task.kind": kind, "task.per_frame": per_frame, "train.steps": steps, "train.log_every": 1}
    chosen |= {"model.encoder": "small", "model.width": 1 / 16, "model.freeze": "all", "model.hidden": 2}
    chosen |= {"data.size": 8, "data.cache": "off", "train.batch_size": 4, "devices.count": 1, "optim.lr": 0.1}
    clips = [fading(n, size=(8, 8)) for n in range(10)]
    if name == "flow":
        chosen |= {"data.flow": True, "data.fps": 10, "data.size": (24, 32), "data.resize": "stretch", "model.focus": 8}
        chosen |= {"model.width": 1 / 8, "data.frames": 3}
        grain = np.random.default_rng(0).integers(0, 64, (3, 96, 128, 1), np.uint8)
        clips = [moving(n % 4, 3, pan=2, frames=3, seed=n) // 4 + grain for n in range(10)]
    return jaxtd.load_config("vgg_gru", chosen), [(clip, label(n)) for n, clip in enumerate(clips)]


def predicted(run, clip, **options):
    found = jaxtd.Predictor(run, **options).predict(clip)
    each = found if isinstance(found, list) else [found]
    return [value for one in each for value in (getattr(one, "values", None) or one.probabilities).values()]


_NARROW = {"model.encoder": "small", "model.width": 1 / 16, "model.hidden": 5, "data.size": 8, "data.frames": 4}


def with_any_body(record):
    """Training would have measured the usual one of keypoints."""
    signals = Tracks(record.config).signals
    if record.preprocessing.body or not isinstance(signals, BodySignals):
        return record
    rows = np.random.default_rng(0).uniform(1, 9, (9, 2, len(Tracks(record.config).channels)))
    body = signals.fitted([rows.repeat(signals.pool, 1).astype(np.float32)]).body
    return dataclasses.replace(record, preprocessing=dataclasses.replace(record.preprocessing, body=body))


def write_run(path, chosen, fields=None):
    """Untrained, with weights that keep the signal's size, and biases and statistics that all count."""
    config = validate(settings.to_config(_NARROW | chosen))
    record, rng, weights = Record(config, **{"classes": ("a", "b", "c")} | (fields or {})), np.random.default_rng(0), {}
    record = with_any_body(record)
    for name, kind in network.weight_shapes(record).items():
        if name.endswith("_3/scale") and config.model.encoder == "resnet50":  # or its sums would saturate the cell
            values = rng.uniform(0.1, 0.3, kind.shape)
        elif name.endswith("standardise/var"):  # a ResNet's features are large
            values = rng.uniform(200, 400, kind.shape)
        elif name.endswith(("/var", "/scale")):
            values = rng.uniform(0.6, 1.2, kind.shape)
        elif name.endswith("kernel"):
            values = rng.normal(0, np.sqrt(2 / np.prod(kind.shape[:-1])), kind.shape)
        else:
            values = rng.normal(0, 0.1, kind.shape)
        weights[name] = values.astype(np.float32)
    run = Run(path)
    with run.claimed():
        run.write_record(record)
        checkpoints.save(run.checkpoints, checkpoints.Checkpoint(checkpoints.Progress(), weights, {}))
    return record

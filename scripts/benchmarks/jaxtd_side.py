"""jaxtd's measurements, through the code that `jaxtd train` runs."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import jax
import numpy as np
import optax
import psutil
from common import LOADER_BATCH, SHAPES, Shape, Work, labelled_videos, serve, take_turns, time_start

import jaxtd
from jaxtd.annotations.read import list_clips, read_clips
from jaxtd.config.schema import Config
from jaxtd.data import dataset, examining
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.loader import Batch, FrameInputs, Loader
from jaxtd.profiling.clock import Clock
from jaxtd.runtime import startup
from jaxtd.training import build, initialize
from jaxtd.training.callbacks import MetricsLogger
from jaxtd.training.plan import make_plan
from jaxtd.training.step import Metrics
from jaxtd.training.trainer import Trainer

NAME = f"jaxtd, JAX {jax.__version__}"


def _config(shape: Shape, **more: object) -> jaxtd.Config:
    sizes = {
        "train.batch_size": shape.clips,
        "data.frames": shape.frames,
        "data.size": shape.size,
        "model.width": shape.width,
    }
    return jaxtd.load_config(shape.preset, sizes | {"optim.lr": 1e-6, "data.val_share": 0} | more)


def _noise(shape: Shape) -> list[tuple[np.ndarray, int]]:
    rng = np.random.default_rng(0)
    return [(rng.integers(0, 256, (shape.frames, shape.size, shape.size, 3), np.uint8), n % 2) for n in range(16)]


def trainer_for(config: jaxtd.Config, data: object = None) -> tuple[Trainer, Batch[jax.Array]]:
    """A trainer, and its first batch on the devices."""
    plan = make_plan(config, data)
    clips = dataset.load(plan.config, plan.pairs)
    parts = build.components(*initialize.first_checkpoint(plan, clips), clips, plan.devices, Clock())
    return parts.trainer, plan.devices.split(parts.loader.training(clips.splits["train"], 0, range(1))[0])


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _anonymous_memory() -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def _work(shape: Shape, precision: str) -> Work:
    trainer, batch = trainer_for(_config(shape, **{"train.precision": precision}), _noise(shape))

    def gradient() -> list[np.ndarray]:
        """After one step, Adam's first moment is a multiple of it."""
        return jax.tree.leaves(optax.tree.get(trainer.devices.fetch(trainer.state), "mu"))

    return Work(lambda: trainer.advance(batch).loss.block_until_ready(), gradient)


def turns() -> str:
    take_turns(lambda shape, precision: _work(SHAPES[shape], precision))
    return f"JAX {jax.__version__}"


def start() -> dict[str, object]:
    return {"name": NAME, **time_start(_work(SHAPES["reference"], "auto").step)}


def loss(saved: str) -> float:
    """Of the first step. The weights get biases that matter, and are saved with the batch for PyTorch."""
    config = _config(SHAPES["narrow"], **{"data.flip": False, "train.precision": "float32"})
    trainer, batch = trainer_for(config, _noise(SHAPES["narrow"]))
    state, rng = trainer.devices.fetch(trainer.state), np.random.default_rng(0)
    weights = {
        name: w + (w.ndim == 1) * 0.1 * rng.standard_normal(w.shape, np.float32) for name, w in state.weights.items()
    }
    np.savez(saved, clips=np.asarray(batch.inputs["frames"])[0], labels=np.asarray(batch.target)[0], **weights)
    trainer.state = trainer.devices.replicate(state._replace(weights=weights))
    return float(trainer.devices.fetch(trainer.advance(batch)).loss)


def compiling(frames: int) -> float:
    shape = SHAPES["reference"]._replace(frames=frames)
    trainer, batch = trainer_for(_config(shape), _noise(shape))
    return _seconds(lambda: trainer.lower(batch).compile())


def prepare(videos: str, size: int = 224, frames: int = 3) -> float:
    data = jaxtd.DataConfig(path=videos, size=size, frames=frames)
    return _seconds(lambda: examining.examine(list_clips(data), FrameCache(Config(data=data))))


def files(videos: str, steps: int) -> dict[str, float]:
    """Clips a second of a run from a warm cache, and of its step alone before and after."""
    shape = SHAPES["narrow"]
    config = _config(shape, **{"data.path": videos, "train.steps": steps})
    trainer, batch = trainer_for(config)
    before = trainer.time_step(batch, 6)
    with tempfile.TemporaryDirectory() as folder:
        rate = jaxtd.fit(config, folder)["clips_per_second"]
    return {"run": rate, "alone": shape.clips / statistics.fmean([before, trainer.time_step(batch, 6)])}


def loader(videos: str, whole_clips: bool = False) -> dict[str, float]:
    """Frames a second from the warm cache, and of one core copying frames between buffers beyond its caches.

    A clip has three frames, or else as many as its length asks for. The padding of shorter ones does not count.
    """
    min_fps = jaxtd.DataConfig.min_fps if whole_clips else 0
    clips = dataset.load(jaxtd.Config(data=jaxtd.DataConfig(path=videos, val_share=0, min_fps=min_fps)))
    maker = Loader(FrameInputs(clips.cache), clips.cache.sampler, LOADER_BATCH)
    source, target = (np.ones((10 * LOADER_BATCH * 3, 224, 224, 3), np.uint8) for _ in range(2))
    with maker.ahead(maker.training(clips.splits["train"], 0, range(420)), lambda batch: batch.mask.sum()) as counts:
        _seconds(lambda: [next(counts) for _ in range(20)])
        started = time.perf_counter()
        rate = sum(map(int, counts)) / (time.perf_counter() - started)
    copying = len(source) / statistics.median(_seconds(lambda: np.copyto(target, source)) for _ in range(9))
    return {"loader": rate, "copy": copying, "share": rate / copying}


def scaling(videos: str, count: int) -> dict[str, float]:
    """For `count` copies of the smallest video: seconds to index and to prepare, and the memory that loading adds."""
    video = min((path for path, _ in labelled_videos(videos)), key=os.path.getsize)
    content = Path(video).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            Path(folder, str(number % 2)).mkdir(exist_ok=True)
            # The cache knows a file by its content, so each copy gets an ending of its own.
            Path(folder, str(number % 2), f"{number}{Path(video).suffix}").write_bytes(content + b"%d" % number)
        data = jaxtd.DataConfig(path=folder, size=64, val_share=0)
        figures = {
            "index": min(_seconds(lambda: read_clips(folder, data)) for _ in range(100)),
            "prepare": prepare(folder, 64),
        }
        clips = dataset.load(jaxtd.Config(data=data))
        maker = Loader(FrameInputs(clips.cache), clips.cache.sampler, LOADER_BATCH)
        with maker.ahead(maker.training(clips.splits["train"], 0, range(200)), lambda batch: batch) as batches:
            return figures | {"memory": max(_anonymous_memory() for _ in batches)}


def accounting() -> dict[str, float]:
    """The clock's idle share beside the one that the resident step time implies, and what the clock costs a step."""
    trainer, batch = trainer_for(_config(SHAPES["narrow"]), _noise(SHAPES["narrow"]))

    def alone() -> float:
        return _seconds(lambda: trainer.advance(batch).loss.block_until_ready())

    # Timed in turns, since a shared machine's speed drifts.
    resident, loop, idle = [alone() for _ in range(6)][3:], 0.0, 0.0
    pause = 1.6 * statistics.fmean(resident)
    for _ in range(24):
        with closing(Clock()) as clock:
            clock.switch("other")
            for _ in range(5):
                with clock.phase("input"):
                    time.sleep(pause)
                clock.sent(trainer.advance(batch).loss)
            clock.wait()
        steady = clock.steady()
        loop, idle = loop + steady.loop, idle + steady.loop * (1 - steady.busy)
        resident += [alone() for _ in range(4)]
    done = trainer.advance(batch).loss.block_until_ready()
    with closing(Clock()) as clock:

        def account() -> None:
            with clock.phase("input"), clock.phase("other"):
                clock.sent(done)
            clock.wait(2)

        cost = _seconds(lambda: [account() for _ in range(5000)]) / 5000
    mean = statistics.fmean(resident)
    return {"idle": idle / loop, "implied": 1 - 24 * 4 * mean / loop, "cost": cost / mean}


def leak(videos: str, steps: int) -> dict[str, int]:
    """Anonymous memory a fifth of the way through a run of a very narrow model, and near its end."""
    seen, logged = {}, MetricsLogger.step

    def step(self: MetricsLogger, number: int, result: Metrics) -> None:
        seen[number] = _anonymous_memory() if number % 10 == 0 else 0
        logged(self, number, result)

    MetricsLogger.step = step
    chosen = {"data.path": videos, "train.steps": steps, "train.eval_every": 250, "data.val_share": 0.1}
    with tempfile.TemporaryDirectory() as folder:
        jaxtd.fit(_config(Shape(2, 2, 32, 1 / 32), **chosen), folder)
    return {
        name: max(seen[n] for n in range(end - steps // 10, end))
        for name, end in (("early", steps // 5), ("late", steps))
    }


def reuse() -> dict[str, float]:
    """What encoding each frame once gains, for a frozen ResNet-18: in training, and over sliding windows."""
    shape = Shape(8, 16, 64, 1)
    frozen = {"model.encoder": "resnet18", "model.freeze": "all", "model.features": "average", "model.hidden": 64}
    with tempfile.TemporaryDirectory() as folder:
        rates = {}
        for cached, steps in ((False, 6), (True, 300)):
            config = _config(
                shape, **frozen, **{"model.cache_features": cached, "train.steps": steps, "train.eval_every": steps}
            )
            rates[cached] = jaxtd.fit(config, f"{folder}/{cached}", _noise(shape))["clips_per_second"]
        predictor = jaxtd.Predictor(f"{folder}/True")
    recording = np.concatenate([clip for clip, _ in _noise(shape)])[:143]
    together, apart = [], []
    predictor.predict(recording[:16]), list(predictor.timeline(recording[:16]))
    sliding = _seconds(lambda: together.extend(predictor.timeline(recording, window=16, stride=1)))
    separate = _seconds(lambda: apart.extend(predictor.predict(recording[n : n + 16]) for n in range(128)))
    gap = max(abs(a.probabilities["0"] - b.probabilities["0"]) for a, b in zip(together, apart, strict=True))
    return {"features": rates[True] / rates[False], "windows": separate / sliding, "gap": gap}


if __name__ == "__main__":
    startup.own_process()  # as the command line does
    serve(globals())

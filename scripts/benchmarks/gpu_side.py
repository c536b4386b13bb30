"""The measurements of `scripts/gpu_check.py`."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from common import serve, time_steps

import jaxtd
from jaxtd.data import dataset as datasets
from jaxtd.data.loader import Batch
from jaxtd.diagnostics import hlo, step_memory
from jaxtd.diagnostics.machine import survey
from jaxtd.inference import network
from jaxtd.models import encoders
from jaxtd.models.pretrained import published
from jaxtd.models.weights import HostWeights
from jaxtd.profiling.clock import AHEAD, Clock
from jaxtd.profiling.nvml import Nvml
from jaxtd.runs import checkpoints
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.selection.search import search
from jaxtd.training import build, initialize
from jaxtd.training.plan import make_plan

Json = dict[str, object]


def machine() -> Json:
    facts = survey()
    devices = startup.start()
    return {**facts, "devices": [device.device_kind for device in devices], "platform": devices[0].platform}


def clips(path: str, size: int, count: int) -> Json:
    """Noise, a little brighter in one class."""
    labels = np.arange(count) % 2
    side = size + size // 7
    noise = np.random.default_rng(0).integers(0, 240, (count, 4, side, side, 3), np.uint8)
    noise[labels == 1] += 8
    np.savez(path, clips=noise, labels=labels)
    return {"count": count}


def reserved(settings: Json) -> Json:
    """The share of the card that JAX takes to make one small array."""
    if startup.start(jaxtd.load_config("vgg_gru", settings).devices)[0].platform != "gpu":
        return {"share": None}
    jax.numpy.ones(8).block_until_ready()
    nvml = Nvml()
    (card,) = nvml.cards(nvml.visible(os.environ.get("CUDA_VISIBLE_DEVICES"))[:1])
    return {"share": card.memory_used / card.memory_total if card.memory_used and card.memory_total else None}


def _assembled(settings: Json) -> tuple[build.Components, Batch]:
    plan = make_plan(jaxtd.load_config("vgg_gru", settings))
    dataset = datasets.sample(plan.config, 16)
    parts = build.components(*initialize.first_checkpoint(plan, dataset), dataset, plan.devices, Clock())
    return parts, plan.devices.split(parts.loader.training(dataset.epoch, 0, range(1))[0])


def _first_step(parts: build.Components, batch: Batch) -> Json:
    trainer = parts.trainer
    # A run's first steps in float16 are skipped until the scale has come down.
    trainer.state = trainer.state._replace(loss_scale=trainer.devices.replicate(np.float32(256)))
    first = trainer.devices.fetch(trainer.advance(batch))
    return {"loss": float(first.loss), "norm": float(first.grad_norm)}


def first_steps(settings: Json, count: int) -> Json:
    """The first loss and gradient norm, and a checksum of the weights after `count` steps."""
    parts, batch = _assembled(settings)
    first = _first_step(parts, batch)
    for _ in range(count - 1):
        parts.trainer.advance(batch).loss.block_until_ready()
    return first | {"weights": checkpoints.checksum(parts.trainer.devices.fetch(parts.trainer.state.weights))}


def _busy(send: Callable[[], jax.Array], seconds: float) -> float | None:
    """The share of the time in which the device had work, while the host sends it as a run does."""
    with contextlib.closing(Clock()) as clock:
        clock.switch("other")
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            clock.sent(send())
            clock.wait(AHEAD)
        clock.wait()
        steady = clock.steady()
    return steady.busy if steady else None


def _frozen(settings: Json) -> tuple[Record, HostWeights, str]:
    """With the published weights if they were downloaded before, and otherwise with random ones."""
    source = encoders.described(settings["model.encoder"]).weights
    probe = {"model.freeze": "all", "model.cell": "none", "model.features": "average", "model.readout": "mean"}
    config = jaxtd.load_config("vgg_gru", settings | probe | {"model.weights": source})
    record = Record(config, ("a", "b"))
    weights = network.model_of(record).new_weights(0)
    with contextlib.suppress(jaxtd.JaxtdError):
        own, preprocessing = published.load(config.model, network.weight_shapes(record))
        return Record(config, ("a", "b"), preprocessing), weights | own, "published"
    # Untrained batch norm does not hold a deep residual sum down, which would overflow float16.
    damped = {name: array / 2 for name, array in weights.items() if name.endswith("_3/scale")}
    return record, weights | damped, "random"


def encoded(settings: Json, seconds: float, copies: int) -> Json:
    """A frozen encoder's features of one clip, and how busy batches of its `copies` keep the device."""
    record, weights, origin = _frozen(settings)
    model = network.Network(record, weights, startup.start()[:1])
    cells = record.config.data.shape[0] // 8
    clip = np.random.default_rng(0).integers(0, 256, (1, record.window, cells, cells, 3), np.uint8)
    clips = clip.repeat(copies, 0).repeat(8, 2).repeat(8, 3)

    def send() -> jax.Array:
        return model.send({"frames": clips}, np.ones(clips.shape[:2], bool), embed=True)

    features = model.devices.fetch(send())[0].tolist()
    return {"features": features, "weights": origin, "busy": _busy(send, seconds)}


def step(settings: Json, seconds: float) -> Json:
    """The step on a resident batch, timed as PyTorch's is, and what the compiler made of it."""
    parts, batch = _assembled(settings)
    trainer = parts.trainer
    device = trainer.devices.local[0]
    timed = _first_step(parts, batch) | time_steps(lambda: trainer.advance(batch).loss.block_until_ready(), seconds)
    kernels = hlo.kernels(trainer.lower(batch).compile().as_text()) if device.platform == "gpu" else []
    return timed | {
        "queued": trainer.time_step(batch, seconds),
        "busy": _busy(lambda: trainer.advance(batch).loss, seconds / 3),
        "precision": trainer.step.model.dtype.name,
        "convolutions": [kernel.writes[0].dtype for kernel in kernels if kernel.is_cudnn_convolution],
        "moved_bytes": sum(kernel.moved_bytes for kernel in kernels),
    }


def largest(settings: Json) -> Json:
    """Take steps with the largest batch that `doctor` would advise. On a CPU, with the given one."""
    parts, _ = _assembled(settings)
    record = parts.record
    targets = parts.dataset.targets()
    devices = parts.trainer.devices
    del parts
    memory = step_memory.MemoryEstimator(record, targets, devices).memory(step_memory.limit_of(devices))
    size = settings["train.batch_size"] if devices.on_cpu else memory.largest_batch
    print("Trying a batch of", size, flush=True)
    parts, batch = _assembled(settings | {"train.batch_size": size})
    seconds = parts.trainer.time_step(batch, 0)
    peak = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return memory._asdict() | {"batch": size, "clips_per_second": size / seconds, "peak_bytes": peak}


def run(settings: Json, workdir: str, seconds_a_step: float, seconds: float) -> Json:
    """A whole run of about `seconds`, with its validations and checkpoints."""
    steps = min(math.ceil(seconds / seconds_a_step), 5000)
    return jaxtd.fit(jaxtd.load_config("vgg_gru", {"train.steps": steps} | settings), workdir)


def tracks(path: str, count: int) -> Json:
    """A list of recordings of three points, which run at times and otherwise amble."""
    rng = np.random.default_rng(0)
    rows = ["path,label,start_frame,end_frame"]
    for number in range(count):
        is_running = np.arange(1200) // 100 % 3 == 1
        place = (rng.normal(size=(1200, 2)) * np.where(is_running, 6, 1)[:, None]).cumsum(0)
        body = rng.normal([[0, 0], [10, 3], [20, 0]], 0.3, (1200, 3, 2))
        np.save(Path(path).with_name(f"tracks{number}.npy"), 500 + place[:, None] + body)
        rows += [f"tracks{number}.npy,run,{start},{start + 99}" for start in range(100, 1200, 300)]
    Path(path).write_text("\n".join(rows))
    return {"count": count}


def trained(settings: Json, preset: str | None, workdir: str, minutes: float) -> Json:
    """A run's summary, and its `features`. Without a preset it is a search."""
    if preset:
        summary = jaxtd.fit(jaxtd.load_config(preset, settings), workdir)
    else:
        summary = search(settings, minutes, workdir, time.perf_counter()).to_json()
    return summary | features(workdir, str(settings["data.path"]))


def features(workdir: str, data: str) -> Json:
    """What the run's last layer sees of the first clip."""
    clip = np.load(data)["clips"][0] if data.endswith(".npz") else Path(data).with_name("tracks0.npy")
    return {"features": jaxtd.Predictor(workdir).embed(clip).ravel().tolist()}


if __name__ == "__main__":
    startup.own_process()
    serve(globals())

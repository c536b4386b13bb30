"""The measurements of `scripts/gpu_check.py`. Each runs in a process of its own."""

import math
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from common import serve, time_steps

from jaxtd.training.build import Components

if TYPE_CHECKING:
    from jaxtd.data.loader import Batch

Json = dict[str, object]


def machine() -> Json:
    from jaxtd.diagnostics import machine
    from jaxtd.runtime import startup

    facts, devices = machine.survey(), startup.start()
    return {**facts, "devices": [d.device_kind for d in devices], "platform": devices[0].platform}


def clips(path: str, size: int, count: int) -> Json:
    """Noise, a little brighter in one class."""
    import numpy as np

    labels, side = np.arange(count) % 2, size + size // 7
    noise = np.random.default_rng(0).integers(0, 240, (count, 4, side, side, 3), np.uint8)
    noise[labels == 1] += 8
    np.savez(path, clips=noise, labels=labels)
    return {"count": count}


def reserved(settings: Json) -> Json:
    """The share of the card that JAX takes to make one small array."""
    import jax.numpy as jnp

    import jaxtd
    from jaxtd.profiling.nvml import Nvml
    from jaxtd.runtime import startup

    if startup.start(jaxtd.load_config("vgg_gru", settings).devices)[0].platform != "gpu":
        return {"share": None}
    jnp.ones(8).block_until_ready()
    nvml = Nvml()
    (card,) = nvml.cards(nvml.visible(os.environ.get("CUDA_VISIBLE_DEVICES"))[:1])
    return {"share": card.memory_used / card.memory_total if card.memory_used and card.memory_total else None}


def _assembled(settings: Json) -> tuple["Components", "Batch"]:
    import jaxtd
    from jaxtd.data import dataset as datasets
    from jaxtd.profiling.clock import Clock
    from jaxtd.training import build, initialize
    from jaxtd.training.plan import make_plan

    plan = make_plan(jaxtd.load_config("vgg_gru", settings))
    dataset = datasets.sample(plan.config, 16)
    parts = build.components(*initialize.first_checkpoint(plan, dataset), dataset, plan.devices, Clock())
    return parts, plan.devices.split(parts.loader.training(dataset.epoch, 0, range(1))[0])


def first_steps(settings: Json) -> Json:
    """The first loss and gradient norm, and a checksum of the weights after five steps."""
    import numpy as np

    from jaxtd.runs import checkpoints

    parts, batch = _assembled(settings)
    trainer, devices = parts.trainer, parts.trainer.devices
    # A run's first steps in float16 are skipped until the scale has come down.
    trainer.state = trainer.state._replace(loss_scale=devices.replicate(np.float32(256)))
    first, *_ = [devices.fetch(trainer.advance(batch)) for _ in range(5)]
    weights = checkpoints.checksum(devices.fetch(trainer.state.weights))
    return {"loss": float(first.loss), "norm": float(first.grad_norm), "weights": weights}


def step(settings: Json, seconds: float) -> Json:
    """The step on a resident batch, timed as PyTorch's is, and what the compiler made of it."""
    from jaxtd.diagnostics import hlo

    parts, batch = _assembled(settings)
    trainer, device = parts.trainer, parts.trainer.devices.local[0]
    timed = time_steps(lambda: trainer.advance(batch).loss.block_until_ready(), seconds)
    kernels = hlo.kernels(trainer.lower(batch).compile().as_text()) if device.platform == "gpu" else []
    return timed | {
        "queued": trainer.time_step(batch, seconds),
        "precision": trainer.step.model.dtype.name,
        "convolutions": [kernel.writes[0].dtype for kernel in kernels if kernel.is_cudnn_convolution],
        "moved_bytes": sum(kernel.moved_bytes for kernel in kernels),
    }


def largest(settings: Json) -> Json:
    """Take steps with the largest batch that `doctor` would advise. On a CPU, with the given one."""
    import jax

    from jaxtd.diagnostics import step_memory

    parts, _ = _assembled(settings)
    record, targets, devices = parts.record, parts.dataset.targets(), parts.trainer.devices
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
    import jaxtd

    steps = min(math.ceil(seconds / seconds_a_step), 5000)
    return jaxtd.fit(jaxtd.load_config("vgg_gru", {"train.steps": steps} | settings), workdir)


def tracks(path: str, count: int) -> Json:
    """A list of recordings of three points, which run at times and otherwise amble."""
    import numpy as np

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
    import jaxtd
    from jaxtd.selection.search import search

    if preset:
        summary = jaxtd.fit(jaxtd.load_config(preset, settings), workdir)
    else:
        summary = search(settings, minutes, workdir, time.perf_counter()).to_json()
    return summary | features(workdir, str(settings["data.path"]))


def features(workdir: str, data: str) -> Json:
    """What the run's last layer sees of the first clip."""
    import numpy as np

    import jaxtd

    clip = np.load(data)["clips"][0] if data.endswith(".npz") else Path(data).with_name("tracks0.npy")
    return {"features": jaxtd.Predictor(workdir).embed(clip).ravel().tolist()}


if __name__ == "__main__":
    if sys.argv[1] != "machine":
        from jaxtd.runtime import startup

        startup.own_process()
    serve(globals())

"""Starting JAX with the chosen devices. The only writer of environment variables."""

import contextlib
import ctypes
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jaxtd.config.schema import Config, DevicesConfig
from jaxtd.errors import JaxtdError
from jaxtd.runtime import cards, cluster, compilation, host, variables

if TYPE_CHECKING:
    from jax import Device

_CUDA_PLUGIN = ("jax_cuda12_plugin", "jax_plugins.xla_cuda12")


@dataclass
class _Process:
    is_ours: bool = False
    applied: DevicesConfig = DevicesConfig()


_process = _Process()


def own_process() -> None:
    """Let `start` tune XLA's flags and JAX's compilation cache. A library call leaves them to its caller."""
    _process.is_ours = True
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        # Without a driver the plan extra's plugin is of no use, and in JAX 0.10 it complains as it is imported.
        for name in _CUDA_PLUGIN:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # None makes the import fail


def turn_off_onnx_telemetry() -> None:
    """ONNX Runtime reports to Microsoft unless this is set before it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def started() -> bool:
    # JAX has no public way to ask this without starting.
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bool(bridge and bridge.backends_are_initialized())


def start(config: DevicesConfig | None = None) -> list["Device"]:
    """Apply `config`, start JAX if it has not started, and return this process's devices."""
    import jax

    config = config or DevicesConfig()
    if started():
        _refuse_if_late(config)
        devices = jax.local_devices()
    else:
        devices = _start(config)
    if jax.process_count() > 1:
        compilation.disable_cache()
    on_cpu = devices[0].platform == "cpu"
    if config.visible and on_cpu:
        raise JaxtdError(
            f"devices.visible is {config.visible}, but JAX found no such GPU. `jaxtd doctor` lists the cards."
        )
    if config.count and config.count > len(devices):
        why = " On a CPU, the number is fixed by XLA_FLAGS or once JAX has started." if on_cpu else ""
        raise JaxtdError(
            f"devices.count is {config.count}, but JAX has {len(devices)} ({devices[0].platform}). Lower it.{why}"
        )
    counts = sorted({len(jax.local_devices(process)[: config.count]) for process in range(jax.process_count())})
    if len(counts) > 1:
        raise JaxtdError(
            f"The processes have from {counts[0]} to {counts[-1]} devices, but need the same number. "
            f"Give them equal shares, or add --devices.count {counts[0]}."
        )
    return devices[: config.count]


def start_on_cpu() -> None:
    """Start JAX so that it takes no GPU, and its CUDA plugin loads without a driver or cuDNN."""
    import jax

    if not started():
        for name in _CUDA_PLUGIN:
            if sys.modules.get(name) is None:
                sys.modules.pop(name, None)
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
        jax.config.update("jax_platforms", "cpu")
        jax.local_devices()
    start()


def _start(config: DevicesConfig) -> list["Device"]:
    import jax

    wanted = variables.needed(config, tuned=_process.is_ours)
    gpus = 0 if jax.config.values["jax_platforms"] == "cpu" else host.gpus()
    own_cards = cluster.cards_of_task(config, gpus)  # before devices.visible narrows what Slurm gave
    os.environ.update(wanted)
    _process.applied = config
    if _process.is_ours:
        compilation.enable_cache(host.cache_home() / "compiled")
        compilation.release_memory_afterwards()
    if config.coordinator:
        cluster.join(config, own_cards)
    try:
        with contextlib.nullcontext() if gpus else _without_cuda_complaints():
            return jax.local_devices()
    except RuntimeError as error:
        raise JaxtdError(f"JAX could not start: {error} Run `jaxtd doctor` to check the machine.") from error


@contextlib.contextmanager
def _without_cuda_complaints() -> Iterator[None]:
    """Where there is no card, JAX's CUDA plugin logs a traceback before JAX goes on without it."""

    def is_other(record: logging.LogRecord) -> bool:
        return "xla_cuda" not in record.getMessage()

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(is_other)
    try:
        yield
    finally:
        logger.removeFilter(is_other)


def _refuse_if_late(config: DevicesConfig) -> None:
    for name in ("visible", "memory", "allocator", "deterministic", "coordinator"):
        if getattr(config, name) and getattr(config, name) != getattr(_process.applied, name):
            raise JaxtdError(
                f"It is too late for devices.{name}: JAX has already started in this process. "
                "Call jaxtd before anything that makes a JAX array, or start a new process."
            )


def precision(config: Config, device: "Device") -> str:
    """Of the encoder: as it is given, or for `auto` the type that is fast on `device` and exact enough."""
    if config.train.precision != "auto":
        return config.train.precision
    fast = _fast_precision(device)
    if fast == "bfloat16" and (config.model.freeze == "all" or config.model.is_solved):
        # An encoder that learns adapts to bfloat16's few digits. A frozen one would give other features than on a CPU.
        return "float16" if device.platform == "gpu" else "float32"
    return fast


def _fast_precision(device: "Device") -> str:
    if device.platform != "gpu":
        return "bfloat16" if device.platform == "tpu" else "float32"
    try:
        return cards.fast_precision(device.device_kind, float(device.compute_capability))
    except (AttributeError, ValueError):  # not NVIDIA's
        return "float32"


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    """Turn XLA's dumps for exhausted memory and for a lost process into advice. After any failure, a process of
    several exits without waiting for the others."""
    with cluster.leaving_on_failure(), _advising():
        yield


@contextlib.contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        text = str(error)
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower():
            limit = variables.memory_limit(_process.applied)
            more = f"--devices.memory 0.95 lets JAX use more than its {limit:.0%}, and " if limit < 0.95 else ""
            raise JaxtdError(
                f"Out of memory ({text.strip().splitlines()[0][:160] if text.strip() else 'on the host'}). Lower "
                "--train.batch_size, or keep it with --train.accumulate 2 or --train.remat true. On a GPU, "
                f"{more}`jaxtd monitor` shows who else holds memory. `jaxtd doctor --config ...` gives the largest "
                "batch that fits."
            ) from error
        if cluster.is_joined() and any(word in text for word in ("Gloo", "gloo", "NCCL")):
            raise JaxtdError(
                "Another process of this job has died or cannot be reached; its own log has the cause. "
                "Start the job again to resume from the last checkpoint."
            ) from error
        raise

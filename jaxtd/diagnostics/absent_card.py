"""`doctor --card`: the training step, compiled by XLA's GPU compiler for cards that are not there."""

import importlib.metadata
from typing import NamedTuple

import jax
from jax.experimental import topologies

from jaxtd.config.schema import Config
from jaxtd.data import dataset as datasets
from jaxtd.diagnostics.step_memory import Memory, MemoryEstimator
from jaxtd.errors import JaxtdError
from jaxtd.runs.record import Record
from jaxtd.runtime import compilation, startup, variables
from jaxtd.runtime.cards import Card
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import say
from jaxtd.training.plan import make_plan

CLIPS = 8  # only their shapes matter
_INSTALL = (
    "Install the plan extra, in jaxtd's folder: pip install '.[plan]' (about 600 MB, on Linux; no driver needed)."
)


class _Multiprocessor(NamedTuple):
    fpus: int
    threads: int
    shared_kib: int
    shared_kib_a_block: int


# By compute capability.
_MULTIPROCESSORS = {
    6.1: _Multiprocessor(128, 2048, 96, 48),
    7.0: _Multiprocessor(64, 2048, 96, 96),
    7.5: _Multiprocessor(64, 1024, 64, 64),
    8.0: _Multiprocessor(64, 2048, 164, 163),
    8.6: _Multiprocessor(128, 1536, 100, 99),
    8.9: _Multiprocessor(128, 1536, 100, 99),
    9.0: _Multiprocessor(128, 2048, 228, 227),
}


class Compiled(NamedTuple):
    """The step on one of the cards."""

    name: str
    devices: int
    precision: str
    batch_size: int  # over all of them
    moved_bytes: int
    cudnn_bytes: int  # of those
    convolutions: int
    all_reduces: int
    cached_features: bool  # so the encoder is not in the step


def forecast(config: Config, card: Card) -> tuple[Compiled, Memory]:
    estimator = estimator_for(config, card)
    kernels = estimator.program.kernels
    step = estimator.step
    convolutions = [kernel for kernel in kernels if kernel.is_cudnn_convolution]
    compiled = Compiled(
        card.kind,
        step.config.batch_size // estimator.program.clips,
        step.model.dtype.name,
        step.config.batch_size,
        sum(kernel.moved_bytes for kernel in kernels),
        sum(kernel.moved_bytes for kernel in convolutions),
        sum(kernel.runs for kernel in convolutions),
        sum(kernel.runs for kernel in kernels if kernel.kind.startswith("all-reduce")),
        step.model.cached,
    )
    return compiled, estimator.memory(int(variables.memory_limit(config.devices) * (card.memory_mib << 20)))


def estimator_for(config: Config, card: Card) -> MemoryEstimator:
    startup.start_on_cpu()
    compilation.disable_cache()  # these programs are not tuned, and must never be run
    devices = Devices(_absent(card, (config.devices.count or 1) * (config.devices.processes or 1)))
    config = make_plan(config, devices=devices).config
    dataset = datasets.sample(config, CLIPS)
    config = dataset.cache.config
    say(f"Compiling the step for {devices}.")
    record = Record(
        config,
        dataset.task.names,
        dataset.preprocessing(config),
        timing=dataset.cache.timing,
        learnt=dataset.learnt(),
    )
    try:
        return MemoryEstimator(record, dataset.targets(), devices)
    except jax.errors.JaxRuntimeError as error:
        if any(part in str(error) for part in ("ptxas", "libdevice")):
            raise JaxtdError(f"CUDA's compiler is missing or failed: {str(error)[:200]} {_INSTALL}") from error
        raise


def _absent(card: Card, count: int) -> list[jax.Device]:
    builds = [build for build in (12, 13) if any(importlib.metadata.distributions(name=f"jax-cuda{build}-plugin"))]
    if builds == [13] and card.capability < 7.5:
        raise JaxtdError(f"CUDA 13 cannot compile for a {card.kind}. Make another virtual environment. {_INSTALL}")
    try:
        description = _target_config(card)
        return topologies.get_topology_desc("", "cuda", target_config=description, topology=f"1x1x{count}").devices
    except NotImplementedError as error:
        why = "is installed, but did not load" if builds else "is not installed"
        raise JaxtdError(f"--card needs JAX's CUDA plugin, which {why}. {_INSTALL}") from error


def _target_config(card: Card) -> str:
    """XLA's GpuTargetConfigProto, as text."""
    each = _MULTIPROCESSORS[card.capability]
    major, minor = f"{card.capability:.1f}".split(".")
    device = {
        "cuda_compute_capability": f"{{ major: {major} minor: {minor} }}",
        "core_count": card.multiprocessors,
        "clock_rate_ghz": card.ghz,
        "device_memory_size": card.memory_mib << 20,
        "memory_bandwidth": card.gb_per_second * 10**9,
        "l2_cache_size": int(card.l2_mib * 2**20),
        "fpus_per_core": each.fpus,
        "threads_per_core_limit": each.threads,
        "shared_memory_per_core": each.shared_kib << 10,
        "shared_memory_per_block_optin": each.shared_kib_a_block << 10,
        # The same on every card.
        "shared_memory_per_block": 48 << 10,
        "threads_per_warp": 32,
        "threads_per_block_limit": 2**10,
        "registers_per_core_limit": 2**16,
        "registers_per_block_limit": 2**16,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
    }
    fields = " ".join(f"{name}: {value}" for name, value in device.items())
    libraries = "runtime_version { major: 12 minor: 9 } dnn_version_info { major: 9 minor: 10 }"
    return f'platform_name: "CUDA" device_description_str: "{card.kind}" gpu_device_info {{ {fields} }} {libraries}'

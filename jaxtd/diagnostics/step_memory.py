"""What the training step needs on a device, and the largest batch that fits, from compiling it for shapes alone."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxtd.diagnostics import hlo
from jaxtd.profiling.clock import AHEAD
from jaxtd.runs.record import Record
from jaxtd.runtime import host
from jaxtd.runtime.devices import Devices
from jaxtd.training import build, trainer

USABLE = 0.9  # of a device's memory; the rest is for fragmentation and the libraries' own workspace
MOST_ELEMENTS = 2**31 - 1  # of an array that cuDNN takes
_MOST_CLIPS = 2**20  # of train.batch_size


class Program(NamedTuple):
    """One device's part of a step."""

    clips: int
    bytes: int  # the state, its copy for a checkpoint, the scratch memory and the batches that wait
    kernels: list[hlo.Kernel]  # on a GPU

    @property
    def most_clips_for_cudnn(self) -> float:
        convolutions = [kernel for kernel in self.kernels if kernel.is_cudnn_convolution]
        arrays = [shape.elements for kernel in convolutions for shape in kernel.reads + kernel.writes]
        return self.clips * MOST_ELEMENTS / max(arrays) if arrays else math.inf


class Memory(NamedTuple):
    step_bytes: int
    device_bytes: int | None
    largest_batch: int | None  # over all devices
    fits: bool | None
    bound_by_cudnn: bool = False  # the largest batch, and not by memory


class MemoryEstimator:
    def __init__(self, record: Record, targets: np.ndarray, devices: Devices) -> None:
        self.step = build.step_of(record, targets, devices)
        self._record = record
        self._target = targets[0, ...]
        self._devices = devices
        self.program = self.compile(self.step.config.batch_size // devices.count)

    def lower(self, clips: int) -> jax.stages.Lowered:
        shapes = build.shapes_on_a_device(self._record, self.step, self._target, clips)
        stacked = jax.tree.map(
            lambda one: jax.ShapeDtypeStruct((len(self._devices.local), *one.shape), one.dtype), shapes
        )
        return trainer.mapped(self.step, self._devices).lower(*stacked)

    def compile(self, clips: int) -> Program:
        compiled = self.lower(clips).compile()
        inputs = build.shapes_on_a_device(self._record, self.step, self._target, clips)[1].inputs
        sizes = compiled.memory_analysis()
        assert sizes is not None
        held = sizes.argument_size_in_bytes + 2 * sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        waiting = (AHEAD + 3) * sum(math.prod(each.shape) * each.dtype.itemsize for each in inputs.values())
        on_gpu = self._devices.local[0].platform == "gpu"
        kernels = hlo.kernels(compiled.as_text() or "") if on_gpu else []
        return Program(clips, held + sizes.temp_size_in_bytes + waiting, kernels)

    def memory(self, limit: int | None) -> Memory:
        """On devices that each offer `limit` bytes."""
        now = self.program
        if limit is None:
            return Memory(now.bytes, None, None, None)
        fits = now.bytes <= USABLE * limit and now.clips <= now.most_clips_for_cudnn
        # Memory is only roughly linear in the batch, so the line is drawn through a second batch near the limit.
        unit = self.step.config.accumulate
        room = USABLE * limit
        guess = max(self._whole(min(now.clips * room / now.bytes, now.most_clips_for_cudnn)), unit)
        other = self.compile(guess + unit if guess == now.clips else guess)
        per_clip = max((other.bytes - now.bytes) / (other.clips - now.clips), 1)
        by_memory = other.clips + (room - other.bytes) / per_clip
        largest = self._whole(min(by_memory, other.most_clips_for_cudnn))
        # The batch that was compiled is known, whatever the estimate.
        largest = max(largest, now.clips) if fits else min(largest, now.clips - unit)
        return Memory(now.bytes, limit, largest * self._devices.count, fits, other.most_clips_for_cudnn < by_memory)

    def _whole(self, clips: float) -> int:
        """Rounded down to a number that a device can be given."""
        unit = self.step.config.accumulate
        return max(int(min(clips, _MOST_CLIPS / self._devices.count)) // unit, 0) * unit


def limit_of(devices: Devices) -> int | None:
    """The bytes that JAX may use on one device. Some of a GPU's allocators do not say."""
    if devices.on_cpu:
        return host.memory() // len(devices.local)
    return (devices.local[0].memory_stats() or {}).get("bytes_limit") or None

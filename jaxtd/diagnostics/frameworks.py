"""What JAX, PyTorch and TensorFlow each need for timing their steps. None is imported, or started, from here.

On a GPU, all three return from a step before its kernels have run.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from jaxtd.profiling.hardware import Gpu, Hardware, of_jax
from jaxtd.runtime import startup


class Queued(NamedTuple):
    """A step that the clock can wait for. It has no `is_ready`, so the time that went into sending it counts as the
    step's: PyTorch and TensorFlow launch its kernels one by one meanwhile."""

    block_until_ready: Callable[[], object]


def leaves(value: object) -> Iterator[object]:
    """The arrays and numbers in a batch or a result."""
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(part)
    elif jax := sys.modules.get("jax"):  # which knows the classes that are registered with it
        yield from jax.tree.leaves(value)
    else:
        yield value


def clips_in(batch: object) -> int:
    """The length of its first array, or 0 if it has none."""
    return next((length for leaf in leaves(batch) for length in getattr(leaf, "shape", ())), 0)


def pending(result: object) -> object:
    """For `Clock.sent`, straight after the step that gave `result` was sent."""
    framework, array = _source(result)
    if framework == "torch" and (cuda := sys.modules["torch"].cuda).is_initialized():
        # The loss is ready before the backward pass, so this marks the end of all that is queued so far.
        event = cuda.Event(blocking=True)  # which waits without keeping a core busy
        device = getattr(array, "device", None) if getattr(array, "is_cuda", False) else None
        event.record(cuda.current_stream(device))
        return Queued(event.synchronize)
    if framework == "tensorflow":
        # A copy to the host waits for all kernels that are queued so far, and does not hold the GIL.
        return Queued(getattr(array, "numpy", lambda: None))
    return array


def hardware_of(result: object) -> Hardware | None:
    """None where a step's result does not show its framework."""
    framework, array = _source(result)
    if framework == "jax":
        return of_jax(sys.modules["jax"].local_devices())
    if framework == "torch":
        cuda = sys.modules["torch"].cuda
        ordinals = range(cuda.device_count() if cuda.is_initialized() else 0)
        gpus = [Gpu(ordinal, functools.partial(cuda.max_memory_allocated, ordinal)) for ordinal in ordinals]
        used = [gpu for gpu in gpus if gpu.peak_bytes()]
        return Hardware("PyTorch", used, not used and getattr(array, "is_cpu", True))
    if framework == "tensorflow":
        visible = sys.modules["tensorflow"].config.get_visible_devices("GPU")
        ordinals_seen = [int(device.name.rpartition(":")[2]) for device in visible]
        gpus = [Gpu(ordinal, functools.partial(_tensorflow_peak, n)) for n, ordinal in enumerate(ordinals_seen)]
        return Hardware("TensorFlow", gpus, not gpus)
    return None


def _tensorflow_peak(number: int) -> int | None:
    with contextlib.suppress(ValueError):  # not every allocator keeps count
        return sys.modules["tensorflow"].config.experimental.get_memory_info(f"GPU:{number}")["peak"]
    return None


def _source(result: object) -> tuple[str | None, object]:
    """The framework's module, and the first of its arrays in `result`. For plain numbers, it is the one in use."""
    for leaf in leaves(result):
        for framework, kind in (("jax", "Array"), ("torch", "Tensor"), ("tensorflow", "Tensor")):
            if isinstance(leaf, getattr(sys.modules.get(framework), kind, ())):
                return framework, leaf
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return "torch", None
    return "jax" if startup.started() else None, None

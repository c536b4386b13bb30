"""The devices of a loop, in any framework."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import jax


class Gpu(NamedTuple):
    ordinal: int  # CUDA's number for it
    peak_bytes: Callable[[], int | None]


class Hardware(NamedTuple):
    """What a loop runs on."""

    framework: str
    gpus: list[Gpu]
    on_cpu: bool


def of_jax(devices: Sequence["jax.Device"]) -> Hardware:
    def peak(device: "jax.Device") -> int | None:
        return (device.memory_stats() or {}).get("peak_bytes_in_use")

    gpus = [Gpu(each.local_hardware_id, functools.partial(peak, each)) for each in devices if each.platform == "gpu"]
    return Hardware("JAX", gpus, devices[0].platform == "cpu")

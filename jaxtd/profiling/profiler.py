"""The clock, the alarms and the GPU samples around a JAX loop."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxtd.profiling.alarms import Alarms
from jaxtd.profiling.clock import Clock
from jaxtd.profiling.gpu_sampler import GpuSampler
from jaxtd.profiling.history import Load

if TYPE_CHECKING:
    import jax

_COMPILING = "/jax/core/compile/"


class TimeReport(NamedTuple):
    """What every summary has."""

    wall_seconds: float
    time: dict[str, float]
    gpus: Load | None
    warnings: list[str]


class Profiler:
    """Made on the loop's thread. `started` is when its wall time began."""

    def __init__(self, devices: Sequence["jax.Device"], started: float | None = None) -> None:
        self.clock = Clock(started)
        self.alarms = Alarms(self.clock)
        self._gpus = [device for device in devices if device.platform == "gpu"]
        self.sampler = GpuSampler([device.local_hardware_id for device in self._gpus], self.alarms.raise_once)
        self._thread = threading.current_thread()
        self._compiled: set[str] = set()
        self._looping = False

    def loop_began(self) -> None:
        """From here on, the cards are sampled and compiling again is worth a warning."""
        self._looping = True
        self.sampler.start()

    def close(self) -> None:
        for part in (self.sampler, self.alarms, self.clock):
            part.close()

    def account(self) -> TimeReport:
        """Up to this moment."""
        self.sampler.close()
        gpus = self.sampler.history.to_json() if self.sampler.history.tracks else None
        for card, device in zip(gpus["cards"] if gpus else (), self._gpus):
            card["memory_in_use"] = (device.memory_stats() or {}).get("peak_bytes_in_use")
        seconds = self.clock.read().seconds
        return TimeReport(sum(seconds.values()), seconds, gpus, list(self.alarms.raised.values()))

    def on_compilation(self, event: str, duration_secs: float, **about: object) -> None:
        """For `compilation.reported_to`."""
        if not event.startswith(_COMPILING) or threading.current_thread() is not self._thread:
            return
        self.clock.compiled(duration_secs)
        if event == f"{_COMPILING}backend_compile_duration":
            name = str(about.get("fun_name", "a function"))
            if self._looping and name in self._compiled and self.clock.current != "compile":
                self.alarms.raise_once(
                    "recompiled",
                    f"{name} was compiled again after the first step, which took "
                    f"{duration_secs:.1f} s. The shapes, types or "
                    "placement of its inputs changed; JAX_EXPLAIN_CACHE_MISSES=1 shows which.",
                )
            self._compiled.add(name)

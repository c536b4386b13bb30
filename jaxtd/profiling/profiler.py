"""The clock, the alarms and the GPU samples around a loop."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxtd.profiling.alarms import Alarms
from jaxtd.profiling.clock import Clock
from jaxtd.profiling.gpu_sampler import GpuSampler
from jaxtd.profiling.hardware import Hardware, of_jax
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
    """Made on the loop's thread. `started` is when its wall time began. Without `devices`, call `runs_on` later."""

    def __init__(self, devices: Sequence["jax.Device"] = (), started: float | None = None) -> None:
        self.clock = Clock(started)
        self.alarms = Alarms(self.clock)
        self.hardware: Hardware | None = None
        self.sampler = GpuSampler(self.alarms.raise_once)
        self.expects_compiling = False
        self._thread = threading.current_thread()
        self._compiled: set[str] = set()
        self._looping = False
        if devices:
            self.runs_on(of_jax(devices))

    def runs_on(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.sampler.choose([gpu.ordinal for gpu in hardware.gpus], hardware.framework)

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
        gpus = self.sampler.history.to_json() if self.sampler.history.of_cards else None
        for card, gpu in zip(gpus["cards"], self.hardware.gpus) if gpus and self.hardware else ():
            card["memory_in_use"] = gpu.peak_bytes()
        seconds = self.clock.read().seconds
        return TimeReport(sum(seconds.values()), seconds, gpus, list(self.alarms.raised.values()))

    def on_compilation(self, event: str, duration_secs: float, **about: object) -> None:
        """For `compilation.reported_to`."""
        if not event.startswith(_COMPILING) or threading.current_thread() is not self._thread:
            return
        self.clock.compiled(duration_secs)
        if event == f"{_COMPILING}backend_compile_duration":
            name = str(about.get("fun_name", "a function"))
            is_expected = self.expects_compiling or self.clock.current == "compile"
            if self._looping and name in self._compiled and not is_expected:
                self.alarms.raise_once(
                    "recompiled",
                    f"{name} was compiled again after the first step, which took "
                    f"{duration_secs:.1f} s. The shapes, types or "
                    "placement of its inputs changed; JAX_EXPLAIN_CACHE_MISSES=1 shows which.",
                )
            self._compiled.add(name)

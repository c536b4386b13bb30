"""The one gateway to NVML. What a driver does not report is None."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import psutil

from jaxtd.errors import JaxtdError

_THROTTLES = {0x4: "power cap", 0x8: "hardware", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}


class NoDriver(JaxtdError):
    """NVML cannot start, or sees no card."""


@dataclass(frozen=True)
class Process:
    pid: int
    name: str | None
    memory: int | None  # bytes; WDDM keeps this to itself


@dataclass(frozen=True)
class Card:
    index: int
    uuid: str | None = None
    name: str | None = None
    utilisation: int | None = None  # percent of the last 1/6 to 1 s in which any kernel ran
    memory_used: int | None = None
    memory_total: int | None = None
    power: float | None = None  # watts
    power_limit: float | None = None
    temperature: int | None = None
    throttling: tuple[str, ...] | None = None
    processes: tuple[Process, ...] | None = None
    lost: bool = False


class Nvml:
    def __init__(self) -> None:
        import pynvml

        self._api = pynvml
        try:
            pynvml.nvmlInit()
            self._count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise NoDriver(f"No NVIDIA driver answers ({error}). Install one; in Docker, add --gpus all.") from error
        if not self._count:
            raise NoDriver("The NVIDIA driver sees no GPU. In Docker, add --gpus all.")
        self.driver: str | None = self._ask("nvmlSystemGetDriverVersion")
        self._known: dict[int, Card] = {}

    def cards(self, indices: Sequence[int] | None = None) -> list[Card]:
        return [self._card(index) for index in (range(self._count) if indices is None else indices)]

    def capability(self, index: int) -> float | None:
        handle = self._ask("nvmlDeviceGetHandleByIndex", index)
        return self._ask("nvmlDeviceGetCudaComputeCapability", handle, then=lambda c: c[0] + c[1] / 10)

    def visible(self, variable: str | None) -> list[int]:
        """The cards that CUDA_VISIBLE_DEVICES lets CUDA see, in its order. NVML itself ignores the variable."""
        cards = self.cards()
        if variable is None:
            return [card.index for card in cards]
        chosen = []
        for word in map(str.strip, variable.split(",")):
            uuid = word.removeprefix("MIG-").split("/")[0]
            if word.startswith("MIG-") and not uuid.startswith("GPU-"):
                found = [card.index for card in cards if word in self._instances(card.index)]
            else:
                found = [
                    c.index
                    for c in cards
                    if word == str(c.index) or (uuid.startswith("GPU-") and (c.uuid or "").startswith(uuid))
                ]
            if len(found) != 1:  # CUDA stops at the first entry that it cannot use
                break
            chosen += found
        return chosen

    def close(self) -> None:
        self._ask("nvmlShutdown")

    def _instances(self, index: int) -> list[str]:
        handle = self._ask("nvmlDeviceGetHandleByIndex", index)
        slots = range(self._ask("nvmlDeviceGetMaxMigDeviceCount", handle) or 0)
        instances = [self._ask("nvmlDeviceGetMigDeviceHandleByIndex", handle, slot) for slot in slots]
        return [self._ask("nvmlDeviceGetUUID", instance) for instance in instances]

    def _ask(self, function: str, *arguments: Any, then: Callable[[Any], Any] = lambda answer: answer) -> Any:
        if any(argument is None for argument in arguments):
            return None
        try:
            answer = getattr(self._api, function)(*arguments)
        except (self._api.NVMLError, AttributeError):  # unsupported, forbidden, or newer than the driver
            return None
        return then(answer.decode() if isinstance(answer, bytes) else answer)

    def _card(self, index: int) -> Card:
        handle, ask = self._ask("nvmlDeviceGetHandleByIndex", index), self._ask
        known = self._known.get(index) or Card(
            index, ask("nvmlDeviceGetUUID", handle), ask("nvmlDeviceGetName", handle)
        )
        # Version 1, which alone drivers before 510 have, counts the driver's own reserve as used.
        memory = ask("nvmlDeviceGetMemoryInfo", handle, self._api.nvmlMemory_v2) or ask(
            "nvmlDeviceGetMemoryInfo", handle
        )
        utilisation = ask("nvmlDeviceGetUtilizationRates", handle, then=lambda rates: rates.gpu)
        temperature = ask("nvmlDeviceGetTemperature", handle, 0)
        if memory is None and utilisation is None and temperature is None:
            return Card(index, known.uuid, known.name, lost=index in self._known)
        self._known[index] = known
        reasons = ask("nvmlDeviceGetCurrentClocksThrottleReasons", handle)
        return Card(
            index,
            known.uuid,
            known.name,
            utilisation,
            memory_used=memory and memory.used,
            memory_total=memory and memory.total,
            power=ask("nvmlDeviceGetPowerUsage", handle, then=lambda milliwatts: milliwatts / 1000),
            power_limit=ask("nvmlDeviceGetEnforcedPowerLimit", handle, then=lambda milliwatts: milliwatts / 1000),
            temperature=temperature,
            throttling=None
            if reasons is None
            else tuple(dict.fromkeys(w for bit, w in _THROTTLES.items() if reasons & bit)),
            processes=ask(
                "nvmlDeviceGetComputeRunningProcesses", handle, then=lambda found: tuple(map(_process, found))
            ),
        )


def _process(found: Any) -> Process:
    name = None
    with contextlib.suppress(psutil.Error):  # in another container, or gone
        name = psutil.Process(found.pid).name()
    return Process(found.pid, name, found.usedGpuMemory)

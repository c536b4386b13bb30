"""The one gateway to NVML. What a driver does not report is None."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import psutil
import pynvml

from jaxtd.errors import JaxtdError

Answer = TypeVar("Answer")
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
        try:
            pynvml.nvmlInit()
            self._count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise NoDriver(f"No NVIDIA driver answers ({error}). Install one; in Docker, add --gpus all.") from error
        if not self._count:
            raise NoDriver("The NVIDIA driver sees no GPU. In Docker, add --gpus all.")
        self.driver: str | None = _ask(pynvml.nvmlSystemGetDriverVersion)
        self._known: dict[int, Card] = {}

    def cards(self, indices: Sequence[int] | None = None) -> list[Card]:
        return [self._card(index) for index in (range(self._count) if indices is None else indices)]

    def capability(self, index: int) -> float | None:
        version = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, _handle(index))
        return version[0] + version[1] / 10 if version else None

    def visible(self, variable: str | None) -> list[int]:
        """The cards that CUDA_VISIBLE_DEVICES lets CUDA see, in its order. NVML itself ignores the variable."""
        cards = self.cards()
        if variable is None:
            return [card.index for card in cards]
        chosen = []
        for word in map(str.strip, variable.split(",")):
            named = [card.index for card in cards if _is_called(card, word)]
            if len(named) != 1:  # CUDA stops at the first entry that it cannot use
                break
            chosen += named
        return chosen

    def close(self) -> None:
        _ask(pynvml.nvmlShutdown)

    def _card(self, index: int) -> Card:
        handle = _handle(index)
        known = self._known.get(index) or Card(
            index, _ask(pynvml.nvmlDeviceGetUUID, handle), _ask(pynvml.nvmlDeviceGetName, handle)
        )
        # Version 1, which alone drivers before 510 have, counts the driver's own reserve as used.
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2)
        memory = memory or _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
        rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
        temperature = _ask(pynvml.nvmlDeviceGetTemperature, handle, 0)
        if memory is None and rates is None and temperature is None:
            return Card(index, known.uuid, known.name, lost=index in self._known)
        self._known[index] = known
        reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)
        running = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
        return Card(
            index,
            known.uuid,
            known.name,
            utilisation=rates and rates.gpu,
            memory_used=memory and memory.used,
            memory_total=memory and memory.total,
            power=_watts(_ask(pynvml.nvmlDeviceGetPowerUsage, handle)),
            power_limit=_watts(_ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)),
            temperature=temperature,
            throttling=None if reasons is None else _throttles(reasons),
            processes=None if running is None else tuple(_process(each.pid, each.usedGpuMemory) for each in running),
        )


def _ask(function: Callable[..., Answer], *arguments: object) -> Answer | None:
    if any(argument is None for argument in arguments):
        return None
    try:
        return function(*arguments)
    except pynvml.NVMLError:  # unsupported, forbidden, or newer than the driver
        return None


def _handle(index: int) -> object:
    return _ask(pynvml.nvmlDeviceGetHandleByIndex, index)


def _is_called(card: Card, word: str) -> bool:
    """By its index, the beginning of its UUID, or the UUID of one of its MIG instances."""
    uuid = word.removeprefix("MIG-").split("/")[0]
    if uuid.startswith("GPU-"):
        return (card.uuid or "").startswith(uuid)
    if not word.startswith("MIG-"):
        return word == str(card.index)
    handle = _handle(card.index)
    slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    instances = [_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots]
    return word in [_ask(pynvml.nvmlDeviceGetUUID, instance) for instance in instances]


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000


def _throttles(reasons: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for bit, name in _THROTTLES.items() if reasons & bit))


def _process(pid: int, memory: int | None) -> Process:
    name = None
    with contextlib.suppress(psutil.Error):  # in another container, or gone
        name = psutil.Process(pid).name()
    return Process(pid, name, memory)

"""Warnings while a loop runs. Each kind is given once."""

import threading
import time

from jaxtd.profiling.clock import SETUP_KEYS, Clock
from jaxtd.runtime.terminal import warn

STALL_SECONDS = 120.0
_HINTS = {
    "input": "The loader has stopped delivering: check the disk or network share that holds the data.",
    "checkpoint": "A checkpoint is still being written: check the run's disk.",
}
_HUNG = "A collective may hang (NVML shows that as 100%): try NCCL_DEBUG=INFO, or --devices.count 1."


class Alarms:
    def __init__(self, clock: Clock) -> None:
        self.raised: dict[str, str] = {}
        self._clock = clock
        self._closed = threading.Event()
        self._listener = threading.Thread(target=self._listen_for_silence, name="alarms", daemon=True)
        self._listener.start()

    def raise_once(self, kind: str, message: str) -> None:
        if kind not in self.raised:
            self.raised[kind] = message
            warn(message)

    def close(self) -> None:
        self._closed.set()
        self._listener.join()

    def _listen_for_silence(self) -> None:
        while not self._closed.wait(STALL_SECONDS / 20):
            steady = self._clock.steady()
            waiting_for = self._clock.waiting_for
            silent = time.perf_counter() - self._clock.last_result
            usual = steady.loop / steady.steps if steady else STALL_SECONDS / 4
            if waiting_for not in SETUP_KEYS and silent > max(STALL_SECONDS, 20 * usual):
                hint = _HINTS.get(waiting_for, _HUNG if waiting_for != "other" else "The host is busy elsewhere.")
                self.raise_once("stall", f"no step has completed for {silent:.0f} s. {hint}")

"""Sampling, in the background, the cards that this process uses."""

import os
import threading
import time
from collections.abc import Callable, Sequence

from jaxtd.profiling.history import History
from jaxtd.profiling.nvml import NoDriver, Nvml

INTERVAL = 0.1


class GpuSampler:
    """Without a driver, or until it is told which cards to sample, it does nothing."""

    def __init__(self, alarm: Callable[[str, str], None]) -> None:
        self.history = History()
        self.indices = list[int]()
        self._alarm = alarm
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def choose(self, ordinals: Sequence[int], framework: str) -> None:
        """`ordinals` are CUDA's numbers of the devices in use, or none on a CPU."""
        try:
            self._nvml = Nvml()
        except NoDriver:
            return
        visible = self._nvml.visible(os.environ.get("CUDA_VISIBLE_DEVICES"))
        cards = self._nvml.cards()
        if visible and not ordinals:
            fix = "`jaxtd doctor` says why." if framework == "JAX" else "Use its CUDA build, and put the model there."
            self._alarm(
                "cpu",
                f"{framework} is running on the CPU, though this machine has a GPU ({cards[visible[0]].name}). {fix}",
            )
        # Without CUDA_DEVICE_ORDER, CUDA may number unlike cards otherwise; where our process shows, that settles it.
        ours = [card.index for card in cards if any(p.pid == os.getpid() for p in card.processes or ())]
        self.indices = [visible[ordinal] for ordinal in ordinals if ordinal < len(visible)]
        if len(ours) == len(ordinals) and set(ours) != set(self.indices):
            self.indices = ours
        self._thread = threading.Thread(target=self._sample, name="nvml", daemon=True)

    def start(self) -> None:
        if self._thread and self.indices and not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        if self._thread and not self._closed.is_set():
            self._closed.set()
            if self._thread.ident:
                self._thread.join()
            self._nvml.close()

    def _sample(self) -> None:
        started = time.monotonic()
        while True:
            cards = self._nvml.cards(self.indices)
            self.history.add(time.monotonic() - started, cards)
            for card in cards:
                # In a container our own id differs from the one that the driver lists, so count instead.
                if len(card.processes or ()) > 1 and all(p.memory is not None for p in card.processes or ()):
                    names = [f"{p.name or 'pid'} {p.pid}" for p in card.processes or () if p.pid != os.getpid()]
                    self._alarm(
                        "shared",
                        f"another process is using GPU {card.index} ({', '.join(names)}), which slows this run.",
                    )
                if card.lost:
                    self._alarm("lost", f"GPU {card.index} has stopped answering. Look for Xid errors in dmesg.")
            if self._closed.wait(INTERVAL):
                return

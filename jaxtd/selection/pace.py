"""The policy for time. Costs are measured as the work goes, from the progress that each long loop reports."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from jaxtd.runtime.terminal import overall

MEASURING_SECONDS = 1.5  # before a loop's rate is believed
SLACK = 1.1  # Rates drift, so a loop is stopped only if it would overrun by more.


class TooSlow(Exception):
    """A loop would not end within its time."""

    def __init__(self, title: str, share: float) -> None:
        super().__init__()
        self.title = title
        self.share = share  # of the loop's work that there is time for, if it began again


@dataclass
class Pace:
    started: float  # by time.perf_counter
    seconds: float
    doing: str = ""
    _until: float = math.inf
    _show: Callable[[str], None] | None = None

    def left(self) -> float:
        return self.started + self.seconds - time.perf_counter()

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        with overall(self.started, self.seconds, self._watch) as self._show:
            yield

    @contextlib.contextmanager
    def within(self, seconds: float, doing: str) -> Iterator[None]:
        """A loop in here raises `TooSlow` as soon as its rate shows that it would end too late."""
        self._until = time.perf_counter() + seconds
        self.doing = doing
        if self._show:
            self._show(doing)
        try:
            yield
        finally:
            self._until = math.inf

    def _watch(self, title: str, total: int) -> Callable[[int], None]:
        first: list[tuple[float, int]] = []  # It may have waited for a compilation.

        def reached(count: int) -> None:
            now = time.perf_counter()
            if self._show:
                self._show(f"{self.doing}, {title} {count}/{total}")
            if not first:
                first.append((now, count))
            since, before = first[0]
            if now - since < MEASURING_SECONDS or count <= before:
                return
            each = (now - since) / (count - before)
            # What is nearly done is not thrown away.
            if each * (total - count) > SLACK * (self._until - now) + MEASURING_SECONDS:
                raise TooSlow(title, max(self._until - now, 0) / (each * total))

        return reached

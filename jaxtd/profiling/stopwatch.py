"""Where a loader thread's time goes, so that a verdict can tell reading from decoding."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


@contextmanager
def recording() -> Iterator[dict[str, float]]:
    """Collects this thread's `timed` spans by name, and the whole as "total"."""
    spent: dict[str, float] = defaultdict(float)
    _thread.spent = spent
    try:
        with timed("total"):
            yield spent
    finally:
        _thread.spent = None


class timed:
    # A class, because a generator's overhead shows at 20,000 frames a second.
    __slots__ = ("name", "started")

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        self.started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        spent = getattr(_thread, "spent", None)
        if spent is not None:
            spent[self.name] += time.perf_counter() - self.started

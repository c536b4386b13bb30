"""Accounting for wall time as the devices see it.

Dispatch is asynchronous, so what the host is doing says little. A watcher thread waits on each result and
notes when it is ready. While any is outstanding the devices are busy, whatever the host does; while none is,
the time goes to the host's phase. So `input` is only time in which the devices starved.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

SETUP_KEYS = ("startup", "decode", "encode", "compile")
LOOP_KEYS = ("input", "compute", "evaluate", "checkpoint", "other")
KEYS = SETUP_KEYS + LOOP_KEYS
AHEAD = 2  # results that a loop may leave outstanding: with no bound, CPU devices deadlock


@dataclass(frozen=True)
class Timings:
    seconds: dict[str, float]  # by key
    evaluating: float  # the part of `evaluate` in which the devices worked
    steps: int

    def __sub__(self, earlier: "Timings") -> "Timings":
        seconds = {key: self.seconds[key] - earlier.seconds[key] for key in KEYS}
        return Timings(seconds, self.evaluating - earlier.evaluating, self.steps - earlier.steps)

    @property
    def loop(self) -> float:
        return sum(self.seconds[key] for key in LOOP_KEYS)

    @property
    def busy(self) -> float | None:
        return min(1.0, (self.seconds["compute"] + self.evaluating) / self.loop) if self.loop else None


class Clock:
    def __init__(self, started: float | None = None) -> None:
        """`started` is a `time.perf_counter()` from which to count `startup`."""
        self._since = self.last_result = started or time.perf_counter()
        self.current = "startup"
        self._seconds: dict[str, float] = dict.fromkeys(KEYS, 0.0)
        self._evaluating = 0.0
        self._steps = 0
        self._unhandled = 0
        self._flying: deque[str] = deque()
        self._first: Timings | None = None
        self._last: Timings | None = None
        self._failure: BaseException | None = None
        self._changed = threading.Condition()
        self._results: queue.SimpleQueue[tuple[object, Callable[[], None] | None] | None] = queue.SimpleQueue()
        self._watcher = threading.Thread(target=self._watch, name="clock", daemon=True)
        self._watcher.start()

    def switch(self, phase: str) -> None:
        with self._changed:
            self._settle()
            if self.current in SETUP_KEYS:  # no result could be expected until now
                self.last_result = self._since
            self.current = phase

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        before = self.current
        self.switch(name)
        try:
            yield
        finally:
            self.switch(before)

    def sent(self, result: object, kind: str = "compute", then: Callable[[], None] | None = None) -> None:
        """The devices are working towards `result`. `then` runs, on the watcher's thread, once it is ready."""
        with self._changed:
            # A result that is ready already was computed inside the call that made it.
            blocked = self.current != "compile" and not self._flying and _is_ready(result)
            self._settle(kind if blocked else None)
            self._flying.append(kind)
            self._unhandled += 1
        self._results.put((result, then))

    def compiled(self, seconds: float) -> None:
        """The last `seconds` on the host went to compiling, though it was in another phase."""
        with self._changed:
            if not self._flying:
                taken = min(seconds, time.perf_counter() - self._since)
                self._seconds["compile"] += taken
                self._since += taken

    def wait(self, ahead: int = 0) -> None:
        """Block until at most `ahead` results are outstanding, and raise what the watcher met."""
        with self._changed:
            self._changed.wait_for(lambda: self._unhandled <= ahead)
            failure = self._failure
            self._failure = None
        if failure:
            raise failure

    def read(self) -> Timings:
        with self._changed:
            self._settle()
            return Timings(dict(self._seconds), self._evaluating, self._steps)

    def steady(self) -> Timings | None:
        """From the end of the first step, which warms things up, to the end of the latest."""
        first = self._first
        last = self._last
        return last - first if first and last and last.steps > first.steps else None

    @property
    def waiting_for(self) -> str:
        with self._changed:
            return next(iter(self._flying), self.current)

    def close(self) -> None:
        self._results.put(None)
        self._watcher.join(timeout=1)

    def _settle(self, worked_on: str | None = None) -> None:
        now = time.perf_counter()
        worked_on = worked_on or next(iter(self._flying), None)
        self._seconds[worked_on or self.current] += now - self._since
        if worked_on == "evaluate":
            self._evaluating += now - self._since
        self._since = now

    def _watch(self) -> None:
        while (item := self._results.get()) is not None:
            result, then = item
            try:
                try:
                    getattr(result, "block_until_ready", lambda: None)()
                finally:
                    self._landed()
                if then:
                    then()
            except BaseException as error:
                self._failure = self._failure or error
            with self._changed:
                self._unhandled -= 1
                self._changed.notify_all()

    def _landed(self) -> None:
        with self._changed:
            self._settle()
            self.last_result = self._since
            if self._flying.popleft() == "compute":
                self._steps += 1
                self._last = self.read()
                self._first = self._first or self._last


def _is_ready(result: object) -> bool:
    return not hasattr(result, "is_ready") or result.is_ready()

"""Processes that take runs one after another, each on cards of its own. A crash costs only the run under way."""

import contextlib
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing import connection, resource_tracker

from jaxtd.config import custom, planning
from jaxtd.config.schema import Config, DevicesConfig
from jaxtd.errors import Interrupted
from jaxtd.runtime import host
from jaxtd.sweep.grid import GridPoint
from jaxtd.sweep.worker import Failure, serve


class Worker:
    """JAX's devices are fixed once it starts, so a run that asks for others gets a new process."""

    def __init__(self, devices: DevicesConfig) -> None:
        context = multiprocessing.get_context("spawn")
        self.devices, (self.pipe, theirs) = devices, context.Pipe()
        self._process = context.Process(target=serve, args=(theirs,))
        # It inherits the blocked signal, so Ctrl-C cannot reach it before it is ready to end quietly.
        resource_tracker.ensure_running()  # Starting that unblocks the signal.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        theirs.close()

    def begin(self, trial: GridPoint) -> None:
        with contextlib.suppress(OSError):  # `outcome` says that it has died
            self.pipe.send((trial, custom.without_files(trial.config)))

    def outcome(self) -> Failure:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
        code = self._process.exitcode or 0
        cause = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        return f"its process {cause}{', as when memory runs out' if code == -signal.SIGKILL else ''}."

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def interrupt(self, number: int) -> None:
        if self._process.pid and self.is_alive():
            os.kill(self._process.pid, number)

    def close(self) -> None:
        self.pipe.close()
        self._process.join()


def card_sets(every: Sequence[Config]) -> list[str | None]:
    """A `devices.visible` for each run at a time. A run takes `devices.count` cards, or one."""
    asked = {config.devices.visible for config in every}
    if len(asked) != 1 or not host.has_cuda():
        return [None]
    (visible,), each = asked, max(config.devices.count or 1 for config in every)
    cards = visible.split(",") if visible else [str(index) for index in range(host.gpus())]
    sets: list[str | None] = [",".join(cards[start : start + each]) for start in range(0, len(cards) - each + 1, each)]
    return sets if len(cards) > each else [None]


class Pool:
    """Its processes last from one call to the next, and keep their compiled programs."""

    def __init__(self, sets: Sequence[str | None]) -> None:
        self._sets, self.size, self._workers = sets, len(sets), dict[int, Worker]()

    def train(
        self,
        every: Sequence[GridPoint],
        starting: Callable[[GridPoint, str | None], None] = lambda *_: None,
    ) -> Generator[tuple[GridPoint, Failure], None, None]:
        """Yields each run as it ends. At a signal, those under way first write their checkpoints."""
        waiting, workers, busy = deque(every), self._workers, dict[int, GridPoint]()
        try:
            with _interrupted_by_sigterm():
                while waiting or busy:
                    for place in [place for place in range(self.size) if place not in busy][: len(waiting)]:
                        busy[place] = waiting.popleft()
                        self._begin(place, trial := _placed(busy[place], self._sets[place], self.size))
                        starting(trial, self._sets[place])
                    ready = connection.wait([workers[place].pipe for place in busy])
                    for place in list(busy):
                        if workers[place].pipe in ready:
                            yield busy.pop(place), workers[place].outcome()
        except BaseException as stop:
            # A terminal or a scheduler may have sent them ours too, and the same signal twice skips the checkpoint.
            for worker in workers.values():
                worker.interrupt(signal.SIGINT if isinstance(stop, Interrupted) else signal.SIGTERM)
            raise

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _begin(self, place: int, trial: GridPoint) -> None:
        if (old := self._workers.get(place)) and not (old.is_alive() and old.devices == trial.config.devices):
            self._workers.pop(place).close()
        if place not in self._workers:
            self._workers[place] = Worker(trial.config.devices)
        self._workers[place].begin(trial)


def _placed(trial: GridPoint, cards: str | None, sharing: int) -> GridPoint:
    if cards is None:
        return trial
    threads = trial.config.data.workers
    own = {"devices.visible": cards, "data.workers": max(host.cores() // sharing, 1) if threads is None else threads}
    return trial._replace(config=planning.with_given(trial.config, own))


@contextlib.contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise Interrupted(number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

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
        self.devices = devices
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs,))
        # It inherits the blocked signal, so Ctrl-C cannot reach it before it is ready to end quietly.
        resource_tracker.ensure_running()  # Starting that unblocks the signal.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        theirs.close()

    def begin(self, point: GridPoint) -> None:
        with contextlib.suppress(OSError):  # `outcome` says that it has died
            self.pipe.send((point, custom.without_files(point.config)))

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
    (visible,) = asked
    each = max(config.devices.count or 1 for config in every)
    cards = visible.split(",") if visible else [str(index) for index in range(host.gpus())]
    sets: list[str | None] = [",".join(cards[start : start + each]) for start in range(0, len(cards) - each + 1, each)]
    return sets if len(cards) > each else [None]


def train(
    every: Sequence[GridPoint], sets: Sequence[str | None], starting: Callable[[GridPoint, str | None], None]
) -> Generator[tuple[GridPoint, Failure], None, None]:
    """Yields each run as it ends. At a signal, those under way first write their checkpoints."""
    waiting = deque(every)
    # By the place of their cards in `sets`. A worker lasts from run to run, and keeps its compiled programs.
    workers: dict[int, Worker] = {}
    busy: dict[int, GridPoint] = {}

    def begin(place: int, point: GridPoint) -> None:
        if (old := workers.get(place)) and not (old.is_alive() and old.devices == point.config.devices):
            workers.pop(place).close()
        if place not in workers:
            workers[place] = Worker(point.config.devices)
        workers[place].begin(point)
        starting(point, sets[place])

    try:
        with _interrupted_by_sigterm():
            while waiting or busy:
                for place in [place for place in range(len(sets)) if place not in busy][: len(waiting)]:
                    busy[place] = waiting.popleft()
                    begin(place, _placed(busy[place], sets[place], len(sets)))
                ready = connection.wait([workers[place].pipe for place in busy])
                for place in list(busy):
                    if workers[place].pipe in ready:
                        yield busy.pop(place), workers[place].outcome()
    except BaseException as stop:
        # A terminal or a scheduler may have sent them ours too, and the same signal twice skips the checkpoint.
        for worker in workers.values():
            worker.interrupt(signal.SIGINT if isinstance(stop, Interrupted) else signal.SIGTERM)
        raise
    finally:
        for worker in workers.values():
            worker.close()


def _placed(point: GridPoint, cards: str | None, sharing: int) -> GridPoint:
    if cards is None:
        return point
    threads = point.config.data.workers
    own = {"devices.visible": cards, "data.workers": max(host.cores() // sharing, 1) if threads is None else threads}
    return point._replace(config=planning.with_settled(point.config, own))


@contextlib.contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise Interrupted(number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

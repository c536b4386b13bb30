"""Processes that take runs one after another, each on cards of its own. A crash costs only the run under way."""

import contextlib
import importlib.util
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing import connection

from jaxtd.config import settings
from jaxtd.config.schema import DevicesConfig
from jaxtd.errors import Interrupted
from jaxtd.runtime import host
from jaxtd.sweep.grid import Trial
from jaxtd.sweep.worker import Failure, serve


class Worker:
    """JAX's devices are fixed once it starts, so a run that asks for others gets a new process."""

    def __init__(self, devices: DevicesConfig) -> None:
        context = multiprocessing.get_context("spawn")
        self.devices, (self.pipe, theirs) = devices, context.Pipe()
        self._process = context.Process(target=serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def begin(self, trial: Trial) -> None:
        with contextlib.suppress(OSError):  # `outcome` says that it has died
            self.pipe.send((trial.config, trial.run))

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


def card_sets(every: Sequence[Trial]) -> list[str | None]:
    """A `devices.visible` for each run at a time. A run takes `devices.count` cards, or one."""
    asked = {trial.config.devices.visible for trial in every}
    if len(asked) != 1 or not _has_cuda():
        return [None]
    (visible,), each = asked, max(trial.config.devices.count or 1 for trial in every)
    cards = visible.split(",") if visible else [str(index) for index in range(host.gpus())]
    sets: list[str | None] = [",".join(cards[start : start + each]) for start in range(0, len(cards) - each + 1, each)]
    return sets if len(cards) > each else [None]


def train(
    every: Sequence[Trial], sets: Sequence[str | None], starting: Callable[[Trial, str | None], None]
) -> Generator[tuple[Trial, Failure], None, None]:
    """Yields each run as it ends. At a signal, those under way first write their checkpoints."""
    waiting, workers, busy = deque(every), dict[int, Worker](), dict[int, Trial]()
    try:
        with _interrupted_by_sigterm():
            while waiting or busy:
                for place in [place for place in range(len(sets)) if place not in busy][: len(waiting)]:
                    busy[place] = waiting.popleft()
                    trial = _placed(busy[place], sets[place], min(len(sets), len(every)))
                    if (old := workers.get(place)) and not (old.is_alive() and old.devices == trial.config.devices):
                        workers.pop(place).close()
                    if place not in workers:
                        workers[place] = Worker(trial.config.devices)
                    workers[place].begin(trial)
                    starting(trial, sets[place])
                ready = connection.wait([workers[place].pipe for place in busy])
                for place in [place for place in busy if workers[place].pipe in ready]:
                    yield busy.pop(place), workers[place].outcome()
    except BaseException as stop:
        # A terminal or a scheduler may have sent them ours too, and the same signal twice skips the checkpoint.
        for worker in workers.values():
            worker.interrupt(signal.SIGINT if isinstance(stop, Interrupted) else signal.SIGTERM)
        raise
    finally:
        for worker in workers.values():
            worker.close()


def _placed(trial: Trial, cards: str | None, sharing: int) -> Trial:
    if cards is None:
        return trial
    threads = trial.config.data.workers
    own = {"devices.visible": cards, "data.workers": max(host.cores() // sharing, 1) if threads is None else threads}
    return trial._replace(config=settings.override(trial.config, own))


def _has_cuda() -> bool:
    """Without starting JAX, which would take the cards."""
    plugins = (importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
    return os.environ.get("JAX_PLATFORMS") != "cpu" and any(plugins)


@contextlib.contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise Interrupted(number)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

"""The training loop. The host waits for the devices only at the lines marked "sync"."""

import functools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.data.loader import Batch
from jaxtd.errors import JaxtdError
from jaxtd.profiling.clock import AHEAD
from jaxtd.profiling.profiler import Profiler
from jaxtd.runtime.devices import AXIS, Devices
from jaxtd.training.best_checkpoint import Validator
from jaxtd.training.callbacks import MetricsLogger
from jaxtd.training.schedule import Schedule
from jaxtd.training.step import Metrics
from jaxtd.training.trainer import Trainer

AGREE_EVERY = 5  # steps
MOST_SKIPPED = 25  # updates in a row; float16 needs at most 24 to bring its loss scale down to 1


def train(
    trainer: Trainer,
    batches: Iterator[Batch[jax.Array]],
    schedule: Schedule,
    validator: Validator,
    logger: MetricsLogger,
    profiler: Profiler,
    traces: Path,
) -> int:
    """Take the steps that remain. Returns the signal that stopped them, or 0."""
    clock = profiler.clock
    first = validator.progress.step + 1
    profiled = schedule.profiled
    sync = ProcessSync(trainer.devices)

    def log(number: int, metrics: Metrics) -> None:
        logger.step(number, trainer.devices.fetch(metrics))
        # A run too short to skip that many has diverged if it never moved, unless it is still finding its loss scale.
        never_moved = logger.skipped == schedule.steps and trainer.step.model.dtype != jnp.float16
        validator.diverged |= logger.skipped >= MOST_SKIPPED or never_moved

    def requests() -> StopOrSave:
        timed = validator.claim_timed_checkpoint() and schedule.checkpoint_every is None
        return StopOrSave(signals[0] if signals else 0, validator.diverged, timed)

    with deferred_signals() as signals, ExitStack() as tracing:
        clock.switch("other")
        for number in range(first, schedule.steps + 1):
            if number == max(profiled.start, first) and number in profiled:
                tracing.enter_context(jax.profiler.trace(traces))
            with clock.phase("input"):
                batch = next(batches)
            with clock.phase("compile" if number == first else "other"):
                with validator.compiling(batch) if number == first else nullcontext():
                    metrics = trainer.advance(batch)
                if number == first:
                    sync.warm_up()
                clock.sent(metrics.loss, then=functools.partial(log, number, metrics))
            profiler.loop_began()
            clock.wait(AHEAD)  # sync, on an earlier step
            if number + 1 == profiled.stop:
                clock.wait()  # sync, so that the trace holds the whole step
                tracing.close()
            asked = sync.at(number, requests)
            if asked.diverged:
                break
            if schedule.saves(number):
                with clock.phase("checkpoint"):
                    validator.wait_for_disk()  # or copies would pile up on the device
            with clock.phase("evaluate"):
                save = schedule.saves(number) or bool(asked.save or asked.signal)
                validator.send(number, batch, schedule.validates(number), save, schedule.patience)
                if validator.most_since_best() >= schedule.patience:
                    clock.wait()  # sync, only when this validation may be the last
            if asked.signal or (validator.progress.since_best >= schedule.patience):
                break
        clock.wait()  # sync
        with clock.phase("checkpoint"):
            validator.wait_for_disk()
    if validator.diverged:
        kept = (
            f"The checkpoint of step {validator.saved} is untouched" if validator.saved else "No checkpoint was written"
        )
        raise JaxtdError(
            f"The loss or its gradient is no longer finite, by step {number}. {kept}. "
            "Lower --optim.lr, set --optim.clip_norm 1, or use --train.precision float32."
        )
    return asked.signal


class StopOrSave(NamedTuple):
    """What one process may ask of all. They must do it at the same step, or the rest would hang."""

    signal: int = 0
    diverged: bool = False
    save: bool = False


class ProcessSync:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._largest = devices.map(lambda mine: lax.pmax(mine, AXIS))
        self._pending: Array | None = None

    def warm_up(self) -> None:
        if self._devices.processes > 1:
            self.at(0, StopOrSave)

    def at(self, step: int, mine: Callable[[], StopOrSave]) -> StopOrSave:
        """Among several processes, an answer is read a round after it was asked for, so that no one waits for it."""
        if self._devices.processes == 1:
            return mine()
        if step % AGREE_EVERY:
            return StopOrSave()
        earlier = self._pending
        self._pending = self._largest(self._devices.replicate(np.array(mine(), np.int32)))
        return StopOrSave() if earlier is None else StopOrSave(*self._devices.fetch(earlier).tolist())


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note SIGINT and SIGTERM, so that the loop can stop between steps. A second one acts at once."""
    caught: list[int] = []
    kinds = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _: object) -> None:
        caught.append(number)
        signal.signal(number, before[number])

    before = {int(kind): signal.signal(kind, note) or signal.SIG_DFL for kind in kinds}
    try:
        yield caught
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)

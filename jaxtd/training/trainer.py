"""The state on the devices, and the pmapped step that advances it."""

import statistics
import time
from collections.abc import Callable

import jax
from jax import Array

from jaxtd.data.loader import Batch
from jaxtd.models.weights import is_frozen, trained
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runtime.devices import Devices, without_transfers
from jaxtd.runtime.programs import Program
from jaxtd.training.step import Metrics, Step, from_checkpoint, to_checkpoint

_ENOUGH_STEPS = 50  # for a median


def mapped(step: Step, devices: Devices) -> Program:
    """The program that training runs."""
    return devices.map(step.train, donate=(0,))


class Trainer:
    def __init__(self, step: Step, devices: Devices, start: Checkpoint) -> None:
        self.step = step
        self.devices = devices
        self._train = mapped(step, devices)
        self.state = devices.replicate(from_checkpoint(start, step.optimiser.transformation, step.model.config))
        self.parameters = sum(array.size for name, array in start.weights.items() if name.startswith("params/"))
        self.trained_parameters = sum(array.size for array in trained(start.weights, step.model.config).values())
        self._compiled = False
        # Frozen parameters never change, so a checkpoint takes them from the host.
        self._frozen = {
            name: array
            for name, array in start.weights.items()
            if name.startswith("params/") and is_frozen(name, step.model.config)
        }

    def advance(self, batch: Batch[Array]) -> Metrics:
        """Send one step, without waiting for it."""
        with without_transfers(self._compiled):
            self.state, metrics = self._train(self.state, batch)
        self._compiled = True
        return metrics

    def lower(self, batch: Batch[Array]) -> jax.stages.Lowered:
        return self._train.lower(self.state, batch)

    def snapshot(self) -> Callable[[Progress], Checkpoint]:
        """Queue a copy of the state as it will be after the steps sent so far. The result fetches it."""
        changing = {name: array for name, array in self.state.weights.items() if name not in self._frozen}
        fetch = self.devices.snapshot(self.state._replace(weights=changing))

        def checkpoint(progress: Progress) -> Checkpoint:
            fetched = fetch()
            return to_checkpoint(fetched._replace(weights=fetched.weights | self._frozen), progress)

        return checkpoint

    def time_step(self, batch: Batch[Array], seconds: float, least: int = 3) -> float:
        """Seconds for a step on a resident batch. It trains, so the state is no longer the run's afterwards."""
        times: list[float] = []
        pending = self.advance(batch)
        last = None
        while len(times) < least or (sum(times) < seconds and len(times) < _ENOUGH_STEPS):
            earlier = pending
            pending = self.advance(batch)  # one step ahead, as in the loop
            earlier.loss.block_until_ready()
            now = time.perf_counter()
            times += [now - last] if last else []
            last = now
        pending.loss.block_until_ready()
        return statistics.median(times)

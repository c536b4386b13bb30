"""Labelled examples from the cache through a model, on all devices: for validation, folds and `eval`."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import grain
import numpy as np
from jax import Array

from jaxtd.data import measured
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example, for_evaluation, joined, verdicts
from jaxtd.data.loader import Batch, FrameInputs, HostBatch, Loader
from jaxtd.inference.network import Network, batch_size
from jaxtd.models.weights import Weights
from jaxtd.profiling.clock import AHEAD, Clock
from jaxtd.runtime.devices import Devices, without_transfers
from jaxtd.runtime.programs import Program
from jaxtd.tasks.task import Task


class Runner:
    """It feeds examples to what `network.forward` made, and does not wait for the results unless it is asked to."""

    def __init__(self, program: Program, task: Task, loader: Loader, devices: Devices, clock: Clock) -> None:
        self.task = task
        self.sampler = loader.sampler
        self._forward = program
        self._loader = loader
        self._devices = devices
        self._clock = clock
        self._compiled = False

    def compile(self, weights: Weights, batch: Batch[Array]) -> None:
        """It reads only their shapes and places."""
        self._forward.compile(weights, batch.inputs, batch.mask)

    def batches(self, examples: Sequence[Example], view: float = 0.5) -> grain.MapDataset[HostBatch]:
        return self._loader.evaluation(for_evaluation(examples, self._loader.sampler), view)

    def predict(self, weights: Weights, examples: Sequence[Example], views: int = 1) -> np.ndarray:
        """A row for each clip or frame. Several `views` are spread evenly in time, and averaged."""
        by_view: list[list[np.ndarray]] = [[] for _ in range(views)]
        for view, outputs in enumerate(by_view):
            batches = self.batches(examples, (view + 0.5) / views)
            with self._loader.ahead(batches, self._devices.split) as placed:
                self.send(weights, placed, outputs.append)
        self._clock.wait()  # sync
        return self.predicted(by_view, examples)

    def send_all(
        self, weights: Weights, examples: Sequence[Example], batches: Iterator[Batch[Array]]
    ) -> list[np.ndarray]:
        """Queue one pass over `examples`, whose batches come next. The list fills as the results arrive."""
        outputs: list[np.ndarray] = []
        self.send(weights, itertools.islice(batches, len(self.batches(examples))), outputs.append)
        return outputs

    def send(self, weights: Weights, batches: Iterable[Batch[Array]], then: Callable[[np.ndarray], None]) -> None:
        """Queue the batches. `then` gets each one's outputs, on the clock's thread."""
        clock = self._clock

        def arrived(outputs: Array) -> None:
            then(self._devices.fetch(outputs))

        for batch in batches:
            with clock.phase(clock.current if self._compiled else "compile"), without_transfers(self._compiled):
                outputs = self._forward(weights, batch.inputs, batch.mask)
                clock.sent(outputs, "evaluate", functools.partial(arrived, outputs))
            self._compiled = True
            clock.wait(AHEAD)  # sync, on an earlier batch

    def predicted(self, by_view: Sequence[Sequence[np.ndarray]], examples: Sequence[Example]) -> np.ndarray:
        sampler = self._loader.sampler
        outputs = np.stack([joined(np.concatenate(batches), examples, sampler, self.task) for batches in by_view])
        return measured.with_classes(self.task.activate(outputs).mean(0), verdicts(examples))


def of_examples(
    network: Network, cache: FrameCache, examples: Sequence[Example], clock: Clock, views: int = 1
) -> np.ndarray:
    """A row for each of those clips, or each of their frames."""
    size = batch_size(network.record, len(for_evaluation(examples, cache.sampler)), network.devices.count)
    loader = Loader(FrameInputs(cache), cache.sampler, size)
    runner = Runner(network.forward, network.task, loader, network.devices, clock)
    return runner.predict(network.replicated, examples, views)

"""`jaxtd.watch`: the accounting and the verdict for someone's own JAX loop."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TypedDict, TypeVar

import jax

from jaxtd.profiling import verdict
from jaxtd.profiling.history import Load, card_in_words
from jaxtd.profiling.profiler import Profiler
from jaxtd.runtime import compilation
from jaxtd.runtime.terminal import say

T = TypeVar("T")


class WatchSummary(TypedDict, total=False):
    wall_seconds: float
    time: dict[str, float]
    gpus: Load | None
    warnings: list[str]
    steps: int
    clips_per_second: float | None
    verdict: dict[str, object]


class Watched:
    def __init__(self, profiler: Profiler, batch_size: int | None) -> None:
        self._profiler, self._clock = profiler, profiler.clock
        self._batch_size = batch_size
        self.summary: WatchSummary = {}  # filled when the `with` block ends

    def batches(self, loader: Iterable[T]) -> Iterator[T]:
        """The batches of `loader`, with the wait for each measured. Use it again for each epoch."""
        self._clock.switch("input")
        try:
            for batch in loader:
                self._clock.switch("other")
                if self._batch_size is None:
                    self._batch_size = next(
                        (leaf.shape[0] for leaf in jax.tree.leaves(batch) if getattr(leaf, "ndim", 0)), 0
                    )
                yield batch
                self._clock.switch("input")
        finally:
            self._clock.switch("other")

    def step(self, result: object) -> None:
        """Call right after sending a step, with something that it returns and that is not donated later, such as
        its loss. It does not wait."""
        self._clock.sent(next(iter(jax.tree.leaves(result)), None))
        self._profiler.loop_began()


@contextmanager
def watch(*, batch_size: int | None = None) -> Iterator[Watched]:
    """Measure how busy a loop keeps its devices, and print the verdict at the end. `batch_size` is the clips in a
    step; by default, the first axis of the first batch.

    Example:
        with jaxtd.watch() as watched:
            for batch in watched.batches(loader):
                state, loss = step(state, batch)
                watched.step(loss)
        watched.summary["verdict"]["bound"]
    """
    devices = jax.local_devices()
    with closing(Profiler(devices)) as profiler, compilation.reported_to(profiler.on_compilation):
        watched = Watched(profiler, batch_size)
        yield watched
        profiler.clock.wait()
        steady, size = profiler.clock.steady(), watched._batch_size
        on_cpu = devices[0].platform == "cpu"
        judged = verdict.judge(verdict.Measurements(steady, size, on_cpu=on_cpu) if steady else None)
        spent = profiler.account()
        watched.summary = {
            "wall_seconds": spent.wall_seconds,
            "time": spent.time,
            "gpus": spent.gpus,
            "warnings": spent.warnings,
            "steps": profiler.clock.read().steps,
            "clips_per_second": verdict.rate(steady, size),
            "verdict": dataclasses.asdict(judged),
        }
    for card in spent.gpus["cards"] if spent.gpus else ():
        say(card_in_words(card))
    say(verdict.in_words(judged, watched.summary["clips_per_second"]))

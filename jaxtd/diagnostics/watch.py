"""`jaxtd.watch`: the accounting and the verdict for someone's own loop, in JAX, PyTorch, TensorFlow or Keras."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, TypedDict, TypeVar

from jaxtd.diagnostics import frameworks
from jaxtd.profiling import verdict
from jaxtd.profiling.history import Load, card_in_words
from jaxtd.profiling.profiler import Profiler
from jaxtd.runtime import compilation
from jaxtd.runtime.terminal import say

if TYPE_CHECKING:
    import keras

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
    def __init__(self, profiler: Profiler, batch_size: int | None, at_end: ExitStack) -> None:
        self._profiler = profiler
        self._clock = profiler.clock
        self._batch_size = batch_size
        self._at_end = at_end
        self._latest_clips = 0
        self._first_clips = 0
        self._clips = 0  # of all steps
        self.summary: WatchSummary = {}  # filled when the `with` block ends

    def batches(self, loader: Iterable[T]) -> Iterator[T]:
        """The batches of `loader`, with the wait for each measured. Use it again for each epoch."""
        self._clock.switch("input")
        try:
            for batch in loader:
                self._clock.switch("other")
                self._latest_clips = frameworks.clips_in(batch)
                self._first_clips = self._first_clips or self._latest_clips
                # An epoch's last batch is often smaller, and needs a program of its own.
                self._profiler.expects_compiling = self._latest_clips < self._first_clips
                yield batch
                self._clock.switch("input")
        finally:
            self._clock.switch("other")

    def step(self, result: object) -> None:
        """Call right after sending a step, with something that it returns and that is not donated later, such as
        its loss. In PyTorch, that is after the optimiser's step. It does not wait."""
        self._sent(result, self._latest_clips)

    def keras_callback(self) -> "keras.callbacks.Callback":
        """For `model.fit`, in place of `batches` and `step`."""
        from jaxtd.diagnostics.keras_callback import Watching

        self._profiler.expects_compiling = True  # Keras's own small programs share their names.
        return self._at_end.enter_context(closing(Watching(self._clock, self._sent)))

    def _sent(self, result: object, clips: int) -> None:
        if self._profiler.hardware is None and (hardware := frameworks.hardware_of(result)):
            self._profiler.runs_on(hardware)
        self._clock.sent(frameworks.pending(result))
        self._clips += clips
        self._profiler.loop_began()

    def _sum_up(self) -> None:
        self._clock.wait()
        steady = self._clock.steady()
        steps = self._clock.read().steps
        size = self._batch_size or self._clips / max(steps, 1)
        on_cpu = bool(self._profiler.hardware and self._profiler.hardware.on_cpu)
        judged = verdict.judge(verdict.Measurements(steady, size, on_cpu=on_cpu) if steady else None)
        spent = self._profiler.account()
        self.summary = {
            "wall_seconds": spent.wall_seconds,
            "time": spent.time,
            "gpus": spent.gpus,
            "warnings": spent.warnings,
            "steps": steps,
            "clips_per_second": verdict.rate(steady, size),
            "verdict": dataclasses.asdict(judged),
        }
        for card in spent.gpus["cards"] if spent.gpus else ():
            say(card_in_words(card))
        say(verdict.in_words(judged, self.summary["clips_per_second"]))


@contextmanager
def watch(*, batch_size: int | None = None) -> Iterator[Watched]:
    """Measure how busy a loop keeps its devices, and print the verdict at the end, or after Ctrl-C. `batch_size` is
    the clips in a step; by default, the first axis of the batches.

    Example:
        with jaxtd.watch() as watched:
            for batch in watched.batches(loader):
                state, loss = step(state, batch)
                watched.step(loss)
        watched.summary["verdict"]["bound"]
    """
    with ExitStack() as stack:
        profiler = stack.enter_context(closing(Profiler()))
        if sys.modules.get("jax"):
            stack.enter_context(compilation.reported_to(profiler.on_compilation))
        watched = Watched(profiler, batch_size, stack)
        try:
            yield watched
        except KeyboardInterrupt:
            watched._sum_up()
            raise
        watched._sum_up()

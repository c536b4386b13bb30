"""What is done with each step's metrics: the log, the progress line, a user's tracker. The loop waits for none."""

import contextvars
import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from jaxtd.errors import JaxtdError, counted
from jaxtd.profiling import verdict
from jaxtd.profiling.profiler import Profiler
from jaxtd.runs.metrics import Line, MetricsLog
from jaxtd.runtime.terminal import say, shown, warn
from jaxtd.tasks.losses import Loss
from jaxtd.tasks.results import Metric, Scores
from jaxtd.training.schedule import Schedule
from jaxtd.training.step import Metrics

WINDOW = 100  # steps over which learning is judged
SHOWN = 10  # steps that the progress line averages


class MetricsLogger:
    """Without a `log`, another process writes the run, and this one only counts skipped updates."""

    def __init__(
        self,
        schedule: Schedule,
        loss_function: Loss,
        metric: Metric,
        batch_size: int,
        profiler: Profiler,
        log: MetricsLog | None,
        show: Callable[..., None],
    ) -> None:
        self._schedule = schedule
        self._loss_function = loss_function
        self._metric = metric
        self._batch_size = batch_size
        self._clock = profiler.clock
        self._alarms = profiler.alarms
        self._log = log
        self._show = show
        self._recent: deque[dict[str, np.ndarray]] = deque(maxlen=WINDOW)
        self._before = self._clock.read()
        self.skipped = 0  # updates in a row

    def step(self, number: int, metrics: Metrics) -> None:
        """`metrics` are on the host."""
        self.skipped = 0 if math.isfinite(metrics.grad_norm + metrics.loss) else self.skipped + 1
        if not self._log:
            return
        values = {name: np.asarray(value) for name, value in {"loss": metrics.loss, **metrics.task}.items()}
        numbers = [name for name, value in values.items() if value.ndim == 0]
        self._recent.append(values)
        if len(self._recent) == WINDOW and number % SHOWN == 0:
            means = {name: np.mean([earlier[name] for earlier in self._recent], 0) for name in values}
            for kind, message in self._loss_function.alarms(means, WINDOW).items():
                self._alarms.raise_once(kind, message)
        if self._schedule.logs(number):
            now = self._clock.read()
            span = now - self._before
            self._before = now
            self._log.write(
                number,
                **{name: float(values[name]) for name in numbers},
                grad_norm=float(metrics.grad_norm),
                lr=float(metrics.lr),
                clips_per_second=verdict.rate(span, self._batch_size),
                busy=span.busy,
            )
        self._show(number, self._detail(numbers), line=number in (1, self._schedule.steps))

    def validation(self, number: int, scores: Scores, is_best: bool, own: Mapping[str, float | None]) -> None:
        """`own` are the values of train.metrics."""
        if self._log:
            key, title, spec, *_ = self._metric
            score = self._metric.of(scores)
            values = {"loss": scores.loss, key: score, **own}
            self._log.write(number, **{f"val_{name}": value for name, value in values.items()})
            best = " (best)" if is_best else ""
            more = "".join(f", {name} {shown(value, '.4g')}" for name, value in own.items())
            say(f"step {number}: validation {title} {shown(score, spec)}, loss {scores.loss:.3f}{more}{best}")

    def _detail(self, names: list[str]) -> str:
        latest = list(self._recent)[-SHOWN:]
        steady = self._clock.steady()
        means = (f"{name} {sum(float(values[name]) for values in latest) / len(latest):.3f}" for name in names)
        rate = shown(verdict.rate(steady, self._batch_size), ",.1f")
        busy = shown(steady.busy if steady else None, ".0%")
        return f"{'  '.join(means)}  {rate} {self._metric.batched}/s  busy {busy}"


Callback = Callable[[Line], object]


def ignore(line: Line) -> None:
    pass


@contextmanager
def relay(callback: Callback | None) -> Iterator[Callback]:
    """Yields a function that never waits. `callback` gets its lines in order, and all of them before this ends."""
    if callback is None:
        yield ignore
        return
    if not callable(callback):
        raise JaxtdError(f"on_metrics is {callback!r}, but must be a function of one dictionary, such as wandb.log.")
    lines: queue.SimpleQueue[Line | None] = queue.SimpleQueue()

    def deliver() -> None:
        failed = False
        while line := lines.get():
            step = line["step"]
            try:
                callback(line)
            except BaseException as error:  # even sys.exit
                if not failed:
                    warn(f"on_metrics raised {error!r} at step {step}. The run goes on, and metrics.jsonl is whole.")
                failed = True

    # A daemon, so that a tracker that hangs cannot keep the process alive after Ctrl-C.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(deliver,), name="on_metrics", daemon=True)
    thread.start()
    try:
        yield lines.put
    finally:
        lines.put(None)
        thread.join(2)
        if thread.is_alive():
            say(f"Waiting for on_metrics to take {counted(lines.qsize(), 'line')}. Ctrl-C is safe for the run.")
            thread.join()

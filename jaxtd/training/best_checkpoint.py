"""Validating during training, and choosing the checkpoint that a run reports."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.config.schema import TrainConfig
from jaxtd.data.examples import Example, for_evaluation, rows
from jaxtd.data.loader import Batch
from jaxtd.errors import JaxtdError
from jaxtd.inference.heatmaps import ReportHeatmaps
from jaxtd.inference.runner import Runner
from jaxtd.runs import checkpoints
from jaxtd.runs.checkpoints import Progress, Saver
from jaxtd.runs.directory import Run
from jaxtd.runtime.terminal import warn
from jaxtd.tasks.results import Metric, Scores
from jaxtd.training import own_metrics
from jaxtd.training.build import Components
from jaxtd.training.callbacks import MetricsLogger
from jaxtd.training.finish import Fitted
from jaxtd.training.trainer import Trainer

CHECKPOINT_SECONDS = 120.0
MOST_TRAINING_SCORED = 200  # clips, or windows
_CHOSE_CHECKPOINT = (
    "The validation clips chose this checkpoint, so their score is no score on new data. Test clips give one."
)


def rank_of(scores: Scores, metric: Metric) -> tuple[float, ...]:
    """The checkpoint with the highest is the best. The loss breaks ties."""
    return metric.of(scores) or 0, -scores.loss


class Validator:
    """Validations and checkpoints are queued behind a step, and concluded on the clock's thread while later steps run.

    Results arrive in the order sent, so what is best does not depend on timing. `batches` repeat the validation
    `examples`. Only the process with a `saver` writes checkpoints.
    """

    def __init__(
        self,
        trainer: Trainer,
        runner: Runner,
        examples: Sequence[Example],
        batches: Iterator[Batch[Array]],
        saver: Saver | None,
        logger: MetricsLogger,
        start: Progress,
    ) -> None:
        self._trainer = trainer
        self._runner = runner
        self._examples = examples
        self._batches = batches
        self._saver = saver
        self._logger = logger
        self._last_save = time.monotonic()
        self._sent = start.since_best  # validations
        self._best = 0  # the number of the best among them
        self.progress = start  # as of the latest result that has arrived
        self.saved = start.step
        self.predicted: np.ndarray | None = None  # in the latest validation
        self.diverged = False  # the weights gave outputs that are not finite

    @contextlib.contextmanager
    def compiling(self, batch: Batch[Array]) -> Iterator[None]:
        """Compile the evaluation on another core, while the first step compiles within this."""
        # The step takes the weights' memory, so the other thread gets their shapes.
        shapes = jax.tree.map(
            lambda each: jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=each.sharding),
            (self._trainer.state.weights, batch),
        )
        with ThreadPoolExecutor(1, "compiling") as pool:
            if self._trainer.devices.processes == 1:  # several must compile in the same order
                pool.submit(self._runner.compile, *shapes)  # a failure shows again in `_warm_up`
            yield
        self._warm_up(batch)

    def _warm_up(self, batch: Batch[Array]) -> None:
        """Compile now what the first validation would otherwise hold the steps up for."""
        self._runner.send(self._trainer.state.weights, [batch], lambda _: None)
        if self._saver:
            self._trainer.snapshot()

    def send(self, step: int, batch: Batch[Array], validate: bool, save: bool, patience: float) -> None:
        weights = self._trainer.state.weights
        task = self._runner.task
        validate = validate and bool(self._examples)
        if not (validate or save):
            return
        snapshot = self._trainer.snapshot() if self._saver else None
        outputs = self._runner.send_all(weights, self._examples, self._batches) if validate else []
        self._sent += validate
        number = self._sent

        def conclude(trial: np.ndarray) -> None:
            self.diverged |= not np.isfinite(trial).all()
            if self.diverged:
                return
            progress = self.progress._replace(step=step)
            is_best = False
            if validate:
                self.predicted = self._runner.predicted([outputs], self._examples)
                clips = [example.scored() for example in self._examples]
                targets = rows(self._examples)
                scores = task.score(self.predicted, targets, clips)
                if self._trainer.step.config.loss:
                    scores = dataclasses.replace(scores, loss=self._own_loss(np.concatenate(outputs)))
                rank = rank_of(scores, task.metric)
                is_best = progress.best_score is None or rank > progress.best_score
                if is_best:
                    progress = Progress(step, step, rank)
                    self._best = number
                progress = progress._replace(since_best=number - self._best)
                self._logger.validation(step, scores, is_best, own_metrics.of(task, self.predicted, targets))
            self.progress = progress
            if save or is_best or progress.since_best >= patience:
                self.saved = step
                self._last_save = time.monotonic()
                if self._saver and snapshot:
                    self._saver.save(lambda: snapshot(progress), is_best)

        # A step's loss comes before its update, so the weights are tried before they are kept.
        self._runner.send(weights, [batch], conclude)

    def _own_loss(self, outputs: np.ndarray) -> float:
        """The user's, on the validation clips' windows, and averaged as in training."""
        sampler = self._runner.sampler
        loss = self._trainer.step.loss_function
        size = self._trainer.step.config.batch_size
        targets = np.array([window.usual_target(sampler) for window in for_evaluation(self._examples, sampler)])
        total = weight = 0.0
        # In batches, since a loss may set the clips of one against each other.
        for start in range(0, len(targets), size):
            true = jnp.asarray(targets[start : start + size])
            weights = loss.weights(true)
            losses = loss.losses(jnp.asarray(outputs[start : start + len(true)]), true)
            total += float(jnp.where(weights > 0, weights * losses, 0).sum())
            weight += float(weights.sum())
        return total / weight if weight else math.nan

    def most_since_best(self) -> int:
        """What `since_best` will be if no validation under way is a new best."""
        return self._sent - self._best

    def claim_timed_checkpoint(self) -> bool:
        """True once each time that one falls due."""
        due = bool(self._saver and self._saver.is_idle()) and time.monotonic() - self._last_save > CHECKPOINT_SECONDS
        if due:
            self._last_save = time.monotonic()
        return due

    def wait_for_disk(self) -> None:
        if self._saver:
            self._saver.wait()


def reported_step(train: TrainConfig, progress: Progress) -> int:
    return progress.best_step if train.patience and train.restore_best and progress.best_step else progress.step


def fitted(parts: Components, run: Run, progress: Progress, last: np.ndarray | None, heat_seconds: float) -> Fitted:
    """`last` holds the last step's validation predictions, if the loop has them."""
    record = parts.record
    train = record.config.train
    devices = parts.trainer.devices
    step = reported_step(train, progress)
    weights = {progress.step: parts.trainer.state.weights}
    has_earlier_best = progress.best_step and progress.best_step != progress.step
    if has_earlier_best and (parts.runner.task.decoder or step != progress.step):
        devices.barrier()  # The first process has written it.
        try:
            best = checkpoints.load(run.checkpoints, "best")
            weights[best.progress.step] = devices.replicate(best.weights)
        except JaxtdError as error:
            if step != progress.step:
                raise
            warn(f"the best checkpoint gets no thresholds of its own. {error}")

    def predict(at: int, examples: Sequence[Example]) -> np.ndarray:
        if last is not None and at == progress.step and examples is parts.dataset.splits["val"]:
            return last
        return parts.runner.predict(weights[at], examples)

    return Fitted(
        record,
        step,
        {at: functools.partial(predict, at) for at in weights},
        lambda: ReportHeatmaps(record, devices.fetch(weights[step]), parts.dataset.cache, heat_seconds),
        [_CHOSE_CHECKPOINT] if train.patience and train.restore_best else [],
        min(MOST_TRAINING_SCORED, progress.step * parts.loader.size / 8),  # It costs little beside the training.
    )

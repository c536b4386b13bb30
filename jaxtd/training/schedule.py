"""How long a run is, and at which steps it validates, saves and logs."""

import math
from dataclasses import dataclass

from jaxtd.config.loading import profiled_steps
from jaxtd.config.schema import DEFAULT_EPOCHS, Config

FEWEST_STEPS_BETWEEN = 50  # By default, validations are at least this far apart.


@dataclass(frozen=True)
class Schedule:
    """Steps count from 1."""

    steps: int
    eval_every: int
    checkpoint_every: int | None  # None: by the clock
    log_every: int
    patience: float  # validations without a new best
    profiled: range

    @classmethod
    def of(cls, config: Config, training_clips: int) -> "Schedule":
        train = config.train
        return cls(
            train.steps or math.ceil((train.epochs or DEFAULT_EPOCHS) * training_clips / train.batch_size),
            train.eval_every or max(math.ceil(training_clips / train.batch_size), FEWEST_STEPS_BETWEEN),
            train.checkpoint_every,
            train.log_every,
            train.patience or math.inf,
            profiled_steps(config),
        )

    def validates(self, step: int) -> bool:
        return step % self.eval_every == 0 or step == self.steps

    def validations_after(self, step: int) -> int:
        return math.ceil(self.steps / self.eval_every) - step // self.eval_every

    def saves(self, step: int) -> bool:
        return step % (self.checkpoint_every or self.steps) == 0 or step == self.steps

    def logs(self, step: int) -> bool:
        return step % self.log_every == 0 or step in (1, self.steps)

    def is_over(self, step: int, since_best: int) -> bool:
        return step >= self.steps or since_best >= self.patience

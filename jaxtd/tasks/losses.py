"""The losses that training minimises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxtd.config import custom
from jaxtd.config.schema import Code, Config
from jaxtd.errors import JaxtdError, some

if TYPE_CHECKING:
    from jax import Array


Outputs = TypeVar("Outputs", np.ndarray, "Array")  # on the host, or on a device
LARGEST_JUMP = 4.0  # of a log probability between frames, as in MS-TCN (Abu Farha and Gall, CVPR 2019)


class Loss(ABC):
    """What training minimises. Its methods run on each device, for that device's clips."""

    @abstractmethod
    def losses(self, outputs: Float[Array, "clips ..."], targets: Shaped[Array, "clips ..."]) -> Float[Array, " clips"]:
        """For each clip."""

    def weights(self, targets: Shaped[Array, "clips ..."]) -> Float[Array, " clips"]:
        """Of the clips' losses, in their mean."""
        import jax.numpy as jnp

        return jnp.ones(len(targets))

    def metrics(self, outputs: Array, targets: Array) -> dict[str, Array]:
        """Means over the clips. Those that are single numbers are logged."""
        return {}

    def alarms(self, recent: Mapping[str, np.ndarray], steps: int) -> dict[str, str]:
        """Warnings by kind, from the means of the loss and the metrics over the last `steps`. Runs on the host."""
        return {}

    def smoothed(self, weight: float) -> Loss:
        """A model of events also pays for changing its answer between frames, so that it makes fewer fragments."""
        return self


def checked_losses(returned: object, clips: int) -> Float[Array, " clips"]:
    """What a user's own loss returned."""
    import jax.numpy as jnp

    losses = jnp.asarray(returned)
    if jnp.shape(losses) not in ((clips,), (clips, 1)):
        raise JaxtdError(
            f"train.loss returned shape {jnp.shape(losses)}, but must return a loss for each of {clips} clips."
        )
    return losses.reshape(clips)


@dataclass(frozen=True)
class CrossEntropy(Loss):
    classes: tuple[str, ...]
    class_weights: np.ndarray
    shares: np.ndarray  # of the classes in the weighted training set
    custom_loss: Code | None
    smoothing: float = 0.0

    def weights(self, targets: Int[Array, " clips"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        return jnp.array(self.class_weights, jnp.float32)[targets]

    def losses(self, outputs: Float[Array, "clips logits"], targets: Int[Array, " clips"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        if self.custom_loss is None:
            logs = log_probabilities(outputs)
            true = jnp.take_along_axis(logs, targets[:, None], 1)[:, 0]
            return -((1 - self.smoothing) * true + self.smoothing * logs.mean(-1)) if self.smoothing else -true
        return checked_losses(custom.resolve(self.custom_loss)(outputs, targets), len(targets))

    def metrics(self, outputs: Array, targets: Array) -> dict[str, Array]:
        import jax

        predicted = log_probabilities(outputs).argmax(-1)
        return {
            "accuracy": (predicted == targets).mean(),
            "called": jax.nn.one_hot(predicted, len(self.classes)).mean(0),
        }

    def alarms(self, recent: Mapping[str, np.ndarray], steps: int) -> dict[str, str]:
        shares = (1 - self.smoothing) * self.shares + self.smoothing / len(self.shares)
        alarms = {}
        chance = -sum(share * np.log(share) for share in shares if share)
        if self.custom_loss is None and recent["loss"] > 0.98 * chance:
            alarms["chance"] = (
                f"the loss has stayed at chance ({chance:.3f}) for {steps} steps. Try another --optim.lr or a recipe "
                "such as finetune_motion, and look at `jaxtd inspect --sheet`."
            )
        if np.count_nonzero(recent["called"]) == 1:
            alarms["one class"] = (
                f"every clip of the last {steps} steps was called {self.classes[recent['called'].argmax()]}. "
                "If classes are uneven, try --train.class_weights balanced."
            )
        return alarms


@dataclass(frozen=True)
class MeanOverKnown(Loss):
    each: Callable[[Array, Array], Array]  # the loss of every output, given targets without NaN
    custom_loss: Code | None
    for_custom: Callable[[Array], Array] = lambda outputs: outputs  # puts outputs in the targets' units
    frame_logs: Callable[[Array], Array] | None = None  # the log probabilities, where frames make events

    def weights(self, targets: Float[Array, "clips ... names"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        return jnp.isfinite(targets).reshape(len(targets), -1).sum(1).astype(jnp.float32)

    def losses(self, outputs: Array, targets: Float[Array, "clips ... names"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        if self.custom_loss:
            return checked_losses(custom.resolve(self.custom_loss)(self.for_custom(outputs), targets), len(targets))
        known = jnp.where(jnp.isfinite(targets), self.each(outputs, jnp.nan_to_num(targets)), 0)
        return known.reshape(len(targets), -1).sum(1) / jnp.maximum(self.weights(targets), 1)

    def smoothed(self, weight: float) -> Loss:
        import jax
        import jax.numpy as jnp

        if not (weight and (frame_logs := self.frame_logs)):
            return self

        def each(outputs: Array, true: Array) -> Array:
            logs = frame_logs(outputs)
            before = jax.lax.stop_gradient(jnp.concatenate([logs[:, :1], logs[:, :-1]], 1))
            return self.each(outputs, true) + weight * jnp.minimum((logs - before) ** 2, LARGEST_JUMP**2)

        return replace(self, each=each)


def log_probabilities(logits: Outputs) -> Outputs:
    """A single logit is the second class's, against 0 for the first."""
    if logits.shape[-1] == 1:
        xp = logits.__array_namespace__()
        logits = xp.concatenate([xp.zeros_like(logits), logits], -1)
    if isinstance(logits, np.ndarray):
        with np.errstate(invalid="ignore"):  # weights that diverged are reported elsewhere
            return logits - np.logaddexp.reduce(logits, -1, keepdims=True)
    import jax

    return jax.nn.log_softmax(logits)


def safe_log(probabilities: Outputs, least: float = 1e-30) -> Outputs:
    xp = probabilities.__array_namespace__()
    return xp.log(xp.maximum(probabilities, least))


def class_weights(config: Config, names: Sequence[str], balanced: np.ndarray) -> np.ndarray:
    """What train.class_weights asks for."""
    given = config.train.class_weights
    if isinstance(given, str):
        return balanced if given == "balanced" else np.ones(len(names))
    if len(given) != len(names) or not any(given):
        raise JaxtdError(f"train.class_weights needs a weight for each of {some(names, 10)}, and not all 0.")
    return np.array(given)

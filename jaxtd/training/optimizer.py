"""The optax optimiser and its schedule."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxtd.config.schema import OptimConfig
from jaxtd.models.weights import Weights, in_encoder
from jaxtd.runtime.programs import argument

# Adam moves every weight by about the rate, so a unit with n inputs moves by n times that. At 25,088 inputs the
# cell saturates within a few steps; its rate is lowered to that of a unit with this many.
WIDEST = 512


class Optimizer(NamedTuple):
    transformation: optax.GradientTransformation
    schedule: optax.Schedule

    def rate(self, state: optax.OptState) -> Array:
        """Of the next update. A skipped one does not move the schedule on."""
        return jnp.asarray(self.schedule(state["rate"].count))


def schedule(config: OptimConfig, steps: int) -> optax.Schedule:
    """The rate of update `count`, from 0."""

    def rate(count: ArrayLike) -> Array:
        done = jnp.clip((count - argument(config.warmup)) / argument(max(steps - config.warmup, 1)), 0, 1)
        decay = {"constant": jnp.ones(()), "linear": 1 - done, "cosine": (1 + jnp.cos(jnp.pi * done)) / 2}[
            config.schedule
        ]
        # Unlike in Optax's warm-ups, the first update has a rate above 0.
        return argument(config.lr) * jnp.minimum((count + 1) / argument(max(config.warmup, 1)), 1) * decay

    return rate


def build(config: OptimConfig, steps: int) -> Optimizer:
    def kernels(weights: Weights) -> dict[str, bool]:
        return {name: array.ndim > 1 for name, array in weights.items()}

    def scale(name: str, update: Array) -> float:
        if in_encoder(name):
            return config.encoder_lr_scale
        return min(1, WIDEST / len(update)) if update.ndim == 2 and config.name != "sgd" else 1

    decay = optax.add_decayed_weights(config.weight_decay, kernels) if config.weight_decay else optax.identity()
    # The names go into checkpoints.
    chain = optax.named_chain(
        ("clip", optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()),
        ("l2", optax.identity() if config.name == "adamw" else decay),
        ("direction", optax.trace(0.9) if config.name == "sgd" else optax.scale_by_adam()),
        ("decay", decay if config.name == "adamw" else optax.identity()),
        (
            "layers",
            optax.stateless(lambda updates, _: {name: scale(name, u) * u for name, u in updates.items()}),
        ),
        ("rate", optax.scale_by_learning_rate(schedule(config, steps))),
    )
    return Optimizer(chain, schedule(config, steps))

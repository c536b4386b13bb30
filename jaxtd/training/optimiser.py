"""The optax optimiser and its schedule."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from jax import Array

from jaxtd.config.schema import OptimConfig
from jaxtd.models.classifier import Weights

# Adam moves every weight by about the rate, so a unit with n inputs moves by n times that. At 25,088 inputs the
# cell saturates within a few steps; its rate is lowered to that of a unit with this many.
WIDEST = 512


def schedule(config: OptimConfig, steps: int) -> Callable[[Array], Array]:
    """The rate of update `count`, from 0."""

    def rate(count: Array) -> Array:
        through = jnp.clip((count - config.warmup) / max(steps - config.warmup, 1), 0, 1)
        decay = {"constant": jnp.ones(()), "linear": 1 - through, "cosine": (1 + jnp.cos(jnp.pi * through)) / 2}
        return config.lr * jnp.minimum((count + 1) / max(config.warmup, 1), 1) * decay[config.schedule]

    return rate


def build(config: OptimConfig, steps: int) -> optax.GradientTransformation:
    def kernels(weights: Weights) -> dict[str, bool]:
        return {name: array.ndim > 1 for name, array in weights.items()}

    def scale(name: str, update: Array) -> float:
        if name.startswith("params/encoder/"):
            return config.encoder_lr_scale
        return min(1, WIDEST / len(update)) if update.ndim == 2 and config.name != "sgd" else 1

    decay = optax.add_decayed_weights(config.weight_decay, kernels) if config.weight_decay else optax.identity()
    # The names go into checkpoints.
    return optax.named_chain(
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

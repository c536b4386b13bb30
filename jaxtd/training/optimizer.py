"""The optax optimiser and its schedule."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxtd.config import custom
from jaxtd.config.schema import OptimConfig
from jaxtd.errors import JaxtdError
from jaxtd.models.weights import Weights, in_encoder
from jaxtd.runtime.programs import argument

# Adam moves every weight by about the rate, so a unit with n inputs moves by n times that. At 25,088 inputs the
# cell saturates within a few steps; its rate is lowered to that of a unit with this many.
WIDEST = 512


class Optimizer(NamedTuple):
    transformation: optax.GradientTransformationExtraArgs  # its update also takes the loss, as `value`
    schedule: optax.Schedule

    def rate(self, state: optax.OptState) -> Array:
        """Of the next update. A skipped one does not move the schedule on."""
        return jnp.asarray(self.schedule(state["rate"].count))


def schedule(config: OptimConfig, steps: int) -> optax.Schedule:
    """The rate of update `count`, from 0."""
    if custom.is_code(config.schedule):
        return _own_schedule(config)

    def rate(count: ArrayLike) -> Array:
        done = jnp.clip((count - argument(config.warmup)) / argument(max(steps - config.warmup, 1)), 0, 1)
        decay = {"constant": jnp.ones(()), "linear": 1 - done, "cosine": (1 + jnp.cos(jnp.pi * done)) / 2}[
            str(config.schedule)
        ]
        # Unlike in Optax's warm-ups, the first update has a rate above 0.
        return argument(config.lr) * jnp.minimum((count + 1) / argument(max(config.warmup, 1)), 1) * decay

    return rate


def build(config: OptimConfig, steps: int) -> Optimizer:
    if custom.is_code(config.name):
        return _own(config, schedule(config, steps))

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

    def zeros(weights: optax.Params) -> optax.OptState:
        """On the host, so that nothing is compiled for them."""
        return jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(chain.init, weights))

    return Optimizer(optax.GradientTransformationExtraArgs(zeros, chain.update), schedule(config, steps))


def _own_schedule(config: OptimConfig) -> optax.Schedule:
    rate = custom.resolve(config.schedule)
    try:
        jax.eval_shape(lambda count: jnp.asarray(rate(count)).reshape(()), jnp.int32(0))
    except (TypeError, ValueError) as error:
        raise JaxtdError(
            "optim.schedule must be a function from a step to a rate that JAX can trace, such as "
            f"optax.cosine_decay_schedule(1e-3, 1000). It raised {error!r}"
        ) from error
    return rate


def _own(config: OptimConfig, rates: optax.Schedule) -> Optimizer:
    """Nothing is added to it but a count of its updates."""
    given = custom.resolve(config.name)
    own = given(rates) if callable(given) else given
    if not isinstance(own, optax.GradientTransformation):
        raise JaxtdError(f"optim.name makes a {type(own).__name__}, but must make an optimiser, as optax.lion does.")
    chain = optax.named_chain(("own", own), ("rate", optax.scale_by_schedule(lambda _: 1)))

    def update(
        updates: optax.Updates, state: optax.OptState, params: optax.Params | None = None, **more: object
    ) -> tuple[optax.Updates, optax.OptState]:
        state = jax.tree.map(_with_key, state, jax.eval_shape(chain.init, params))
        updates, state = chain.update(updates, state, params, **more)
        return updates, jax.tree.map(_with_bits, state)

    init = jax.jit(lambda params: jax.tree.map(_with_bits, chain.init(params)))
    # One that came with its own rate does not tell it.
    return Optimizer(
        optax.GradientTransformationExtraArgs(init, update), rates if callable(given) else lambda _: np.nan
    )


def _with_bits(leaf: Array) -> Array:
    """A checkpoint cannot hold a random key, as noisy optimisers have, but can hold its bits."""
    return jax.random.key_data(leaf) if _is_key(jnp.asarray(leaf)) else leaf


def _with_key(leaf: Array, first: jax.ShapeDtypeStruct) -> Array:
    return jax.random.wrap_key_data(leaf) if _is_key(first) else leaf


def _is_key(leaf: Array | jax.ShapeDtypeStruct) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)

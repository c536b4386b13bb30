"""An nnx module inside the linen model. Flax's `ToLinen` takes no instances, and its paths are not all text."""

from typing import cast

import flax.linen as nn
import jax
from flax import nnx
from jax import Array

from jaxtd.config.custom import UsersCode
from jaxtd.models.sequence.modules import Offers, Windowed, asked_for, made, shaped


def apply(owner: Windowed, offers: Offers, features: Array, mask: Array, modes: Offers) -> Array:
    """The module's parameters are kept among `owner`'s, and all its other state with batch norm's."""
    training = bool(owner.axes)
    key = owner.make_rng("params") if owner.is_initializing() else jax.random.key(0)
    noise = nnx.Rngs(owner.make_rng("dropout") if training else key)
    module = owner.make
    if not isinstance(module, nnx.Module):
        module = cast(UsersCode, made(module, {**offers, "rngs": nnx.Rngs(key)}, [features.shape[-1], owner.hidden]))
    graph, keys, counts, params, others = nnx.split(module, nnx.RngKey, nnx.RngCount, nnx.Param, ...)  # type: ignore[misc]
    module = nnx.merge(
        graph,
        jax.tree.map(lambda old: jax.random.split(noise(), old.shape) if old.shape else noise(), keys),
        counts,
        jax.tree.map_with_path(lambda path, first: owner.param(_name(path), lambda _: first), params),
        jax.tree.map_with_path(lambda path, first: _state(owner, _name(path), first), others),
        copy=True,
    )
    if training:
        module.train()
        module.set_attributes(nnx.BatchNorm, axis_name=owner.axes, raise_if_not_found=False)
    else:
        module.eval()
    mask = shaped(mask, isinstance(module, nnx.MultiHeadAttention))
    outputs = module(features, **asked_for(module, {**modes, "mask": mask, "rngs": noise, "decode": False}))
    if training:
        for path, value in jax.tree.leaves_with_path(nnx.state(module, _is_state)):
            if owner.has_variable("batch_stats", _name(path)):
                owner.put_variable("batch_stats", _name(path), value)
    return outputs


def _is_state(path: object, value: object) -> bool:
    return not isinstance(value, nnx.RngState | nnx.Param)


def _state(owner: nn.Module, name: str, first: Array) -> Array:
    return jax.numpy.asarray(owner.variable("batch_stats", name, lambda: first).value)


def _name(path: jax.tree_util.KeyPath) -> str:
    """Checkpoints take both a dot and a slash for the end of a module's name."""
    names = [str(part.key) for part in path if isinstance(part, jax.tree_util.DictKey)]
    return "-".join(names)

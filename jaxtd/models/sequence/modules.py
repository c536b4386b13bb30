"""Any Flax module from `[batch, time, features]` to the same form, linen or nnx, as a sequence model.

The module always sees one whole window, in which a short clip is repeated. So no padding reaches it, whether or not
it heeds a mask, and its weights may depend on the window's length, as learnt positions do.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.module import InterceptorContext
from jax import Array
from jaxtyping import Bool, Float32

from jaxtd.config.custom import UsersCode
from jaxtd.errors import JaxtdError
from jaxtd.models.sequence.base import WholeSequenceModel

Offers = Mapping[str, object]  # arguments by name, for a function that has a parameter of that name


class Windowed(WholeSequenceModel):
    make: UsersCode = dataclasses.field(kw_only=True)  # a module, or its class, or a function that makes it

    def __call__(self, features: Array, mask: Array) -> Array:
        clips, time = mask.shape
        starts = jnp.arange((time + self.window - 1) // self.window) * self.window
        lengths = (mask.sum(1)[:, None] - starts)[..., None]
        offsets = jnp.arange(self.window)
        places = (starts[:, None] + offsets % jnp.maximum(lengths, 1)).reshape(clips, -1, 1)
        windows = jnp.take_along_axis(features, places, 1).reshape(-1, self.window, features.shape[-1])
        outputs = self.of_windows(windows, (offsets < lengths).reshape(-1, self.window))
        return jnp.take(outputs.reshape(clips, -1, outputs.shape[-1]), jnp.arange(time), 1)

    @nn.compact
    def of_windows(
        self, features: Float32[Array, "windows time features"], mask: Bool[Array, "windows time"]
    ) -> Float32[Array, "windows time hidden"]:
        training = bool(self.axes)
        modes = {"train": training, "training": training, "deterministic": not training}
        offers = modes | {"hidden": self.hidden, "bidirectional": self.both_ways}
        if is_nnx(self.make):
            from jaxtd.models.sequence import from_nnx  # It takes long to import.

            outputs = from_nnx.apply(self, offers, features, mask, modes)
        else:
            module = linen_module(self.make, offers, self.hidden).copy(parent=self, name="module")
            is_attention = isinstance(module, nn.MultiHeadDotProductAttention)
            with nn.intercept_methods(self._sharing_statistics):
                outputs = module(features, **asked_for(module, modes | {"mask": shaped(mask, is_attention)}))
        shape = getattr(outputs, "shape", ())
        if len(shape) != 3 or shape[:2] != mask.shape:
            raise JaxtdError(
                f"model.cell gave {shape or type(outputs).__name__} for features of the shape {features.shape}, but "
                "must give [batch, time, features] too. Leave it to model.readout to pool over time."
            )
        return outputs.astype(jnp.float32)

    @nn.nowrap
    def _sharing_statistics(
        self,
        call: Callable[..., object],
        inputs: tuple[Array, ...],
        options: dict[str, object],
        context: InterceptorContext,
    ) -> object:
        """A device may hold a single clip, so batch norm spans them all."""
        if isinstance(context.module, nn.BatchNorm) and self.axes:
            object.__setattr__(context.module, "axis_name", self.axes)
        return call(*inputs, **options)


def is_nnx(make: UsersCode) -> bool:
    kind = make.func if isinstance(make, functools.partial) else make
    ancestors = (kind if isinstance(kind, type) else type(kind)).__mro__
    if any(ancestor.__module__.startswith("flax.nnx") for ancestor in ancestors):
        return True
    return inspect.isfunction(kind) and "rngs" in inspect.signature(kind).parameters


def is_cell(make: UsersCode, hidden: int) -> bool:
    """Whether it makes a linen module that takes one frame at a time."""
    kind = make.func if isinstance(make, functools.partial) else make
    if is_nnx(make) or isinstance(make, nn.Module):
        return False
    if isinstance(kind, type):
        return hasattr(kind, "initialize_carry")
    offers = {"hidden": hidden, "bidirectional": False, "train": False, "training": False, "deterministic": True}
    return hasattr(linen_module(make, offers, hidden), "initialize_carry")


def linen_module(make: UsersCode, offers: Offers, hidden: int) -> nn.Module:
    """A linen module finds its input's width by itself, so a size that it asks for is its own."""
    if isinstance(make, nn.Module):
        return make
    module = made(make, {**offers, "parent": None, "name": None}, [hidden])
    if not isinstance(module, nn.Module):
        raise JaxtdError(f"model.cell makes a {type(module).__name__}, but must make a Flax module.")
    return module


def made(make: UsersCode, offers: Offers, sizes: list[int]) -> object:
    """`sizes` go to the first parameters that have neither a default nor an offer."""
    bound = make.keywords if isinstance(make, functools.partial) else {}
    arguments = {name: value for name, value in asked_for(make, offers).items() if name not in bound}
    parameters = _parameters(make)
    plain = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    unfilled = [each.name for each in plain if each.default is each.empty and each.name not in arguments]
    if unknown := unfilled[len(sizes) :]:
        raise JaxtdError(f"model.cell needs a value for {', '.join(unknown)}. Give that a default.")
    return make(**arguments, **dict(zip(unfilled, sizes)))


def asked_for(function: UsersCode, offers: Offers) -> dict[str, object]:
    return {each.name: offers[each.name] for each in _parameters(function) if each.name in offers}


def _parameters(function: UsersCode) -> list[inspect.Parameter]:
    """The metaclass of an nnx module hides those of its `__init__`."""
    kind = function.func if isinstance(function, functools.partial) else function
    if isinstance(kind, type):
        bound = function if isinstance(function, functools.partial) else functools.partial(kind)
        function = functools.partial(kind.__init__, None, *bound.args, **bound.keywords)  # type: ignore[misc]
    return list(inspect.signature(function).parameters.values())


def shaped(mask: Array, is_attention: bool) -> Array:
    """Flax's own attention takes a mask for each head and pair of frames."""
    return mask[:, None, None] if is_attention else mask

"""Where a model looks: Grad-CAM, with each place of a map weighted by its own gradient (HiResCAM).

Grad-CAM's mean gradient is the same thing where the head averages the map, and wrong where it flattens it.
"""

import itertools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.module import InterceptorContext
from jax import Array, lax
from jaxtyping import Float

from jaxtd import tasks
from jaxtd.inference.network import model_of, padded
from jaxtd.models.ensemble import weights_of
from jaxtd.models.focus import uncropped
from jaxtd.models.model import Inputs
from jaxtd.models.time_distributed import TIME
from jaxtd.models.weights import Weights
from jaxtd.reports.heatmap import Heat
from jaxtd.runs.record import Record
from jaxtd.runtime.programs import Program
from jaxtd.transforms import stream

SIDE = 7  # of a map that can show a place; the last of VGG and ResNet has it at 224 pixels
STOPS = 6  # at which the gradient is taken


class Map(NamedTuple):
    """One of the encoder's, for a frame."""

    number: int  # in the order of making; 0 is the image itself
    depth: int  # of the module that made it
    shape: tuple[int, ...]  # rows, columns

    @property
    def merit(self) -> tuple[int, ...]:
        """Fine enough, then a whole block's and not a branch's, then late. The image is the last resort."""
        return min(*self.shape, SIDE) if self.number else 1, not self.number, -self.depth, self.number


class GradCam:
    def __init__(self, record: Record, weights: Mapping[str, object]) -> None:
        """An ensemble shows where its first model looks."""
        if record.members:
            record = record.of_members()[0]
            weights = weights_of(0, 0, weights)
        self._model = model_of(record, "float32")  # float16's gradients would underflow
        self._record = record
        self._task = tasks.of(record)
        self._weights = jax.device_put(weights)
        self._shares = Program(self._gradient)

    def heat(self, frames: stream.Frames, length: int | None = None, focus: slice = slice(None)) -> Heat:
        """For one clip or window as the model takes it, which is padded to `length`.

        Of a run with an answer for each frame, those in `focus` are explained.
        """
        length = length or self._record.window
        count = stream.length(frames)
        explained = np.isin(np.arange(length), np.arange(count)[focus])
        clips = {each.name: padded(frames[each.name], length)[None] for each in self._model.streams}
        shares = np.asarray(self._shares(self._weights, clips, np.arange(length) < count, explained))
        # A change is shown on the frame that it leads to.
        shares = np.pad(np.nan_to_num(shares).clip(0), [(self._model.extra_frames, 0), (0, 0), (0, 0)])[:count]
        encoded = self._model.streams[0]
        return Heat(encoded.picture(frames[encoded.name]), shares)

    def _gradient(
        self, weights: Weights, frames: Inputs, mask: Array, explained: Array
    ) -> Float[Array, "steps rows columns"]:
        maps: list[Map] = []

        def note(made: Map, values: Array) -> Array:
            maps.append(made)
            return values

        with _at_each_map(note):
            features = jax.eval_shape(lambda: self._model.run(weights, frames, mask[None], method="encode"))
        chosen = max(maps, key=lambda made: made.merit)

        def outputs_at(gains: Array) -> Array:
            def amplify(made: Map, values: Array) -> Array:
                if made != chosen:
                    return values
                # The gradient by a place's gain sums gradient × activation over its channels. What all places of
                # all frames have in common is left out, since it points at none.
                step = lax.axis_index(TIME)
                steps = mask[self._model.extra_frames :]
                common = lax.psum(steps[step] * values.mean((1, 2), keepdims=True), TIME) / jnp.maximum(steps.sum(), 1)
                return values + gains[step, ..., None] * (values - common)

            with _at_each_map(amplify):
                return self._model.run(weights, frames, mask[None])[0]

        def saliency_target(outputs: Array) -> Array:
            if outputs.ndim > 1:  # With an answer for each frame, the other frames neither compete nor count.
                outputs = jnp.where(explained[:, None], outputs, lax.stop_gradient(outputs[explained.argmax()]))
            return self._task.saliency_target(outputs).sum()

        # A sure model is saturated, and flat just where it looked. So the gradient is averaged along the way from a
        # blank map (a gain of -1) to the real one, as in integrated gradients.
        ones = jnp.ones((features.shape[1], *chosen.shape))
        gains = (jnp.arange(STOPS) + 0.5) / STOPS - 1
        answer = jax.grad(saliency_target)(outputs_at(0 * ones))  # the real one, whatever the model says on the way
        shares = lax.map(lambda gain: jax.vjp(outputs_at, gain * ones)[1](answer)[0], gains).mean(0)
        if not self._model.config.focus:
            return shares
        return uncropped(shares[None], self._model.seen(frames)[0])[0]


def _at_each_map(change: Callable[[Map, Array], Array]) -> AbstractContextManager[None]:
    """While in this context, every map in the encoder goes through `change`. So any encoder works as it is."""
    numbers = itertools.count()

    def visit(values: object, depth: int) -> object:
        if isinstance(values, Array) and values.ndim == 4 and len(values) == 1:
            return change(Map(next(numbers), depth, values.shape[1:3]), values)
        return values

    def intercept(call: Callable[..., object], arguments: tuple, options: dict, at: InterceptorContext) -> object:
        path = at.module.path if at.method_name == "__call__" else ()
        if path == ("encoder",):
            arguments = (visit(arguments[0], 0), *arguments[1:])
        result = call(*arguments, **options)
        return visit(result, len(path)) if path[:1] == ("encoder",) else result

    return nn.intercept_methods(intercept)

"""Several models as one: the mean of their predictions. It is used as a `VideoModel` is, but is not trained."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxtd.models.model import Features, Inputs, Mask, VideoModel
from jaxtd.models.weights import Shapes, Weights, in_encoder
from jaxtd.transforms.stream import Streams

T = TypeVar("T")


def weights_of(number: int, encoder: int, weights: Mapping[str, T]) -> dict[str, T]:
    """One member's, under the names that it has alone. `encoder` is the member that holds its encoder."""
    named = ((name.partition("/"), array) for name, array in weights.items())
    return {
        name: array for (owner, _, name), array in named if owner == f"member{encoder if in_encoder(name) else number}"
    }


def weights_together(each: Sequence[Mapping[str, T]], encoders: Sequence[int]) -> dict[str, T]:
    return {
        f"member{number}/{name}": array
        for number, weights in enumerate(each)
        for name, array in weights.items()
        if encoders[number] == number or not in_encoder(name)
    }


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[VideoModel]
    encoders: Sequence[int]  # for each, the member whose features it takes
    streams: Streams
    combine: Callable[[list[Array]], Array]  # the members' outputs
    looped: bool = True  # members of one architecture run in a loop, and so are compiled once. ONNX cannot have it

    @property
    def extra_frames(self) -> int:
        return max(member.extra_frames for member in self.members)

    def clone(self, fused: bool | None = None, headless: bool | None = None) -> "Ensemble":
        first = self.members[0]
        fused = first.fused if fused is None else fused
        headless = first.headless if headless is None else headless
        return dataclasses.replace(self, members=[each.clone(fused=fused, headless=headless) for each in self.members])

    def shapes(self) -> Shapes:
        return weights_together([member.shapes() for member in self.members], self.encoders)

    def packed(self, weights: Mapping[str, object]) -> Weights:
        """Of the frozen encoders. The others may run in a loop, which would copy their weights in each call."""
        each = [
            member.packed(weights_of(number, number, weights))
            if self.encoders[number] == number and member.config.freeze == "all"
            else {}
            for number, member in enumerate(self.members)
        ]
        return weights_together(each, self.encoders)

    def run(
        self, weights: Mapping[str, object], inputs: Inputs | Features, mask: Mask, method: str = "__call__"
    ) -> Array:
        own = [weights_of(number, encoder, weights) for number, encoder in enumerate(self.encoders)]
        features = self._encoded(own, inputs, mask) if isinstance(inputs, Mapping) else self._unpacked(inputs)
        if method == "encode":
            return self._packed(features)
        heads = {
            number: ({name: array for name, array in own[number].items() if not in_encoder(name)}, features[encoder])
            for number, encoder in enumerate(self.encoders)
        }
        outputs = list(self._each(lambda model, head: model.run(*head, mask, method="read"), heads).values())
        return jnp.concatenate(outputs, -1) if self.members[0].headless else self.combine(outputs)

    def _encoded(self, own: Sequence[Mapping[str, object]], inputs: Inputs, mask: Mask) -> dict[int, Array]:
        by_key = {stream.cache_key: inputs[name] for name, stream in self.streams.items()}

        def encode(model: VideoModel, weights: Mapping[str, object]) -> Array:
            frames = {stream.name: by_key[stream.cache_key] for stream in model.streams}
            return model.run(weights, frames, mask, method="encode")

        return self._each(encode, {number: own[number] for number in sorted(set(self.encoders))})

    def _each(self, run: Callable[[VideoModel, T], Array], given: Mapping[int, T]) -> dict[int, Array]:
        """For some of the members, by their numbers."""
        alike: dict[object, list[int]] = defaultdict(list)
        for number in given:
            alike[_architecture(self.members[number]) if self.looped else number].append(number)
        results: dict[int, Array] = {}
        for numbers in alike.values():
            one = functools.partial(run, self.members[numbers[0]])
            if numbers[1:] and jax.tree.leaves(given[numbers[0]]):
                stacked = jax.tree.map(lambda *each: jnp.stack(each), *(given[number] for number in numbers))
                results.update(zip(numbers, jax.lax.map(one, stacked)))
            else:
                results.update((number, one(given[number])) for number in numbers)
        return {number: results[number] for number in given}

    def _has_more_rows(self, number: int) -> bool:
        """Beside members that see changes, one that sees frames has a row more. Each row then holds two frames."""
        return self.members[number].extra_frames < self.extra_frames

    def _packed(self, features: Mapping[int, Array]) -> Features:
        rows = [[each[:, :-1], each[:, 1:]] if self._has_more_rows(n) else [each] for n, each in features.items()]
        return jnp.concatenate([part for parts in rows for part in parts], -1)

    def _unpacked(self, packed: Features) -> dict[int, Array]:
        features = {}
        for number, width in self._widths.items():
            features[number] = packed[..., :width]
            packed = packed[..., width:]
            if self._has_more_rows(number):
                features[number] = jnp.concatenate([features[number][:, :1], packed[..., :width]], 1)
                packed = packed[..., width:]
        return features

    @functools.cached_property
    def _widths(self) -> dict[int, int]:
        def width(model: VideoModel) -> int:
            encoded = jax.eval_shape(lambda own: model.run(own, *model.blank(1, 2), method="encode"), model.shapes())
            return encoded.shape[-1]

        models = {number: self.members[number] for number in sorted(set(self.encoders))}
        widths = {kind: width(model) for kind, model in {_architecture(m): m for m in models.values()}.items()}
        return {number: widths[_architecture(model)] for number, model in models.items()}


def _architecture(model: VideoModel) -> str:
    """Equal for models that differ only in their weights."""
    streams = [(type(stream), stream.cache_key) for stream in model.streams]
    config = dataclasses.replace(model.config, share=1.0)
    return repr((config, streams, model.preprocessing, model.layout, model.dtype, model.narrow))


Model = VideoModel | Ensemble

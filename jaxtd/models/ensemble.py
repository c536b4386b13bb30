"""Several models as one: the mean of their predictions. It is used as a `VideoModel` is, but is not trained."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.models.model import Features, Inputs, Mask, VideoModel
from jaxtd.models.weights import Shapes, in_encoder
from jaxtd.transforms.transform import Transform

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
    transform: Transform
    combine: Callable[[list[Array]], Array]  # the members' outputs

    @property
    def per_frame(self) -> bool:
        return self.members[0].per_frame

    def clone(self, fused: bool | None = None, headless: bool | None = None) -> "Ensemble":
        first = self.members[0]
        fused, headless = first.fused if fused is None else fused, first.headless if headless is None else headless
        return dataclasses.replace(self, members=[each.clone(fused=fused, headless=headless) for each in self.members])

    def shapes(self) -> Shapes:
        return weights_together([member.shapes() for member in self.members], self.encoders)

    def run(
        self, weights: Mapping[str, object], inputs: Inputs | Features, mask: Mask, method: str = "__call__"
    ) -> Array:
        own = [weights_of(number, encoder, weights) for number, encoder in enumerate(self.encoders)]
        if method == "read":
            features = self._unpacked(inputs)
        else:
            models = {n: self.members[n] for n in sorted(set(self.encoders))}
            features = {
                n: model.run(own[n], self.transform.of_part(model.transform, inputs), mask, method="encode")
                for n, model in models.items()
            }
        if method == "encode":
            return self._packed(features)
        outputs = [
            member.run(its, features[encoder], mask, method="read")
            for member, its, encoder in zip(self.members, own, self.encoders)
        ]
        return jnp.concatenate(outputs, -1) if self.members[0].headless else self.combine(outputs)

    def _has_more_rows(self, number: int) -> bool:
        """Beside members that see changes, one that sees frames has a row more. Each row then holds two frames."""
        return self.members[number].transform.extra_frames < self.transform.extra_frames

    def _packed(self, features: Mapping[int, Array]) -> Features:
        rows = [[each[:, :-1], each[:, 1:]] if self._has_more_rows(n) else [each] for n, each in features.items()]
        return jnp.concatenate([part for parts in rows for part in parts], -1)

    def _unpacked(self, packed: Features) -> dict[int, Array]:
        features = {}
        for number, width in self._widths.items():
            features[number], packed = packed[..., :width], packed[..., width:]
            if self._has_more_rows(number):
                features[number] = jnp.concatenate([features[number][:, :1], packed[..., :width]], 1)
                packed = packed[..., width:]
        return features

    @functools.cached_property
    def _widths(self) -> dict[int, int]:
        def width(model: VideoModel) -> int:
            frames = jax.ShapeDtypeStruct((1, 2, *model.transform.shape), model.transform.dtype)
            encode = functools.partial(model.run, method="encode")
            return jax.eval_shape(encode, model.shapes(), frames, np.ones((1, 2), bool)).shape[-1]

        return {number: width(self.members[number]) for number in sorted(set(self.encoders))}


Model = VideoModel | Ensemble

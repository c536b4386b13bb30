"""What an export takes: the frames, and by name whatever its user must compute from them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxtd.transforms.transform import Transform


class Input(NamedTuple):
    name: str
    part: Transform
    shape: tuple[int, ...]  # for one frame
    dtype: np.dtype
    recipe: str
    is_resized: bool  # inside the export, from frames of any size


def inputs_of(transform: Transform, resizing: bool) -> list[Input]:
    """In order. With `resizing`, all parts that take plain frames share one input, and so one name."""
    found: list[Input] = []
    for part in transform.parts:
        recipes = {part.input_name: part.recipe} | {name: each.recipe for name, each in part.streams.items()}
        for (name, recipe), blank in zip(recipes.items(), part.apart(np.zeros(part.shape, part.dtype))):
            is_resized = resizing and part.resizes and name == part.input_name
            repeats = sum(each.name.startswith(name) for each in found)
            own = name if is_resized or not repeats else f"{name}{repeats + 1}"
            found.append(Input(own, part, blank.shape, blank.dtype, recipe, is_resized))
    return found


def values_of(transform: Transform, kept: np.ndarray) -> list[np.ndarray]:
    """One for each of `inputs_of`, at its own shape."""
    return [each for part in transform.parts for each in part.apart(transform.of_part(part, kept))]


def for_the_model(
    transform: Transform, inputs: list[Input], given: Mapping[str, Array], resize: Callable[[Input, Array], Array]
) -> Array:
    """Inside an export: from its inputs by name, what the model takes."""

    def value(each: Input) -> Array:
        return resize(each, given[each.name]) if each.is_resized else given[each.name]

    parts = [part.joined(*(value(each) for each in inputs if each.part is part)) for part in transform.parts]
    return parts if parts[1:] else parts[0]  # type: ignore[return-value]

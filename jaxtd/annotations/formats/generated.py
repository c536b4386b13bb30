"""Built-in clips of a disc that grows or shrinks. Each class is the other played backwards."""

import functools

import numpy as np

from jaxtd.annotations.table import Annotation, Annotations
from jaxtd.config.schema import DataConfig
from jaxtd.media.arrays import Array

CLASSES = ("grows", "shrinks")
TRAINING = 1024
VALIDATION = 256


def read(data: DataConfig) -> Annotations:
    clips = [
        Annotation.of_class(
            Array(f"generated#{number}", functools.partial(draw, number, data.frames, data.shape, data.generator)),
            CLASSES[number % 2],
            "train" if number < TRAINING or data.val_path else "val",
        )
        for number in range(TRAINING + VALIDATION)
    ]
    return Annotations(clips)


def draw(number: int, frames: int, shape: tuple[int, int], version: int) -> np.ndarray:
    rng = np.random.RandomState(number)
    y, x = np.ogrid[0 : 1 : shape[0] * 1j, 0 : 1 : shape[1] * 1j]  # type: ignore[misc]
    distance = np.hypot(y - rng.uniform(0.35, 0.65), x - rng.uniform(0.35, 0.65))
    if version == 1:
        radii = np.linspace(rng.uniform(0.06, 0.16), rng.uniform(0.26, 0.4), frames)
    else:  # the sizes of first and last frames overlap, so it takes the change to tell the class
        radii = rng.uniform(0.04, 0.38) + np.linspace(0, 0.12, frames)
    colours = np.array([rng.randint(0, 90, 3), rng.randint(150, 256, 3)], np.uint8)
    clip = colours.take((distance < radii[:, None, None]).view(np.uint8), axis=0)
    return clip[::-1] if number % 2 else clip

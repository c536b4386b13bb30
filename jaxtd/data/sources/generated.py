"""Built-in clips of a disc that grows or shrinks. Each class is the other played backwards."""

import functools

import numpy as np

from jaxtd.config.schema import DataConfig
from jaxtd.data.arrays import Array
from jaxtd.data.clips import Clip, Listing

CLASSES = ("grows", "shrinks")
TRAINING, VALIDATION = 1024, 256


def index(data: DataConfig) -> Listing:
    clips = [
        Clip(
            Array(f"generated#{number}", functools.partial(draw, number, data.frames, data.size)),
            CLASSES[number % 2],
            "train" if number < TRAINING or data.val_path else "val",
        )
        for number in range(TRAINING + VALIDATION)
    ]
    return Listing(clips)


def draw(number: int, frames: int, size: int) -> np.ndarray:
    dice = np.random.RandomState(number)
    y, x = np.ogrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]  # type: ignore[misc]
    distance = np.hypot(y - dice.uniform(0.35, 0.65), x - dice.uniform(0.35, 0.65))
    radii = np.linspace(dice.uniform(0.06, 0.16), dice.uniform(0.26, 0.4), frames)
    colours = np.array([dice.randint(0, 90, 3), dice.randint(150, 256, 3)], np.uint8)
    clip = colours.take((distance < radii[:, None, None]).view(np.uint8), axis=0)
    return clip[::-1] if number % 2 else clip

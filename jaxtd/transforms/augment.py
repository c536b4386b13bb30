"""What is done to training frames on the device: flips, zoom, shift, brightness and contrast.

Each is the same for all of a clip's frames, and is drawn from the clip's key, so the devices do not matter.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Key, Shaped, UInt8

from jaxtd.config.architecture import STILL
from jaxtd.config.schema import DataConfig
from jaxtd.transforms.pixels import ON_DEVICE

_SITE = 2**16  # folded into a clip's key; dropout's count from 0


def augmented(
    frames: UInt8[Array, "clips time height width 3"],
    mirrored: Array,
    flip: Bool[Array, " clips"],
    keys: Key[Array, " clips"],
    data: DataConfig,
) -> Shaped[Array, "clips time height width 3"]:
    """Values stay from 0 to 255."""
    frames = jnp.where(flip[:, None, None, None, None], mirrored, frames)
    if not any(getattr(data, name) for name in ON_DEVICE):
        return frames
    return jax.vmap(functools.partial(_changed, data))(frames, keys)


def _changed(data: DataConfig, frames: Array, key: Array) -> Array:
    values = frames.astype(jnp.float32)
    draws = jax.random.uniform(jax.random.fold_in(key, _SITE), (5,), minval=-1)
    zoom, brightness, contrast = (1 + np.array([data.zoom, data.brightness, data.contrast])) ** draws[:3]
    if data.brightness or data.contrast:
        mean = values[0].mean()  # of the first frame, which is never padding
        values = (mean + (values - mean) * contrast) * brightness
        values = values.clip(0, 255)
    if not (data.zoom or data.shift):
        return values
    sides = np.array(frames.shape[1:3])
    offset = sides * ((1 - zoom) / 2 + data.shift * draws[3:])
    blank = STILL if data.flow else values[0].mean()  # for what comes into view
    return blank + jax.image.scale_and_translate(
        values - blank, values.shape, (1, 2), jnp.full(2, zoom), offset, "linear"
    )

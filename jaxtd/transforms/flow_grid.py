"""Two streams: the frames for the encoder, and a coarse grid of their optical flow, which bypasses it.

A kept frame is one row of bytes: the picture's, and then the grid's float32.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config
from jaxtd.transforms.flow import opencv
from jaxtd.transforms.pixels import Pixels
from jaxtd.transforms.transform import Inputs, Keep, SideStream, Transform

if TYPE_CHECKING:
    from jax import Array

VERSION = 1  # in the cache's key. Stored runs need this very flow
_LEAST_SIDE = 32  # that OpenCV's DIS takes
_RECIPE = (
    "Optical flow from the frame before to this one, among the frames that the model sees; 0 for the first. Resize the "
    "frames as for the input `frames`, to {height}x{width} (height x width), and make them grey with "
    "cv2.COLOR_RGB2GRAY.{enlarge} Compute cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(before, "
    "after, None), and add its length as a third channel, after the pixels to the right and downwards. Average that "
    "with cv2.resize(flow, ({columns}, {rows}), interpolation=cv2.INTER_AREA)."
)


class PixelsAndFlow(Transform):
    history, resizes = 1, True

    @classmethod
    def applies(cls, config: Config) -> bool:
        return bool(config.data.flow_grid)

    @property
    def shape(self) -> tuple[int, ...]:
        return (math.prod(self._pixels.shape) + 4 * math.prod(self._grid),)

    @property
    def cache_key(self) -> tuple[object, ...]:
        return *self._pixels.cache_key, "flow grid", self._grid, VERSION

    @property
    def streams(self) -> dict[str, SideStream]:
        (height, width), (rows, columns, _) = self.config.data.shape, self._grid
        enlarge = f" Repeat each pixel {self._factor} times along both axes." if self._factor > 1 else ""
        recipe = _RECIPE.format(height=height, width=width, enlarge=enlarge, rows=rows, columns=columns)
        return {"flow": SideStream(self._grid, recipe)}

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        cv, resized, previous = opencv(), self._pixels.start_clip(), list[np.ndarray]()
        finder = cv.DISOpticalFlow_create(cv.DISOPTICAL_FLOW_PRESET_FAST)

        def keep(frame: np.ndarray) -> np.ndarray:
            picture, grid = np.ascontiguousarray(resized(frame)), np.zeros(self._grid, np.float32)
            grey = cv.cvtColor(picture, cv.COLOR_RGB2GRAY).repeat(self._factor, 0).repeat(self._factor, 1)
            if previous:
                flow = finder.calc(previous[0], grey, None)
                flow = np.dstack([flow, np.hypot(flow[..., 0], flow[..., 1])])
                grid = cv.resize(flow, (self._grid[1], self._grid[0]), interpolation=cv.INTER_AREA)
            previous[:] = [grey]
            return np.concatenate([picture.ravel(), grid.ravel().view(np.uint8)])

        return keep

    def apart(self, inputs: Inputs) -> tuple[Inputs, ...]:
        size, before = math.prod(self._pixels.shape), inputs.shape[:-1]
        flow = inputs[..., size:].copy().view(np.float32)
        return inputs[..., :size].reshape(*before, *self._pixels.shape), flow.reshape(*before, *self._grid)

    def for_encoder(
        self, inputs: Array | tuple[Array, ...], preprocessing: Preprocessing
    ) -> tuple[Array, Array | None]:
        import jax.numpy as jnp

        frames, flow = inputs if isinstance(inputs, tuple) else self.apart(inputs)
        images, means = self._pixels.for_encoder(frames, preprocessing)
        flow = flow.reshape(*flow.shape[:2], -1)
        flow = jnp.sign(flow) * jnp.log(1 + 4 * jnp.abs(flow))  # so that small movements count too
        return images, flow if means is None else jnp.concatenate([means, flow], -1)

    def picture(self, kept: np.ndarray) -> np.ndarray:
        return self.apart(kept)[0]

    @property
    def _pixels(self) -> Pixels:
        return Pixels(self.config)

    @property
    def _grid(self) -> tuple[int, int, int]:
        grid = self.config.data.flow_grid or 1
        return (grid, grid, 3) if isinstance(grid, int) else (*grid, 3)

    @property
    def _factor(self) -> int:
        return -(-_LEAST_SIDE // min(self.config.data.shape))

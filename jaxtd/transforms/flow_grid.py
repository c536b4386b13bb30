"""A coarse grid of the frames' optical flow, which bypasses the encoder."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxtd.config.architecture import Preprocessing
from jaxtd.config.schema import Config
from jaxtd.transforms.flow import opencv
from jaxtd.transforms.pixels import Pixels
from jaxtd.transforms.stream import InputStream, Keep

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


class FlowGrid(InputStream):
    name = "flow"
    dtype = np.float32
    history = 1

    @classmethod
    def applies(cls, config: Config) -> bool:
        return bool(config.data.flow_grid)

    @property
    def shape(self) -> tuple[int, ...]:
        grid = self.config.data.flow_grid or 1
        return (grid, grid, 3) if isinstance(grid, int) else (*grid, 3)

    @property
    def cache_key(self) -> tuple[object, ...]:
        return *self._pixels.cache_key, "grid of flow", self.shape, VERSION

    @property
    def recipe(self) -> str:
        height, width = self.config.data.shape
        rows, columns, _ = self.shape
        enlarge = f" Repeat each pixel {self._factor} times along both axes." if self._factor > 1 else ""
        return _RECIPE.format(height=height, width=width, enlarge=enlarge, rows=rows, columns=columns)

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        cv = opencv()
        resized = self._pixels.start_clip()
        previous: np.ndarray | None = None
        finder = cv.DISOpticalFlow_create(cv.DISOPTICAL_FLOW_PRESET_FAST)

        def keep(frame: np.ndarray) -> np.ndarray:
            nonlocal previous
            picture = np.ascontiguousarray(resized(frame))
            grid = np.zeros(self.shape, np.float32)
            grey = cv.cvtColor(picture, cv.COLOR_RGB2GRAY).repeat(self._factor, 0).repeat(self._factor, 1)
            if previous is not None:
                flow = finder.calc(previous, grey, None)
                flow = np.dstack([flow, np.hypot(flow[..., 0], flow[..., 1])])
                grid = cv.resize(flow, (self.shape[1], self.shape[0]), interpolation=cv.INTER_AREA)
            previous = grey
            return grid

        return keep

    def scaled(self, inputs: Array, preprocessing: Preprocessing) -> Array:
        import jax.numpy as jnp

        flow = inputs.reshape(*inputs.shape[:2], -1)
        return jnp.sign(flow) * jnp.log(1 + 4 * jnp.abs(flow))  # so that small movements count too

    @property
    def _pixels(self) -> Pixels:
        return Pixels(self.config)

    @property
    def _factor(self) -> int:
        return -(-_LEAST_SIDE // min(self.config.data.shape))

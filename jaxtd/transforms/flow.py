"""Optical flow, stored as a picture: the motion to the right, the motion downwards, and the frame in grey."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import UInt8

from jaxtd.config.architecture import STILL, Preprocessing
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.media import resize
from jaxtd.transforms.pixels import Inputs, Pixels, kept_sides
from jaxtd.transforms.stream import Keep

if TYPE_CHECKING:
    from jax import Array

VERSION = 3  # in the cache's key. Stored runs need this very flow, so another kind takes a new setting
_LEAST_SIDE = 96  # of the frames that flow is found in; the model may see it smaller
_LEVELS_A_SIDE = 220  # for the root of a motion in shorter sides, so that a third of one still fits
_WIDEST_BAR = 3 / 8  # of a side; an upright video in a wide frame has 0.34
_MEAN = 80  # that darker frames are raised to, before shrinking rounds their detail away


class Flow(Pixels):
    name = "flow_picture"
    extra_frames = 1
    history = 1

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.data.flow

    @property
    def cache_key(self) -> tuple[object, ...]:
        return *super().cache_key, "flow", VERSION

    @property
    def recipe(self) -> str:
        return (
            "For each frame that the model sees, the optical flow from the one before as a picture of the run's size: "
            "the motion to the right, the motion downwards, and the frame in grey. jaxtd.Predictor(run).inputs(clip) "
            "gives it. Without jaxtd, copy FlowEstimator from its transforms/flow.py, which needs only NumPy and "
            "OpenCV."
        )

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        data = self.config.data
        flow: FlowEstimator | None = None

        def keep(frame: np.ndarray) -> np.ndarray:
            nonlocal flow
            if flow is None:  # The first frame decides the shape.
                sides = kept_shape or kept_sides(frame.shape[0], frame.shape[1], data)
                flow = FlowEstimator((sides[0], sides[1]))
            return flow(resize.resized(flow.brightened(frame), flow.working_shape, data.resize))

        return keep

    def mirrored(self, inputs: Inputs) -> Inputs:
        xp = inputs.__array_namespace__()
        mirrored = super().mirrored(inputs)
        return xp.where(np.array([True, False, False]), -mirrored, mirrored)  # in bytes, this reflects about STILL

    def scaled(self, inputs: Array, preprocessing: Preprocessing) -> Array:
        """To the right, downwards, and its size, so that an encoder of images fits."""
        import jax.numpy as jnp

        field = (inputs[:, 1:, ..., :2].astype(jnp.float32) - STILL) / 32
        return jnp.concatenate([field, jnp.linalg.norm(field, axis=-1, keepdims=True)], -1)

    def picture(self, kept: np.ndarray) -> np.ndarray:
        return kept[..., [2, 2, 2]]


class FlowEstimator:
    """For the frames of one clip, in order: each one's flow from the one before, at `shape`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._cv = opencv()
        self._shape = shape
        self._finder = self._cv.DISOpticalFlow_create(self._cv.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._previous: np.ndarray | None = None
        factor = -(-_LEAST_SIDE // min(shape))
        self.working_shape = factor * shape[0], factor * shape[1]

    def brightened(self, frame: UInt8[np.ndarray, "height width 3"]) -> np.ndarray:
        sample = frame[::4, ::4]
        mean = max(float(sample[_between_bars(sample[..., 1])].mean()), 1)
        return self._cv.convertScaleAbs(frame, alpha=_MEAN / mean) if mean < _MEAN else frame

    def __call__(self, frame: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "rows columns 3"]:
        """`frame` has the working shape."""
        cv = self._cv
        grey = cv.cvtColor(frame, cv.COLOR_RGB2GRAY)
        previous = self._previous
        self._previous = grey
        picture = np.full((*self._shape, 3), STILL, np.uint8)
        picture[..., 2] = cv.resize(grey, self._shape[::-1], interpolation=cv.INTER_AREA)
        if previous is not None:
            field = cv.resize(self._against_scene(previous, grey), self._shape[::-1], interpolation=cv.INTER_AREA)
            field /= min(self.working_shape)
            picture[..., :2] = (STILL + _LEVELS_A_SIDE * np.sign(field) * np.sqrt(np.abs(field))).round().clip(1, 255)
        return picture

    def _against_scene(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Flow less the camera's, kept as far as it explains the frames better: noise and bare walls get flow too."""
        inside = _between_bars(after)
        motion = np.zeros((*after.shape, 2), np.float32)
        before, after = (np.ascontiguousarray(frame[inside]) for frame in (before, after))
        field = self._finder.calc(before, after, None)
        # On a plain backdrop, the flow of whatever moves spreads over all of it.
        changed = self._cv.dilate(self._cv.absdiff(before, after), None, iterations=2) > 0
        camera = np.median((field * changed[..., None])[::2, ::2], (0, 1))
        before, after = (self._blurred(frame.astype(np.float32), 0.8) for frame in (before, after))
        error = self._error(before, after, field)
        gain = np.maximum(self._error(before, after, camera) - error, 0)
        noise = 2 * np.median(error) + 0.1
        motion[inside] = (field - camera) * (gain / (gain + noise))[..., None]
        return motion

    def _error(self, before: np.ndarray, after: np.ndarray, motion: np.ndarray) -> np.ndarray:
        """Around each pixel, the squared difference that `motion` leaves, apart from changes of light."""
        places = np.dstack(list(np.indices(before.shape, np.float32)[::-1])) + motion
        left = self._cv.remap(after, places, None, self._cv.INTER_LINEAR, borderMode=self._cv.BORDER_REPLICATE) - before
        return self._blurred(np.square(left - self._blurred(left, 8)), 3)

    def _blurred(self, image: np.ndarray, sigma: float) -> np.ndarray:
        return self._cv.GaussianBlur(image, (0, 0), sigma)


def _between_bars(grey: np.ndarray) -> tuple[slice, slice]:
    """The picture, less blank bars at two opposite sides. Blank all around is a backdrop, and part of it."""
    height, width = grey.shape
    blank = grey == grey[0, 0]
    rows = blank.all(1)
    columns = blank.all(0)
    top, left = (min(int(lines.argmin()), int(lines[::-1].argmin())) for lines in (rows, columns))
    if (rows.any() and columns.any()) or max(top / height, left / width) > _WIDEST_BAR:
        top = left = 0
    return slice(top, height - top), slice(left, width - left)


def opencv() -> ModuleType:
    try:
        import cv2
    except ImportError as error:
        raise JaxtdError(f"Optical flow needs OpenCV ({error}). Install the extra: pip install '.[flow]'") from error
    return cv2

"""The stream of a Hub model's features: of each frame, or of the run of frames that it lies in."""

from __future__ import annotations

import functools
import importlib.util
import threading
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from jaxtd.config import ensembles
from jaxtd.config.schema import HUB, Config
from jaxtd.errors import JaxtdError
from jaxtd.media import resize
from jaxtd.transforms.hub.locating import Source, located
from jaxtd.transforms.stream import InputStream, Keep

if TYPE_CHECKING:
    from jaxtd.transforms.hub.running import HubModel

VERSION = 1  # in the cache's key. Stored runs need these very features
_lock = threading.Lock()


class HubFeatures(InputStream):
    name = "features"
    dtype = np.float32

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.model.is_from_hub

    @functools.cached_property
    def source(self) -> Source:
        return located(str(self.config.model.encoder))

    @property
    def model(self) -> HubModel:
        return model_of(self.source)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.model.width,)

    @property
    def cache_key(self) -> tuple[object, ...]:
        data = self.config.data
        return str(self.source), self.config.model.whole_frames and data.resize, data.square_pixels, VERSION

    @property
    def recipe(self) -> str:
        count = self.model.frames
        resizing = "by its own preprocessing"
        if self.config.model.whole_frames:
            resizing = "resized to {}x{} by {}".format(*self.model.sides, self.config.data.resize)
        runs = (
            f" Cut the frames into runs of {count}, of which the last ends with the clip, and give each frame the "
            "features of its run. Stretch a shorter clip to that many by repeating frames."
        )
        return (
            f"The features that {self.source.name}, at the revision {self.source.revision}, finds in the frames "
            f"({resizing}).{runs if count > 1 else ''} jaxtd.Predictor(run).inputs(clip) gives them."
        )

    def runs(self, places: Int[np.ndarray, " frames"], count: int) -> Int[np.ndarray, "frames run"]:
        """For some of a clip's `count` kept frames, those that the model sees with each."""
        length = self.model.frames
        span = min(length, count)
        starts = np.minimum(places // length * length, count - span)
        return starts[:, None] + np.arange(length) * span // length

    def seen(self, frame: np.ndarray) -> np.ndarray:
        """A frame that has the model's size is not cropped."""
        height, width = self.model.sides
        return (
            resize.resized(frame, (height, width), self.config.data.resize) if self.config.model.whole_frames else frame
        )

    def start_clip(self, kept_shape: tuple[int, ...] | None = None) -> Keep:
        """For live frames. They get the features of the latest whole run, or until there is one, of the first frame."""
        length = self.model.frames
        frames: deque[np.ndarray] = deque()
        latest: Sequence[np.ndarray] = []

        def keep(frame: np.ndarray) -> np.ndarray:
            nonlocal latest
            frames.append(self.seen(frame).copy())  # A camera may write its next frame to the same array.
            if len(frames) == length or not len(latest):
                latest = list(self.model.encode([[*frames] * (length // len(frames))]))
            if len(frames) == length:
                frames.clear()
            return latest[0]

        return keep


def is_installed() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "transformers")))


def model_of(source: Source) -> HubModel:
    with _lock:
        return _model_of(source)


@functools.lru_cache(4)
def _model_of(source: Source) -> HubModel:
    if not is_installed():
        raise JaxtdError(f"{HUB}{source.name} needs PyTorch and transformers. Install the extra: pip install '.[hf]'")
    from jaxtd.transforms.hub.running import HubModel

    return HubModel(source)


def revisions(config: Config) -> dict[str, str]:
    """For each encoder from the Hub, its name with the revision. One that cannot work is refused."""
    encoders = {str(each.model.encoder) for each in (config, *ensembles.members(config)) if each.model.is_from_hub}
    sources = {name: located(name) for name in encoders}
    for source in sources.values():
        model_of(source)
    return {name: str(source) for name, source in sources.items()}

"""Heat maps as pictures: a file for each clip, window or event that is predicted, and those of the report."""

import functools
import math
import time
from pathlib import Path

import numpy as np

from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.errors import JaxtdError
from jaxtd.inference.grad_cam import GradCam
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.files import short_names
from jaxtd.models.weights import HostWeights
from jaxtd.reports import drawing, heatmap
from jaxtd.runs.outputs import Outputs
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import warn
from jaxtd.transforms import stream
from jaxtd.transforms.stream import Frames


class Folder:
    """Each method writes a picture, and returns its path."""

    def __init__(self, path: Path, network: Network, clips: list[str], outputs: Outputs) -> None:
        if network.record.config.data.tracks:
            raise JaxtdError("This run takes tracks, so there is no picture to show heat on. Drop --heatmap.")
        if (model := stream.first(network.streams).config.model).is_from_hub:
            raise JaxtdError(f"{model.encoder} runs outside JAX, so it gives no heat map. Drop --heatmap.")
        self._path = path
        self._length = network.record.window
        self._grad_cam = GradCam(network.record, network.weights)
        self._names = short_names(clips)
        self._outputs = outputs
        outputs.claim_folder(path)
        names = set(self._names.values())
        outputs.claim(*(earlier for earlier in path.glob("*.png") if earlier.stem.partition("@")[0] in names))
        self._spaced = functools.lru_cache(1)(Recording.spaced)
        self._window = functools.lru_cache(1)(self._draw_window)

    def of_clip(self, clip: str, frames: Frames, positions: np.ndarray) -> str:
        return self._write(self._names[clip], self._grad_cam.heat(frames), positions)

    def of_span(self, recording: Recording, first: int, last: int, length: int | None) -> str:
        """For the window around the middle of these frames."""
        spaced = self._spaced(recording)
        low, after = np.searchsorted(spaced, [first, last + 1]).tolist()
        return self._window(recording, low, after, length or self._length)

    def of_frame(self, recording: Recording, frame: int) -> str:
        """Windows lie side by side, and their frames share a picture."""
        spaced = self._spaced(recording)
        length = self._length
        low = (int(np.searchsorted(spaced, frame, "right")) - 1) // length * length
        return self._window(recording, low, min(low + length, len(spaced)), length)

    def _draw_window(self, recording: Recording, low: int, after: int, length: int) -> str:
        spaced = self._spaced(recording)
        window, focus = _around(low, after, length, len(spaced))
        name = f"{self._names[recording.media.name]}@{spaced[low]:06}-{spaced[after - 1]:06}"
        return self._write(name, self._grad_cam.heat(recording.clip(spaced[window]), length, focus), spaced[window])

    def _write(self, name: str, heat: heatmap.Heat, positions: np.ndarray) -> str:
        path = self._path / f"{name}.png"
        picture = heatmap.picture(heat, [f"frame {n}" for n in positions])
        self._outputs.write(path, drawing.encoded(picture, "PNG", compress_level=1))
        return str(path)


class ReportHeatmaps:
    """These must not cost a run: after a failure, or `seconds` after the first, there are no more."""

    def __init__(self, record: Record, weights: HostWeights, cache: FrameCache, seconds: float) -> None:
        self._grad_cam = functools.cache(lambda: GradCam(record, weights))
        self._cache = cache
        self._seconds = seconds
        self._until = math.inf

    def as_base64(self, example: Example, frame: int | None) -> str | None:
        """A JPEG, for the clip or for one of its kept frames."""
        if time.monotonic() > self._until or self._cache.data.tracks or self._cache.stream.config.model.is_from_hub:
            return None
        data = self._cache.data
        focus = slice(None)
        names = []
        if example.frames and frame is not None:
            numbers, focus = _around(frame, frame + 1, data.frames, example.info.kept)
            names = [f"frame {n}" for n in example.frames.numbers[numbers]]
        else:
            numbers = example.sample(self._cache.sampler)
        try:
            frames = self._cache.inputs(example.clip.media, example.info, numbers)
            jpeg = drawing.for_page(heatmap.picture(self._grad_cam().heat(frames, focus=focus), names, 112, 8))
        except Exception as error:  # such as a lack of memory, or custom code without a gradient
            warn(f"the report goes without heat maps: {error!r:.200}")
            self._until = 0
            return None
        self._until = min(self._until, time.monotonic() + self._seconds)
        return jpeg


def _around(low: int, after: int, length: int, count: int) -> tuple[np.ndarray, slice]:
    """The window, among `count` frames, that has these in its middle; and where in it they are."""
    start = max(min((low + after - length) // 2, count - length), 0)
    return np.arange(start, min(start + length, count)), slice(max(low - start, 0), after - start)

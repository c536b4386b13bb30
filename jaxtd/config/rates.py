"""The rate, the window and the size that suit some recordings, for the presets and for the search."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# The frames that the model sees of the median event, and of the shortest tenth. Those of tracks cost far less.
USUAL_FRAMES = 18
USUAL_ROWS = 25
FEWEST_FRAMES = 2
EVENTS_IN_A_WINDOW = 8
LONGEST_WINDOW = 1024
CLIP_FRAMES = 64  # that it sees of a usual clip with one label
SENSOR_CLIP_FRAMES = 128  # Pooling would hide their fast vibrations, and they cost little.
MOST_POOLED = 256  # readings in a frame
# The search tries many recipes on clips of video, so it sees fewer of their frames.
SEARCH_FPS = 10
MOST_SEARCHED = 48  # frames of a clip
FEWEST_SEARCHED = 4


class Recordings(NamedTuple):
    """What a sample of the training clips shows."""

    clips: int  # for training, in all
    seconds: Sequence[float]  # of each in the sample
    interval: float | None  # seconds between the frames of the usual one
    events: Sequence[float] | None  # seconds of each that lasts. None if a clip gets one answer
    is_timed: bool  # Otherwise their rate is only assumed.
    are_tracks: bool
    are_sensors: bool

    @property
    def usual_seconds(self) -> float:
        return statistics.median(self.seconds)

    def fps(self) -> float | None:
        """A whole fraction of the usual rate, so that the frames which are seen are evenly spaced."""
        if not self.interval:
            return None
        every = 1.0
        if self.events is None:
            every = self.usual_seconds / self.interval / self._clip_frames()
        elif self.events:
            import numpy as np  # `--help` starts without it.

            short, usual = np.percentile(self.events, [10, 50]) / self.interval
            every = min(usual / (USUAL_ROWS if self.are_tracks else USUAL_FRAMES), short / FEWEST_FRAMES)
        return max(round(1 / self.interval / max(int(every + 0.01), 1), 3), 0.001)

    def fps_of_search(self) -> float:
        if self.are_tracks or self.events is not None or not self.interval:
            return self.fps() or SEARCH_FPS
        own = 1 / self.interval
        short = max(sorted(self.seconds)[len(self.seconds) // 10], 1 / own)
        # Frames without timestamps have usually been thinned already. Even a short clip needs two to show motion.
        wanted = min(SEARCH_FPS if self.is_timed else own, max(MOST_SEARCHED / self.usual_seconds, 2, 2 / short))
        return float(f"{min(max(wanted, FEWEST_SEARCHED / self.usual_seconds), own):.3g}")

    def pool(self, fps: float | None) -> int:
        """The readings that the usual recording has for each frame at `fps`."""
        return min(max(round(1 / self.interval / fps), 1), MOST_POOLED) if self.interval and fps else 1

    def window(self, fps: float, least: int) -> int:
        """It holds a clip. With an answer for each frame, it holds several events and at `least` so many frames."""
        wanted = self._clip_frames() if self.events is None else least
        if self.events:
            wanted = max(least, min(round(EVENTS_IN_A_WINDOW * statistics.median(self.events) * fps), LONGEST_WINDOW))
        return max(16 * math.ceil(min(wanted, max(self.seconds) * fps) / 16), 16)

    def _clip_frames(self) -> int:
        return SENSOR_CLIP_FRAMES if self.are_sensors else CLIP_FRAMES


def fitted_size(shape: tuple[int, int], pixels: int, least: int = 32) -> tuple[int, int]:
    """With these proportions and that many pixels, or the frames' own if that is fewer."""
    scale = min(math.sqrt(pixels / math.prod(shape)), 1)
    return max(8 * round(shape[0] * scale / 8), least), max(8 * round(shape[1] * scale / 8), least)

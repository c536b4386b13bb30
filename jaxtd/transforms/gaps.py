"""Short gaps in tracks are interpolated. A point that was held would stand still and then jump, as in a new bout."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Int

from jaxtd.media.timeline import Media, Timeline, all_rows
from jaxtd.transforms.readings import Rows

_SHORT_SECONDS = 1 / 3
_SHORT_FRAMES = 2  # These are short at any rate.
_USUAL_RATE = 30
_LONGEST_ROW_STEP = 15  # frames


class Bridge:
    """`known` gives the run's channels of the file's rows, with NaN for whatever is missing."""

    def __init__(self, media: Media, wanted: Timeline, rate: float | None, known: Callable[[Rows], Rows]) -> None:
        whole = media.timeline()
        interval = wanted.interval or whole.interval
        rate = 1 / interval if interval else rate or _USUAL_RATE
        skipped = wanted.row_step - 1 if wanted.row_step <= _LONGEST_ROW_STEP else 0
        self._longest = max(round(rate * _SHORT_SECONDS), _SHORT_FRAMES, skipped)
        self._ends = whole.keys[0], whole.keys[-1]
        self._media = media
        self._wanted = wanted
        self._known = known

    def rows_at(self, keys: Int[np.ndarray, " rows"]) -> Rows:
        """For frames without any reading. They stay NaN where the gap is long, or at an end of the clip."""
        near = self._near(keys)
        rows = self._known(all_rows(self._media, dataclasses.replace(self._wanted, keys=near)))
        bridged = np.full((len(keys), rows.shape[1]), np.nan, np.float32)
        has_any = ~np.isnan(rows).all(1)
        near = near[has_any]
        rows = rows[has_any]
        following = near.searchsorted(keys)
        steps = np.diff(near, prepend=-np.inf, append=np.inf)[following]
        is_short = steps - 1 <= self._longest
        after = following[is_short]
        shares = (keys[is_short] - near[after - 1]) / steps[is_short]
        bridged[is_short] = rows[after - 1] + (rows[after] - rows[after - 1]) * shares[:, None]
        return bridged

    def _near(self, keys: np.ndarray) -> np.ndarray:
        """All frames that may border a short gap at one of them."""
        lasts = (keys + self._longest).clip(max=self._ends[1])
        firsts = np.maximum(keys - self._longest, np.append(self._ends[0], lasts[:-1] + 1))
        counts = lasts + 1 - firsts
        return (lasts + 1 - counts.cumsum()).repeat(counts) + np.arange(counts.sum())

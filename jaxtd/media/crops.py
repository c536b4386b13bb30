"""A region of another clip's frames, such as one of several cages in view."""

import dataclasses
import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from jaxtd.config.settings import Box
from jaxtd.errors import BadClip
from jaxtd.media.timeline import Timeline
from jaxtd.media.views import MediaView

MARK = "#xywh="  # as in a URL's media fragment


@dataclass(frozen=True, slots=True)
class Cropped(MediaView):
    box: Box

    @property
    def _part(self) -> str:
        return MARK + ",".join(map(str, self.box))

    def timeline(self) -> Timeline:
        timeline = self.whole.timeline()
        if timeline.channels:
            raise BadClip(self.name, "it holds tracks, which have no region to crop; choose them with data.channels")
        return dataclasses.replace(timeline, is_cropped=True)

    def frames(self, wanted: Timeline) -> Generator[np.ndarray, None, None]:
        with closing(self.whole.frames(wanted)) as frames:
            for frame in frames:
                yield cropped(frame, self.box, self.whole.name)


def box_in(name: str) -> Box | None:
    """The crop of the clip that has this name."""
    box = re.search(rf"{MARK}(\d+),(\d+),(\d+),(\d+)", name)
    return (int(box[1]), int(box[2]), int(box[3]), int(box[4])) if box else None


def cropped(frame: np.ndarray, box: Box, name: str) -> np.ndarray:
    x, y, width, height = box
    if x + width > frame.shape[1] or y + height > frame.shape[0]:
        raise BadClip(
            name,
            f"the crop {x},{y},{width},{height} reaches outside its frames, which are {frame.shape[1]} wide and "
            f"{frame.shape[0]} high; give x,y,width,height, from the top left corner",
        )
    return frame[y : y + height, x : x + width]

"""What a span, a crop and one animal of a recording share: each is known by the whole, and a mark for its part."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from jaxtd.media.timeline import Media, Source


@dataclass(frozen=True, slots=True)
class MediaView(ABC):
    whole: Media

    @property
    @abstractmethod
    def _part(self) -> str: ...

    @property
    def name(self) -> str:
        return self.whole.name + self._part

    def source(self) -> Source:
        paths, part = self.whole.source()
        return Source(paths, part + self._part)

    def stamp(self) -> str | None:
        return self.whole.stamp()

    def digest(self) -> str:
        return self.whole.digest() + self._part

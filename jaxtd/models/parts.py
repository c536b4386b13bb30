"""What is known of an encoder or a sequence model without importing JAX: for settings, the search and the methods."""

import enum
from typing import NamedTuple


class Paper(NamedTuple):
    authors: str  # as in "He K, Zhang X, Ren S, Sun J"
    year: int
    title: str  # with where it appeared

    @property
    def in_text(self) -> str:
        first, *others = (author.rpartition(" ")[0] for author in self.authors.split(", "))
        return f"{f'{first} et al.' if others[1:] else ' and '.join([first, *others])}, {self.year}"

    @property
    def reference(self) -> str:
        return f"{self.authors} ({self.year}). {self.title}"


class Use(enum.Enum):
    """What the search tries a part for."""

    LOOKS = "an encoder, frozen, for a quick first look at small frames"
    MOTION = "an encoder, frozen, on the differences between frames"
    DETAILS = "an encoder, frozen, on large frames, once the cheaper recipes are done"
    SCRATCH = "an encoder that learns from scratch, on small frames"
    TRACKS = "a sequence model that learns from tracks and sensors"


class Part(NamedTuple):
    place: str  # of its code, as module:NAME
    title: str  # as a sentence names it
    suits: Use | None  # None keeps it out of the search
    paper: Paper | None = None
    weights: str | None = None  # an encoder's usual pretrained ones, on the Hugging Face Hub
    is_network: bool = True  # it has layers of its own, with a width and weights
    has_long_windows: bool = False  # a sequence model's, which can be minutes
    smoothing: float = 0.0  # a sequence model's train.smoothing, where that is not set
    shortest_side: int = 32  # of the frames that the search gives an encoder

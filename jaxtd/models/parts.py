"""What is known of an encoder or a sequence model without importing JAX: for settings, the search and the methods."""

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


class Part(NamedTuple):
    place: str  # of its code, as module:NAME
    title: str  # as a sentence names it
    paper: Paper | None = None
    weights: str | None = None  # an encoder's usual pretrained ones, on the Hugging Face Hub

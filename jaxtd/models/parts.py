"""What is known of an encoder or a sequence model without importing JAX: for settings, the search and the methods."""

from typing import NamedTuple


class Paper(NamedTuple):
    authors: str
    year: int
    title: str  # with where it appeared


class Part(NamedTuple):
    place: str  # of its code, as module:NAME
    title: str  # as a sentence names it
    paper: Paper | None = None
    weights: str | None = None  # an encoder's usual pretrained ones, on the Hugging Face Hub

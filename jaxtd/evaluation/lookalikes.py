"""For each held-out clip, the training clip that looks most like it: by the correlation of small grey thumbnails."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxtd.annotations.clips import Clip
from jaxtd.data import splits
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.runtime import host
from jaxtd.runtime.terminal import progress

SIDE = 16
BLOCK = 2048  # thumbnails of each side that are compared at once
MOST_FRAMES = 4000  # of a split whose frames each have a target, beside each recording's first
_WORD = r"[^-_ .]+"
_GAP = r"[-_ ]"
# Finest first: all but a last number; the first two words; the first; the second.
PATTERNS = (
    rf"^(.+?)(?:{_GAP}[A-Za-z]*\d+)?(?:\.\w+)?$",
    rf"^{_WORD}(?:{_GAP}{_WORD})?",
    rf"^{_WORD}",
    rf"^{_WORD}{_GAP}({_WORD})",
)


class Match(NamedTuple):
    """Of one held-out clip."""

    targets: np.ndarray  # of its nearest training clip, as one row; or of each of its frames' nearest training frame
    nearest: Example
    similarity: float  # over frames, the median


def matches(held_out: Sequence[Example], training: Sequence[Example], cache: FrameCache) -> list[Match]:
    """A clip is known by its first kept frame. Memory grows with the held-out clips, and never with the pairs."""
    wanted = _chosen(held_out)
    known = _chosen(training)
    with progress("comparing thumbnails", len(held_out) + len(training)) as update:

        def thumbnails() -> Iterator[np.ndarray]:
            for done, each in enumerate(_thumbnails([*held_out, *training], [*wanted, *known], cache), 1):
                update(done)
                yield from each

        stream = thumbnails()
        queries = np.stack(list(itertools.islice(stream, sum(map(len, wanted)))))
        places, similarities = nearest(queries, stream)
    owners = np.repeat(np.arange(len(training)), list(map(len, known)))
    numbers = np.concatenate(known)
    matched = []
    edges = np.cumsum(list(map(len, wanted)))[:-1]
    for example, chosen, near, alike in zip(held_out, wanted, np.split(places, edges), np.split(similarities, edges)):
        targets = np.array(
            [
                training[n].target[k] if example.frames else training[n].target
                for n, k in zip(owners[near], numbers[near])
            ]
        )
        # A frame that was not compared takes the answer of the last that was.
        held = np.diff(chosen, append=example.info.kept) if example.frames else 1
        matched.append(Match(targets.repeat(held, 0), training[owners[near[alike.argmax()]]], float(np.median(alike))))
    return matched


def nearest(queries: Float[np.ndarray, "queries size"], known: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the place of the known vector with the largest product, and that product."""
    places = np.zeros(len(queries), int)
    best = np.full(len(queries), -np.inf, np.float32)
    passed = 0
    while block := list(itertools.islice(known, BLOCK)):
        columns = np.stack(block, 1)
        for rows in (slice(start, start + BLOCK) for start in range(0, len(queries), BLOCK)):
            products = queries[rows] @ columns
            largest = products.max(1)
            places[rows] = np.where(largest > best[rows], passed + products.argmax(1), places[rows])
            best[rows] = np.maximum(best[rows], largest)
        passed += len(block)
    return places, best


def suggested_pattern(pairs: Sequence[tuple[Clip, Clip]], clips: Sequence[Clip]) -> str | None:
    """A `data.group_pattern` that ties most look-alikes together, and does more than name the classes."""

    def group(clip: Clip, pattern: str) -> str:
        return "".join(splits.named_groups(clip._replace(group=None), pattern)) or clip.media.name

    for pattern in PATTERNS:
        groups = {(group(clip, pattern), clip.label) for clip in clips}
        to_spare = len(groups) >= 2 * len({label for _, label in groups}) and len({name for name, _ in groups}) > 2
        if to_spare and sum(group(a, pattern) == group(b, pattern) for a, b in pairs) >= 0.75 * len(pairs):
            return pattern
    return None


def _chosen(examples: Sequence[Example]) -> list[np.ndarray]:
    stride = -(-sum(example.info.kept for example in examples) // MOST_FRAMES)
    return [np.arange(0, example.info.kept if example.frames else 1, stride) for example in examples]


def _thumbnails(
    examples: Sequence[Example], chosen: Sequence[np.ndarray], cache: FrameCache
) -> Iterator[Float[np.ndarray, "frames size"]]:
    """Of unit length, so that a product is a correlation. A blank frame's is zero, and so like none."""

    def of(example: Example, numbers: np.ndarray) -> np.ndarray:
        pieces = (numbers[start : start + 64] for start in range(0, len(numbers), 64))
        read = cache.frames if cache.data.tracks else cache.pictures
        kept = (read(example.clip.media, example.info, piece) for piece in pieces)
        if cache.data.tracks:
            small = np.nan_to_num(np.concatenate([frames[:, 0].copy() for frames in kept]), posinf=0, neginf=0)
        else:
            small = np.stack([_small(picture) for frames in kept for picture in frames])
        small -= small.mean(1, keepdims=True)
        lengths = np.linalg.norm(small, axis=1, keepdims=True)
        return small / np.where(lengths > 0.1, lengths, np.inf)

    with ThreadPoolExecutor(host.cores()) as pool:
        for start in range(0, len(examples), 256):  # a few at a time, so that Ctrl-C is prompt
            yield from pool.map(of, examples[start : start + 256], chosen[start : start + 256])


def _small(frame: np.ndarray) -> np.ndarray:
    grey = Image.fromarray(frame).convert("F")  # not rounded, since a dark clip has few levels
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX)).ravel()

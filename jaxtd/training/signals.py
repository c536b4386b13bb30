"""Whether place, heading and size tell something of the labels that the body's own frame does not.

Each ties a model to its camera, so each must clearly earn its place on clips that were held out. A small kernel ridge
regression on the host decides that in about a second, before any model is built.
"""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.targets import one_hot
from jaxtd.config import planning
from jaxtd.data import folds
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.runtime.terminal import say
from jaxtd.transforms.signals.body import BodySignals
from jaxtd.transforms.tracks import Tracks


class Price(NamedTuple):
    """What a signal's gain must exceed."""

    share: float  # of the labels' variance
    doubt: float  # standard errors more
    shows: str = ""


# Cameras are moved and replaced more often than they are turned.
PRICES = {
    "heading": Price(0.005, 1.5, "which way the body points"),
    "place": Price(0.03, 1.5, "where the body is"),
    "pixels": Price(0.04, 1.5, "where the body is in the picture"),
    "size": Price(0.05, 1.5, "how large the body looks"),
}
PLACES = {"place", "pixels"}  # A model needs only one of these.
_FOR_PIXELS = Price(0.005, 0.5)  # in place of body sizes
MOST_ROWS = 800
MOST_READINGS = 60_000
FEWEST_WINDOWS = 48
REACHES = (1, 6)  # frames before and after, over which a frame's signals are averaged
_WEIGHT = 0.5  # of each further signal in the distance between two rows, against that of the body's
_WIDTH = 4.0  # of the kernel, in squared distance
_PENALTIES = (0.03, 0.3, 10.0)
_FEWEST_GROUPS = 4


def helpful(dataset: Dataset) -> str | None:
    """As data.signals names them. None unless the clips are keypoints."""
    config = planning.without(dataset.cache.config, ["data.signals"])
    signals = Tracks(config).signals if config.data.tracks else None
    if not isinstance(signals, BodySignals):
        return None
    has_identity = not config.data.per_animal and names_animals(dataset.task.names, signals.keypoints.animals)
    base = ["body", *(["identity"] if has_identity else [])]
    taken = _worthwhile(dataclasses.replace(signals, chosen=frozenset([*base, *PRICES])), dataset)
    if has_identity:
        say("The labels name animals, so the model tells those apart. New files must give them the same names.")
    if taken:
        shown = " and ".join(PRICES[name].shows for name in taken)
        say(f"It helps on held-out clips to know {shown}, so the model sees that. Keep the camera as it was.")
    return ",".join([*base, *taken])


def names_animals(labels: Sequence[str], animals: Sequence[str]) -> bool:
    """Whether one of several animals is named in a label, as in resident_attack or `Rat 1 runs`."""

    def spelt(text: str) -> str:
        return " {} ".format(" ".join(re.findall(r"[^\W\d_]+|\d+", text.casefold())))

    named = [spelt(name) for name in set(animals) if re.search(r"[^\W\d_]", name)]  # A number may be any label's.
    return len(set(animals)) > 1 and any(name in spelt(label) for name in named for label in labels)


def _worthwhile(signals: BodySignals, dataset: Dataset) -> list[str]:
    windows = _sample(dataset, signals.pool)
    sampler = dataset.cache.sampler
    kept = [dataset.cache.frames(each.clip.media, each.info, each.sample(sampler)).copy() for each in windows]
    preprocessing = signals.fitted(kept[:: -(-len(kept) // FEWEST_WINDOWS)])
    assert preprocessing.body
    rows, targets, window_of = _rows(list(signals.seen_in(kept, preprocessing)), windows, dataset)
    groups = _groups(windows, dataset)[window_of]
    variance = np.square(targets).sum()
    if len(set(groups)) < _FEWEST_GROUPS or not variance:
        return []
    needs = signals.signal_of_each(preprocessing.body)
    columns = np.array(needs * (rows.shape[1] // len(needs)))
    distances = {each: _distances(rows[:, columns == each]) for each in dict.fromkeys(needs)}

    @functools.cache
    def errors(names: frozenset[str]) -> np.ndarray:
        weighted = [distances[name] * (1 if name == "body" else _WEIGHT) for name in sorted(names)]
        kernel = np.exp(-np.sum(weighted, 0) / _WIDTH)
        tried = [_held_out_errors(kernel, penalty, targets, groups) for penalty in _PENALTIES]
        return min(tried, key=np.sum) / variance

    def merit(before: set[str], after: set[str], price: Price) -> float:
        gains = errors(frozenset(before)) - errors(frozenset(after))
        return gains.sum() - price.doubt * gains.std() * np.sqrt(len(gains)) - price.share

    def of_adding(name: str) -> float:
        return merit(taken, taken | {name}, PRICES[name])

    taken = {"body"}
    left = list(PRICES)
    while left and of_adding(best := max(left, key=of_adding)) > 0:
        taken.add(best)
        left = [name for name in left if name != best and not {name, best} <= PLACES]
    # The two places differ too little to be told apart beside the body's many signals.
    if "place" in taken and merit({"place"}, {"pixels"}, _FOR_PIXELS) > 0:
        taken ^= PLACES
    return [name for name in PRICES if name in taken]


def _sample(dataset: Dataset, pool: int) -> list[Example]:
    """Windows from all over, which the list's order does not decide."""
    epoch = [dataset.epoch[place] for place in folds.by_content(dataset.epoch)]
    count = min(max(MOST_READINGS // (dataset.cache.sampler.window * pool), FEWEST_WINDOWS), MOST_ROWS)
    # An epoch repeats the windows that have rare labels.
    distinct = list({(each.clip.media.name, each.starts): each for each in epoch}.values())
    return [distinct[n] for n in np.linspace(0, len(distinct) - 1, min(count, len(distinct))).round().astype(int)]


def _rows(
    seen: Sequence[np.ndarray], windows: Sequence[Example], dataset: Dataset
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For some clips or frames: summaries of the signals, centred targets, and the window that each is from."""
    if windows[0].frames:
        each = [window.target[window.sample(dataset.cache.sampler)][-len(own) :] for window, own in zip(windows, seen)]
    else:
        each = [window.target[None] for window in windows]
    targets = one_hot(np.concatenate(each), len(dataset.task.names)).astype(np.float64)
    known = np.flatnonzero(np.isfinite(targets).any(1))
    known = known[:: -(-len(known) // MOST_ROWS) or 1]
    window_of = np.repeat(np.arange(len(each)), list(map(len, each)))[known]
    frame_of = np.concatenate([np.arange(len(own)) for own in each])[known]
    rows = [
        _around(seen[window], frame) if windows[0].frames else _of_clip(seen[window])
        for window, frame in zip(window_of, frame_of)
    ]
    centred = np.ma.masked_invalid(targets[known]).anom(0)
    if dataset.task.takes.numbers:
        centred /= centred.std(0)
    return np.array(rows), centred.filled(0), window_of


def _around(signals: np.ndarray, frame: int) -> np.ndarray:
    return np.concatenate([signals[max(frame - reach, 0) : frame + reach + 1].mean(0) for reach in REACHES])


def _of_clip(signals: np.ndarray) -> np.ndarray:
    trend = np.linspace(-2, 2, len(signals)) @ signals / len(signals)
    return np.concatenate([signals.mean(0), signals.std(0), trend])


def _groups(windows: Sequence[Example], dataset: Dataset) -> np.ndarray:
    """Of each window. Where the folds have too few, windows are held out one by one."""
    training = dataset.splits["train"]
    group_of = dict(zip((example.clip.media.name for example in training), folds.draw(dataset, 2).group_of))
    groups = np.array([group_of[window.clip.media.name] for window in windows])
    return groups if len(set(groups)) >= _FEWEST_GROUPS else np.arange(len(windows))


def _distances(rows: np.ndarray) -> np.ndarray:
    """Squared, between all rows, with a mean of 2."""
    centred = rows - rows.mean(0)
    products = (centred @ centred.T).astype(np.float64)
    squares = products.diagonal()
    return (squares[:, None] + squares - 2 * products) / (squares.mean() + 1e-6)


def _held_out_errors(kernel: np.ndarray, penalty: float, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's sum of squared errors under a fit to all others, from one inverse (An and others, 2007)."""
    inverse = np.linalg.inv(kernel + penalty * np.eye(len(kernel)))
    duals = inverse @ targets
    each = (np.flatnonzero(groups == group) for group in np.unique(groups))
    return np.array([np.square(np.linalg.solve(inverse[np.ix_(own, own)], duals[own])).sum() for own in each])

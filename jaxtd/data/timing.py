"""Measuring a data set's clips, so that the model sees all of each, and all recordings at one rate."""

import dataclasses
import math
import statistics
import sys
from collections.abc import Sequence

import numpy as np

from jaxtd import transforms
from jaxtd.config.architecture import Timing
from jaxtd.config.schema import Config
from jaxtd.data.cache.info import ClipInfo
from jaxtd.data.sampling import Sampler
from jaxtd.transforms.flow_grid import FlowGrid

# A clip is a stray if it is over twice as long as this share of all. Padding all to it would multiply the work.
USUAL = 0.98
MOST_FRAMES = 1024  # in a window
# What a device works on at once, in frames of the reference model: several GiB in training.
BUDGET = 128


def measure(config: Config, infos: Sequence[ClipInfo]) -> Timing:
    """Lengths and rates say nothing of the labels, so all clips count, and every fold gets the same."""
    data = config.data
    if not data.cover:
        return Timing()
    rates = [round(info.length / info.seconds, 3) for info in infos if info.seconds and info.length > 1]
    usual = statistics.median_low(rates) if rates else None
    if config.task.per_frame:
        return Timing(fps=statistics.median_high(rates)) if rates and not data.fps else Timing()
    sampler = Sampler(data, Timing(rate=usual))
    seconds = [sampler.seconds(info.length, info.seconds) for info in infos]
    limit = 2 * np.quantile(seconds, USUAL, method="higher")
    infos = [info for info, length in zip(infos, seconds) if length <= limit]
    longest = max(length for length in seconds if length <= limit)
    extents = (
        sampler.extent(info.kept if data.fps else sys.maxsize, info.stride, info.length, info.seconds) for info in infos
    )
    wanted = max(seen if stride == 1 else stride for _, stride, seen in extents)
    window = int(min(wanted, MOST_FRAMES, BUDGET / _cost(config)))
    return dataclasses.replace(sampler.timing, window=window if window > data.frames else None, longest=longest)


def parts(config: Config, timing: Timing, clips: int) -> int:
    """In how many parts a device takes its `clips`, so that a longer window needs no more memory than can be had."""
    if not timing.window:
        return 1
    room = max(BUDGET / _cost(config), clips * config.data.frames)
    return next(n for n in range(1, clips + 1) if clips % n == 0 and clips // n * timing.window <= room)


def _cost(config: Config) -> float:
    """The memory that a frame takes, where the reference model's is 1. A frozen encoder keeps no maps."""
    share = 0.25 if config.model.freeze == "all" else 1
    size = sum(
        math.prod(each.shape) * (4 if isinstance(each, FlowGrid) else 1) for each in transforms.of(config).values()
    )
    return size / (3 * 224**2) * max(config.model.width, 1 / 8) * share

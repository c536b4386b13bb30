"""One answer, or one embedding, for a whole clip."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.data import measured
from jaxtd.data.threads import in_parallel
from jaxtd.errors import BadClip
from jaxtd.inference import batches, windows
from jaxtd.inference.batches import Long, Short
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media import focal
from jaxtd.media.timeline import Media
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress
from jaxtd.transforms.stream import Frames


class ClipAnswer(NamedTuple):
    frames: Frames  # that the model saw
    positions: np.ndarray  # of those
    values: np.ndarray  # the activated outputs, or the embedding. The former are NaN if nothing was measured


def of_one(network: Network, recording: Recording, embed: bool = False) -> ClipAnswer:
    """It runs on one device, which is quickest for a single clip."""
    clip = _decoded(recording, embed)
    if isinstance(clip, Long):
        return _pooled(network, clip, embed)
    outputs = network.of_clip(clip.frames, embed)
    return _answer(clip, outputs if embed else network.task.activate(outputs))


def of_each(network: Network, clips: Sequence[Media], embed: bool = False) -> Iterator[ClipAnswer | BadClip]:
    """In order."""
    for clip, row in batches.outputs(network, clips, lambda recording: _decoded(recording, embed), embed):
        if isinstance(clip, Long):
            try:
                yield _pooled(network, clip, embed)
            except BadClip as error:
                yield error
        else:
            yield clip if isinstance(clip, BadClip) else _answer(clip, row)


def by_animal(
    network: Network, clips: Sequence[Media], embed: bool = False
) -> Iterator[list[tuple[Media, ClipAnswer]] | BadClip]:
    """For each clip in order, its answer, or from a run that answers for each animal, all of theirs."""
    answered: list[Sequence[Media] | BadClip] = [[clip] for clip in clips]
    if network.record.config.data.per_animal:
        answered = list(in_parallel(focal.each_animal, clips))
    every = of_each(network, [media for own in answered if not isinstance(own, BadClip) for media in own], embed)
    for own in answered:
        if isinstance(own, BadClip):
            yield own
            continue
        answers = list(itertools.islice(every, len(own)))
        good = [(media, answer) for media, answer in zip(own, answers) if isinstance(answer, ClipAnswer)]
        yield next((answer for answer in answers if isinstance(answer, BadClip)), good)


def rows(network: Network, clips: Sequence[Media]) -> np.ndarray:
    """One for each clip, with NaN where nothing was measured. A clip that cannot be read is an error."""
    answers = np.zeros((len(clips), len(network.task.names)), np.float32)
    with startup.explaining_failures(), progress("predicting", len(clips)) as update:
        for number, answer in enumerate(of_each(network, clips)):
            if isinstance(answer, BadClip):
                raise answer
            answers[number] = answer.values
            update(number + 1)
    return answers


def _decoded(recording: Recording, embed: bool) -> Short | Long:
    sampled = recording.sampled()
    if sampled[1:]:
        return Long(recording, sampled)
    faults = bytearray()
    frames = recording.clip(sampled[0], faults)
    return Short(recording, frames, sampled[0], None if embed else recording.verdict(faults))


def _answer(clip: Short, values: np.ndarray) -> ClipAnswer:
    return ClipAnswer(clip.frames, clip.positions, clip.told(values[None])[0])


def _pooled(network: Network, clip: Long, embed: bool) -> ClipAnswer:
    """Only a few frames are held. Those in the result are of the window that speaks most for the answer."""
    recording, sampled = clip
    length = len(sampled[0])
    # Windows overlap where they do not divide the clip. Each frame is decoded and encoded once all the same.
    fresh = [sampled[0]]
    starts = [0]
    count = length
    for before, window in itertools.pairwise(sampled):
        shared = next(n for n in range(length - 1, -1, -1) if np.array_equal(before[length - n :], window[:n]))
        fresh.append(window[shared:])
        starts.append(count - shared)
        count += length - shared
    faults = bytearray()
    blocks = recording.blocks(np.concatenate(fresh), faults)
    outputs = np.stack(list(windows.outputs(network, blocks, starts, length, network.record.window, embed)))
    is_absent = measured.absent(faults, network.record.absence)
    shown = [number for number, start in enumerate(starts) if not is_absent[start : start + length].all()]
    if shown:
        outputs = outputs[shown]
        sampled = [sampled[number] for number in shown]
    pooled = outputs.mean(0) if embed else network.task.pool(outputs)
    telling = sampled[(outputs @ pooled).argmax()]
    chosen = Short(recording, recording.clip(telling), telling, None if embed else recording.verdict(faults))
    return _answer(chosen, pooled if embed else network.task.activate(pooled))

"""One result for each of many clips: decoded ahead on all cores, and run in batches on all devices."""

import copy
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np

from jaxtd.data import measured, timing
from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.cache.threads import in_parallel
from jaxtd.data.examples import Example, for_evaluation
from jaxtd.data.loader import FrameInputs, Loader
from jaxtd.errors import BadClip
from jaxtd.inference import windows
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.inference.runner import Runner
from jaxtd.inference.short_arrays import ShortArrays, small
from jaxtd.media import focal
from jaxtd.media.timeline import Media
from jaxtd.profiling.clock import Clock
from jaxtd.runs.record import Record
from jaxtd.transforms.stream import Frames, blank
from jaxtd.transforms.tracks import Tracks

AT_ONCE = 256  # short clips that are worked on together


class ClipAnswer(NamedTuple):
    frames: Frames  # that the model saw
    positions: np.ndarray  # of those
    values: np.ndarray  # the activated outputs, or the embedding. The former are NaN if nothing was measured


class Window(NamedTuple):
    """A clip that the model takes at once."""

    frames: Frames
    positions: np.ndarray
    verdict: measured.Verdicts | None  # None for an embedding, and where all is known to have been measured
    recording: Recording

    @classmethod
    def of(cls, recording: Recording, positions: np.ndarray, embed: bool) -> "Window":
        faults = bytearray()
        frames = recording.clip(positions, faults)
        return cls(frames, positions, None if embed else recording.verdict(faults), recording)

    def result(self, values: np.ndarray) -> ClipAnswer:
        told = values if self.verdict is None else measured.answers(values[None], self.verdict)[0]
        return ClipAnswer(self.frames, self.positions, told)


Decoded = Window | tuple[Recording, list[np.ndarray]] | BadClip


def by_clip(
    network: Network, clips: Sequence[Media], embed: bool = False
) -> Iterator[list[tuple[Media, ClipAnswer]] | BadClip]:
    """In order, the results of all that is answered in each clip."""
    answered: list[Sequence[Media] | BadClip] = [[clip] for clip in clips]
    if network.record.config.data.per_animal:
        answered = list(in_parallel(focal.each_animal, clips))
    every = results(network, [media for own in answered if not isinstance(own, BadClip) for media in own], embed)
    for own in answered:
        if isinstance(own, BadClip):
            yield own
            continue
        answers = list(itertools.islice(every, len(own)))
        good = [(media, result) for media, result in zip(own, answers) if isinstance(result, ClipAnswer)]
        yield next((result for result in answers if isinstance(result, BadClip)), good)


def results(network: Network, clips: Sequence[Media], embed: bool = False) -> Iterator[ClipAnswer | BadClip]:
    """In order."""

    def decode(media: Media) -> Decoded:
        recording = Recording(network.record, media)
        sampled = recording.sampled()
        return (recording, sampled) if sampled[1:] else Window.of(recording, sampled[0], embed)

    for one, row in _outputs(network, clips, decode, embed):
        match one:
            case Window():
                yield one.result(row)
            case Recording() as recording, list() as sampled:
                try:
                    yield _of_windows(network, recording, sampled, embed)
                except BadClip as error:
                    yield error
            case BadClip():
                yield one


def recordings(network: Network, clips: Sequence[Media]) -> Iterator[Recording | BadClip]:
    """In order, for a run with an answer for each frame. Those that fit into one window come with their answers."""

    def decode(media: Media) -> Decoded:
        recording = Recording(network.record, media)
        if len(positions := recording.spaced()) > network.record.window:
            return recording, []
        faults = bytearray()
        frames = recording.clip(positions, faults)
        return Window(frames, positions, recording.verdicts(positions, faults), recording)

    for media, (one, rows) in zip(clips, _outputs(network, clips, decode, embed=False)):
        if not isinstance(one, Window):
            yield one if isinstance(one, BadClip) else one[0]
            continue
        recording = copy.copy(one.recording)  # Short arrays of one shape share theirs.
        recording.media = media
        own = rows[: len(one.positions)]
        recording.kept_rows = own if one.verdict is None else measured.answers(own, one.verdict)
        yield recording


def _outputs(
    network: Network, clips: Sequence[Media], decode: Callable[[Media], Decoded], embed: bool
) -> Iterator[tuple[Decoded, np.ndarray]]:
    """Each decoded clip, and if it is a window, its activated outputs or its embedding."""
    size = batch_size(network.record, len(clips), len(network.devices.local))

    def send(batch: list[Decoded]) -> jax.Array | None:
        frames = blank(network.streams, size, network.record.window)
        mask = np.zeros((size, network.record.window), bool)
        for row, one in enumerate(batch):
            if isinstance(one, Window):
                for name, rows in one.frames.items():
                    frames[name][row, : len(rows)] = rows
                mask[row, : len(one.positions)] = True
        return network.send(frames, mask, embed) if mask.any() else None

    def arrived(batch: list[Decoded], outputs: jax.Array | None) -> Iterator[tuple[Decoded, np.ndarray]]:
        if outputs is None:
            yield from zip(batch, np.zeros((size, 0)))
        else:
            rows = network.devices.fetch(outputs)  # sync
            yield from zip(batch, rows if embed else network.task.activate(rows))

    earlier: Iterator[tuple[Decoded, np.ndarray]] = iter(())
    with closing(_decoded(network.record, clips, decode)) as decoded:
        while batch := list(itertools.islice(decoded, size)):
            sent = arrived(batch, send(batch))  # the devices go on with this one while the one before is read
            yield from earlier
            earlier = sent
    yield from earlier


def _decoded(
    record: Record, clips: Sequence[Media], decode: Callable[[Media], Decoded]
) -> Generator[Decoded, None, None]:
    short = ShortArrays(record)
    for start in range(0, len(clips), AT_ONCE):
        part = clips[start : start + AT_ONCE]
        ready = short.ready(part)
        left = [clip for place, clip in enumerate(part) if place not in ready]
        # The work on small arrays is all in Python, where threads only hold each other up.
        pool = in_parallel(decode, left, 1 if all(small(clip) is not None for clip in left) else 0)
        with closing(pool) as others:
            for place in range(len(part)):
                own = ready.get(place)
                yield Window({Tracks.name: own.kept}, own.positions, None, own.like) if own else next(others)


def of_examples(
    network: Network, cache: FrameCache, chosen: Sequence[Example], clock: Clock, views: int = 1
) -> np.ndarray:
    """A row for each of those clips, or each of their frames, from the cache."""
    size = batch_size(network.record, len(for_evaluation(chosen, cache.sampler)), network.devices.count)
    loader = Loader(FrameInputs(cache), cache.sampler, size)
    runner = Runner(network.forward, network.task, loader, network.devices, clock)
    return runner.predict(network.replicated, chosen, views)


def batch_size(record: Record, windows: int, devices: int) -> int:
    """For that many windows: training's, or less where they are long."""
    each = -(-min(record.config.train.batch_size, windows) // devices)
    return each // timing.parts(record.config, record.timing, each) * devices


def of_recording(network: Network, recording: Recording, embed: bool = False) -> ClipAnswer:
    sampled = recording.sampled()
    if sampled[1:]:
        return _of_windows(network, recording, sampled, embed)
    window = Window.of(recording, sampled[0], embed)
    outputs = network.of_clip(window.frames, embed)
    return window.result(outputs if embed else network.task.activate(outputs))


def _of_windows(network: Network, recording: Recording, sampled: list[np.ndarray], embed: bool) -> ClipAnswer:
    """Only a few frames are held. Those in the result are of the window that speaks most for the answer."""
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
    chosen = Window(recording.clip(telling), telling, None if embed else recording.verdict(faults), recording)
    return chosen.result(pooled if embed else network.task.activate(pooled))

"""Answers along a recording: for windows, for each frame, and as events."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from jaxtd.annotations.labelled_span import LabelledSpan, SubjectSpan
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.annotations.targets import FrameTimes
from jaxtd.data import measured
from jaxtd.data.windows import blended, overlapping_starts
from jaxtd.errors import JaxtdError
from jaxtd.inference import windows
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.faults import Fault
from jaxtd.tasks.frames_to_events import EventDecoder
from jaxtd.tasks.results import BasePrediction, ScoredClip
from jaxtd.transforms.stream import Frames

MAX_WINDOW = 4096


def checked_window(network: Network, window: int | None, stride: int | None = None) -> int:
    extra = network.extra_frames
    if network.per_frame and (window is not None or stride is not None):
        raise JaxtdError("This run gives an answer for each frame, so it takes no window or stride. Drop them.")
    if window is not None and not extra < window <= MAX_WINDOW:
        raise JaxtdError(f"The window must be from {extra + 1} to {MAX_WINDOW} frames, and the stride at least 1.")
    if stride is not None and stride < 1:
        raise JaxtdError(f"The stride is {stride}, but must be at least 1.")
    return window or network.record.window


def timeline(
    network: Network, recording: Recording, window: int | None, stride: int | None
) -> Iterator[BasePrediction]:
    window = checked_window(network, window, stride)
    return _by_frame(network, recording) if network.per_frame else _by_window(network, recording, window, stride)


def decoder_of(network: Network) -> EventDecoder:
    if not network.per_frame:
        raise JaxtdError(
            "Events need a run trained with --task.per_frame true. For this one, --window gives a timeline."
        )
    if not (decoder := network.task.decoder):
        raise JaxtdError(
            f"A run of task.kind {network.record.config.task.kind} predicts no events, since it has no labels."
        )
    return decoder


def events(network: Network, recording: Recording) -> list[LabelledSpan]:
    """In order, with one of the label NA for each stretch that was not measured."""
    rows = activated(network, recording)
    edges = np.append(recording.spaced(), recording.length).tolist()

    def on_own_frames(seen: LabelledSpan) -> LabelledSpan:
        start = edges[seen.start_frame]
        end = max(edges[seen.after] - 1, start)
        # Unknown time lasts until the next frame, however late that comes.
        is_followed = seen.score is None and end + 1 < recording.length
        ending = recording.time(end + 1) if is_followed else recording.end_of(end)
        span = LabelledSpan(seen.label, seen.score, start, end, recording.time(start), ending)
        return span if recording.subject is None else SubjectSpan(**vars(span), subject=recording.subject)

    spans = decoder_of(network).events(rows, present(network, recording))
    spans += [LabelledSpan(NOT_KNOWN, None, first, after - 1) for first, after in runs(np.isnan(rows[:, 0])).tolist()]
    return sorted(map(on_own_frames, spans), key=lambda each: each.start_frame)


def present(network: Network, recording: Recording) -> np.ndarray:
    """For each frame that the model sees, the labels in whose events it lies."""
    if recording.kept_present is None:
        return decode_together(network, [recording])[0]
    return recording.kept_present


def decode_together(network: Network, recordings: Sequence[Recording]) -> list[np.ndarray]:
    """`present` for each, which then keeps it. Viterbi takes a step in all of them at once."""
    rows = [activated(network, recording) for recording in recordings]
    clips = [ScoredClip("", FrameTimes(recording.spaced(), None)) for recording in recordings]
    decided = np.split(decoder_of(network).present(np.concatenate(rows), clips), np.cumsum(list(map(len, rows)))[:-1])
    for recording, own in zip(recordings, decided):
        recording.kept_present = own
    return decided


def activated(network: Network, recording: Recording) -> np.ndarray:
    """A per-frame run's answer for each frame that it sees, with NaN where nothing was measured.

    The recording keeps them, so that it is decoded once.
    """
    if recording.kept_rows is None:
        seen = recording.spaced()
        faults = bytearray()
        parts = _blended(network, recording.blocks(seen, faults), len(seen))
        rows = network.task.activate(np.concatenate(list(parts), dtype=np.float32))
        recording.kept_rows = measured.answers(rows, recording.verdicts(seen, faults))
    return recording.kept_rows


def embeddings(network: Network, recording: Recording) -> np.ndarray:
    """A row for each frame, as `_by_frame` has an answer. It is NaN where nothing was measured."""
    seen = recording.spaced()
    faults = bytearray()
    rows = np.concatenate(list(_blended(network, recording.blocks(seen, faults), len(seen), embed=True)))
    rows = measured.with_unknown(rows, recording.verdicts(seen, faults) == measured.UNMEASURED)
    return rows.repeat(np.diff(seen, append=recording.length), 0)


def held(network: Network, recording: Recording) -> Iterator[tuple[BasePrediction, range]]:
    """Each answer with its frames. Those that the model does not see take the answer of the last one that it did."""
    edges = itertools.pairwise([*recording.spaced().tolist(), recording.length])
    for (first, after), row in zip(edges, activated(network, recording)):
        if first < after:
            yield network.task.prediction(row), range(first, after)


def _by_frame(network: Network, recording: Recording) -> Iterator[BasePrediction]:
    for prediction, frames in held(network, recording):
        for frame, time in zip(frames, recording.times(frames)):
            yield dataclasses.replace(prediction, frame=frame, time=time, subject=recording.subject)


def _blended(network: Network, blocks: Iterator[Frames], count: int, embed: bool = False) -> Iterator[np.ndarray]:
    size = network.record.config.data.frames
    outputs = windows.outputs(network, blocks, overlapping_starts(count, size), min(size, count), size, embed)
    return blended(outputs, count, size)


def _by_window(network: Network, recording: Recording, window: int, stride: int | None) -> Iterator[BasePrediction]:
    positions = recording.spaced()
    length = min(window, len(positions))  # a short recording is one padded window
    last = len(positions) - length
    starts = list(range(0, last + 1, stride or max(1, window // 2)))
    if starts[-1] < last and stride is None and network.record.config.data.cover:
        starts.append(last)
    # Frames that fall between windows are skipped, which leaves the windows side by side.
    is_needed = np.zeros(len(positions), bool)
    for start in starts:
        is_needed[start : start + length] = True
    needed = positions[is_needed]
    side_by_side = (is_needed.cumsum() - 1)[starts].tolist()
    faults = bytearray()
    outputs = list(windows.outputs(network, recording.blocks(needed, faults), side_by_side, length, window))
    verdicts = recording.verdicts(positions, _with_skipped(np.array(faults), is_needed))
    for start, row in zip(starts, outputs):
        verdict = measured.of_window(verdicts[start : start + length])
        told = measured.answers(network.task.activate(row)[None], verdict)[0]
        first, last = positions[[start, start + length - 1]].tolist()
        span = {"start": recording.time(first), "end": recording.time(last), "start_frame": first, "end_frame": last}
        yield dataclasses.replace(network.task.prediction(told), subject=recording.subject, **span)


def _with_skipped(faults: np.ndarray, is_decoded: np.ndarray) -> np.ndarray:
    """A frame that was skipped is taken to have a fault if the decoded ones on both sides have one."""
    before = is_decoded.cumsum() - 1
    after = (before + ~is_decoded).clip(max=len(faults) - 1)
    return np.where(faults[after] == Fault.NONE, Fault.NONE, faults[before])

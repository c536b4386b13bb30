"""Answers along a recording: for each frame, which make events, or for windows."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxtd.annotations.labelled_span import LabelledSpan, SubjectSpan
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.table import NOT_KNOWN
from jaxtd.annotations.targets import FrameTimes
from jaxtd.data import measured
from jaxtd.data.windows import blended, overlapping_starts
from jaxtd.errors import BadClip, JaxtdError
from jaxtd.inference import batches, windows
from jaxtd.inference.batches import Long, Short
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.media.faults import Fault
from jaxtd.media.timeline import Media
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import progress
from jaxtd.tasks.frames_to_events import EventDecoder
from jaxtd.tasks.results import BasePrediction, ScoredClip
from jaxtd.tasks.task import Task

MAX_WINDOW = 4096


@dataclass
class ByFrame:
    """A frame that the model does not see takes the answer of the last one that it did."""

    task: Task
    recording: Recording
    frames: np.ndarray  # that the model sees
    rows: np.ndarray  # its answer for each of those, which is NaN where nothing was measured

    @functools.cached_property
    def present(self) -> np.ndarray:
        """For each row, the labels in whose events it lies."""
        return _decoded_together([self])[0]

    def for_all_frames(self, rows: np.ndarray) -> np.ndarray:
        """From something for each row."""
        return rows.repeat(np.diff(self.frames, append=self.recording.length), 0)

    def held(self) -> Iterator[tuple[BasePrediction, range]]:
        """Each answer with the frames that it holds for."""
        edges = itertools.pairwise([*self.frames.tolist(), self.recording.length])
        for (first, after), row in zip(edges, self.rows):
            if first < after:
                yield self.task.prediction(row), range(first, after)

    def predictions(self) -> Iterator[BasePrediction]:
        for prediction, frames in self.held():
            for frame, time in zip(frames, self.recording.times(frames)):
                yield dataclasses.replace(prediction, frame=frame, time=time, subject=self.recording.subject)

    def events(self) -> list[LabelledSpan]:
        """In order, with one of the label NA for each stretch that was not measured."""
        recording = self.recording
        edges = [*self.frames.tolist(), recording.length]

        def on_own_frames(seen: LabelledSpan) -> LabelledSpan:
            start = edges[seen.start_frame]
            end = max(edges[seen.after] - 1, start)
            # Unknown time lasts until the next frame, however late that comes.
            is_followed = seen.score is None and end + 1 < recording.length
            ending = recording.time(end + 1) if is_followed else recording.end_of(end)
            span = LabelledSpan(seen.label, seen.score, start, end, recording.time(start), ending)
            return span if recording.subject is None else SubjectSpan(**vars(span), subject=recording.subject)

        unknown = runs(np.isnan(self.rows[:, 0])).tolist()
        spans = decoder_of(self.task).events(self.rows, self.present)
        spans += [LabelledSpan(NOT_KNOWN, None, first, after - 1) for first, after in unknown]
        return sorted(map(on_own_frames, spans), key=lambda span: span.start_frame)


@dataclass
class ByWindow:
    task: Task
    recording: Recording
    spans: np.ndarray  # each window's first and last frames
    rows: np.ndarray  # its answer, which is NaN if any of it was not measured

    @property
    def frames(self) -> np.ndarray:
        """From which each row is shown. A frame shows the window whose middle is nearest."""
        middles = self.spans.mean(1)
        return np.append(0, np.ceil((middles[1:] + middles[:-1]) / 2)).astype(int)

    def predictions(self) -> Iterator[BasePrediction]:
        time = self.recording.time
        for (first, last), row in zip(self.spans.tolist(), self.rows):
            span = {"start": time(first), "end": time(last), "start_frame": first, "end_frame": last}
            yield dataclasses.replace(self.task.prediction(row), subject=self.recording.subject, **span)


def of(
    network: Network, recording: Recording, window: int | None = None, stride: int | None = None
) -> ByFrame | ByWindow:
    window = checked_window(network, window, stride)
    return by_frame(network, recording) if network.per_frame else _by_window(network, recording, window, stride)


def checked_window(network: Network, window: int | None, stride: int | None = None) -> int:
    extra = network.extra_frames
    if network.per_frame and (window is not None or stride is not None):
        raise JaxtdError("This run gives an answer for each frame, so it takes no window or stride. Drop them.")
    if window is not None and not extra < window <= MAX_WINDOW:
        raise JaxtdError(f"The window must be from {extra + 1} to {MAX_WINDOW} frames, and the stride at least 1.")
    if stride is not None and stride < 1:
        raise JaxtdError(f"The stride is {stride}, but must be at least 1.")
    return window or network.record.window


def decoder_of(task: Task) -> EventDecoder:
    """It refuses a run that has no events."""
    if decoder := task.decoder:
        return decoder
    if task.config.task.per_frame:
        raise JaxtdError(f"A run of task.kind {task.config.task.kind} predicts no events, since it has no labels.")
    raise JaxtdError("Events need a run trained with --task.per_frame true. For this one, --window gives a timeline.")


def by_frame(network: Network, recording: Recording, embed: bool = False) -> ByFrame:
    """From overlapping windows. With `embed`, the rows are what the last layer sees."""
    seen = recording.spaced()
    size = network.record.config.data.frames
    faults = bytearray()
    starts = overlapping_starts(len(seen), size)
    outputs = windows.outputs(network, recording.blocks(seen, faults), starts, min(size, len(seen)), size, embed)
    rows = np.concatenate(list(blended(outputs, len(seen), size)), dtype=np.float32)
    verdicts = recording.verdicts(seen, faults)
    if embed:
        return ByFrame(network.task, recording, seen, measured.with_unknown(rows, verdicts == measured.UNMEASURED))
    return ByFrame(network.task, recording, seen, measured.answers(network.task.activate(rows), verdicts))


def embeddings(network: Network, recording: Recording) -> np.ndarray:
    """A row for each of the recording's frames. It is NaN where nothing was measured."""
    embedded = by_frame(network, recording, embed=True)
    return embedded.for_all_frames(embedded.rows)


def each_by_frame(network: Network, clips: Sequence[Media], with_events: bool = False) -> Iterator[ByFrame]:
    """In order. A clip that cannot be read is an error. `with_events` saves time where those will be asked for."""

    def decode(recording: Recording) -> Short | Long:
        if len(positions := recording.spaced()) > network.record.window:
            return Long(recording)
        faults = bytearray()
        frames = recording.clip(positions, faults)
        return Short(recording, frames, positions, recording.verdicts(positions, faults))

    def answered(media: Media, clip: batches.Decoded, rows: np.ndarray) -> ByFrame | Long:
        if isinstance(clip, BadClip):
            raise clip
        if isinstance(clip, Long):
            return clip
        recording = copy.copy(clip.recording)
        recording.media = media
        return ByFrame(network.task, recording, clip.positions, clip.told(rows[: len(clip.positions)]))

    every = (answered(media, *output) for media, output in zip(clips, batches.outputs(network, clips, decode)))
    with startup.explaining_failures(), progress("predicting", len(clips)) as update:
        for start in range(0, len(clips), batches.AT_ONCE):
            part = list(itertools.islice(every, batches.AT_ONCE))
            if with_events and (short := [each for each in part if isinstance(each, ByFrame)]):
                for timeline, present in zip(short, _decoded_together(short)):
                    timeline.present = present
            for done, each in enumerate(part, start + 1):
                yield by_frame(network, each.recording) if isinstance(each, Long) else each
                update(done)


def _decoded_together(timelines: Sequence[ByFrame]) -> list[np.ndarray]:
    """Viterbi takes a step in all of them at once."""
    rows = [each.rows for each in timelines]
    clips = [ScoredClip("", FrameTimes(each.frames, None)) for each in timelines]
    present = decoder_of(timelines[0].task).present(np.concatenate(rows), clips)
    return np.split(present, np.cumsum(list(map(len, rows)))[:-1])


def _by_window(network: Network, recording: Recording, window: int, stride: int | None) -> ByWindow:
    positions = recording.spaced()
    length = min(window, len(positions))  # A short recording is one padded window.
    last = len(positions) - length
    starts = list(range(0, last + 1, stride or max(1, window // 2)))
    if starts[-1] < last and stride is None and network.record.config.data.cover:
        starts.append(last)
    # Frames that fall between windows are skipped, which leaves the windows side by side.
    is_needed = np.zeros(len(positions), bool)
    for start in starts:
        is_needed[start : start + length] = True
    side_by_side = (is_needed.cumsum() - 1)[starts].tolist()
    faults = bytearray()
    blocks = recording.blocks(positions[is_needed], faults)
    outputs = np.stack(list(windows.outputs(network, blocks, side_by_side, length, window)))
    of_frames = recording.verdicts(positions, _with_skipped(np.array(faults), is_needed))
    verdicts = np.concatenate([measured.of_window(of_frames[start : start + length]) for start in starts])
    spans = positions[np.add.outer(starts, [0, length - 1])]
    return ByWindow(network.task, recording, spans, measured.answers(network.task.activate(outputs), verdicts))


def _with_skipped(faults: np.ndarray, is_decoded: np.ndarray) -> np.ndarray:
    """A frame that was skipped is taken to have a fault if the decoded ones on both sides have one."""
    before = is_decoded.cumsum() - 1
    after = (before + ~is_decoded).clip(max=len(faults) - 1)
    return np.where(faults[after] == Fault.NONE, Fault.NONE, faults[before])

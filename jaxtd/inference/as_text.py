"""What `predict` says of each clip: rows of a CSV or words, and lines of JSON."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.errors import BadClip
from jaxtd.inference import timelines, whole_clips
from jaxtd.inference.heatmaps import Folder
from jaxtd.inference.network import Network
from jaxtd.inference.recording import Recording
from jaxtd.inference.timelines import ByFrame, ByWindow
from jaxtd.media.crops import box_in
from jaxtd.media.spans import file_of, subject_of
from jaxtd.media.timeline import Media
from jaxtd.reports import overlay
from jaxtd.runs import fileio
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import say
from jaxtd.tasks.results import BasePrediction

T = TypeVar("T")
Cells = dict[str, object]
_AT_ONCE = 1000
_DIGITS = 4  # of seconds and scores


class Question(NamedTuple):
    events: bool
    window: int | None
    stride: int | None
    as_table: bool  # Otherwise a clip's one answer is in words.
    with_lines: bool

    def is_in_time(self, record: Record) -> bool:
        return record.config.task.per_frame or self.window is not None or self.stride is not None


class Block(NamedTuple):
    """Some of the answers for one clip and subject. They come in blocks of text, since a night has millions."""

    subject: str | None
    header: list[str]  # empty where the rows are words
    rows: list[str]
    lines: list[Cells]


def csv_row(cells: Iterable[object]) -> str:
    return fileio.to_csv([cells]).rstrip("\n")


def more_cells(cells: Mapping[str, object]) -> str:
    """To append to a row."""
    return csv_row(["", *cells.values()]) if cells else ""


@dataclasses.dataclass(frozen=True)
class Answerer:
    network: Network
    question: Question
    heatmaps: Folder | None
    write_video: Callable[[Media, overlay.Overlay], str] | None

    def for_each(self, clips: Sequence[Media]) -> Iterator[Iterator[Block]]:
        """A clip that cannot be read raises only when its own answers are taken."""
        if self.question.is_in_time(self.network.record):
            return map(self._in_time, clips)
        return map(self._for_clip, clips, whole_clips.by_animal(self.network, clips))

    def _for_clip(
        self, clip: Media, results: Sequence[tuple[Media, whole_clips.ClipAnswer]] | BadClip
    ) -> Iterator[Block]:
        if isinstance(results, BadClip):
            raise results
        video = self._video(clip, self._timelines(clip)) if self.write_video else {}
        for media, result in results:
            prediction = self.network.task.prediction(result.values)
            subject = subject_of(media)
            place = self._place(media)
            words = f"{', '.join(filter(None, [clip.name, subject]))}: {prediction.in_words()}"
            if self.heatmaps:
                place["heatmap"] = self.heatmaps.of_clip(clip.name, result.frames, result.positions)
                words += f", see {place['heatmap']}"
            cells = place | video | prediction.to_cells()
            lines = [place | video | prediction.to_json()] if self.question.with_lines else []
            if self.question.as_table:
                yield Block(subject, list(cells), [csv_row(cells.values())], lines)
            else:
                yield Block(subject, [], [words], lines)

    def _in_time(self, clip: Media) -> Iterator[Block]:
        by_animal = self._timelines(clip)
        video = self._video(clip, by_animal)
        for timeline in by_animal:
            place = self._place(timeline.recording.media)
            if isinstance(timeline, ByWindow):
                blocks = self._windows(timeline, place)
            else:
                blocks = self._events(timeline, place) if self.question.events else self._frames(timeline, place)
            for block in blocks:
                yield block._replace(lines=[line | video for line in block.lines])

    def _timelines(self, clip: Media) -> list[ByFrame | ByWindow]:
        window = self.question.window
        stride = self.question.stride
        timelines.checked_window(self.network, window, stride)  # It fails before the clip is read.
        return [timelines.of(self.network, each, window, stride) for each in Recording.each(self.network.record, clip)]

    def _events(self, timeline: ByFrame, place: Cells) -> Iterator[Block]:
        recording = timeline.recording
        events = timeline.events()
        for some in _batched(events):
            lines = [place | _rounded(vars(event)) | self._heatmap(recording, event) for event in some]
            yield self._block(recording, lines, lines)
        if not events:  # As in a list of labels, a row without one says that nothing happens.
            columns = [field.name for field in dataclasses.fields(LabelledSpan)] + ["heatmap"] * bool(self.heatmaps)
            yield self._block(recording, [place | dict.fromkeys(columns)], [])
            whose = f" of {recording.subject}" if recording.subject else ""
            say(f"No events{whose} were found in {recording.media.name}.")

    def _windows(self, timeline: ByWindow, place: Cells) -> Iterator[Block]:
        recording = timeline.recording
        for window in timeline.predictions():
            times = place | _rounded({"start": window.start, "end": window.end})
            frames: Cells = {"start_frame": window.start_frame, "end_frame": window.end_frame}
            heatmap = self._heatmap(recording, window)
            # A CSV needs the frames' numbers only where there are no times.
            cells = times | window.to_cells() | (frames if window.start is None else {}) | heatmap
            yield self._block(recording, [cells], [times | frames | window.to_json() | heatmap])

    def _frames(self, timeline: ByFrame, place: Cells) -> Iterator[Block]:
        """All that frames have in common is put into text once."""
        recording = timeline.recording
        before = csv_row(place.values())
        for some in _batched(timeline.held()):
            rows: list[str] = []
            lines: list[Cells] = []
            for prediction, frames in some:
                heatmap = {"heatmap": self.heatmaps.of_frame(recording, frames[0])} if self.heatmaps else {}
                cells = prediction.to_cells() | heatmap
                after = more_cells(cells)
                times = [time and round(time, _DIGITS) for time in recording.times(frames)]
                rows += [f"{before},{n},{'' if time is None else time}{after}" for n, time in zip(frames, times)]
                if self.question.with_lines:
                    said = prediction.to_json() | heatmap
                    lines += [{**place, "frame": n, "time": time, **said} for n, time in zip(frames, times)]
            yield Block(recording.subject, [*place, "frame", "time", *cells], rows, lines)

    def _block(self, recording: Recording, cells: list[Cells], lines: list[Cells]) -> Block:
        rows = [csv_row(own.values()) for own in cells]
        return Block(recording.subject, list(cells[0]), rows, lines if self.question.with_lines else [])

    def _video(self, clip: Media, by_animal: Sequence[ByFrame | ByWindow]) -> Cells:
        if not self.write_video:
            return {}
        said = [overlay.of_rows(each.task, each.frames, each.rows, each.recording.subject or "") for each in by_animal]
        subjects = [each.recording.subject for each in by_animal if each.recording.subject]
        return {"video": self.write_video(clip, overlay.of_animals(dict(zip(subjects, said))) if subjects else said[0])}

    def _heatmap(self, recording: Recording, span: LabelledSpan | BasePrediction) -> Cells:
        if not self.heatmaps or span.start_frame is None or span.end_frame is None:
            return {}
        return {"heatmap": self.heatmaps.of_span(recording, span.start_frame, span.end_frame, self.question.window)}

    def _place(self, media: Media) -> Cells:
        """With the crop or the subject, so that the answers read back as a list."""
        path = file_of(media).name
        if subject := subject_of(media):
            return {"path": path, "subject": subject}
        crop = box_in(media.name) or self.network.record.config.data.crop
        return {"path": path, "crop": ",".join(map(str, crop))} if crop else {"path": path}


def _batched(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(itertools.islice(rest, _AT_ONCE)), [])


def _rounded(values: Mapping[str, object]) -> Cells:
    return {key: round(value, _DIGITS) if isinstance(value, float) else value for key, value in values.items()}

"""`review`: the stretches that a person should look at, each in the frames of its whole recording.

`doubts` finds and ranks them among the predictions, and `page` shows them.
"""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxtd import tasks
from jaxtd.annotations import corrections
from jaxtd.annotations.clips import Listing
from jaxtd.annotations.tables import reviewed
from jaxtd.config.schema import DataConfig
from jaxtd.data import examples
from jaxtd.data.sampling import ASSUMED_RATE, Sampler
from jaxtd.errors import BadClip, JaxtdError, some
from jaxtd.evaluation.predictions import Predictions
from jaxtd.evaluation.review import doubts
from jaxtd.evaluation.review.doubts import Doubt, Names
from jaxtd.inference.recording import Recording
from jaxtd.media import crops
from jaxtd.media.spans import file_of, subject_of
from jaxtd.media.timeline import Media
from jaxtd.reports.overlay import Lane, Overlay, of_rows
from jaxtd.runs.directory import ANSWERS, OUT_OF_FOLD, Run
from jaxtd.runs.record import Record
from jaxtd.runtime.terminal import progress, say, warn
from jaxtd.tasks.results import rows_of
from jaxtd.tasks.task import Task

if TYPE_CHECKING:
    from jaxtd.inference.network import Network

EVENTS_TO_LABEL = 2  # in the length of a stretch that is worth labelling


class Item(NamedTuple):
    """A doubt, with what is needed to show it."""

    doubt: Doubt  # in the recording's own frames
    media: Media  # the whole recording
    said: Overlay
    data: DataConfig  # how the recording is read
    neighbours: tuple[Names | None, Names | None] = (None, None)  # the labels just before and after it, if known

    @property
    def frames(self) -> range:
        return range(self.doubt.start_frame, self.doubt.after)

    def row(self) -> dict[str, object]:
        sampler = Sampler(self.data)
        timeline = sampler.timeline(self.media)
        times = sampler.times(timeline)
        step = timeline.interval or 1 / (self.data.own_rate or ASSUMED_RATE)
        labelled = self.doubt.labelled
        return {
            reviewed.KIND: self.doubt.kind,
            **place_of(self.media),
            "start_frame": self.frames[0],
            "end_frame": self.frames[-1],
            "start": None if times is None else round(float(times[self.frames[0]]), 3),
            "end": None if times is None else round(float(times[self.frames[-1]]) + step, 3),
            "label": None if labelled is None else doubts.in_words(labelled),
            "predicted": self.doubt.label,
            "score": round(self.doubt.score, 3),
        }


def place_of(media: Media) -> dict[str, str | None]:
    """The cells by which a list names a recording."""
    box = crops.box_in(media.name)
    crop = ",".join(map(str, box)) if box else None
    return {"path": os.path.abspath(file_of(media).name), "crop": crop, "subject": subject_of(media) or None}


def _moved(doubt: Doubt, first: int, after: int) -> Doubt:
    """To those frames, of which it keeps at least one."""
    return dataclasses.replace(doubt, start_frame=first, end_frame=max(after - 1, first))


def held_out(run: Run, checkpoint: str | None, trust_code: bool) -> Predictions:
    """Of the folds, or else of the validation clips. Correcting test labels towards the model would raise its score."""
    if run.has_answers(OUT_OF_FOLD):
        return Predictions.stored(run, OUT_OF_FOLD)
    rows = run.split()
    validation = [row for row in rows if row.split == "val"]
    if not validation:
        raise JaxtdError(
            f"{run} has no held-out predictions outside a test. These need labels in two recordings or more, and a "
            "training without --config or a sweep with --data.folds."
        )
    say("Only this run's validation clips can be reviewed. To review all, train without --config.")
    # A run with test clips stores the predictions of those alone.
    if (any(row.split == "test" for row in rows) and not run.file) or not run.has_answers(ANSWERS):
        from jaxtd.evaluation.predicting import Request, predicted  # Stored predictions need no JAX.

        return predicted(run, None, validation, Request(checkpoint=checkpoint, trust_code=trust_code)).predictions
    return Predictions.stored(run)


def suspects(record: Record, predictions: Predictions, listing: Listing) -> Iterator[Item]:
    """The likeliest to be wrong first, without those that have been reviewed."""
    task = tasks.of(record)
    data = record.config.data
    rows = rows_of(predictions.clips)
    clips = {clip.media.name: clip for clip in listing.clips}
    if gone := [each.path for each in predictions.clips if each.path not in clips]:
        warn(f"no longer in the data, and so left out: {some(gone)}.")

    @functools.lru_cache(64)
    def labels_of(path: str) -> np.ndarray:
        (labelled,) = examples.by_frame([clips[path]], task.names, tasks.label_type(record.config), Sampler(data))
        return task.targets(labelled.values)

    for place, doubt in doubts.suspects(task, predictions):
        path, seen, _ = predictions.clips[place]
        if path not in clips or clips[path].split == "test":
            continue
        clip = clips[path]
        own = rows[place]
        said = of_rows(task, seen.numbers if seen else np.zeros(1, int), predictions.predicted[own], "model")
        try:
            if seen:
                labelled = Lane("label", predictions.targets[own][:, task.labels] > 0.5)
                lanes = [labelled, *said.lanes] if task.labels else []
                item = _in_time(task, doubt, clip.media, said._replace(lanes=lanes), labels_of(path))
                is_reviewed = _corrected(listing, clip.media, item.frames.stop, data)[item.frames].mean() > 0.5
            else:
                item = _of_clip(doubt, clip.media, said, data)
                is_reviewed = clip.is_corrected
        except BadClip as error:
            warn(f"left out {error}")
            del clips[path]
            continue
        if not is_reviewed:
            yield item


def _corrected(listing: Listing, media: Media, length: int, data: DataConfig) -> np.ndarray:
    """For each of a recording's first frames, whether a correction covers it."""
    is_covered = np.zeros(length, bool)
    for row in listing.corrections:
        if os.path.abspath(row.media.name) == os.path.abspath(media.name):
            frames = corrections.frames_of(media, row.span, data)
            is_covered[frames.start : frames.stop] = True
    return is_covered


def _in_time(task: Task, doubt: Doubt, media: Media, said: Overlay, targets: np.ndarray) -> Item:
    """The model sees only some frames, and a label that begins between two of them is corrected from there."""
    edges = np.append(said.frames, len(targets))
    known = np.nan_to_num(targets, nan=-1)

    def edge(row: int) -> int:
        earlier = int(edges[max(row - 1, 0)])
        between = known[earlier : edges[row] + 1]
        changes = np.flatnonzero((between[1:] != between[:-1]).any(1))
        return earlier + 1 + int(changes[-1]) if len(changes) and task.labels else int(edges[row])

    def labels_at(frame: int) -> Names | None:
        if not 0 <= frame < len(targets):
            return () if task.has_background else None
        return doubts.named(task, targets[frame] > 0.5) if np.isfinite(targets[frame]).any() else None

    doubt = _moved(doubt, min(edge(doubt.start_frame), len(targets) - 1), edge(doubt.after))
    neighbours = labels_at(doubt.start_frame - 1), labels_at(doubt.after)
    return Item(doubt, media, said, task.config.data, neighbours)


def _of_clip(doubt: Doubt, media: Media, said: Overlay, data: DataConfig) -> Item:
    recording = corrections.recording_of(media)
    keys = media.timeline().keys
    first = int(recording.timeline().keys.searchsorted(keys[0]))
    return Item(_moved(doubt, first, first + len(keys)), recording, said._replace(lanes=[]), data)


def unsure(
    network: "Network", predictions: Predictions, listing: Listing, clips: Sequence[Media], most: int
) -> list[Item]:
    """Outside the test recordings, and outside what has been reviewed."""
    task = network.task
    if task.takes.numbers:
        raise JaxtdError(
            "A model of numbers gives no probabilities, so it cannot say where it is unsure. Give only the run."
        )
    tests = {os.path.realpath(clip.file) for clip in listing.clips if clip.split == "test"}
    if left_out := [media.name for media in clips if os.path.realpath(media.name) in tests]:
        warn(f"left out as test recordings: {some(left_out)}.")
    clips = [media for media in clips if os.path.realpath(media.name) not in tests]
    length = max(round(EVENTS_TO_LABEL * doubts.usual_length(task, predictions)), 1)
    items: list[Item] = []
    with progress("predicting", len(clips)) as update:
        for done, media in enumerate(clips, 1):
            try:
                for recording in Recording.each(network.record, media):
                    items += _unsure_in(network, recording, listing, length)
            except BadClip as error:
                warn(f"left out {error}")
            items = sorted(items, key=lambda item: -item.doubt.score)[:most]
            update(done)
    return items


def _unsure_in(network: "Network", recording: Recording, listing: Listing, length: int) -> Iterator[Item]:
    from jaxtd.inference import timelines, whole_clips

    data = network.record.config.data
    media = crops.Cropped(recording.media, data.crop) if data.crop else recording.media
    if network.per_frame:
        timeline = timelines.by_frame(network, recording)
        frames = timeline.frames
        rows = timeline.rows
        said = of_rows(network.task, frames, rows, "model")
    else:
        frames = np.zeros(1, int)
        rows = whole_clips.of_one(network, recording).values[None]
        said = of_rows(network.task, frames, rows)._replace(lanes=[])
    edges = np.append(frames, recording.length).tolist()
    is_open = ~_corrected(listing, media, edges[-1], data)[frames]
    for doubt in doubts.unsure(network.task, np.where(is_open[:, None], rows, np.nan), length):
        yield Item(_moved(doubt, edges[doubt.start_frame], edges[doubt.after]), media, said, data)

"""`Predictor`: a trained run, as users call it."""

import dataclasses
import math
import os
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from jaxtd.annotations.labelled_span import LabelledSpan
from jaxtd.config.settings import Box
from jaxtd.inference import export_inputs, network, timelines, whole_clips
from jaxtd.inference.network import Network
from jaxtd.inference.recording import ClipLike, Recording, answered_in, check_subject
from jaxtd.inference.stream import Stream
from jaxtd.media.keypoints import split_channels
from jaxtd.media.opening import media_of
from jaxtd.media.spans import subject_of
from jaxtd.media.timeline import Media
from jaxtd.runs.record import Record
from jaxtd.tasks import given_labels
from jaxtd.tasks.results import BasePrediction

Result = BasePrediction | list[BasePrediction]


class Predictor:
    """A trained run's model, from the run's directory alone.

    Example:
        Predictor("runs/a").predict("clip.mp4").probabilities  # {"fight": 0.93, "noFight": 0.07}
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        checkpoint: str | None = None,
        trust_code: bool = False,
        crop: Box | None = None,
    ) -> None:
        """`crop` is x, y, width and height, in place of the run's data.crop."""
        record, weights = network.load(run, checkpoint, trust_code)
        self._network = Network(network.for_new_clips(run, record, {"data.crop": crop} if crop else {}), weights)
        self._record = self._network.record
        if record.label_form.is_from_estimator and self._network.task.labels:
            as_given = given_labels.of(record.classes, record.label_form)
            self._network.task = dataclasses.replace(self._network.task, as_given=as_given)
        self._task = self._network.task
        self.classes = list(self._task.given_names)

    def predict(self, clip: ClipLike, *, subject: str | None = None) -> Result | list[Result]:
        """For a path, or an array `[time, height, width, 3]`. Frames are chosen and scaled as in evaluation.

        A run with an answer for each frame gives the list of those. So does a run that answers for each animal, one
        animal after another, unless `subject` names one. A list of clips gives a list with the result for each.
        """
        if _holds_clips(clip, self._record):
            return self._for_each(cast(Iterable[ClipLike], clip), subject)
        if self._network.per_frame:
            return list(self.timeline(clip, subject=subject))
        recordings = Recording.each(self._record, media_of(clip), subject)
        answers = [self._prediction(whole_clips.of_one(self._network, each).values, each.media) for each in recordings]
        return answers if self._record.config.data.per_animal and subject is None else answers[0]

    def _for_each(self, clips: Iterable[ClipLike], subject: str | None) -> list[Result]:
        given = (media_of(clip, f"clip {number}") for number, clip in enumerate(clips))
        by_clip = [answered_in(self._record, media, subject) for media in given]
        every = [media for own in by_clip for media in own]
        if self._network.per_frame:
            by_frame = timelines.each_by_frame(self._network, every)
            return [[one for _ in own for one in next(by_frame).predictions()] for own in by_clip]
        answers = map(self._prediction, whole_clips.rows(self._network, every), every)
        is_for_all = self._record.config.data.per_animal and subject is None
        return [[next(answers) for _ in own] if is_for_all else next(answers) for own in by_clip]

    def _prediction(self, row: np.ndarray, media: Media) -> BasePrediction:
        return dataclasses.replace(self._task.prediction(row), subject=subject_of(media))

    def embed(self, clip: ClipLike, *, subject: str | None = None) -> np.ndarray:
        """What the last layer sees: float32 `[features]`, or `[frames, features]` with an answer for each frame."""
        recording = Recording.of(self._record, clip, subject)
        if self._network.per_frame:
            return timelines.embeddings(self._network, recording)
        return whole_clips.of_one(self._network, recording, embed=True).values.copy()

    def inputs(self, clip: ClipLike, *, subject: str | None = None) -> dict[str, np.ndarray]:
        """What the run's ONNX file takes for a clip of one window, by name, each as `[1, time, ...]`."""
        recording = Recording.of(self._record, clip, subject)
        positions = recording.sampled()[0]
        values = export_inputs.values_of(
            self._network.streams, recording.clip(positions), lambda: recording.decoded(positions)
        )
        return {name: rows[None] for name, rows in values.items()}

    def timeline(
        self, clip: ClipLike, *, window: int | None = None, stride: int | None = None, subject: str | None = None
    ) -> Iterator[BasePrediction]:
        """A prediction for every `stride` frames (by default, half a window), from `window` frames each; or from a
        run with an answer for each frame, those.

        Frames are as far apart in time as in training. Each is decoded and encoded once, and only a few are held.
        """
        for recording in Recording.each(self._record, media_of(clip), subject):
            yield from timelines.of(self._network, recording, window, stride).predictions()

    def events(self, clip: ClipLike, *, subject: str | None = None) -> list[LabelledSpan]:
        """What happens when, by the decoding that was chosen for this checkpoint."""
        timelines.decoder_of(self._task)
        recordings = Recording.each(self._record, media_of(clip), subject)
        events = [event for each in recordings for event in timelines.by_frame(self._network, each).events()]
        labels = [self._task.as_given.get(event.label, event.label) for event in events]
        return [dataclasses.replace(event, label=cast(str, label)) for event, label in zip(events, labels)]

    def stream(self, *, window: int | None = None, wait: bool = True, subject: str | None = None) -> Stream:
        """For a camera: `push(frame, time)` gives the answers of `timeline` with stride 1, as the frames come.

        With an answer for each frame, those come a window late, since they use the frames that follow. Without
        `wait`, they are for the newest frame, from the past alone. A run that answers for each animal needs a stream
        for each `subject`.

        Example:
            stream = predictor.stream()
            stream.push(frame, time.monotonic())  # a prediction, or None
        """
        check_subject(self._record, subject)
        return Stream(self._network, timelines.checked_window(self._network, window), wait, subject)


def _holds_clips(clips: object, record: Record) -> bool:
    """A list may also hold the frames of one clip."""
    if not isinstance(clips, list | tuple) and getattr(clips, "ndim", 0) == 0:
        return False
    first = next(iter(clips), "")  # type: ignore[call-overload]
    if isinstance(first, str | os.PathLike):
        return not hasattr(clips, "columns")  # A data frame of readings gives the names of its columns.
    shape = np.shape(first)
    if not record.config.data.tracks:
        return len(shape) == 4 or (len(shape) == 3 and shape[-1] > 4)
    channels = len(split_channels(record.config.data.channels))
    if isinstance(clips, list | tuple):
        return len(shape) > 1 and math.prod(shape[1:]) >= channels
    return len(shape) > 1 and math.prod(shape[1:]) == channels  # One array may as well be a video.
